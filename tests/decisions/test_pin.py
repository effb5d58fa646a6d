import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import SiteMatchPolicy, compile_with_policy, get_output, optimise_source, write_file
from heuristics.compiling.policy import Policy
from heuristics.model.classifier import Classifier

pytestmark = pytest.mark.slow

# `parser` is forwarded through every function, as in most C libraries.
PARSER = """
#define LOCAL static __attribute__((noinline))
struct parser { const char *text; long position, sum; };
void note(long);
LOCAL int peek(struct parser *parser) { note(parser->position); return parser->text[parser->position]; }
LOCAL int advance(struct parser *parser) { int c = peek(parser); parser->position += !!c; return c; }
LOCAL void read_number(struct parser *parser) {
    while (peek(parser) > '/') parser->sum = parser->sum * 10 + advance(parser);
    note(parser->sum);
}
LOCAL void read_list(struct parser *parser) {
    do { read_number(parser); read_number(parser); } while (advance(parser) == ',' && peek(parser));
    note(parser->position);
}
long parse(struct parser *parser) { read_list(parser); read_list(parser); return parser->sum; }
"""
# The register changes between calls, and must survive a `longjmp`, an exception and a call from the C library.
CONTROL_FLOW = """
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#define LOCAL static __attribute__((noinline))
struct Node { long value; Node *next; ~Node() { printf("%ld ", value); } };
struct Large { long words[5]; };
static jmp_buf target;
LOCAL void bump(Node *node, Node *other) { node->value += other->value; other->value ^= 5; }
LOCAL Large spill(Node *a, long b, long c, long d, long e, long f, long g, long h, Node *i, Large j) {
    bump(i, a); bump(a, i);
    return {{a->value + b * c, d - e, f ^ g, h + i->value, j.words[a->value & 3]}};
}
LOCAL void leave(Node *node, Node *other, int how) {
    bump(other, node);
    if (how == 1) longjmp(target, 1);
    if (how == 2) throw node->value;
    bump(node, other);
}
LOCAL int order(Node *a, Node *b) { bump(a->next, b->next); return a->value - b->value; }
static int compare(const void *a, const void *b) { return 2 * order(*(Node **)a, *(Node **)b); }
LOCAL long walk(Node *node, Node *other, int how) {
    Node local{node->value * 3, node};
    try { leave(&local, other, how); } catch (long value) { node->value += value; }
    Node *nodes[] = {node, other, node};
    qsort(nodes, 3, sizeof *nodes, compare);
    long n = node->value;
    return spill(other, n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, node, {{n, 2, 3, 4}}).words[how] + node->value;
}
LOCAL long jump(Node *node, Node *other) { if (!setjmp(target)) leave(other, node, 1); return node->value; }
int main(int count, char **) {
    Node spare{count, nullptr}, first{count + 1, &spare}, second{count + 7, &spare};
    for (int how = 0; how < 3 * count; how += 2) {
        printf("%ld ", walk(&first, &second, how) + walk(&second, &first, how));
        printf("%ld\\n", jump(&first, &second) + jump(&second, &first));
    }
}
"""
STATE_MACHINE = """
int printf(const char *, ...);
static long left[2], right[2];
static long ping(long *, long *, long);
static __attribute__((noinline)) long pong(long *a, long *b, long n) { *a += n; return n ? ping(b, a, n - 1) : *b; }
static __attribute__((noinline)) long ping(long *a, long *b, long n) { *b ^= *a; return n ? pong(b, a, n - 1) : *a; }
static __attribute__((noinline)) void fill(long *a, long n) { a[0] = n; a[1] = n; }
int main(int n, char **) { fill(left, n); fill(right, 2); printf("%ld\\n", ping(left, right, 50000000L * n)); }
"""
AARCH64_FLAGS = ("--no-default-config", "--target=aarch64-linux-gnu", "--gcc-toolchain=/usr", "--sysroot=/")


def run_program(source, flags):
    get_output("clang++", *flags, "-fuse-ld=lld", *["-static"] * ("--sysroot=/" in flags), source, "-o", "program")
    return get_output(*["qemu-aarch64"] * ("--sysroot=/" in flags), "./program")


def test_a_forwarded_pointer_is_pinned_and_saves_code():
    source = write_file("parser.c", PARSER)
    stock, pinned = (compile_with_policy(source, policy, "pin") for policy in (Policy(), hx.Always("pin")))
    assert {site.function for site in pinned.yeses} == {"peek", "advance", "read_number", "read_list"}
    Path("stock.o").write_bytes(stock.data)
    Path("pinned.o").write_bytes(pinned.data)
    listings = [get_output("llvm-objdump", "-d", name) for name in ("stock.o", "pinned.o")]
    stock_count, pinned_count = (len(re.findall(r"movq\t%r\w+, %r\w+", listing)) for listing in listings)
    assert pinned_count <= 1 < 10 < stock_count


@pytest.mark.parametrize(
    "flags", [(), ("-fzero-call-used-regs=all", "-fstack-clash-protection", "-g"), AARCH64_FLAGS], ids=str
)
def test_a_program_behaves_alike_whichever_parameter_is_pinned(flags):
    source, flags = write_file("flow.cpp", CONTROL_FLOW), ("-Oz", *flags)
    expected = run_program(source, flags)
    for fields in ({}, {"option": "2"}):
        result = compile_with_policy(source, SiteMatchPolicy(**fields), "pin", flags)
        assert len(result.yeses) >= (2 if "-g" in flags else 5)  # The callees of `main` are protected.
        Path("policy.o").write_bytes(result.data)
        assert run_program("policy.o", flags) == expected


def test_a_state_machine_keeps_its_tail_calls():
    source = write_file("machine.cpp", STATE_MACHINE.replace("int printf", 'extern "C" int printf'))
    result = compile_with_policy(source, SiteMatchPolicy(), "pin")
    assert [re.sub(r"_ZL\d|Pl.*", "", site.function) for site in result.yeses] == ["fill"]
    Path("policy.o").write_bytes(result.data)
    assert run_program("policy.o", ()) == run_program(source, ("-Oz",))


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (PARSER.replace("static ", ""), ()),
        (PARSER + "void *escaped[] = {peek, advance, read_number, read_list};", ()),
        (PARSER + '__asm__("call peek; call advance; call read_number; call read_list");', ()),
        (PARSER, (*AARCH64_FLAGS, "-ffixed-x20")),
    ],
    ids=["exported", "address taken", "called from assembly", "reserved register"],
)
def test_nothing_is_pinned_if_the_abi_is_constrained(text, flags):
    assert not optimise_source(text, SiteMatchPolicy(), "pin", flags=("-Oz", *flags)).yeses


def test_slices_measure_what_full_compiles_do():
    source = write_file("parser.c", PARSER)
    start = hx.Model("x86_64", "-Oz", {"pin": Classifier(constant=True)})
    runs = (
        hx.search(source, decisions="pin,passes", strategy="each", start=start, exact=exact, jobs=1)
        for exact in (False, True)
    )
    sliced, exact = (run.branch_points.query("function != '' and method != 'back end'") for run in runs)
    assert {"pin", "passes"} <= set(sliced["kind"])
    assert set(sliced["method"]) == {"slice"}
    keys = ["function", "kind", "site", "option"]
    gains = sliced.merge(exact, on=keys)
    assert list(gains["gain_x"]) == list(gains["gain_y"])


class PinUnplanned(Policy):
    """Consults the plan at every site, as a trace does, and accepts those of `relay`, as a replay can."""

    def decide(self, query):
        return query.worth_asking or query.site.function == "relay"


def test_a_yes_outside_the_plan_leaves_the_other_estimates_valid():
    text = """
    #define LOCAL static __attribute__((noinline))
    void note(long);
    LOCAL void first(long *p) { note(*p); note(p[1]); }
    LOCAL void last(long *p) { note(p[2]); note(p[3]); note(p[4]); *p = 0; }
    LOCAL void relay(long *p) { last(p); last(p); note(*p); }
    LOCAL void early(long *p) { note(*p); note(p[1]); *p = 1; }
    void enter(long *p) { early(p); first(p); relay(p); }
    """
    # The pipeline completes, and its check then declines the yes, which would cost `relay` a tail call.
    assert "relay" not in {site.function for site in optimise_source(text, PinUnplanned(), "pin").yeses}
