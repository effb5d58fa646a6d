"""Rotation changes only the chosen loop, and preserves the program's output."""

from pathlib import Path

import heuristics as hx
from harness import (
    CASES,
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_output,
    get_target_flags,
    get_total_size,
    link_and_run,
    optimise_source,
    write_file,
)

PROGRAM = """int printf(const char *, ...);
__attribute__((noinline)) unsigned fold(const unsigned char *p, int count) {
    unsigned hash = 0;
    int i = 0;
    for (; i < 40; i++) { if (p[i] == 77) break; hash = hash * 31 + p[i]; }
    for (int j = 0; j < count; j++) for (int k = 0; k < 9; k++) hash = hash * 7 + p[j + k];
    return hash + i;
}
int main(void) {
    unsigned char data[64];
    for (int i = 0; i < 64; i++) data[i] = i * 11;
    for (int count = 0; count < 9; count += 4) printf("%u ", fold(data + count * 2, count));
}"""


def test_rotation_removes_the_jump_of_a_loop_with_a_fixed_trip_count():
    source, flags = CASES / "missed/rotate.c", ["-Oz", *get_target_flags("aarch64-linux-gnu")]
    compile_with_clang(*flags, source)
    Path("ours.o").write_bytes(compile_with_policy(source, hx.Always("rotate"), "rotate", flags).data)
    assert get_total_size("ours.o") == get_total_size("clang.o") - 4
    assert "\tb\t" not in get_output("llvm-objdump", "-d", "ours.o")


def test_only_loops_whose_first_test_folds_are_asked_about():
    asked, forced = (optimise_source(PROGRAM, policy, "rotate") for policy in (hx.Always("rotate"), SiteMatchPolicy()))
    assert {site.name for site in asked.yeses if site.function == "fold"} == {"loop 1", "loop 3"}
    assert {site.name for site in forced.yeses if site.function == "fold"} == {"loop 1", "loop 2", "loop 3"}
    assert asked.body("fold") != forced.body("fold")


def test_rotated_loops_give_the_same_output():
    result = compile_with_policy(source := write_file("x.c", PROGRAM), SiteMatchPolicy(), "rotate")
    Path("ours.o").write_bytes(result.data)
    assert result.yeses
    assert link_and_run("ours.o") == link_and_run("-Oz", source)
