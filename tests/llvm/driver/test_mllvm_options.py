"""`-mllvm` options in the user's flags."""

import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, compile_with_clang, compile_with_policy, get_target_flags, run_launcher, write_file
from heuristics.compiling.policy import Policy
from heuristics.decisions.options.table import get_alternatives
from heuristics.errors import CompileError
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.driver.mllvm_options import describe_unsupported_option
from heuristics.llvm.driver.stored_flags import find_unsafe_flag, list_differing_flags
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

# At -Os, LLVM inlines `dispatch` only if it expects the switch to become a jump table.
CASES = "".join(f"case {value}: return b {operator} {value + 3};" for value, operator in enumerate("+^*|/%"))
SOURCE = f"""{LIBRARY}
int dispatch(int a, int b) {{ switch (a) {{ {CASES} }} return 0; }}
int call_dispatch(int a, int b) {{ return dispatch(a, b) + 1; }}
"""
BASIC_ALLOCATOR = ["-mllvm", "-regalloc=basic"]


@pytest.mark.parametrize(
    "option", ["-min-jump-table-entries=8", "-regalloc=basic", "-inline-threshold=0", "-unroll-count=2"]
)
def test_stock_object_is_clangs_under_an_option_of_the_optimiser_or_the_back_end(option):
    source, flags = write_file("x.c", SOURCE), ["-Os", "-mllvm", option]
    expected = compile_with_clang(*flags, source)
    assert compile_with_policy(source, Policy(), None, flags).data == expected != compile_with_clang("-Os", source)
    assert not find_unsafe_flag(find_toolchain(), flags)


@pytest.mark.parametrize(
    "flags", [BASIC_ALLOCATOR, ["-mllvm=--regalloc=basic"], [*get_target_flags("aarch64-linux-gnu"), *BASIC_ALLOCATOR]]
)
def test_launcher_applies_the_option(flags):
    source = write_file("x.c", LIBRARY)
    assert run_launcher(["--stock"], "-Oz", *flags, source) == (
        expected := compile_with_clang("-Oz", *flags, source),
        "",
    )
    assert expected != compile_with_clang(
        "-Oz", *(flag for flag in flags if not re.search("mllvm|basic", flag)), source
    )


@pytest.mark.parametrize(
    "option",
    ["-enable-ipra", "-enable-machine-outliner=always", "-load=x.so", "-print-after-all", "-global-isel", "@options"],
)
def test_unsupported_option_is_named(option):
    for flags in ["-mllvm", option], [f"-mllvm={option}"]:
        with pytest.raises(CompileError, match=f"^{' '.join(flags)} "):
            read_setup(find_toolchain(), ["-Oz", "-fPIC", *flags, "-g"])


@pytest.mark.parametrize("level", ["-Oz", "-O3"])
def test_option_removes_the_alternatives_that_set_it(level):
    def list_options(*flags):
        setup = read_setup(find_toolchain(), [level, *flags])
        entries = (entry for table in ("regalloc", "passes") for *_, entry in get_alternatives(table, setup))
        return {option for entry in entries for option in entry["flags"].split()}

    options = list_options()
    allowed = {option for option in options if not describe_unsupported_option(option)}
    assert all("outlin" in option for option in options - allowed)
    assert list_options(*(f"-mllvm={option}" for option in allowed)) == options - allowed
    assert list_options("-mllvm", "-regalloc=greedy") == options - {"-regalloc=basic"}


def test_search_evaluate_replay_and_rerun_agree_under_an_option():
    source, settings = write_file("x.c", LIBRARY), {"flags": BASIC_ALLOCATOR, "jobs": 1}
    run = hx.search(source, "run", decisions="inline,regalloc", **settings)
    assert "allocator" not in set(run.branch_points.site) and "regalloc" in set(run.branch_points.kind)
    assert run.rerun(1).matches.all()
    evaluated = hx.evaluate(run, source, **settings)
    assert evaluated.total_after.item() == run.results.total_after.item() < run.results.total_before.item()
    assert evaluated.total_before.item() != hx.evaluate(hx.Always(), source, jobs=1).total_before.item()
    data, stderr = run_launcher(["--replay", Path("run")], *DEFAULT_FLAGS, *BASIC_ALLOCATOR, source)
    assert not stderr and data != compile_with_clang(*DEFAULT_FLAGS, *BASIC_ALLOCATOR, source)


def test_slices_are_generated_under_the_option():
    source, settings = write_file("x.c", LIBRARY), {"decisions": "unroll", "strategy": "each", "flags": BASIC_ALLOCATOR}
    fast, exact = (hx.search(source, exact=exact, jobs=1, **settings).branch_points for exact in (False, True))
    assert set(fast.method) == {"slice"} and exact.gain.any() and list(fast.gain) == list(exact.gain)


def test_replay_compares_every_option():
    def compare_flags(*flags):
        stored_flags = ["-Oz", *BASIC_ALLOCATOR, "-mllvm", "-disable-lsr"]
        return list_differing_flags(read_setup(find_toolchain(), ["-Oz", *flags]), stored_flags)

    assert compare_flags("-mllvm", "-disable-lsr") == ["-mllvm -regalloc=basic"]
    assert compare_flags("-mllvm=-disable-lsr", *BASIC_ALLOCATOR) == []
