"""The counts recovered from a profile, against those that the program prints, before and after our rewrites."""

import pytest

from harness import (
    SiteMatchPolicy,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    load_source,
    run_in_child,
    write_file,
)
from heuristics.analysis.profile_counts import compute_block_counts
from heuristics.compiling.build import build
from heuristics.compiling.policy import Policy
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline
from heuristics.decisions.registry import BUILT_IN_FACTORIES
from heuristics.features.catalog import describe_features
from heuristics.llvm.binding.module import Module
from profiled import create_profile, write_profiled_program

# `tangle` has an irreducible loop. The other functions are similar, but take their branches at different rates.
SOURCE = """\
void note(int), mark(int);
#define BODY(a, b) for (int i = 0; i < n; i++) { \\
    if ((i * a + n) % 8 > b) { note(i * a); note(i ^ b); note(i + 7); } else { mark(i - n); mark(a); note(9); } \\
    if (i == 17 * b) return 0; \\
    mark(i | n); }
__attribute__((noinline)) int left(int n) { BODY(3, 1) return n; }
__attribute__((noinline)) int right(int n) { BODY(5, 5) if (n & 1) mark(n); return n + 1; }
__attribute__((noinline)) void arms(int n) {
    if (n % 5) { note(n); if (n & 2) mark(n * 3); note(n + 1); note(n * n); note(4); }
    else { note(n); if (n & 8) mark(n * 5); note(n + 2); mark(1); note(n * n); note(6); }
}
__attribute__((noinline)) void tangle(int n) {
    if (n & 1) goto middle;
    do { note(n); middle: mark(n); } while ((n -= 3) > 0);
}
void run(int count) { for (int n = 0; n < count; n++) { left(n); right(n / 2); arms(n); tangle(n); } }
"""
MAIN = """\
int printf(const char *, ...), notes, marks;
void run(int);
void note(int value) { notes++; }
void mark(int value) { marks++; }
int main(void) { run(200); printf("%d %d", notes, marks); }
"""


def count_calls(setup, bitcode):
    with Module(setup, bitcode) as module:
        counts = {
            call: compute_block_counts(function)[call.block]
            for function in module.get_defined_functions()
            for call in function.calls
        }
        return [sum(counts[call] for call in module.get_function(name).users) for name in ("note", "mark")]


@pytest.mark.parametrize(("decision_type", "tolerance"), [(None, 0.01), (Merge, 0.1), (Fuse, 0.01), (Outline, 0.01)])
def test_call_counts_are_those_of_the_run(decision_type, tolerance):
    flag = create_profile("-Os", write_file("x.c", SOURCE), write_file("main.c", MAIN))
    decisions = [decision_type(costs=create_zero_overhead_costs, max_loss_ratio=9)] if decision_type else []
    recipe, bitcode = load_source("x.c", decisions, ["-Os", flag])
    result = run_in_child(lambda: build(recipe, bitcode, SiteMatchPolicy()))
    assert bool(result.yeses) == bool(decisions)
    expected = list(map(int, get_output("./instrumented").split()))
    # LLVM's passes round weights. When they combine branches, as after merging, they assume independence.
    assert run_in_child(lambda: count_calls(recipe.setup, result.optimised_bitcode)) == pytest.approx(
        expected, tolerance
    )


class FeatureCheckingPolicy(Policy):
    """Answers yes where a site has counts, and for a loop of `add_arrays` only if they are those of the run."""

    def decide(self, query):
        rows = query.get_function_features().values() if query.get_function_features else [query.compute_features()]
        assert all("profile_count" in row for row in rows), query.site
        assert all(name in describe_features() for row in rows for name in row if name.startswith("profile_"))
        if query.site[:3] == ("unroll", "add_arrays", "loop 1"):
            assert [(row["profile_count"], row["profile_trip_count"]) for row in rows] == [(200 * 1001, 9.97)]
        return query.site.kind == "unroll"


def test_every_kind_has_the_counts_as_features():
    flags = write_profiled_program()
    result = compile_with_policy("app.c", FeatureCheckingPolicy(), list(BUILT_IN_FACTORIES), flags)
    assert ("unroll", "add_arrays", "loop 1") in {site[:3] for site in result.yeses}
