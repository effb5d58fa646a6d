from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    SiteMatchPolicy,
    compile_with_policy,
    get_output,
    get_target_flags,
    link_and_run,
    optimise_source,
    write_file,
)
from heuristics.compiling.policy import Policy


def make_counted_loop(pragma=""):
    """The store after the loop keeps the last copy of the call from being a tail call."""
    return f"void note(int); void f(int *p) {{\n{pragma}\nfor (int i = 0; i < 8; i++) note(i); *p = 0; }}"


def test_skipping_licm_leaves_the_invariant_in_its_loop():
    def get_preheader(policy):
        return optimise_source(LIBRARY, policy, "licm").body("scale").split(" phi ")[0]

    assert " mul " in get_preheader(Policy())
    assert " mul " not in get_preheader(SiteMatchPolicy(function="scale"))


@pytest.mark.parametrize(
    ("level", "option", "stock", "copies"),
    [("-Oz", "full", 1, 8), ("-Oz", "x2", 1, 2), ("-Oz", "x4", 1, 4), ("-O2", "never", 8, 1)],
)
def test_unrolling_makes_the_expected_copies(level, option, stock, copies):
    for policy, expected in ((Policy(), stock), (SiteMatchPolicy(option=option), copies)):
        assert (
            optimise_source(make_counted_loop(), policy, "unroll", flags=[level]).body("f").count("@note") == expected
        )


@pytest.mark.parametrize(("pragma", "copies"), [("#pragma nounroll", 1), ("#pragma unroll 2", 2)])
def test_unroll_pragma_is_respected(pragma, copies):
    optimised = optimise_source(make_counted_loop(pragma), SiteMatchPolicy(), "unroll")
    assert (optimised.yeses, optimised.body("f").count("@note")) == ([], copies)


def test_a_long_loop_is_never_unrolled_fully():
    assert (
        optimise_source(make_counted_loop().replace("8", "100000"), SiteMatchPolicy(option="full"), "unroll").yeses
        == []
    )


def test_for_speed_a_factor_applies_only_to_loops_that_llvm_does_not_unroll_fully():
    text = """void note(int); static void count(int n) { for (int i = 0; i < n; i++) note(i); }
        void known(void) { count(6); } void unknown(int n) { count(n & -4); }"""
    optimised = optimise_source(text, SiteMatchPolicy(option="x4"), "unroll", flags=["-O2"])
    assert [optimised.body(name).count("@note") for name in ("known", "unknown")] == [6, 4]


COUNTED_LOOP = "void note(int); void f(int *p, int n) { for (int i = 0; i < n; i++) note(p[i]); *p = 0; }"


@pytest.mark.parametrize(("option", "copies"), [("x4", 5), ("x4-exits", 4), ("x2-exits", 2), ("peel", 2)])
def test_late_options_make_the_expected_copies(option, copies):
    """A plain factor adds one more copy, in the remainder loop."""
    optimised = optimise_source(COUNTED_LOOP, SiteMatchPolicy(option=option), "unroll", flags=["-O2"])
    assert optimised.body("f").count("@note") == copies
    assert " asm " not in optimised.text


def test_copying_one_loop_leaves_the_other_loops_of_the_function():
    text = COUNTED_LOOP.replace("*p = 0;", "for (int i = 0; i < n; i++) note(i); *p = 0;")
    optimised = optimise_source(text, SiteMatchPolicy(name="remaining loop 1", option="peel"), "unroll", flags=["-O2"])
    assert optimised.body("f").count("@note") == 3


@pytest.mark.parametrize("level", ["-O2", "-Os"])
@pytest.mark.parametrize("option", ["x2-exits", "x4-exits", "peel"])
def test_copied_loops_compute_the_same(option, level):
    sources = [source.path for source in hx.corpus("samples/codec")[0].sources]
    results = [compile_with_policy(path, SiteMatchPolicy(option=option), "unroll", [level, "-g"]) for path in sources]
    assert any(result.yeses for result in results) != ((option, level) == ("peel", "-Os"))
    for index, result in enumerate(results):
        Path(f"{index}.o").write_bytes(result.data)
    assert link_and_run(*Path().glob("*.o")) == link_and_run(*sources)


@pytest.mark.parametrize(
    ("target", "counter_type", "expected_functions"),
    [
        ("thumbv6m-none-eabi", "int", {"dense"}),
        ("thumbv7m-none-eabi", "long long", {"dense"}),
        ("thumbv7m-none-eabi", "int", {"dense", "strided"}),
    ],
)
def test_a_remainder_needs_no_division_routine_on_bare_metal(target, counter_type, expected_functions):
    text = f"""#define SUM(name, step) int name(const char *p, {counter_type} n) \\
            {{ int sum = 0; for ({counter_type} i = 0; i < n; i += step) sum += p[i]; return sum; }}
        SUM(dense, 1) SUM(strided, 3)"""
    flags = ["-Os", *get_target_flags(target)]
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(option="x2"), "unroll", flags)
    Path("ours.o").write_bytes(result.data)
    assert "div" not in get_output("llvm-nm", "-uj", "ours.o")
    assert {site.function for site in result.yeses} == expected_functions
