from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    SiteMatchPolicy,
    compile_with_policy,
    get_output,
    get_target_flags,
    link_and_run,
    optimise_source,
    write_file,
)

pytestmark = pytest.mark.slow

HELPER = """
void note(int);
static __attribute__((noinline)) int helper(int a) { note(a); note(a + 1); return a * 3; }
int api(int a) { return helper(a) + helper(a + 2); }
"""
# Fifty million steps overflow any stack unless each call is a jump.
STATE_MACHINE = """
int printf(const char *, ...);
static long cell[4];
long ping(long left, long sum);
static __attribute__((noinline)) long pong(long left, long sum) {
    cell[left & 3] += sum ^ left; cell[sum & 3] -= left * 7;
    return left ? ping(left - 1, sum + cell[1] % 5) : sum;
}
__attribute__((noinline)) long ping(long left, long sum) {
    cell[sum & 3] ^= left; cell[left & 3] += sum * 3;
    return left ? pong(left - 1, sum + cell[2] % 3) : sum;
}
int main(void) { printf("%ld\\n", ping(50000000, 0)); }
"""


def test_a_local_function_and_its_calls_change_convention_together():
    text = optimise_source(HELPER, SiteMatchPolicy(option="preserve-none"), "passes").text
    assert text.count("preserve_nonecc") == 3


@pytest.mark.parametrize(
    "text",
    [
        HELPER.replace("static ", ""),
        HELPER + "int (*escaped)(int) = helper;",
        HELPER.replace("note(a);", '__asm__ volatile("" ::: "rbx");'),
        HELPER.replace("return helper(a)", "char buffer[a]; note((long)buffer); return helper(a)"),
    ],
    ids=["exported", "address taken", "assembly", "variable stack"],
)
def test_convention_is_unchanged_if_abi_is_constrained(text):
    assert not optimise_source(text, SiteMatchPolicy(name="convention"), "passes").yeses


def test_a_state_machine_keeps_its_tail_calls():
    source = write_file("machine.c", STATE_MACHINE)
    result = compile_with_policy(source, hx.Always("passes"), "passes")
    assert result.yeses
    Path("policy.o").write_bytes(result.data)
    assert link_and_run("policy.o") == link_and_run("-Oz", source)


def test_inlining_adds_no_alloca_to_a_threaded_interpreter():
    handlers = """
    void fetch(int *, int *); typedef long (*Handler)(long, long); extern Handler table[2];
    static int operand(void) { int x, y; fetch(&x, &y); return x + y; }
    long add(long n, long s) { if (!n) return s; s += operand(); return table[n & 1](n - 1, s); }
    long mix(long n, long s) { if (!n) return s; s ^= operand(); return table[n & 1](n - 1, s); }
    int elsewhere(void) { return 2 * operand(); }
    """
    main = """
    int printf(const char *, ...); long add(long, long), mix(long, long), (*table[2])(long, long) = {add, mix};
    void fetch(int *x, int *y) { *x = 1; *y = 2; }
    int main(void) { printf("%ld\\n", add(5000000, 0)); }
    """
    source, main_source = write_file("handlers.c", handlers), write_file("main.c", main)
    result = compile_with_policy(source, hx.Always("inline"), "inline")
    assert {site.function for site in result.yeses} == {"elsewhere"}
    Path("policy.o").write_bytes(result.data)
    assert link_and_run("policy.o", main_source) == link_and_run("-Oz", source, main_source)


def test_convention_is_unchanged_if_prologue_may_clobber_an_argument():
    flags = ("-Oz", "-fstack-clash-protection")
    assert not optimise_source(HELPER, SiteMatchPolicy(name="convention"), "passes", flags=flags).yeses
    names = [f"a{number}" for number in range(11)]
    many_parameters = f"""
    static __attribute__((noinline)) long wide({", ".join(f"long {name}" for name in names)})
    {{ return {"*".join(names)}; }}
    long api(long *p) {{ return wide({", ".join(f"p[{number}]" for number in range(11))}) + 1; }}
    """
    assert not optimise_source(many_parameters, SiteMatchPolicy(name="convention"), "passes").yeses


def test_an_over_aligned_local_does_not_clobber_a_preserved_register():
    cases = Path(__file__).parents[2] / "cases/preserve_most"
    flags = ("-Oz", "--no-default-config", "--target=aarch64-linux-gnu", "--gcc-toolchain=/usr", "--sysroot=/")
    result = compile_with_policy(cases / "lib.c", SiteMatchPolicy(option="preserve-most"), "passes", flags)
    Path("policy.o").write_bytes(result.data)
    outputs = []
    for library in ("policy.o", cases / "lib.c"):
        get_output("clang", *flags, "-fuse-ld=lld", "-static", cases / "main.c", library, "-o", "program")
        outputs.append(get_output("qemu-aarch64", "program"))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("target", "local", "is_applied"),
    [
        ("aarch64-linux-gnu", "volatile int x[16];", True),
        ("aarch64-linux-gnu", "_Alignas(32) volatile int x[16];", False),
        ("aarch64-linux-gnu", "int __attribute__((vector_size(64), aligned(4))) x = {a, a * a}; x *= x;", False),
        ("x86_64-linux-gnu", "volatile int x[16];", True),
        ("x86_64-linux-gnu", "volatile int x[600000000];", False),
    ],
)
def test_preserve_most_needs_a_prologue_without_scratch_registers(target, local, is_applied):
    text = HELPER.replace("note(a); note(a + 1); return a * 3;", f"{local} x[a] = 1; return x[a + 1];")
    flags = ("-Oz", *get_target_flags(target))
    result = optimise_source(text, SiteMatchPolicy(option="preserve-most"), "passes", flags=flags)
    assert bool(result.yeses) == is_applied


@pytest.mark.parametrize(("register", "is_applied"), [("x18", True), ("x20", False)])
def test_no_argument_is_passed_in_a_reserved_register(register, is_applied):
    flags = ("-Oz", *get_target_flags("aarch64-linux-gnu"))
    ir = get_output("clang", *flags, f"-ffixed-{register}", "-S", "-emit-llvm", "-o", "-", write_file("x.c", HELPER))
    result = optimise_source(ir, SiteMatchPolicy(option="preserve-none"), "passes", name="x.ll", flags=flags)
    assert bool(result.yeses) == is_applied


def test_function_that_assembly_names_keeps_its_convention():
    text = """void note(int); static __attribute__((noinline)) int f(int a) { note(a); note(a + 1); return a * 3; }
    int g(int a) { return f(a) + f(a + 2); }"""
    policy = SiteMatchPolicy(option="preserve-none")
    assert optimise_source(text, policy, "passes").yeses
    assert not optimise_source(text + '__asm__("entry: jmp f");', policy, "passes").yeses
