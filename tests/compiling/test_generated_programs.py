"""Generated programs behave as under plain clang. benchmarks/generated_programs.py runs many more seeds."""

import json
import os
import shutil
import sys
from itertools import islice
from pathlib import Path

import pytest
from abi_flags import ABI_FLAGS, compare_under_flags
from program_generator import comparison
from program_generator.comparison import Comparer, LinkComparer
from program_generator.program import generate_program, generate_rewrite_program
from program_generator.targets import TARGETS

from harness import SiteMatchPolicy, get_output, run_process
from heuristics.decisions import registry
from heuristics.decisions.decision import FIRST, Decision
from heuristics.errors import CompileError

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SEEDS = (0, 14, 15, 20, 30, 55, 36, 1045)
"""They cover debug records after phis, library names, loops of tail calls, weak callees, exceptions and outlining."""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, ("qemu-arm", "qemu-aarch64", "arm-none-eabi-gcc"))),
        reason="needs qemu-user and gcc-arm-none-eabi",
    ),
]


@pytest.fixture(scope="module")
def comparer(tmp_path_factory):
    return Comparer(tmp_path_factory.mktemp("generated"))


@pytest.mark.parametrize("seed", SEEDS)
def test_program_behaves_as_under_plain_clang(comparer, seed):
    result = comparer.compare_seed(seed)
    assert result.failures == []
    assert result.yes_counts


@pytest.mark.parametrize("seed", [5, *SEEDS])  # In 5, only an excluded function takes the address of another.
def test_program_behaves_as_under_plain_lto(tmp_path, seed):
    result = LinkComparer(tmp_path).compare_seed(seed)
    assert result.failures == []
    assert result.yes_counts


@pytest.mark.parametrize(("target_name", "flags"), [pair for pair in ABI_FLAGS if "-ffixed" in pair[1]])
def test_forced_yeses_are_correct_under_flags_that_reserve_registers(comparer, target_name, flags):
    results = list(compare_under_flags(comparer, target_name, flags, program_count=2))
    assert [result.failures for result in results] == [[], []]
    assert any(result.yes_counts for result in results)


@pytest.mark.parametrize(
    ("kind", "target_name", "flag", "comparer_class"),
    [
        ("narrow", "x86_64", "-fPIC", LinkComparer),
        ("narrow", "x86_64-c++", "-fno-strict-overflow", Comparer),
        ("narrow", "aarch64-linux", "-fPIC", Comparer),
        ("narrow", "cortex-m0", "-fno-pic", Comparer),
        ("narrow", "cortex-m4", "-fno-pic", LinkComparer),
        ("roll", "x86_64", "-fPIC", Comparer),
        ("roll", "aarch64-linux", "-fno-pic", Comparer),
        ("roll", "cortex-m4", "-fno-pic", LinkComparer),
    ],
)
def test_rewrite_is_correct_at_every_site(tmp_path, monkeypatch, kind, target_name, flag, comparer_class):
    monkeypatch.setattr(comparison, "create_policy", lambda *_: (registry.select_decisions(kind), SiteMatchPolicy()))
    seed, target = next((index, target) for index, target in enumerate(TARGETS) if target.name == target_name)
    program = generate_rewrite_program(kind, seed, target, (*target.flags, "-Oz", flag), 18)
    result = comparer_class(tmp_path).compare_program(program, "forced", seed)
    assert result.failures == []
    assert result.yes_counts[kind] >= 4


@pytest.mark.parametrize("target_name", ["x86_64", "x86_64-c++", "aarch64-linux"])
def test_compaction_is_correct(tmp_path, monkeypatch, target_name):
    decisions = registry.select_decisions("compact")
    monkeypatch.setattr(comparison, "create_policy", lambda *_: (decisions, SiteMatchPolicy()))
    programs = (program for program in map(generate_program, range(100)) if "-Oz" in program.flags)
    program = next(program for program in programs if program.target.name == target_name)
    result = LinkComparer(tmp_path).compare_program(program, "forced", 0)
    assert result.failures == []
    assert result.yes_counts["compact"]


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_pinning_is_correct_at_every_site(comparer, monkeypatch, architecture):
    monkeypatch.setattr(comparison, "create_policy", lambda *_: (registry.select_decisions("pin"), SiteMatchPolicy()))
    programs = (program for program in map(generate_program, range(100)) if program.target.architecture == architecture)
    results = [comparer.compare_program(program, "forced", 0) for program in islice(programs, 4)]
    assert [result.failures for result in results] == [[]] * 4
    assert sum(result.yes_counts.get("pin", 0) for result in results) >= 2


def test_seeds_cover_every_architecture():
    assert {generate_program(seed).target.architecture for seed in SEEDS} == {target.architecture for target in TARGETS}


def test_source_depends_only_on_the_seed():
    script = "from program_generator.program import generate_program; print(generate_program(7).source, end='')"
    source = get_output(sys.executable, "-c", script, cwd=BENCHMARKS, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert source == generate_program(7).source != generate_program(8).source


class MarkNoReturn(Decision):
    kind, before = "faulty", FIRST

    def sites(self, function):
        return [function]

    def apply(self, function):
        function.set_attribute("noreturn")


class RaiseCompileError(MarkNoReturn):
    def apply(self, function):
        raise CompileError("injected error")


@pytest.mark.parametrize(("decision", "message"), [(MarkNoReturn, "got Execution"), (RaiseCompileError, "injected")])
def test_comparison_detects_a_faulty_decision(comparer, monkeypatch, decision, message):
    monkeypatch.setattr(registry, "_FACTORIES_BY_KIND", {"faulty": [decision]})
    result = comparer.compare_program(generate_program(15), "random", seed=0)
    assert [message in failure for failure in result.failures] == [True, True]


def test_benchmark_skips_finished_seeds_and_fails_without_yeses():
    row = {"seed": 4, "target": "x86_64", "policy": "random", "has_tail_loop": False, "failures": [], "cpu_seconds": 1}
    row["is_skipped"] = False
    for yes_counts, expected_status in (({"inline": 1}, 0), ({}, 1)):
        Path("results.jsonl").write_text(line := json.dumps(row | {"yes_counts": yes_counts}) + "\n")
        process = run_process(sys.executable, BENCHMARKS / "generated_programs.py", 4, 5, "--output", ".")
        assert (process.returncode, process.stderr) == (expected_status, "")
        assert Path("results.jsonl").read_text() == line
