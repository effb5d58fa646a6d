# clang compiles. GCC's installation still gives the headers, the libraries and the linker.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER clang CACHE FILEPATH "")
set(CMAKE_C_COMPILER_TARGET arm-none-eabi)

set(cpu "-mcpu=cortex-m3 -mthumb -mfloat-abi=soft")
set(NEWLIB /usr/include/newlib CACHE PATH "The C library's headers")
set(CMAKE_C_FLAGS_INIT "${cpu} -fshort-enums -nostdlibinc -isystem ${NEWLIB}/nano -idirafter ${NEWLIB}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-nostartfiles --specs=nano.specs --specs=nosys.specs -Wl,-z,noexecstack")
set(CMAKE_C_LINK_EXECUTABLE "arm-none-eabi-gcc ${cpu} <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
