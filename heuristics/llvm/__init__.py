"""The interface to LLVM: libLLVM, the clang driver, the linker and ELF files. No other package accesses them."""
