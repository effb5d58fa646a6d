"""A call that clang compiles as a jump stays one, under every decision, wherever it can be part of a cycle."""

import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    CASES,
    SiteMatchPolicy,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    get_target_flags,
    load_source,
    run_in_child,
    run_launcher,
    write_file,
)
from heuristics.compiling.build import run_early_passes
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import emit_assembly

pytestmark = pytest.mark.slow

STATES, DISPATCHER, ONE_FILE = (CASES / "tail_calls" / name for name in ("states.c", "dispatcher.c", "one_file.c"))
SHARING = [
    Merge(costs=create_zero_overhead_costs),
    Fuse(costs=create_zero_overhead_costs),
    Outline(costs=create_zero_overhead_costs),
]
CALLEES = "int printf(const char *, ...); long step(long *, long); void fill(long *p) { *p = 1; }"
MAIN = (
    CALLEES
    + """
__attribute__((pure)) long next(long *s, long n) { return n ? step(s, n - 1) : *s; }
int main(void) { long s[8] = {5}; printf("%ld\\n", next(s, 1000000)); }
"""
)
HEAD = "long next(long *, long); void fill(long *); long other(long n) { return n; }\n"


def run_with_small_stack(*inputs):
    get_output("clang", "-Oz", "-fwrapv", *inputs, "-o", "program")
    return get_output("prlimit", "--stack=262144", "./program")


@pytest.mark.parametrize("inputs", [[ONE_FILE], [STATES, DISPATCHER]], ids=["one file", "two files"])
def test_the_shipped_model_keeps_a_state_machine_flat(inputs):
    run_launcher([], "-Oz", "-fwrapv", inputs[0])
    assert run_with_small_stack("ours.o", *inputs[1:]) == run_with_small_stack(*inputs)


@pytest.mark.parametrize("decisions", [SHARING, SHARING[2:], "passes"], ids=["merge", "outline", "passes"])
@pytest.mark.parametrize("inputs", [[ONE_FILE], [STATES, DISPATCHER]], ids=["one file", "two files"])
def test_forced_yeses_keep_a_state_machine_flat_and_apply_elsewhere(inputs, decisions):
    unrelated = "".join(
        f"void log{n}(volatile long *p) {{ {'p[1] = p[2] * p[3] + 7; p[4] ^= p[5];' * 3} }}" for n in range(2)
    )
    result = compile_with_policy(
        write_file("x.c", inputs[0].read_text() + unrelated), SiteMatchPolicy(), decisions, ("-Oz", "-fwrapv")
    )
    assert any(site.function for site in result.yeses)
    Path("x.o").write_bytes(result.data)
    assert run_with_small_stack("x.o", *inputs[1:]) == run_with_small_stack(*inputs)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        (
            "force",
            """static long read(void) { long a, b; fill(&a); fill(&b); return a + b; }
            long step(long *s, long n) { s[1] += read(); return next(s, n); }
            long user(void) { return read() * read(); }""",
        ),
        (
            "forbid",
            """static void split(long n, long *low) { *low = n & 3; }
            long step(long *s, long n) { long low; split(n, &low); s[1] += low; return next(s, n); }""",
        ),
        (
            "forbid",
            """static long check(long result) { return result ? result : 0; }
            long step(long *s, long n) { return check(next(s, n)); }""",
        ),
        (
            "forbid",
            """static long go(long *s, long n, long a, long b, long c, long d, long e) {
                s[1] = a + b + c + d + e; return next(s, n); }
            long step(long *s, long n) { return go(s, n, n * 2, n * 3, s[2], s[3], s[4]); }""",
        ),
        (
            "forbid",
            """static void split(long n, long *low) { *low = n & 3; }
            static long count(long *s, long n) { long low; split(n, &low); *s += low; return n ? count(s, n - 1) : *s; }
            long step(long *s, long n) { return count(s, n) + 1; }""",
        ),
    ],
    ids=["stack slot arrives", "stack slot escapes", "no longer last", "stack arguments", "tail recursion"],
)
def test_inlining_keeps_a_tail_call(option, text):
    unrelated = "long twice(long n) { return other(n) * other(n + 1); }"
    source, main = write_file("x.c", HEAD + text + unrelated), write_file("main.c", MAIN)
    result = compile_with_policy(source, SiteMatchPolicy(option=option), "inline")
    assert "other" in {site.host for site in result.yeses}
    Path("x.o").write_bytes(result.data)
    assert run_with_small_stack("x.o", main) == run_with_small_stack(source, main)


@pytest.mark.parametrize("name", ["second_path.c", "accumulator.c"])
def test_forced_inlining_keeps_the_stack_flat_beside_other_paths_and_recursion(name):
    source = CASES / "tail_calls" / name
    result = compile_with_policy(source, SiteMatchPolicy(option="force"), "inline")
    assert result.yeses
    Path("x.o").write_bytes(result.data)
    assert run_with_small_stack("x.o") == run_with_small_stack(source)


def test_a_tail_callee_whose_own_jump_remains_is_inlined():
    text = """static long last(long *s, long n) { s[1] += n * s[2]; s[4] ^= next(s, 0) * n; return next(s, n); }
    long step(long *s, long n) { return last(s, n); }
    long user(long *s) { return last(s, *s) + 1; }"""
    source, main = write_file("x.c", HEAD + text), write_file("main.c", MAIN)
    result = compile_with_policy(source, SiteMatchPolicy(option="force"), "inline")
    assert "last" in {site.host for site in result.yeses}
    Path("x.o").write_bytes(result.data)
    assert run_with_small_stack("x.o", main) == run_with_small_stack(source, main)


def test_a_user_decision_that_loses_a_tail_call_is_declined():
    class CallAfter(hx.Decision):
        kind, before = "call-after", hx.LAST

        def sites(self, function):
            return [function] if function.name in ("step", "total") else []

        def apply(self, function):
            with Builder(function) as builder:
                builder.position_at(function.blocks[-1].terminator)
                builder.insert_optimisation_barrier(function.parameters[0])

    text = "long step(long *s, long n) { return next(s, n); } long total(long *s) { return next(s, 1) + 1; }"
    result = compile_with_policy(write_file("x.c", HEAD + text), SiteMatchPolicy(), [CallAfter])
    assert {site.function for site in result.yeses} == {"total"}


def test_a_search_and_its_replay_keep_a_state_machine_flat():
    run = hx.search(STATES, "run", decisions="merge,outline", flags=["-fwrapv"], jobs=1)
    assert run.rerun(jobs=1)["matches"].all()
    _, messages = run_launcher(["--replay", "run"], "-Oz", "-fwrapv", "-fPIC", STATES)
    assert not messages
    assert len(run.branch_points)
    assert run_with_small_stack("ours.o", DISPATCHER) == run_with_small_stack(STATES, DISPATCHER)


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf"]
)
def test_the_back_end_compiles_every_unconstrained_tail_call_as_a_jump(target):
    types = ["int", "long long", "double", "float", "_Bool", "short", "address", "struct big", "struct pair"]
    text = "struct big { long a[6]; }; struct pair { long a, b; }; typedef void *address; extern volatile int flag;"
    for index, name in enumerate(types):
        for count in (1, 2, 3, 4, 5, 6, 7, 9):
            parameters, arguments, key = ", ".join([name] * count), ", ".join(["*p"] * count), f"{index}_{count}"
            text += f"""{name} f{key}({parameters}), (*p{key})({parameters});
            {name} direct{key}({name} *p) {{ if (flag) return *p; return f{key}({arguments}); }}
            {name} indirect{key}({name} *p) {{ return p{key}({arguments}); }}
            void unused{key}({name} *p) {{ if (flag) f{key}({arguments}); }}
            int aligned{key}({name} *p) {{ _Alignas(64) volatile int a = 0; return f0_1(a); }}"""
    recipe, bitcode = load_source(write_file("x.c", text), SHARING[2:], ("-Oz", *get_target_flags(target)))

    def compile_to_machine_ir():
        with Module(recipe.setup, bitcode) as module:
            run_early_passes(module)
            (runner := PipelineRunner(module, recipe, SiteMatchPolicy())).run()
            return runner.build_call_graph(), emit_assembly(
                recipe.setup, module.write_bitcode(), ["-stop-after=finalize-isel"]
            )

    graph, machine_ir = run_in_child(compile_to_machine_ir)
    bodies = {body.split()[0]: body for body in machine_ir.data.decode().split("\nname:")[1:]}
    jumps = {name: len(re.findall("TCRETURN|PseudoTAIL", body)) for name, body in bodies.items()}
    certain = {name: sum(call.tail_call_constraints == "" for call in node.calls) for name, node in graph.nodes.items()}
    possible = {
        name: sum(call.tail_call_constraints is not None for call in node.calls) for name, node in graph.nodes.items()
    }
    assert sum(certain.values()) > 20
    assert [name for name in jumps if not certain[name] <= jumps[name] <= possible[name]] == []
