"""Static frequency estimates, on programs whose execution counts are known."""

import pytest

from harness import load_source, run_in_child, write_file
from heuristics.analysis.frequency import estimate_module_frequencies
from heuristics.compiling.build import run_early_passes
from heuristics.llvm.binding.module import Module

SOURCE = """
void note(int); _Noreturn void abort(void);
#define LEAF(name) static void name(int a) { note(a); }
LEAF(nested) LEAF(after) LEAF(failing) LEAF(unlikely) LEAF(likely) LEAF(either)
static void row(int a) { int j = 0; do nested(a + j); while (++j < 5); }
void entry(int a) {
    int i = 0;
    do row(i); while (++i < 10);
    after(a);
    if (a > 9) { failing(a); abort(); }
    if (__builtin_expect(a > 5, 0)) unlikely(a); else likely(a + 1);
    if (a > 3) either(a);
}
"""


def test_entry_counts_follow_trip_counts_and_branch_hints():
    recipe, bitcode = load_source(write_file("x.c", SOURCE), flags=["-O2"])

    def estimate_frequencies():
        run_early_passes(module := Module(recipe.setup, bitcode))
        return estimate_module_frequencies(module).functions

    functions = run_in_child(estimate_frequencies)
    expected = {
        "entry": 1,
        "row": 10,
        "nested": 50,
        "after": 1,
        "failing": 0,
        "unlikely": 0,
        "likely": 1,
        "either": 0.5,
    }
    assert {name: function.entry_count for name, function in functions.items()} == pytest.approx(expected, abs=0.01)
    assert [functions[name].loop_depth for name in ("entry", "row", "nested", "after")] == [0, 1, 2, 0]
