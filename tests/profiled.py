"""A program with hot, rarely executed and unreached code, and a function that profiles any program on the host."""

import os
from pathlib import Path

from harness import get_output, write_file

# `saturate` has a cost between the pre-inliner's threshold and the inliner's at -Os, and `scramble`, which is declared
# `inline`, one between the pre-inliner's thresholds at -Os and -O2. So a wrong threshold loses `transform`'s counts.
SOURCE = """\
int printf(const char *, ...), atoi(const char *);
int first[1024], second[1024], table[64];
static int saturate(int x, int limit) {
    if (x > limit) { table[0]++; table[1] += x; return limit; }
    if (x < -limit) { table[2]++; table[3] ^= x; return -limit; }
    return x;
}
static inline unsigned scramble(unsigned x) {
    if (x & 64) x = x * 31 + table[x & 63] + table[x >> 3 & 63] * table[x >> 9 & 63];
    if (x & 32) x ^= x / 7 + table[x >> 5 & 63] * table[x >> 7 & 63] + table[x >> 11 & 63] * table[x >> 13 & 63];
    return x + table[x >> 2 & 63] * table[x >> 4 & 63];
}
__attribute__((noinline)) unsigned transform(int n) {
    unsigned total = 0;
    for (int i = 0; i < n; i++)
        total += saturate(first[i], 900) + saturate(i, 80) + scramble(i) + scramble(total);
    return total;
}
__attribute__((noinline)) void add_arrays(int *restrict out, const int *restrict in, int n) {
    for (int i = 0; i < n; i++) out[i] = (out[i] + 3 * in[i]) & 4095;
}
#define REPORT(name, text, factor) __attribute__((noinline)) void name(int n) { \\
    for (int i = 0; i < n; i++) { \\
        if (first[i] % factor > 1) printf(text " %d %d %d\\n", i, first[i] / 3, second[i]); \\
        else printf("%d %d\\n", table[i & 63] / 5, first[i] ^ second[i]); \\
    } \\
    printf(text " ends at %d %d\\n", table[1], table[3]); \\
}
REPORT(report_once, "once", 3)
REPORT(report_errors, "error", 7)
REPORT(report_warnings, "warning", 11)
int main(int argc, char **argv) {
    unsigned total = 0;
    for (int i = 0; i < 1024; i++) second[i] = i * 7 % 101;
    for (int round = 0; round < 200; round++) {
        add_arrays(first, second, 1000 + argc);
        if (round % 4 == 0) total += transform(100 + argc);
    }
    report_once(3);
    if (argc > 1) { report_errors(atoi(argv[1])); report_warnings(5); }
    printf("%u\\n", total);
}
"""
IR_LEVEL, FRONT_END = "-fprofile-generate", "-fprofile-instr-generate"


def create_profile(*arguments, output="app.profdata", instrumentation=IR_LEVEL):
    """Build and run the program of clang's `arguments`, and return the flag that uses its profile."""
    get_output("clang", *arguments, instrumentation, "-o", "instrumented")
    get_output("./instrumented", env=os.environ | {"LLVM_PROFILE_FILE": "app.profraw"})
    Path(output).parent.mkdir(exist_ok=True)
    get_output("llvm-profdata", "merge", "app.profraw", "-o", output)
    return f"-fprofile-use={output}"


def write_profiled_program(level="-Os", **keywords):
    """Write `app.c` and its profile, and return the flags that compile it with that profile."""
    return [level, create_profile(level, write_file("app.c", SOURCE), **keywords)]
