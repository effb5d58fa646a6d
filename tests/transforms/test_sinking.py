import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_output,
    get_target_flags,
    link_and_run,
    optimise_source,
    write_file,
)
from heuristics.compiling.policy import Policy
from heuristics.decisions import registry
from heuristics.decisions.decision import LoopSite

SINK_ALL = SiteMatchPolicy(option="sink")
THUMB_FLAGS = ["-O2", "-mcpu=cortex-m4", *get_target_flags("thumbv7em-none-eabi")]
# LICM hoists 24 values, which are more than there are registers.
VISITS = " ".join(f"visit(key ^ {index});" for index in range(1, 25))
MANY_INVARIANTS = f"void visit(int); void f(int key, int count) {{ while (count--) {{ visit(key); {VISITS} }} }}"
# Values that reach phis through several edges, that are inputs of each other, that change in an outer loop, and that
# are used after their loop.
PROGRAM = """int printf(const char *, ...);
static unsigned hash;
__attribute__((noinline)) static void note(long value) { hash = hash * 31 + value; }
__attribute__((noinline)) long run(long a, long b, int count) {
    long last = 0;
    for (int i = 0; i < count; i++, a += 3) {
        long sum = a + 5, scaled = sum * 7, mixed = ((a ^ 9) << 2) + b;
        for (int j = 0; j < count + i; j++) {
            switch ((j + hash) % 7) {
            case 0: case 3: case 5: last = scaled; break;
            case 1: note(sum); last = mixed; break;
            case 2: note(a); note(b); break;
            default: note(last); last = b - 4;
            }
            note(last);
        }
        note(scaled);
    }
    return last;
}
int main(int argc, char **argv) {
    long last = run(argc, 40 + argc, 5 + argc);
    printf("%ld %u\\n", last, hash);
}"""


def count_stack_accesses(data):
    Path("sunk.o").write_bytes(data)
    return get_output("llvm-objdump", "-d", "sunk.o").count("[sp")


def test_sinking_removes_the_spills_of_hoisted_values():
    source = write_file("x.c", MANY_INVARIANTS)
    stock, sunk = compile_with_clang(*THUMB_FLAGS, source), compile_with_policy(source, SINK_ALL, "licm", THUMB_FLAGS)
    assert [site.name for site in sunk.yeses] == ["invariant 1 of loop 1"]
    assert count_stack_accesses(sunk.data) < count_stack_accesses(stock)
    assert compile_with_policy(source, Policy(), "licm", THUMB_FLAGS).data == stock


@pytest.mark.parametrize("flags", [["-O2"], ["-Os", "-g"]])
def test_program_prints_the_same_with_every_value_sunk(flags):
    result = compile_with_policy(write_file("x.c", PROGRAM), SINK_ALL, "licm", flags)
    Path("sunk.o").write_bytes(result.data)
    assert len(result.yeses) >= 3
    assert link_and_run("sunk.o") == link_and_run("-O0", "x.c")


@pytest.mark.parametrize(("declaration", "opcode"), [("int x = *p", "load"), ("float x = *p * 0.3f", "fmul")])
def test_loads_and_floating_point_operations_stay_hoisted(declaration, opcode):
    text = f"""void visit(int *, {declaration.split()[0]});
        void f(int *p, int count) {{ {declaration}; do visit(p + 1, x); while (--count); }}"""
    optimised = optimise_source(text, SINK_ALL, "licm", flags=["-Os"])
    preheader, body = optimised.body("f").split(" phi ")
    assert ("getelementptr" in body, f" {opcode} " in body, f" {opcode} " in preheader) == (True, False, True)


def test_a_variable_keeps_its_debug_value_after_sinking():
    text = "void visit(int); void f(int a, int count) { int sum = a + 5; do visit(sum), visit(a); while (--count); }"
    optimised = optimise_source(text, SINK_ALL, "licm", flags=["-Os", "-g"])
    variable = re.search(r'(!\d+) = !DILocalVariable\(name: "sum"', optimised.text)[1]
    assert " add " not in optimised.body("f").split(" phi ")[0]
    assert f"#dbg_value(i32 %0, {variable}, !DIExpression(DW_OP_plus_uconst, 5," in optimised.text


def test_nothing_sinks_at_oz_or_in_constant_time_code():
    masked = MANY_INVARIANTS.replace("visit(key);", "visit(key & -(key == count));")
    yes_counts = [
        len(optimise_source(text, SINK_ALL, "licm", flags=[level]).yeses)
        for text, level in ((MANY_INVARIANTS, "-O2"), (MANY_INVARIANTS, "-Oz"), (masked, "-O2"))
    ]
    assert yes_counts == [1, 0, 0]


def test_an_added_feature_receives_a_loop_site(monkeypatch):
    class FeaturePolicy(Policy):
        def decide(self, query):
            features = query.compute_features()
            assert features.keys() - hx.describe_features().keys() <= {"count_calls", "option_invariant_sink"}
            return features["count_calls"] == 25

    def count_calls(site):
        return len(site.calls) * isinstance(site, LoopSite)

    monkeypatch.setitem(registry._ADDED_FEATURES, "licm", {"count_calls": count_calls})
    text = MANY_INVARIANTS.replace(
        "while (count--) { visit(key);", "int sum = key + count; while (count--) { visit(sum);"
    )
    yeses = optimise_source(text, FeaturePolicy(), "licm", flags=["-O2"]).yeses
    assert {site.option for site in yeses} == {"", "sink"}
