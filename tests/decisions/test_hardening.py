"""Every alternative and transform under every hardening flag, checked in the object's disassembly."""

import tomllib
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import pytest

from hardening_checks import HARDENING_GROUPS, disassemble_functions, find_violations
from harness import (
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_output,
    get_target_flags,
    load_source,
    run_in_child,
    write_file,
)
from heuristics.analysis.hardening import HARDENING_NAMES
from heuristics.compiling.build import build
from heuristics.compiling.policy import Policy, Replay
from heuristics.decisions.options.table import get_alternatives
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

CASES = Path(__file__).parent.parent / "cases"
PROGRAM, ACCESSORS = CASES / "hardening/program.cpp", CASES / "endbr/accessors.c"
TABLES = tomllib.loads((files("heuristics") / "data/alternatives.toml").read_text())
del TABLES["compact"]  # It applies only at a link, and test_compact.py covers it.
X86_FLAGS = ("-Oz", *get_target_flags("x86_64-linux-gnu"))
X86_HARDENING = {hardening.flags: hardening for group in HARDENING_GROUPS["x86_64-linux-gnu"] for hardening in group}
OUTLINER = SiteMatchPolicy(name="outliner", option="run")


def get_label(site):
    """Return `name.option` for an alternative, as in alternatives.toml, and `kind.option` for a transform."""
    if site.option == "rebase" or site.kind not in ("passes", "regalloc"):
        return f"{site.kind}.{site.option}"
    return f"{site.name.split(' of ')[0]}.{site.option}"


class ForceLabels(Policy):
    def __init__(self, labels):
        self.labels = labels

    def decide(self, query):
        # Merging unrelated functions is slow, and is undone if it makes them recursive.
        is_sharing = query.site.kind in ("merge", "outline")
        return get_label(query.site) in self.labels and (not is_sharing or query.worth_asking)


def list_label_batches(setup):
    """Return the labels that apply to `setup`. Those that would remove each other's sites are in different batches."""
    entries = {f"{name}.{option}" for table in TABLES for name, option, _ in get_alternatives(table, setup)}
    if not setup.optimises_for_size:
        return [entries | {"inline.force", "speculate."}]
    rebase = {"passes.rebase"} if setup.target == "x86_64" else set()
    return [
        entries | rebase | {"block-order.keep", "speculate.", "inline.forbid"},
        {"inline.force", "merge.branches", "merge.family", "merge.aligned", "outline.by_value"},
    ]


@cache
def load_program(flags):
    return load_source(PROGRAM, flags=flags)


def apply_and_check(labels, flags, hardenings):
    """Force `labels` in as few compiles as their chains allow, check each object, and return those never applied."""
    flags = (*flags, *(hardening.flags for hardening in hardenings))
    while labels:
        result = run_in_child(partial(build, *load_program(flags), ForceLabels(labels)))
        if not (applied := set(map(get_label, result.yeses))):
            break
        Path("policy.o").write_bytes(result.data)
        assert not find_violations("policy.o", hardenings), sorted(applied)
        labels = labels - applied
    return labels


def get_flags(target, level):
    return (level, "-fno-exceptions", *get_target_flags(target))


GROUPS = [
    pytest.param(target, group, id=f"{target}{group[0].flags}")
    for target, groups in HARDENING_GROUPS.items()
    for group in groups
]


@pytest.mark.parametrize(("target", "group"), GROUPS)
def test_each_check_passes_only_with_its_flag(target, group):
    compile_with_clang(*get_flags(target, "-Oz"), PROGRAM)
    assert {flags for flags, _ in find_violations("clang.o", group)} == {hardening.flags for hardening in group}
    compile_with_clang(*get_flags(target, "-Oz"), *(hardening.flags for hardening in group), PROGRAM)
    assert not find_violations("clang.o", group)


@pytest.mark.parametrize(
    ("target", "group", "level"),
    [
        pytest.param(*case.values, level, id=case.id + level)
        for case in GROUPS
        for level in (["-Oz", "-O3"] if case.id.startswith(("x86_64", "aarch64")) else ["-Oz"])
    ],
)
def test_no_alternative_or_transform_weakens_hardening(target, group, level):
    flags = get_flags(target, level)
    for labels in list_label_batches(read_setup(find_toolchain(), flags)):
        # A label that the whole group declines may still apply under one of its flags.
        declined = apply_and_check(labels, flags, group)
        never_applied = declined.intersection(*(apply_and_check(declined, flags, [hardening]) for hardening in group))
        assert not apply_and_check(never_applied, flags, []), f"{PROGRAM.name} needs a site for these"


def test_the_table_names_only_known_hardening():
    entries = [entry for names in TABLES.values() for options in names.values() for entry in options.values()]
    names = {name for entry in entries for name in entry.get("weakens", ())}
    assert names and names <= HARDENING_NAMES


@pytest.mark.parametrize(
    "flag", ["-fcf-protection=full", "-mfunction-return=thunk-extern", "-mno-outline", "--target=x86_64-none-elf"]
)
def test_replayed_outliner_is_declined_under_flag(flag):
    recorded = compile_with_policy(ACCESSORS, OUTLINER, "passes", X86_FLAGS)
    assert b"OUTLINED_FUNCTION" in recorded.data
    replayed = compile_with_policy(ACCESSORS, Replay(recorded.yeses), "passes", (*X86_FLAGS, flag))
    assert not replayed.yeses
    assert replayed.data == compile_with_clang(*X86_FLAGS, flag, ACCESSORS)


@pytest.mark.parametrize(
    "attribute", ['function_return("thunk-extern")', 'zero_call_used_regs("used")', "speculative_load_hardening"]
)
def test_one_functions_attribute_declines_a_file_wide_option(attribute):
    source = write_file("x.c", ACCESSORS.read_text().replace("long f3(", f"__attribute__(({attribute})) long f3("))
    assert compile_with_policy(source, OUTLINER, "passes", X86_FLAGS).data == compile_with_clang(*X86_FLAGS, source)


def test_the_outliner_skips_a_nooutline_function():
    ir = get_output("clang", *X86_FLAGS, "-S", "-emit-llvm", "-o", "-", ACCESSORS)
    ir = ir.replace("#0 {", '#0 "nooutline" {', 1)
    Path("policy.o").write_bytes(compile_with_policy(write_file("x.ll", ir), OUTLINER, "passes", X86_FLAGS).data)
    has_call = {function.name: "call" in function.text for function in disassemble_functions("policy.o")}
    assert has_call["f1"] and not has_call["f0"]


@pytest.mark.parametrize(("target", "is_enabled"), [("aarch64-linux-gnu", True), ("aarch64-none-elf", False)])
def test_inline_functions_are_outlined_only_on_hosted_targets(target, is_enabled):
    flags = get_flags(target, "-Oz")
    result = compile_with_policy(PROGRAM, SiteMatchPolicy(name="outlining-inline-functions"), "passes", flags)
    assert (result.data != compile_with_clang(*flags, PROGRAM)) == is_enabled


@pytest.mark.parametrize(
    ("flag", "callee_attribute", "caller_attribute", "expected"),
    [
        ("-fstack-protector-strong", "", "no_stack_protector", "__stack_chk_fail"),
        ("-fno-stack-protector", 'zero_call_used_regs("all-gpr")', "", "xorl %r11d, %r11d"),
        ("-mfunction-return=thunk-extern", "", 'function_return("keep")', "__x86_return_thunk"),
    ],
)
def test_inlining_is_not_forced_into_a_less_hardened_caller(flag, callee_attribute, caller_attribute, expected):
    text = f"""
    void fill(char *, int);
    static __attribute__(({callee_attribute})) int callee(int x) {{ char b[99]; fill(b, x); fill(b, 1); return b[x]; }}
    static int other(int x) {{ fill(0, x); fill(0, x * 3); return x / 5; }}
    __attribute__(({caller_attribute})) int caller(int x) {{ return callee(x) * callee(x + 1); }}
    int second_caller(int x) {{ return other(x) * other(x + 1); }}
    """
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(option="force"), "inline", (*X86_FLAGS, flag))
    assert {site.host for site in result.yeses} == {"other"}
    Path("policy.o").write_bytes(result.data)
    assert expected in {function.name: function.text for function in disassemble_functions("policy.o")}["callee"]
