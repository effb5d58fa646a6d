import shutil
from pathlib import Path

import pytest

from harness import LIBRARY, TARGETS, compile_with_clang, get_output, get_target_flags, get_total_size, write_file
from heuristics.errors import HeuristicsError
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import find_toolchain

CASES = Path(__file__).parents[2] / "cases" / "link_model"


@pytest.mark.parametrize("target", TARGETS)
def test_object_sizes_agree_with_llvm_size(target):
    data = compile_with_clang(
        "-Oz", *get_target_flags(target), write_file("x.c", LIBRARY + "int table[9] = {1}, zeros[99];")
    )
    assert Elf(data).size.total == get_total_size("clang.o")


def test_sizes_are_summed_if_the_default_link_fails():
    data = compile_with_clang("-Oz", write_file("x.c", LIBRARY))
    result = link_objects(read_setup(find_toolchain(), ["-Oz"]), [data, data])
    assert (result.method, result.size.total) == ("objects", 2 * get_total_size("clang.o"))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("clang {objects} -o {exe}", "--link failed"),
        ("no-such-linker {objects} {exe}", "cannot run no-such-linker"),
        ("true {objects} {exe}", "did not write"),
        ("llvm-ar rc {exe} {objects}", "ELF"),
    ],
)
def test_failing_custom_link_raises(template, cause):
    with pytest.raises(HeuristicsError, match=cause):
        link_objects(read_setup(find_toolchain(), ["-Oz"]), [compile_with_clang(write_file("x.c", LIBRARY))], template)


MEMORY = """MEMORY {
    /* INCLUDE nothing.ld */
    ROM (rx) : ORIGIN = 0, LENGTH = %s
    SETTINGS : ORIGIN = 0x%x, LENGTH = 4
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K
}"""
SECTIONS = """INCLUDE memory.ld
SECTIONS {
    .text : { *(.text*) } > ROM
    .data : { *(.data*) } > RAM AT > ROM
    .settings : { LONG(1) } > SETTINGS
    .bss : { *(.bss*) } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}"""
FIRMWARE = "int table[500] = {1}, zeros[99]; int _start(int n) { return table[n] + zeros[n]; }"


def link_firmware(template, memory, source=FIRMWARE):
    if not shutil.which(template.split()[0]):
        pytest.skip(f"{template.split()[0]} is not installed")
    write_file("scripts/memory.ld", memory)
    write_file("scripts/data.ld", SECTIONS)
    data = compile_with_clang("-Oz", *get_target_flags("thumbv7m-none-eabi"), write_file("x.c", source))
    return link_objects(read_setup(find_toolchain(), ["-Oz"]), [data], f"{template} {{objects}} -o {{exe}}")


@pytest.mark.parametrize(
    "template",
    [
        "ld.lld -L scripts -Tdata.ld",
        "ld.lld --script scripts/data.ld -Lscripts",
        "clang --target=thumbv7m-none-eabi -fuse-ld=lld -nostdlib -Wl,-L,scripts,-T,data.ld",
        "arm-none-eabi-gcc -nostdlib -Lscripts -Xlinker --script=scripts/data.ld",
    ],
)
def test_flash_is_counted_whether_or_not_the_image_fits(template):
    within_region = link_firmware(template, MEMORY % ("4K", 4096))
    expected = get_total_size("clang.o") - 8 + 4  # without the unwind entry, and with .settings
    assert (within_region.flash_bytes, within_region.overflow_bytes) == (expected, 0)
    overflowing = link_firmware(template, MEMORY % ("1K", 1024))
    assert (overflowing.flash_bytes, overflowing.overflow_bytes) == (expected, expected - 4 - 1024)


@pytest.mark.parametrize("linker", ["ld.lld", "arm-none-eabi-gcc -nostdlib"])
def test_an_overflow_hides_no_other_error(linker):
    source = FIRMWARE + "void absent(void); void call(void) { absent(); }"
    with pytest.raises(HeuristicsError, match=r"undefined.*absent"):
        link_firmware(f"{linker} -Lscripts -T data.ld", MEMORY % ("1K", 1024), source)


@pytest.mark.parametrize("linker", ["ld.lld", "arm-none-eabi-ld"])
@pytest.mark.parametrize("script", ["glob.ld", "picolibc.ld", "single.ld", "ternary.ld"])
def test_an_overflow_is_measured_under_any_script(script, linker):
    if not shutil.which(linker):
        pytest.skip(f"{linker} is not installed")
    data = compile_with_clang("-Oz", "-fno-pic", *get_target_flags("thumbv7m-none-eabi"), CASES / "overflow.c")
    command = f"{linker} -T {CASES / script} {{objects}} -o {{exe}}"
    result = link_objects(read_setup(find_toolchain(), ["-Oz"]), [data], command)
    assert (result.flash_bytes, result.overflow_bytes) == (1024 + 1988, 1988)


def test_an_image_without_section_headers_is_a_clear_error():
    compile_with_clang("-Oz", write_file("x.c", "void _start(void) {}"))
    get_output("ld.lld", "-z", "nosectionheader", "clang.o", "-o", "image")
    with pytest.raises(HeuristicsError, match="no section headers"):
        Elf(Path("image").read_bytes())
