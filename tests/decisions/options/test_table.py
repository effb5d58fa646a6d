"""Checks every entry of alternatives.toml against clang."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    TARGETS,
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_output,
    get_target_flags,
    load_source,
    optimise_source,
    run_process,
    run_stock_passes,
    write_file,
)
from heuristics.compiling.policy import Policy
from heuristics.decisions.options.table import get_alternatives
from heuristics.llvm.binding.pipeline import split_pipeline
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

TABLES = tomllib.loads((files("heuristics") / "data/alternatives.toml").read_text())
SWITCH_CASES = "".join(f"case {n}: p[{n}] {op}= *p; break;" for n, op in enumerate("+-*/%&|^"))
ATTRIBUTE_SOURCE = f"""{LIBRARY}
void dispatch(int a, int *p) {{ switch (a) {{ {SWITCH_CASES} }} }}
float convert(float a, float b, int *c) {{ return a * b + c[0] / a + c[1] * b; }}
void forward(int a) {{ note(a + 1); }}
long index_of(long a, long b, long *counter) {{ ++*counter; return (a + b * 4 + 7) / b; }}
"""


def assert_valid_function_passes(passes):
    recipe, bitcode = load_source(write_file("x.c", "void f(void) {}"))
    assert "@f(" in run_stock_passes(recipe.setup, bitcode, f"function({passes})")


def list_entries(key):
    return [
        pytest.param(table, entry, id=f"{name}.{option}")
        for table, names in TABLES.items()
        for name, options in names.items()
        for option, entry in options.items()
        if key in entry
    ]


def list_setups(entry):
    level = "-O3" if entry.get("goal") == "speed" or "prefers_calls" in entry else "-Oz"
    all_setups = (read_setup(find_toolchain(), [level, *get_target_flags(target)]) for target in TARGETS)
    return [setup for setup in all_setups if setup.target in entry.get("targets", [setup.target])]


@pytest.mark.parametrize("level", ["-Oz", "-O3"])
@pytest.mark.parametrize("target", TARGETS)
def test_clang_accepts_every_back_end_option(target, level):
    setup = read_setup(find_toolchain(), [level, *get_target_flags(target)])
    options = [entry["flags"] for table in TABLES for *_, entry in get_alternatives(table, setup) if "flags" in entry]
    assert options
    write_file("x.c", "int f(int a) { return a + 1; }")
    for option in options:
        args = [arg for flag in option.split() for arg in ("-mllvm", flag)]
        process = run_process("clang", *setup.flags, *args, "-c", "x.c")
        assert (process.returncode, process.stderr) == (0, ""), option


@pytest.mark.parametrize(("table", "entry"), list_entries("pattern"))
def test_every_edit_matches_and_yields_a_valid_pipeline(table, entry, request):
    setup = list_setups(entry)[0]
    entries_by_id = {f"{name}.{option}": fields for name, option, fields in get_alternatives(table, setup)}
    entry = entries_by_id[request.node.callspec.id]  # As this LLVM version spells it.
    pipeline = split_pipeline(setup.pipeline)
    steps = {"simplification": pipeline.simplify, "late": pipeline.late}[table].passes
    edited = {
        re.sub(entry["pattern"], entry.get("replacement", ""), step)
        for step in steps
        if re.search(entry["pattern"], step)
    }
    assert edited - {step for step in steps if re.search(entry["pattern"], step)}
    passes = ",".join(filter(None, ["verify", *edited]))
    assert_valid_function_passes(passes)


@pytest.mark.parametrize(("table", "entry"), list_entries("attribute"))
def test_every_attribute_changes_the_generated_code(table, entry):
    setup, (name, value) = list_setups(entry)[0], entry["attribute"]
    ir = get_output("clang", *setup.flags, "-S", "-emit-llvm", "-o", "-", write_file("x.c", ATTRIBUTE_SOURCE))

    def generate_code(attribute):
        source = write_file("x.ll", re.sub(r"(?m)^(attributes #.*) \}$", rf"\1 {attribute} }}", ir))
        flags = (*setup.flags, "-Qunused-arguments", "-Xclang", "-disable-llvm-passes")
        process = run_process("clang", *flags, "-S", source, "-o", "-")
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    # clang silently ignores an unknown attribute, so only a change in the code shows that `name` is valid.
    attribute = f'"{name}"="{value}"' if value else name
    assert generate_code(attribute) != generate_code(f'"misspelt-{name}"="{value}"') == generate_code("")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("option", ["minimum", "small"])
def test_size_goal_needs_no_new_runtime_routine(target, option):
    text = """struct block { int words[12]; };
        long long shift(long long a, int b) { return (a << b) + (a >> b); }
        unsigned long long divide(unsigned long long a, int b) { return a / 10 + b / 7; }
        void copy(struct block *a, struct block *b) { *a = *b; b->words[0] = b->words[1]++; }
        int count(unsigned a) { return __builtin_popcount(a) + __builtin_clz(a) * a; }
    """
    source, flags = write_file("x.c", LIBRARY + text), ["-O2", *get_target_flags(target)]
    result = compile_with_policy(source, SiteMatchPolicy(name="size-goal", option=option), "passes", flags)
    Path("ours.o").write_bytes(result.data)
    compile_with_clang(*flags, source)
    assert result.yeses
    assert get_output("llvm-nm", "-uj", "ours.o") == get_output("llvm-nm", "-uj", "clang.o")


@pytest.mark.parametrize("level", ["-O2", "-Os"])
@pytest.mark.parametrize("target", ["thumbv7m-none-eabi", "aarch64-none-elf"])
def test_size_goal_keeps_each_variable_in_its_section(target, level):
    text = """static int state, count, mode; void note(int);
        void step(int x) { note(state); state = x; note(count++); note(mode); mode = x ^ count; }"""
    source, flags = write_file("x.c", text), [level, "-fdata-sections", *get_target_flags(target)]
    result = compile_with_policy(source, SiteMatchPolicy(name="size-goal", option="minimum"), "passes", flags)
    Path("ours.o").write_bytes(result.data)
    compile_with_clang(*flags, source)
    actual, expected = (re.findall(r"bss\S*", get_output("llvm-size", "-A", path)) for path in ("ours.o", "clang.o"))
    assert result.yeses and actual == expected


@pytest.mark.parametrize(
    ("kind", "name", "option"),
    [("regalloc", "allocator", "basic"), ("passes", "machine-licm", "skip")],
)
def test_back_end_option_equals_clang_with_that_flag(kind, name, option):
    source = write_file("x.c", LIBRARY + "void g(long *p) { for (; *p; p++) { note(1); *p ^= 0x123456789abcL; } }")
    actual = compile_with_policy(source, SiteMatchPolicy(name=name, option=option), kind).data
    assert actual == compile_with_clang("-Oz", "-mllvm", TABLES[kind][name][option]["flags"], source)
    assert actual != compile_with_clang("-Oz", source)


def test_attribute_affects_only_its_function():
    text = optimise_source(LIBRARY, SiteMatchPolicy(name="frame-pointer", function="sum"), "passes").text
    assembly = get_output("clang", "-Oz", "-Xclang", "-disable-llvm-passes", "-S", write_file("x.ll", text), "-o", "-")
    assert assembly.count("movq\t%rsp, %rbp") == 1
    assert "movq\t%rsp, %rbp" in assembly.split("\nsum:")[1].split(".Lfunc_end")[0]


@pytest.mark.parametrize("name", ["block-order", "minsize"])
def test_slice_measures_metadata_and_attribute_changes(name):
    def strategy(explorer):
        explorer.label([flip for flip in explorer.flips() if flip.site.name == name])

    (source,) = (source.path for source in hx.corpus("samples/codec")[0].sources if source.name == "huffman.c")
    settings = {"decisions": "passes", "strategy": strategy, "jobs": 1}
    fast, exact = (hx.search(source, exact=exact, **settings).branch_points for exact in (False, True))
    assert set(fast.method) == {"slice"} and exact.gain.any() and list(fast.gain) == list(exact.gain)


@pytest.mark.parametrize(("table", "entry"), list_entries("passes"))
def test_every_cleanup_pass_is_valid(table, entry):
    assert_valid_function_passes(entry["passes"])


def test_function_tables_have_distinct_names():
    names = [name for table in TABLES.keys() - {"regalloc", "passes"} for name in TABLES[table]]
    assert len(names) == len(set(names))


def test_a_slice_finds_a_function_whose_name_is_not_utf_8():
    def strategy(explorer):
        explorer.label([flip for flip in explorer.flips() if flip.site.name == "frame-pointer"])

    source = write_file("x.c", 'void scale(int *, int, int, int) __asm__("caf\\xe9");\n' + LIBRARY)
    runs = (hx.search(source, exact=exact, decisions="passes", strategy=strategy, jobs=1) for exact in (False, True))
    fast, exact = (run.branch_points.set_index("function")["gain"]["caf\\xe9"] for run in runs)
    assert fast == exact != 0


class MergeAndLowerSwitches(Policy):
    def decide(self, query):
        return query.worth_asking and (query.site.option == "family" or query.site.name == "lower-switch")


def test_cleanup_passes_run_only_on_merged_code():
    cases = "".join(f"case {n}: f{n}(a); break;" for n in range(6))
    duplicates = "".join(f"int twin{n}(int a) {{ switch (a) {{ {cases} }} f0(a); return f1({n}); }}" for n in range(3))
    other = (
        f"int other(long a, int b) {{ while (b--) switch (a / b) {{ {cases.replace('(a)', '(f0(b))')} }} return b; }}"
    )
    result = optimise_source(
        f"int {', '.join(f'f{n}(int)' for n in range(6))}; {duplicates} {other}", MergeAndLowerSwitches()
    )
    (cleaned,) = (site.function for site in result.yeses if site.name == "lower-switch")
    assert cleaned.startswith("merged.")
    assert "switch" not in result.body(cleaned) and "switch" in result.body("other")


def test_thunk_gets_no_frame_pointer():
    text = "int g(int, int); int thunk(int a) { return g(a, 1); }"
    assert not optimise_source(text, SiteMatchPolicy(name="frame-pointer"), "passes").yeses


def test_explicit_mtune_is_preserved():
    assert optimise_source(LIBRARY, SiteMatchPolicy(name="tuning"), "passes").yeses
    assert not optimise_source(LIBRARY, SiteMatchPolicy(name="tuning"), "passes", flags=("-Oz", "-mtune=skylake")).yeses


def test_avx_code_keeps_tuning_with_vzeroupper():
    assert not optimise_source(LIBRARY, SiteMatchPolicy(name="tuning"), "passes", flags=("-Oz", "-mavx2")).yeses
