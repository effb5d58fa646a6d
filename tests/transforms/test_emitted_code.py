"""The calls that merging and outlining emit keep the caller's frame, attributes and argument registers."""

from pathlib import Path

import pytest

from harness import (
    SiteMatchPolicy,
    apply_sharing,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    link_and_run,
    write_file,
)
from heuristics.decisions.merge import Merge
from heuristics.decisions.outline import Outline

FRAME_READER = """\
int printf(const char *, ...);
void *volatile frames[2];
volatile long counts[8];
__attribute__((noinline)) void record(int index) { counts[index]++; }
#define DEFINE(name, first) __attribute__((noinline)) void name(void) { \\
    void *volatile *frame = __builtin_frame_address(0); frames[1] = frame[0]; \\
    first; record(1); counts[2] += 77; counts[3] ^= 99; record(4); frames[0] = frame[0]; counts[5] -= 3; }
DEFINE(f, __asm__ volatile("nop"))
DEFINE(g, __asm__ volatile("nop; nop"))
int main(void) {
    f(); printf("%d ", frames[0] == frames[1]);
    g(); printf("%d\\n", frames[0] == frames[1]);
}
"""
MEMBERS = "declare void @use(i32)\n" + "".join(
    f'define internal void @{name}(i32 %x) "min-legal-vector-width"="0" {{\n'
    + "call void @use(i32 %x)\n" * 5
    + "ret void\n}\n"
    for name in "fg"
)


def test_an_outlined_region_can_read_the_frame_of_its_caller():
    source = write_file("x.c", FRAME_READER)
    result = compile_with_policy(source, SiteMatchPolicy(function="f"), [Outline(costs=create_zero_overhead_costs)])
    assert result.yeses
    Path("x.o").write_bytes(result.data)
    assert "counts" not in get_output("llvm-objdump", "--reloc", "--disassemble-symbols=f", "x.o")
    assert link_and_run("x.o") == link_and_run("-Oz", source) == "1 1\n"


@pytest.mark.parametrize(
    ("call", "vector_width", "is_redirected"),
    [
        ("call void @f(i32 1)", 0, True),
        ("notail call void @f(i32 1)", 0, False),
        ("call void @f(i32 1) nomerge", 0, False),
        ("call void @f(i32 1)", 512, False),
    ],
)
def test_call_is_redirected_only_if_its_attributes_are_preserved(call, vector_width, is_redirected):
    caller = f'define void @caller() "min-legal-vector-width"="{vector_width}" {{\n{call}\nret void\n}}\n'
    result = apply_sharing(MEMBERS + caller, Merge(costs=create_zero_overhead_costs))
    assert result.yeses
    assert ("@merged." in result.body("caller")) == is_redirected
