# clang compiles for LTO, and lld links. GCC's installation still gives the headers and the libraries.
include(${CMAKE_CURRENT_LIST_DIR}/clang.cmake)
unset(CMAKE_C_LINK_EXECUTABLE)
string(APPEND CMAKE_C_FLAGS_INIT " -flto")
set(CMAKE_C_FLAGS_MINSIZEREL "-Oz -DNDEBUG" CACHE STRING "")

set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib -Wl,--icf=safe")
separate_arguments(gcc_flags UNIX_COMMAND "${cpu}")
foreach(name c_nano nosys gcc)
  execute_process(COMMAND arm-none-eabi-gcc ${gcc_flags} -print-file-name=lib${name}.a
                  OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(APPEND libraries " ${library}")
endforeach()
set(CMAKE_C_STANDARD_LIBRARIES "${libraries}" CACHE STRING "")
