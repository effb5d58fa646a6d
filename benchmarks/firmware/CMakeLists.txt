cmake_minimum_required(VERSION 3.25)
project(firmware C)

set(CMARK "" CACHE PATH "The top folder of the corpus project cmark")
set(source ${CMARK}/third_party/cmark/src)
file(GLOB library ${source}/*.c)
list(REMOVE_ITEM library ${source}/main.c)

add_executable(firmware board.c main.c ${library})
target_include_directories(firmware PRIVATE ${source} ${source}/../extensions ${CMARK}/generated/unix)
target_compile_options(firmware PRIVATE -ffunction-sections -fdata-sections)
target_link_options(firmware PRIVATE -T${CMAKE_SOURCE_DIR}/board.ld -Wl,--gc-sections)
