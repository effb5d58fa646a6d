import pytest

from harness import LIBRARY, SiteMatchPolicy, optimise_source
from heuristics.compiling.policy import Policy

CALLEE = "int callee(int a) { note(a); note(a * 3); note(a * 5); return a; }"
CALLERS = "int first(int a) { return callee(a) + callee(a + 1); } int second(int a) { return callee(a) + 2; }"


def make_source(prefix="static"):
    return f"void note(int); {prefix} {CALLEE} {CALLERS}"


def count_calls(optimised):
    return [optimised.body(name).count("@callee(") for name in ("first", "second")]


def test_forcing_one_call_inlines_only_that_call():
    assert count_calls(optimise_source(make_source(), Policy(), "inline")) == [2, 1]
    policy = SiteMatchPolicy(name="call 2 to callee", option="force")
    assert count_calls(optimise_source(make_source(), policy, "inline")) == [1, 1]


def test_forcing_all_calls_removes_the_callee():
    assert (
        "@callee"
        not in optimise_source(make_source(), SiteMatchPolicy(name="all calls", option="force"), "inline").text
    )


def test_forbidding_keeps_a_call_that_llvm_would_inline():
    assert count_calls(optimise_source(make_source(), Policy(), "inline", flags=["-O2"])) == [0, 0]
    forbidden = optimise_source(
        make_source(), SiteMatchPolicy(function="second", option="forbid"), "inline", flags=["-O2"]
    )
    assert count_calls(forbidden) == [0, 1]


@pytest.mark.parametrize("attribute", ["weak", 'target("avx2")', "noinline"])
def test_forcing_respects_inliner_legality(attribute):
    assert count_calls(
        optimise_source(make_source(f"__attribute__(({attribute}))"), SiteMatchPolicy(option="force"), "inline")
    ) == [2, 1]


def test_forcing_respects_symbol_interposition():
    flags = ["-Oz", "-fPIC", "-fsemantic-interposition"]
    assert count_calls(optimise_source(make_source(""), SiteMatchPolicy(option="force"), "inline", flags=flags)) == [
        2,
        1,
    ]


def test_sites_keep_their_names_under_debug_information():
    plain, debug = (
        optimise_source(LIBRARY, SiteMatchPolicy(option="force"), "inline", flags=["-Oz", debug_flag]).yeses
        for debug_flag in ("-g0", "-g")
    )
    assert plain == debug != []
