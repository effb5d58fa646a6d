"""Code stays in the memory where the user put it."""

import re
import shlex

import pytest

import heuristics as hx
from harness import (
    CASES,
    SiteMatchPolicy,
    create_zero_overhead_costs,
    get_output,
    get_target_flags,
    optimise_source,
    run_launcher,
    write_file,
)
from heuristics.decisions.merge import Merge
from heuristics.decisions.outline import Outline

pytestmark = pytest.mark.slow

(SOURCE,) = (CASES / "ram_functions").glob("*.c")
SCRIPT = CASES / "ram_functions/link.ld"
CORTEX_M4 = [*get_target_flags("arm-none-eabi"), "-mcpu=cortex-m4", "-ffunction-sections"]


def get_function_addresses(*objects):
    get_output("ld.lld", "-T", SCRIPT, "-e", "flash_op0", *objects, "-o", "image")
    symbols = re.findall(r"^(\w+) [Tt] (\S+)", get_output("llvm-nm", "image"), re.MULTILINE)
    return {name: int(address, 16) for address, name in symbols}


def test_the_shipped_model_leaves_ram_functions_in_ram():
    run_launcher([], "-Oz", *CORTEX_M4, "-mno-outline", SOURCE)
    assert {address >> 24 for address in get_function_addresses("ours.o").values()} == {0x20}


@pytest.mark.parametrize(
    ("flags", "is_shared"),
    [
        (["-Oz", *CORTEX_M4], True),
        (["-Oz", *CORTEX_M4, "-mno-outline"], False),
        (["-Oz", *CORTEX_M4, "-mno-outline", "-moutline"], True),
        (["-Os", *CORTEX_M4], False),
        (["-Os", *CORTEX_M4, "-moutline"], True),
        (["-Oz", *CORTEX_M4, "-DPRAGMA"], False),
        (["-Oz", *get_target_flags("arm-none-eabi"), "-mcpu=cortex-m0"], False),
        (["-Oz", *get_target_flags("aarch64-none-elf")], True),
        (["-Os", *get_target_flags("riscv32-unknown-elf")], False),
        (["-Oz", *get_target_flags("x86_64-unknown-none-elf")], False),
        (["-Os", *get_target_flags("aarch64-linux-gnu")], True),
        (["-Oz", *get_target_flags("aarch64-linux-gnu"), "-mno-outline"], False),
        (["-Oz", "-mno-outline"], False),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_code_is_shared_only_where_it_may_move(flags, is_shared):
    decisions = [Merge(costs=create_zero_overhead_costs), Outline(costs=create_zero_overhead_costs)]
    assert bool(optimise_source(SOURCE.read_text(), SiteMatchPolicy(), decisions, flags=flags).yeses) == is_shared


def test_a_known_link_allows_sharing_within_one_output_section():
    in_flash = SOURCE.read_text().replace("flash_op", "plain_op")
    source = write_file("x.c", SOURCE.read_text() + in_flash)
    flags = ["-Os", *CORTEX_M4, "-fno-pic"]
    link = f"ld.lld -T {shlex.quote(str(SCRIPT))} -e flash_op0 {{objects}} -o {{exe}}"
    run = hx.search(source, "run", decisions="merge,outline", flags=flags, link=link, jobs=1)
    assert run.rerun(jobs=1)["matches"].all()
    assert not run_launcher(["--replay", "run"], *flags, source)[1]
    assert any(name.startswith(("merged.", "outlined.")) for name in get_function_addresses("ours.o"))
    in_ram = get_output("llvm-objdump", "-d", "--section=.ram", "image")
    assert "<flash_op5>" in in_ram
    assert not re.search("merged|outlined", in_ram)


def test_inlining_does_not_move_a_ram_function_into_its_caller():
    text = """extern volatile unsigned REG[64];
    static void flash_op0(unsigned x) { REG[5] = x; REG[4] |= 0x40; while (REG[3] & 1) {} }
    void run(unsigned x) { flash_op0(x); REG[9] = x; flash_op0(1); }"""
    for flags, is_inlined in ((CORTEX_M4, True), ([*CORTEX_M4, "-mno-outline"], False)):
        result = optimise_source(text, SiteMatchPolicy(option="force"), "inline", flags=["-Oz", *flags])
        assert ("@flash_op0" not in result.body("run")) == is_inlined


def test_what_is_inlined_into_a_section_stays_inlined():
    text = """extern volatile int status;
    static void wait(int bit) { while (status & bit) {} }
    static void erase(void) { status = 1; wait(2); }
    __attribute__((section(".ramfunc"))) void update(void) { erase(); }
    static int add(int a) { return a + status; }
    int elsewhere(int a) { return add(a); }"""
    result = optimise_source(text, SiteMatchPolicy(option="forbid"), "inline")
    assert {site.host for site in result.yeses} == {"add"}
    assert "call" not in result.body("update")
