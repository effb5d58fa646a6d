"""Estimated cycles on x86-64: callgrind's counts against a count by hand, and labels in bulk against `exact=True`."""

import shutil
import subprocess

import pytest

import heuristics as hx
from harness import write_file
from heuristics.errors import CompileError
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.toolchain import find_clang
from heuristics.objectives.cycles.callgrind import trace_program
from heuristics.objectives.cycles.x86_profile import MISPREDICTION_COST, TAKEN_BRANCH_COST, build_x86_profile

pytestmark = pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")

COUNTDOWN = r"""
int puts(const char *);
void count_down(long);
__asm__(".type count_down, @function; count_down: nop; 1: dec %rdi; jnz 1b; ret; .size count_down, . - count_down");
int main(int count, char **arguments) {
    for (int i = 0; i < 3; i++) count_down(count > 1 ? -1 : 1000);
    puts("done");
}
"""
INTERPRETER = """\
int printf(const char *, ...);
static unsigned state;
static volatile int round_count = 3000;
static unsigned mix(unsigned a, unsigned b) { state += a; return (a ^ b >> 3) * 31 + b % 7; }
__attribute__((noinline)) static unsigned execute(unsigned opcode, unsigned value) {
    switch (opcode) {
    case 0: return mix(value, 3);
    case 1: return value * 5 + state;
    case 2: return value >> 1;
    case 3: return state ^= value;
    case 4: return value + (unsigned)(value * 0.37);
    default: return printf("bad opcode");
    }
}
__attribute__((noinline)) static unsigned hash(const char *text) {
    unsigned sum = 0;
    while (*text) sum = mix(sum, *text++);
    return sum;
}
int main(int count, char **arguments) {
    unsigned value = 1;
    for (int i = 0; i < round_count; i++) value = execute(i / 600, value) + hash(count > 1 ? arguments[1] : "abc");
    printf("%u %u\\n", value, state);
}
"""


def link_countdown(directory, *flags):
    source, executable = write_file(directory / "main.c", COUNTDOWN), directory / "program"
    subprocess.run([find_clang(), "-O1", "-fuse-ld=lld", *flags, source, "-o", executable], check=True)
    return executable.read_bytes()


@pytest.mark.parametrize("link_flag", ["-static", "-pie"])
def test_estimate_equals_count_by_hand(tmp_path, link_flag):
    elf = Elf(link_countdown(tmp_path, link_flag))
    symbols = {symbol.name: symbol for symbol in elf.symbols if symbol.name in ("main", "count_down")}
    trace = trace_program(elf.data, [], str(tmp_path), 10)
    profile = build_x86_profile(elf, {(name, symbol.size): name for name, symbol in symbols.items()}, trace)
    assert trace.output == b"done\n"
    assert profile.entry_counts == {"main": 1, "count_down": 3}
    assert profile.call_counts["main"]["count_down"] == 3
    assert profile.block_counts[symbols["count_down"].value + 1] == 3000
    assert list(profile.library_cycles) == ["main"]
    predicted_cost = 3 * (2002 + 999 * TAKEN_BRANCH_COST)
    # Each exit from the loop is mispredicted, and a few iterations train the predictor.
    assert 3 <= (profile.function_cycles["count_down"] - predicted_cost) / MISPREDICTION_COST < 50


def test_hang_ends_at_cpu_limit(tmp_path):
    with pytest.raises(CompileError, match="did not finish in 1 CPU seconds"):
        trace_program(link_countdown(tmp_path, "-static"), ["hang"], str(tmp_path), 1)


@pytest.mark.slow
def test_bulk_labels_match_exact_labels(tmp_path):
    def label_options(explorer):
        explorer.label([flip for flip in explorer.flips() if flip.site.option in ("forbid", "x2")])

    source = write_file(tmp_path / "main.c", INTERPRETER)
    settings = {"objective": "cycles", "decisions": "inline,unroll", "strategy": label_options, "jobs": 1}
    bulk, exact = (
        hx.search(source, exact=is_exact, **settings)
        .branch_points.set_index(["function", "site", "option"])
        .sort_index()
        for is_exact in (False, True)
    )
    assert set(bulk["method"]) == {"bulk"}
    assert (exact.loc[["execute", "hash"], "cycles_saved"] < -2000).groupby("function").any().all()
    # The simulated predictor depends on addresses, which a patch changes.
    assert list(bulk["cycles_saved"]) == pytest.approx(list(exact["cycles_saved"]), abs=1000)
