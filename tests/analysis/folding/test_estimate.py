"""The folding estimates, compared with the instructions that remain after LLVM's passes."""

import re

import pytest

import heuristics as hx
from harness import SiteMatchPolicy, load_source, optimise_source, run_in_child, write_file
from heuristics.compiling.build import prepare_bitcode
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy
from heuristics.compiling.stages import Stage
from heuristics.decisions.unroll import UnrollWhatFolds
from heuristics.llvm.binding.module import Module

pytestmark = pytest.mark.slow

SCALAR_FLAGS = ("-fno-vectorize", "-fno-slp-vectorize")


def record_features(source, kind, option, flags=("-Oz",)):
    """Return the features of each site with `option`, by function and site name."""
    recipe, bitcode = load_source(write_file("x.c", source), kind, flags)
    rows = {}

    class RecordingPolicy(Policy):
        def decide(self, query):
            if query.site.option == option:
                rows[query.site.function, query.site.name] = query.compute_features()
            return False

    def run_pipeline():
        with Module(recipe.setup, prepare_bitcode(recipe.setup, bitcode)) as module:
            PipelineRunner(module, recipe, RecordingPolicy()).run_stage(Stage.SIMPLIFY)
        return rows

    return run_in_child(run_pipeline)


def list_opcodes(body):
    """Return the opcodes in `body`, except `ret`."""
    return [opcode for opcode in re.findall(r"^  (?:%\S+ = )?(?:tail )?(\w+)", body, re.MULTILINE) if opcode != "ret"]


def unroll_fully(source, flags=("-Oz",)):
    """Return the features of the only loop in `f`, and the opcodes that remain after LLVM unrolls it."""
    actual = optimise_source(source, SiteMatchPolicy(option="full"), "unroll", flags=(*flags, *SCALAR_FLAGS))
    return record_features(source, "unroll", "full", flags)["f", "loop 1"], list_opcodes(actual.body("f"))


def make_dot_product(table, element="int", qualifier="static const"):
    return f"""{qualifier} {element} table[] = {{{table}}};
    {element} f(const {element} *x) {{
        {element} sum = 0;
        for (int i = 0; i < {table.count(",") + 1}; i++) sum += x[i] * table[i];
        return sum;
    }}"""


def make_loop(body, count=4, before=""):
    return f"void note(long); {before} void f(int *p, int x) {{ for (int i = 0; i < {count}; i++) {{ {body} }} }}"


@pytest.mark.parametrize("level", ["-Oz", "-O2"])
def test_a_dot_product_with_a_unit_vector_is_one_load(level):
    estimate, actual = unroll_fully(make_dot_product("0, 1, 0"), [level])
    assert actual == ["getelementptr", "load"]
    assert (estimate["unrolled_instructions"], estimate["folded_loads"], estimate["copies"]) == (2, 3, 3)


@pytest.mark.parametrize(
    ("flags", "loads"), [([], 3), (["-fno-signed-zeros"], 3), (["-ffinite-math-only"], 3), (["-ffast-math"], 1)]
)
def test_floats_fold_only_as_far_as_their_flags_allow(flags, loads):
    estimate, actual = unroll_fully(make_dot_product("0, 1, 0", "double"), ["-Oz", *flags])
    assert actual.count("load") == loads
    assert estimate["unrolled_instructions"] == len(actual)


@pytest.mark.parametrize("qualifier", ["", "const volatile", "__attribute__((weak)) const"])
def test_mutable_table_does_not_fold(qualifier):
    estimate, actual = unroll_fully(make_dot_product("0, 1, 0", qualifier=qualifier))
    assert (estimate["folded_loads"], estimate["unrolled_instructions"]) == (0, len(actual))


@pytest.mark.parametrize(
    "source",
    [
        make_loop("note((i * 7 - 9) / 2 ^ i << 3);"),
        make_loop("note((long)(i * 0.5 + 1));"),
        make_loop("note(x << i);"),
        make_loop("note(x & t[i]);", before="static const int t[] = {0, -1, 0, 6};"),
        make_loop("note(x | t[i]);", before="static const int t[] = {0, -1, 0, 6};"),
        make_loop("note(p[i] / 3 * t[i]);", before="static const int t[] = {0, 0, 0, 1};"),
        make_loop("note(x * t[i].b);", 2, "static const struct { char a; short b; } t[] = {{7, 0}, {0, 1}};"),
        make_loop("note(x * t[i][1]);", 2, 'static const char *const t[] = {"a", "b\\1"};'),
        make_loop("if (i == 2) { note(*p / 3); note(*p % 7); } note(0);"),
        make_loop("switch (i) { case 0: note(p[i] / 3); break; case 2: note(1); note(2); break; case 9: *p = 1; }"),
        make_loop("note(t[i]); if (!t[i]) break;", 6, 'static const char t[] = "ab\\0cde";'),
        make_loop("p[i + 1] = p[i] ^ x * i;", 3),
    ],
    ids=range(12),
)
def test_estimate_equals_llvm_instruction_count(source):
    estimate, actual = unroll_fully(source)
    assert estimate["unrolled_instructions"] == len(actual)


def test_constant_branches_make_blocks_unreachable():
    estimate, actual = unroll_fully(make_loop("if (i == 2) { note(1); note(2); } note(0);"))
    assert actual == ["call"] * 6
    # Five tests of the counter and four of `i == 2`; three times two calls and their branch.
    assert (estimate["folded_branches"], estimate["unreached_instructions"]) == (9, 9)


@pytest.mark.parametrize("level", ["-Oz", "-O2"])
@pytest.mark.parametrize(
    "source", [make_loop("note(i);", 5), "void note(long); void f(void) { int i = 0; do note(i); while (++i < 5); }"]
)
def test_copies_are_counted_in_rotated_and_unrotated_loops(level, source):
    estimate, actual = unroll_fully(source, [level])
    assert estimate["copies"] == estimate["loop_trip_count"] == actual.count("call") == 5


def test_a_long_loop_is_scaled_up_from_its_first_iterations():
    source = make_loop("note(t[i]);", 64, f"static const long t[64] = {{{'3, 5, ' * 32}}};")
    estimate, actual = unroll_fully(source)
    assert estimate["unrolled_instructions"] == estimate["folded_loads"] == len(actual) == 64


def is_unrolled(source, **limits):
    rule = UnrollWhatFolds(**limits)
    return " phi " not in optimise_source(source, hx.Always(rule), [rule]).body("f")


def test_the_rule_unrolls_only_within_both_limits():
    source = make_dot_product("3, 0, 5, 7, 0, 9, 11, 13")
    estimate, actual = unroll_fully(source)
    percent = estimate["folded_percent"]
    assert is_unrolled(source, least_removed=percent, most_instructions=len(actual))
    assert not is_unrolled(source, least_removed=percent + 1, most_instructions=len(actual))
    assert not is_unrolled(source, least_removed=percent, most_instructions=len(actual) - 1)


def test_rule_limit_applies_to_whole_loop_nest():
    source = make_loop("for (int j = 0; j < 10; j++) note(j);", 4)

    def count_calls(limit):
        rule = UnrollWhatFolds(least_removed=0, most_instructions=limit)
        return optimise_source(source, hx.Always(rule), [rule]).body("f").count("@note")

    assert (count_calls(39), count_calls(60)) == (10, 40)


def test_rule_respects_unroll_pragma():
    assert not is_unrolled(make_dot_product("0, 1, 0").replace("for", "\n#pragma nounroll\nfor"), least_removed=0)


CALLS = """void note(int);
int callee(int how, int n, int x) {
    if (how) { note(x / 3); note(x % 7); note(x * x); }
    for (int i = 0; i < n; i++) note(x);
    return x;
}
void walk(int *p, long n) { for (int *end = p + n; p != end; p++) note(*p); }
void fixed(int x) { for (int i = 0; i < 1000; i++) note(x); }
int off(int n, int x) { return callee(0, n, x); }
int on(int n, int x) { return callee(1, n, x); }
int counted(int how, int x) { return callee(how, 4, x); }
int other(int how, int n) { fixed(3); return callee(how, n, 4); }
int unknown(int how, int n, int x) { return callee(how, n, x); }
void pointers(int *p) { walk(p, 4); }
"""


@pytest.mark.parametrize(("caller", "branches", "unreached"), [("off", 1, 7), ("on", 1, 0), ("unknown", 0, 0)])
def test_constant_argument_estimate_equals_inlining_result(caller, branches, unreached):
    estimate = record_features(CALLS, "inline", "force")[caller, "call 1 to callee"]
    actual = optimise_source(CALLS, SiteMatchPolicy(option="force"), "inline")
    assert estimate["folded_instructions"] == len(list_opcodes(actual.body("callee"))) - len(
        list_opcodes(actual.body(caller))
    )
    assert (estimate["folded_branches"], estimate["unreached_instructions"]) == (branches, unreached)


@pytest.mark.parametrize("level", ["-Oz", "-O2"])
def test_a_constant_bound_makes_a_loop_counted(level):
    rows = record_features(CALLS, "inline", "force", [level])
    counted = {caller for (caller, name), row in rows.items() if name != "all calls" and row["counted_loops"]}
    assert counted == {"counted", "pointers"}
    actual = optimise_source(CALLS, SiteMatchPolicy(option="force"), "inline", flags=["-O2"])
    assert {caller for caller in (*counted, "off", "other") if " phi " not in actual.body(caller)} == counted


@pytest.mark.parametrize(
    ("body", "is_vectorised", "expected"),
    [
        ("for (int i = 0; i < n; i++) s += p[i];", True, {"longest_chain": 1, "has_computable_trips": 1}),
        ("for (int i = 0; i < n; i++) p[i] = p[i] * 3 + 1;", True, {"inner_branches": 0, "chained_loads": 0}),
        ("for (int i = 0; i < n; i++) s = (s * 37 ^ p[i]) + 5;", False, {"longest_chain": 3}),
        ("for (int i = 0; i < n; i++) d += p[i];", False, {"has_computable_trips": 1}),
        ("for (int i = 0; i < n; i++) if (p[i]) note(i);", False, {"inner_branches": 1}),
        ("while (n) n = p[n], s++;", False, {"has_computable_trips": 0, "chained_loads": 1}),
    ],
)
def test_run_time_features_describe_the_loop(body, is_vectorised, expected):
    source = f"void note(int); int f(int *p, int n, int s, double d) {{ {body} return s + d; }}"
    row = record_features(source, "unroll", "never", ["-O2"])["f", "loop 1"]
    actual = optimise_source(source, Policy(), "unroll", flags=["-O2"]).body("f")
    assert row["loop_looks_vectorisable"] == (" x i32>" in actual) == is_vectorised
    assert {name: row[f"loop_{name}"] for name in expected} == expected
