"""Profiles from the emulator and from a dump of counters, against those of clang's own runtime on the host."""

import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import assert_error_line, get_output, run_heuristics, write_file
from heuristics.inputs.bare_metal import RUNTIME_PATH
from profiled import FRONT_END, IR_LEVEL, SOURCE, create_profile

THUMB_FLAGS = ["--target=arm-none-eabi", "-mcpu=cortex-m4", "-Os"]
# The indirect call and the copy of a variable size are sites of value profiling.
VALUE_SITES = """
void (*volatile reporter)(int) = report_once;
__attribute__((used, retain)) void dispatch(char *out, char *in, int n) { reporter(n); __builtin_memcpy(out, in, n); }
"""


def read_counts(profile, function):
    text = get_output("llvm-profdata", "show", "--counts", f"--function={function}", profile)
    return re.findall(r"(?:Hash|Function count|Block counts): (.*)", text)


@pytest.mark.slow
def test_the_emulator_gives_the_counts_of_the_host_and_clang_accepts_them():
    write_file("app.c", SOURCE + VALUE_SITES)
    assert run_heuristics("profile", "app.c", "--out", "thumb.profdata", "--", *THUMB_FLAGS).returncode == 0
    hx.collect_profile("app.c", "host.profdata")
    for function in ("add_arrays", "report_once", "report_errors"):
        assert read_counts("thumb.profdata", function) == read_counts("host.profdata", function)
    assert "200200" in read_counts("thumb.profdata", "add_arrays")[1]
    flags = "-fprofile-use=thumb.profdata", "-Werror", "-mllvm", "-pgo-warn-missing-function"
    ir = get_output("clang", "--no-default-config", *THUMB_FLAGS, *flags, "app.c", "-S", "-emit-llvm", "-o", "-")
    assert '"function_entry_count", i64 200}' in ir


@pytest.fixture
def dump_counters():
    """A function that runs `app.c` with no profile runtime, and returns its image and counters."""

    def run_without_runtime(instrumentation):
        get_output("clang", "-Os", instrumentation, "-c", write_file("app.c", SOURCE + VALUE_SITES))
        runtime = '-DCOUNTERS_PATH="counters"', RUNTIME_PATH.with_name("profile.c")
        get_output("clang", "app.o", *runtime, "-o", "image")
        get_output("./image")
        return "image", "counters"

    return run_without_runtime


@pytest.mark.parametrize("instrumentation", [IR_LEVEL, FRONT_END])
def test_a_dump_of_counters_gives_the_profile_of_clangs_runtime(dump_counters, instrumentation):
    hx.convert_counters(*dump_counters(instrumentation), "dumped.profdata")
    create_profile("-Os", "app.c", instrumentation=instrumentation)
    dumped, expected = (
        get_output("llvm-profdata", "merge", "--text", f"{name}.profdata") for name in ("dumped", "app")
    )
    assert dumped == expected


def test_the_linker_script_of_the_manual_keeps_what_the_conversion_needs():
    manual = (Path(__file__).parents[2] / "docs" / "profiles.md").read_text()
    sections = "".join(re.findall(r"^__llvm_prf_.*\n", manual, re.MULTILINE))
    memory = "MEMORY { flash : ORIGIN = 0, LENGTH = 64K\n ram : ORIGIN = 0x20000000, LENGTH = 64K }"
    write_file("board.ld", f"{memory} SECTIONS {{ .text : {{ *(.text* .rodata*) }} > flash\n {sections} }}")
    flags = [*THUMB_FLAGS, "--no-default-config", "-ffreestanding", "-ffunction-sections", "-fdata-sections"]
    get_output("clang", *flags, IR_LEVEL, "-c", write_file("app.c", "int start(int x) { return x ? x / 7 : 0; }"))
    get_output("clang", *flags, "-c", RUNTIME_PATH.with_name("profile.c"))
    get_output("ld.lld", "--gc-sections", "-Tboard.ld", "-estart", "app.o", "profile.o", "-o", "image")
    Path("counters").write_bytes((123).to_bytes(8, "little"))
    profile = hx.convert_counters("image", "counters", "app.profdata")
    ir = get_output("clang", *flags, f"-fprofile-use={profile}", "-Werror", "-S", "-emit-llvm", "app.c", "-o", "-")
    assert '"function_entry_count", i64 123}' in ir


def test_counters_of_another_image_are_rejected(dump_counters):
    image, counters = dump_counters(IR_LEVEL)
    Path(counters).write_bytes(bytes(16))
    completed = run_heuristics("profile", image, "--counters", counters, "--out", "app.profdata")
    assert "the counters have 16 bytes, but __llvm_prf_cnts has" in assert_error_line(completed)
    get_output("clang", "app.c", "-o", "plain")
    with pytest.raises(hx.HeuristicsError, match="compile with -fprofile-generate"):
        hx.convert_counters("plain", counters, "app.profdata")
