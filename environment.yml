name: heuristics
channels:
  - conda-forge
  - nodefaults
dependencies:
  # These decide which bytes come out, so they are pinned.
  - clang=22.1.0
  - clangxx=22.1.0
  - lld=22.1.0
  - llvm-tools=22.1.0
  # So do the headers that sources include, and the linker and start files of a program.
  - sysroot_linux-64=2.34
  - kernel-headers_linux-64=5.14.0
  - libstdcxx-devel_linux-64=16.2.0
  - libgcc-devel_linux-64=16.2.0
  - binutils=2.46.1
  - valgrind=3.27.1  # counts for --objective instructions
  - python=3.15
  - pip
  - pip:
      # These decide which model is trained, which functions are merged, and the JIT's code.
      - scikit-learn==1.10.0
      - numpy==2.6.0
      - rapidfuzz==4.1.0
      - llvmlite==0.50.0
