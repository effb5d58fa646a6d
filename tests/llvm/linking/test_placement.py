"""Output sections of functions, under real linkers and a script that selects by section name and by file name."""

import shutil

import pytest

from harness import compile_with_clang, get_target_flags, write_file
from heuristics.llvm.linking.placement import find_placements

SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = %s  RAM (rwx) : ORIGIN = 0x100000, LENGTH = 16K }
ENTRY(_start)
SECTIONS {
    .ram_code_with_a_long_name : { *(.text.erase*) *driver.o(.text*) } > RAM AT > FLASH
    .text : { *(.text*) } > FLASH
    /DISCARD/ : { *(.ARM.exidx*) }
}
"""
MAIN = """
volatile int port; void poll(void);
__attribute__((noinline)) static void erase_a_page_of_flash(void) { port = 1; }
void unused(void) { port = 2; }
void _start(void) { erase_a_page_of_flash(); poll(); port = 3; }
"""
RAM = ".ram_code_with_a_long_name"


@pytest.mark.parametrize("flash_length", ["4K", "16"])
@pytest.mark.parametrize(
    "linker", ["ld.lld -s --icf=all --gc-sections", "arm-none-eabi-gcc -nostdlib -Wl,--gc-sections,-Map=user.map"]
)
def test_functions_and_probes_get_the_output_sections_of_the_script(linker, flash_length):
    if not shutil.which(linker.split()[0]):
        pytest.skip(f"{linker.split()[0]} is not installed")
    write_file("board.ld", SCRIPT % flash_length)
    flags = ["-Oz", *get_target_flags("thumbv7m-none-eabi"), "-fno-pic"]
    objects = [
        compile_with_clang(*flags, "-ffunction-sections", write_file("main.c", MAIN)),
        compile_with_clang(*flags, write_file("driver.c", "void poll(void) {}")),
    ]
    probes = [".text.merged.0", ".text.erase_all"]
    command = f"{linker} -T board.ld {{objects}} -o {{exe}}"
    main, driver = find_placements(objects, command, [probes, probes[:1]], ["main.o", "src/driver.o"])
    assert main.output_by_function == {"erase_a_page_of_flash": RAM, "_start": ".text"}
    assert [main.output_by_input_section[name] for name in probes] == [".text", RAM]
    assert driver == ({"poll": RAM}, {".text": RAM, ".text.merged.0": RAM})
