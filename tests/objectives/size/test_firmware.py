"""Results for a bare-metal program, compared with lld, objcopy, QEMU and GCC."""

import json
import re
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, compile_with_clang, get_output, get_target_flags, run_heuristics, write_file
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.elf.atoms import read_atoms
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.size.link_model import LinkSizeModel

pytestmark = pytest.mark.slow

GCC = "arm-none-eabi-gcc"
FLAGS = [*get_target_flags("thumbv7m-none-eabi"), "-Oz", "-fno-pic", "-ffunction-sections", "-fdata-sections"]
LINK = "ld.lld -T board.ld --gc-sections {objects} -o {exe}"
SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = %d  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K }
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text* .rodata*) . = ALIGN(4); } > FLASH
    .data : { *(.data*) } > RAM AT > FLASH
    .bss : { *(.bss*) } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
"""
# The exit status says whether the interrupt occurred, and whether the library computed what it does on the host.
BOARD = """
int first(int, int), second(int, int), third(int, int), sum(const int *), guard(int, int);
static volatile unsigned noted, ticks;
void note(int value) { noted = noted * 33 + value; }
__attribute__((interrupt)) static void tick(void) { ticks++; }
void reset(void) {
    static const int values[6] = {3, 1, 4, 1, 5, 9};
    ((volatile int *)0xE000E010)[1] = 5000;
    ((volatile int *)0xE000E010)[0] = 7;
    while (!ticks) {}
    int total = first(9, 4) + second(20, 3) + third(7, 2) + sum(values) + guard(5, 6);
    register int r0 __asm__("r0") = 0x18, r1 __asm__("r1") = total == 9 + 83 + 4 + 23 + 35 ? 0x20026 : 0x20023;
    __asm__ volatile("bkpt 0xab" : : "r"(r0), "r"(r1));
}
__attribute__((section(".vectors"), used)) static void *const vectors[16] = {(void *)0x20002000, reset, [15] = tick};
"""


def require_tools(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def write_compilation_database(compiler, *names):
    entries = [{"directory": ".", "file": name, "command": f"{compiler} -c {name}"} for name in names]
    return write_file("compile_commands.json", json.dumps(entries))


def write_firmware(flash=4096):
    write_file("board.ld", SCRIPT % flash)
    return write_file("board.c", BOARD), write_file("library.c", LIBRARY)


def measure_flash_bytes(compiler, names):
    """Compile and link `names` with `compiler`, and return the size of the flash image."""
    for name in names:
        get_output(*compiler, "-c", name, "-o", f"{name}.o")
    get_output("ld.lld", "-T", "board.ld", "--gc-sections", *(f"{name}.o" for name in names), "-o", "image")
    get_output("llvm-objcopy", "-O", "binary", "image", "image.bin")
    return Path("image.bin").stat().st_size


def test_overflowing_image_is_searched_and_its_replay_runs():
    names = write_firmware()
    before = measure_flash_bytes(["clang", *FLAGS], names)
    write_file("board.ld", SCRIPT % (before - 4))
    process = run_heuristics(
        "search",
        *names,
        "--out=run",
        "--decisions=inline",
        "--budget=30",
        "-j1",
        "--link",
        LINK,
        "--",
        *FLAGS,
    )
    assert re.search(r"^Stack frames: \d+ grew", process.stdout, re.MULTILINE), process.stderr
    after = measure_flash_bytes(["heuristics", "cc", "--strict", "--replay", "run", "clang", *FLAGS], names)
    columns = ["flash_before", "flash_after", "overflow_before", "overflow_after"]
    assert hx.Run("run").results[columns].values.tolist() == [[before, after, 4, 0]]
    require_tools("qemu-system-arm")
    get_output(
        "qemu-system-arm",
        "-M",
        "mps2-an385",
        "-display",
        "none",
        "-nic",
        "none",
        "-semihosting",
        "-kernel",
        "image",
        timeout=30,
    )


@pytest.mark.parametrize(
    "addition",
    [
        "",
        "void unused(void) { reset(); *(const void *volatile *)0xE000ED08 = vectors; }",
        "void relocate(void) { *(const void *volatile *)0xE000ED08 = vectors; }",
    ],
    ids=["unreferenced", "dead code", "interrupt handler"],
)
def test_vector_table_is_a_root_even_if_referenced(addition):
    write_firmware()
    board = BOARD.replace("ticks++;", "void relocate(void); relocate();") if "relocate" in addition else BOARD
    objects = [compile_with_clang(*FLAGS, write_file("x.c", text)) for text in (board + addition, LIBRARY)]
    setup = read_setup(find_toolchain(), FLAGS)
    link_model = LinkSizeModel(
        list(map(read_atoms, objects)), [(), ()], link_objects(setup, objects, LINK), setup.target
    )
    assert link_model.is_linked(1, "sum")
    assert not link_model.is_linked(1, "scale")


def test_stack_frame_sizes_match_disassembly(completed_run):
    def read_frame_sizes(data):
        Path("frames.o").write_bytes(data)
        text = get_output("llvm-objdump", "-dr", "frames.o")
        bodies = re.findall(r"<(\w+)>:\n(.*?)(?:\n\n|\Z)", text, re.DOTALL)
        reserved = {name: re.findall(r"subq\t\$(\w+), %rsp", body) for name, body in bodies}
        pushed = {name: re.split(r"\t(?:call|j)", body)[0].count("\tpushq\t%") for name, body in bodies}
        return {name: 8 * pushed[name] + sum(int(immediate, 16) for immediate in reserved[name]) for name in pushed}

    source, flags = completed_run.directory.parent / "program/library.c", ["-Oz", "-fPIC", "-ffunction-sections"]
    get_output(
        "heuristics",
        "cc",
        "--strict",
        "--replay",
        completed_run.directory,
        "clang",
        *flags,
        "-c",
        source,
        "-o",
        "ours.o",
    )
    table = completed_run.stack_frames.query("module == 'library.c'").set_index("function")
    assert table["before"].dropna().to_dict() == read_frame_sizes(compile_with_clang(*flags, source))
    assert table["after"].dropna().to_dict() == read_frame_sizes(Path("ours.o").read_bytes())
    assert table["change"].any()


@pytest.mark.parametrize(
    "flags",
    [
        "-mcpu=cortex-m0 --specs=nano.specs",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=auto -mthumb-interwork",
        "-mcpu=cortex-m7 -mfloat-abi=softfp -mfpu=fpv5-sp-d16 -fno-short-enums",
        "-march=armv7-m",
        "",
    ],
)
def test_headers_and_abi_match_gcc_of_compilation_database(flags):
    require_tools(GCC)
    text = """#include <stdint.h>
    #include <stdio.h>
    #include <reent.h>
    enum colour { red };
    int sizes[] = {sizeof(enum colour), sizeof(int_fast8_t), sizeof(FILE), sizeof(struct _reent)};
    float scale(float x, int32_t n, uint_fast16_t m) { return x; }
    """
    (source,) = read_inputs(write_compilation_database(f"{GCC} -Os {flags}", write_file("x.cpp", text)))[0].sources
    get_output(GCC, "-Os", *flags.split(), "-c", "x.cpp", "-o", "gcc.o")
    compile_with_clang(*source.flags, "x.cpp")

    def read_abi(name):
        attributes = get_output("arm-none-eabi-readelf", "-A", name)
        tags = re.findall(r"Tag_(?:CPU_arch|FP_arch|ABI_VFP_args|ABI_enum_size):.*", attributes)
        symbols = get_output("llvm-nm", "--defined-only", "-j", name)
        return sorted(tags), symbols, get_output("llvm-readelf", "-x", ".data", name)

    assert read_abi("clang.o") == read_abi("gcc.o")


def test_results_include_gcc_size():
    require_tools(GCC)
    compiler = f"{GCC} -mcpu=cortex-m3 -Os -ffunction-sections -fdata-sections -fno-tree-pre -fstack-usage"
    path = write_compilation_database(compiler, *(names := write_firmware()))
    run = hx.search(path, decisions="inline", link=LINK, budget=5, jobs=1)
    evaluated = hx.evaluate(run, path, link=LINK, jobs=1)
    assert not list(Path().glob("*.su"))
    columns = ["flash_before", "flash_after", "gcc_flash", "gcc_code"]
    assert evaluated[columns].equals(run.results[columns])
    assert (
        evaluated["gcc_flash"].item()
        == measure_flash_bytes(compiler.split(), names)
        != evaluated["flash_before"].item()
    )
