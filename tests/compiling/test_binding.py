"""Calls bind, are diagnosed and pass their arguments as under plain clang."""

import re
from pathlib import Path

import pytest

from harness import (
    CASES,
    SiteMatchPolicy,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    get_target_flags,
    link_and_run,
    optimise_source,
    run_heuristics,
    run_launcher,
    write_file,
)
from heuristics.decisions.merge import Merge
from heuristics.decisions.outline import Outline

pytestmark = pytest.mark.slow

SHARING = [Merge(costs=create_zero_overhead_costs), Outline(costs=create_zero_overhead_costs)]
CALLERS = """void note(int);
#define CALLER(name, callee) void name(int *v) { note(v[0]); note(v[1] * 3); callee(v[2]); note(v[3] ^ 5); v[4] = 0; }
CALLER(first, one) CALLER(second, two)
"""
ARM_EMULATORS = [("thumbv7m-none-eabi", "qemu-arm"), ("aarch64-none-elf", "qemu-aarch64")]
BODY = "{ *(volatile int *)64 = n; }"


def build_shared(source, *flags):
    result = compile_with_policy(source, SiteMatchPolicy(), SHARING, ("-Oz", *flags))
    assert result.yeses
    Path("ours.o").write_bytes(result.data)


@pytest.mark.parametrize(("target", "emulator"), ARM_EMULATORS)
def test_a_call_to_an_absent_weak_function_does_nothing(target, emulator):
    (source,) = {*(CASES / "weak_callee").iterdir()} - {main := CASES / "weak_callee/main.c"}
    build_shared(source, *get_target_flags(target))
    get_output("clang", *get_target_flags(target), "-Oz", "-c", main, "-o", "main.o")
    get_output("ld.lld", "-static", "ours.o", "main.o", "-o", "program")
    get_output(emulator, "program")


@pytest.mark.parametrize(("target", "emulator"), ARM_EMULATORS)
def test_the_machine_outliner_makes_no_jump_to_an_absent_weak_function(target, emulator):
    result = compile_with_policy(
        CASES / "weak_jump/hook.c", SiteMatchPolicy(option="force"), "inline", ("-Oz", *get_target_flags(target))
    )
    assert result.yeses
    Path("ours.o").write_bytes(result.data)
    get_output("clang", *get_target_flags(target), "-Oz", "-c", CASES / "weak_jump/main.c", "-o", "main.o")
    get_output("ld.lld", "-static", "main.o", "ours.o", "-o", "program")
    get_output(emulator, "program")


def test_thumb_does_not_call_an_absent_weak_function_through_a_register():
    text = """void hook(void) __attribute__((weak));
    static void step(volatile unsigned *p) { p[0] = 11; p[1] = 222; p[2] = 3333; hook(); p[3] = p[4] * p[5]; }
    void one(volatile unsigned *p) { step(p); step(p + 1); step(p + 2); }
    void two(volatile unsigned *p) { step(p); }"""
    flags = get_target_flags("thumbv7m-none-eabi")
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(option="force"), "inline", ("-Oz", *flags))
    assert result.yeses
    Path("ours.o").write_bytes(result.data)
    get_output("clang", *flags, "-Oz", "-c", CASES / "weak_jump/main.c", "-o", "main.o")
    get_output("ld.lld", "-static", "main.o", "ours.o", "-o", "program")
    get_output("qemu-arm", "program")


def test_a_function_that_is_never_called_need_not_exist_under_lazy_binding():
    twins = "#define one note\n#define two note\n" + CALLERS
    build_shared(write_file("plugin.c", twins + (CASES / "lazy_binding/plugin.c").read_text()), "-fPIC")
    get_output("clang", "-shared", "-Wl,-z,lazy", "ours.o", "-o", "plugin.so")
    assert link_and_run(CASES / "lazy_binding/host.c", "-rdynamic") == "201\n"


def test_assembly_routines_without_a_landing_pad_are_called_directly():
    flags = [*get_target_flags("aarch64-none-elf"), "-mbranch-protection=bti"]
    build_shared(*(CASES / "bti").glob("*.c"), *flags)
    get_output("clang", *flags, "-mmark-bti-property", "-c", CASES / "bti/routines.S", CASES / "weak_callee/main.c")
    get_output("ld.lld", "-static", "ours.o", "routines.o", "main.o", "-o", "program")
    get_output("qemu-aarch64", "-cpu", "max", "program")


def test_a_call_to_a_function_with_the_error_attribute_is_an_error():
    completed = run_heuristics("cc", "clang", "-Oz", "-c", CASES / "error_attribute/calls.c")
    assert completed.returncode == 1
    assert "must not be called" in completed.stderr


@pytest.mark.parametrize(
    ("prefix", "suffix", "flags", "may_be_indirect"),
    [
        ("static __attribute__((noinline))", BODY, [], True),
        ("__attribute__((noinline))", BODY, ["-fPIC"], True),
        ("", ";", [], False),
        ('__attribute__((visibility("hidden")))', ";", [], False),
        ("__attribute__((weak))", BODY, [], False),
        ("__attribute__((noinline, no_caller_saved_registers))", BODY, [], False),
        ("static __attribute__((noinline))", BODY, ["-fcf-protection=branch"], False),
        ("static __attribute__((noinline))", BODY, ["-mretpoline"], False),
        (
            "static __attribute__((noinline))",
            BODY,
            [*get_target_flags("aarch64-linux-gnu"), "-mbranch-protection=bti"],
            False,
        ),
    ],
)
def test_a_direct_call_becomes_indirect_only_if_that_is_known_to_be_safe(prefix, suffix, flags, may_be_indirect):
    callees = f"{prefix} void one(int n) {suffix} {prefix} void two(int n) {suffix.replace('64', '68')}"
    result = optimise_source(callees + CALLERS, SiteMatchPolicy(), SHARING, flags=("-Oz", "-w", *flags))
    assert result.yeses
    assert bool(re.search(r"call [\w ]*void %", result.text)) == may_be_indirect


def test_calloc_does_not_become_a_call_to_itself():
    result = compile_with_policy(CASES / "calloc/alloc.c", SiteMatchPolicy(), None)
    assert result.yeses
    Path("ours.o").write_bytes(result.data)
    get_output("clang", "-fno-builtin", CASES / "calloc/main.c", "ours.o", "-o", "program")
    assert get_output("./program", timeout=20) == "0\n"


def test_the_helpers_of_a_library_function_get_no_yes():
    text = """typedef unsigned long size_t; void *malloc(size_t), *memset(void *, int, size_t); void note(void *);
    static void clear(void *p, size_t n) { if (p) memset(p, 0, n); }
    void *allocate(size_t n) { void *p = malloc(n); clear(p, n); return p; }
    void *NAME(size_t count, size_t size) { return allocate(count * size); }"""
    assert optimise_source(text.replace("NAME", "new_array"), SiteMatchPolicy(), "inline").yeses
    assert not optimise_source(text.replace("NAME", "calloc"), SiteMatchPolicy(), "inline").yeses


def test_a_wide_vector_constant_does_not_become_an_argument():
    (source,) = (CASES / "vector_width").iterdir()
    result = optimise_source(source.read_text(), SiteMatchPolicy(), SHARING[:1], flags=("-Oz", "-march=skylake-avx512"))
    assert result.yeses
    assert not re.search(r"^define .*@merged.*<16 x i32>", result.text, re.MULTILINE)


def test_traps_marked_nomerge_stay_apart():
    run_launcher([], "-Oz", "-std=c23", *(CASES / "nomerge").iterdir())
    assert get_output("llvm-objdump", "-d", "ours.o").count("ud2") == 2


@pytest.mark.parametrize(
    "helper",
    [
        "inline int scale(int n, int by) { return n * by; }",
        "void missing(void); static int scale(int n, int by) { if (by > 9) missing(); return n * by; }",
    ],
    ids=["inline definition", "link-time assertion"],
)
def test_no_yes_brings_back_a_symbol_that_clang_optimises_away(helper):
    text = """static int add(int a, int b) { return a + b; }
    int three(int n) { return scale(n, 3); } int five(int n) { return scale(n, 5); }
    int sum(int n) { return add(n, 1); } int main(int count, char **names) { return three(count) - 3; }"""
    result = compile_with_policy(write_file("x.c", helper + text), SiteMatchPolicy(option="forbid"), "inline", ("-O2",))
    assert result.yeses
    Path("ours.o").write_bytes(result.data)
    assert link_and_run("ours.o") == ""


def test_a_fortified_copy_keeps_its_bound():
    text = """void use(char *);
    static void copy(char *to, const char *from, unsigned long n) {
        __builtin___memcpy_chk(to, from, n, __builtin_object_size(to, 0)); }
    void small(const char *from, unsigned long n) { char buffer[8]; copy(buffer, from, n); use(buffer); }
    void large(const char *from, unsigned long n) { char buffer[80]; copy(buffer, from, n); use(buffer); }"""
    assert "@__memcpy_chk" in optimise_source(text, SiteMatchPolicy(option="forbid"), "inline", flags=["-O2"]).body(
        "small"
    )
