"""`compact` addresses a far stack slot from the stack pointer only where the distance to the frame pointer is known."""

import re

import pytest

from harness import get_output, write_file
from lto_links import get_forcing_options, link_plain, link_with_launcher

# The first elements of `values` are next to the stack pointer, and too far from the frame pointer.
SOURCE = """
#include <csetjmp>
#include <cstdio>
#define KEEP __attribute__((noinline))
#define EIGHT long a, long b, long c, long d, long e, long f, long g, long h
volatile long zero;
std::jmp_buf buffer;
KEEP long add(EIGHT) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + zero; }
KEEP long read(volatile long *values) { return values[zero] + values[zero + 1] * 3 + values[zero + 2] * 5; }
KEEP long fail(EIGHT) { if (!zero) throw a + g + h; return b + c + d + e + f; }
KEEP void leave() { if (!zero) std::longjmp(buffer, 1); }
extern "C" KEEP __attribute__((swiftasynccall)) void pop_arguments(EIGHT) { zero = (a + g + h) * zero; }
long (*volatile add_pointer)(EIGHT) = add, (*volatile fail_pointer)(EIGHT) = fail;
__attribute__((swiftasynccall)) void (*volatile pop_pointer)(EIGHT) = pop_arguments;
extern "C" KEEP long work(long x) {
    volatile long values[40];
    values[0] = x, values[1] = 2 * x, values[2] = 7;
    STATEMENT
    values[1] = values[1] + values[0], values[2] = values[2] * values[1];
    return read(values) + values[2];
}
int main() { std::printf("%ld %ld", work(zero + 3), work(zero + 4)); }
"""
ARGUMENTS = "(x, 1, 2, 3, 4, values[2], values[0], values[1])"
KNOWN_DEPTHS = {
    "plain": "",
    "pushed arguments": f"values[0] = x & 1 ? add_pointer{ARGUMENTS} : add_pointer(x, 1, 2, 3, 4, 5, 6, values[2]);",
    "longjmp": "if (!setjmp(buffer)) leave(); else values[0] = values[1] + 9;",
    "jump table": "switch (x) { case 1: values[0] = 5; case 2: values[1] = 6; case 3: values[2] = 8; "
    + "".join(f"case {index}: values[{index % 3}] = values[0] + {index}; " for index in range(4, 14))
    + "}",
}
UNKNOWN_DEPTHS = {
    "alloca": "if (x & 1) { auto *p = (long *)__builtin_alloca(8 * x); p[0] = p[1] = p[2] = x; values[0] = read(p); }",
    "constant alloca": "if (x & 1) { auto *p = (long *)__builtin_alloca(32); p[0] = p[1] = p[2] = x; x = read(p); }",
    "realigned": "alignas(64) volatile long other[3] = {x, 1, 2}; values[0] = read(other);",
    "landing pad": f"try {{ fail_pointer{ARGUMENTS}; }} catch (long code) {{ values[1] = values[0] + code; }}",
    "callee pops": f"pop_pointer{ARGUMENTS};",
    "callee pops in a branch": f"if (x & 1) pop_pointer{ARGUMENTS};",
}


# The prologue is directly followed by `FIRST`, and the handler has no path to an epilogue.
RETHROW = """
#include <cstdio>
#define EIGHT long a, long b, long c, long d, long e, long f, long g, long h
volatile long sink;
void (*volatile call)(EIGHT) = [](EIGHT) { sink = a + h; };
extern "C" __attribute__((weak)) void push(EIGHT) { call(a, b, c, d, e, f, g, h); }
extern "C" __attribute__((weak, swiftasynccall)) void pop(EIGHT) { sink = a + h; }
__attribute__((weak)) void fill(long *values) { for (int i = 0; i < COUNT; i++) values[i] = i; throw 1; }
__attribute__((weak)) void report(long *value) { std::printf("%ld ", *value); }
__attribute__((weak)) void work(long a, long b, long c, long d, long e, long f) {
    FIRST(a, b, c, d, e, f, 7, 8);
    long values[COUNT];
    values[1] = 99;
    report(&values[1]);
    try { fill(values); } catch (...) { report(&values[1]), report(&values[COUNT > 500 ? 497 : 2]); throw; }
}
int main() { try { work(1, 2, 3, 4, 5, 6); } catch (int) {} }
"""


def link_statement(statement, *flags, template=SOURCE):
    source = write_file("program.cpp", template.replace("STATEMENT", statement))
    arguments = "--driver-mode=g++", "-fno-omit-frame-pointer", *flags, source
    plain, ours = link_plain(*arguments), link_with_launcher(get_forcing_options("compact"), *arguments)
    assert get_output(f"./{ours}") == get_output(f"./{plain}")
    return plain, ours


def count_far_slots(path):
    listing = get_output("llvm-objdump", "-d", "--disassemble-symbols=work", path)
    return sum(int(offset, 16) > 128 for offset in re.findall(r"-(0x\w+)\(%rbp\)", listing))


@pytest.mark.parametrize("name", KNOWN_DEPTHS)
def test_slots_move_to_the_stack_pointer(name):
    plain, ours = link_statement(KNOWN_DEPTHS[name])
    assert count_far_slots(ours) < count_far_slots(plain) / 2


@pytest.mark.parametrize("flags", [(), ("-fstack-clash-protection",)], ids=["default", "probes"])
@pytest.mark.parametrize("name", UNKNOWN_DEPTHS)
def test_a_frame_of_varying_depth_gives_the_same_output(name, flags):
    link_statement(UNKNOWN_DEPTHS[name], *flags)


@pytest.mark.parametrize("flags", ["-DFIRST=push -DCOUNT=40", "-DFIRST=pop -DCOUNT=40", "-DFIRST=push -DCOUNT=1000"])
def test_the_first_changes_of_the_depth_are_not_taken_for_the_frame(flags):
    link_statement("", *flags.split(), "-fstack-clash-protection", template=RETHROW)
