"""Constant-time idioms gain no branch or address that depends on the secret."""

from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    load_source,
    optimise_source,
    run_in_child,
    run_launcher,
    write_file,
)
from heuristics.analysis.constant_time import is_constant_time, mark_constant_time_functions
from heuristics.compiling.policy import Replay
from heuristics.llvm.binding.module import Module
from idioms import CASES, IDIOMS, count_memcheck_errors, format_functions

pytestmark = pytest.mark.slow


@pytest.fixture
def source():
    """The idioms, beside ordinary code that still gets yeses."""
    return write_file("secret.c", (CASES / "idioms.c").read_text() + LIBRARY)


def assert_no_new_errors(data, source, level):
    expected = count_memcheck_errors(compile_with_clang(level, source))
    assert data != Path("clang.o").read_bytes()
    assert count_memcheck_errors(data) == expected
    assert level != "-Oz" or not any(expected.values())


def test_the_shipped_model_adds_no_leak(source):
    assert_no_new_errors(run_launcher([], "-Oz", source)[0], source, "-Oz")


def test_a_search_adds_no_leak(source):
    hx.search(source, "run", flags=["-Oz"], decisions="inline", jobs=1)
    assert_no_new_errors(run_launcher(["--replay", "run"], "-Oz", source)[0], source, "-Oz")


@pytest.mark.parametrize("level", ["-Oz", "-O2"])
def test_forced_yeses_add_no_leak(source, level):
    assert_no_new_errors(compile_with_policy(source, SiteMatchPolicy(), flags=(level,)).data, source, level)


def test_a_replay_does_not_turn_masks_into_branches(source):
    recorded = compile_with_policy(
        write_file("ordinary.c", LIBRARY), SiteMatchPolicy(name="selects", option="branch"), "passes", ("-O2",)
    )
    assert recorded.yeses
    assert compile_with_policy(source, Replay(recorded.yeses), "passes", ("-O2",)).data == compile_with_clang(
        "-O2", source
    )


ORDINARY = {
    "lowest_set_bit": "return a & -a;",
    "hash_index": "return p[a & (b - 1)];",
    "status": "return a < b ? -1 : 0;",
    "flag": "return (a & 1) + (b == c);",
    "bit_field": "return (a & ~0xf0) | (b << 4 & 0xf0);",
    "minimum": "return a < b ? a : b;",
    "pointer_step": "p -= a != b; return *p;",
    "counted_bit": "int step = -(a == b); return p[c + step];",
    "marked_difference": "return (a ^ b) | 0x80000000;",
    "assembled_number": "unsigned n = 0; while (c--) { n <<= 1; n |= p[c] & 1; } return n * 255 / a;",
}


def list_functions_with_a_yes(text):
    return {site.function for site in optimise_source(text, SiteMatchPolicy(name="gvn"), "passes").yeses}


def test_masks_are_told_from_ordinary_arithmetic():
    text = format_functions(IDIOMS | ORDINARY)
    assert list_functions_with_a_yes(text) == ORDINARY.keys()


def test_protection_covers_callers_callees_and_the_source_of_the_boolean():
    text = """
    int load(int *p) { return *p; }
    int equal(int a, int b) { return a == b; }
    int apply(int bit, int *p) { return (bit - 1) & load(p); }
    int sibling(int a) { return a * 3; }
    int caller(int a, int *p) { return apply(equal(a, 3), p); }
    int outer_caller(int *p) { return caller(1, p) + sibling(2); }
    """
    assert list_functions_with_a_yes(text) == {"sibling"}


def test_at_a_link_a_boolean_that_is_only_counted_is_no_mask():
    ir = """
    define i32 @count(i32 %n, i1 %b) { %m = sext i1 %b to i32  %r = add i32 %n, %m  ret i32 %r }
    define internal i32 @fail(i1 %b) { %m = sext i1 %b to i32  ret i32 %m }
    define i1 @check(i1 %b) { %m = call i32 @fail(i1 %b)  %r = icmp slt i32 %m, 0  ret i1 %r }
    define internal i32 @widen(i1 %b) { %m = sext i1 %b to i32  ret i32 %m }
    define i32 @apply(i32 %x, i1 %b) { %m = call i32 @widen(i1 %b)  %r = and i32 %m, %x  ret i32 %r }
    define i32 @export(i32 %x) { %m = ashr i32 %x, 31  ret i32 %m }
    define void @store(ptr %p, i1 %b) { %m = sext i1 %b to i32  store i32 %m, ptr %p  ret void }
    define i32 @hide(i1 %b) { %m = sext i1 %b to i32  %r = call i32 asm "", "=r,0"(i32 %m)  ret i32 %r }
    """
    recipe, bitcode = load_source(write_file("masks.ll", ir))

    def find_marked_names():
        mark_constant_time_functions(module := Module(recipe.setup, bitcode), is_link_time=True)
        return {function.name for function in module.get_defined_functions() if is_constant_time(function)}

    assert run_in_child(find_marked_names) == {"widen", "export", "store", "hide"}
