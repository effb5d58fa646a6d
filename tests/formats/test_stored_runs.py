"""Runs that the first release stored in format 1, from the files in 1/sources. They are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import heuristics as hx
from harness import compile_with_clang, get_output, get_target_flags, run_heuristics, run_launcher
from heuristics.decisions.outline import Outline
from heuristics.llvm.elf.reader import Elf
from heuristics.results.manifest import read_manifest
from heuristics.transforms.numbering import by_value
from heuristics.transforms.outlining.search import Outlining

pytestmark = pytest.mark.slow

FIXTURE_DIRECTORY = Path(__file__).with_name("1")
SPEED_SETTINGS = {"decisions": "unroll", "objective": "instructions", "run": "{exe}", "flags": ["-Os"], "iterations": 3}
SEARCHES = {
    "sharing": ("sharing.c", {"decisions": "merge,outline"}),
    "outlining": ("sharing.c", {"decisions": [Outline(Outlining([by_value]))]}),
    "declined": ("hooks.c", {"decisions": "inline,merge", "flags": get_target_flags("thumbv7m-none-eabi")}),
    "speed": ("speed.c", SPEED_SETTINGS),
    "unfinished": ("sharing.c", {"decisions": "merge,outline"}),
}
LEGAL_RUNS = ["sharing", "outlining", "speed"]


@pytest.fixture(autouse=True)
def _enter_project_directory(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE_DIRECTORY / "sources", tmp_path / "project")
    for name in SEARCHES:
        shutil.copytree(FIXTURE_DIRECTORY / name, tmp_path / "project" / name)
    monkeypatch.chdir(tmp_path / "project")


def repeat_search(name, **overrides):
    source, settings = SEARCHES[name]
    return hx.search(source, name, jobs=1, **settings | overrides)


def get_compile_arguments(name):
    (entry,) = read_manifest(name)["inputs"]
    return [*entry["flags"], entry["module"]]


@pytest.mark.parametrize(
    ("name", "kinds", "branch_point_count", "trial_count", "total_after"),
    [
        ("sharing", {"merge", "outline"}, 9, 4, 758),
        ("outlining", {"outline"}, 2, 2, 800),
        ("declined", set(), 0, 3, 260),
        ("speed", {"unroll"}, 3, 4, 263),
    ],
)
def test_same_search_opens_stored_run_unchanged(name, kinds, branch_point_count, trial_count, total_after):
    run = repeat_search(name)
    assert run.manifest == read_manifest(FIXTURE_DIRECTORY / name)
    assert set(run.branch_points["kind"]) == kinds
    assert (len(run.branch_points), len(run.trials)) == (branch_point_count, trial_count)
    assert run.results["total_after"].item() == total_after


def test_search_with_other_decision_parameters_is_refused():
    with pytest.raises(hx.HeuristicsError, match="other plugins"):
        repeat_search("outlining", decisions="outline")


@pytest.mark.parametrize("name", LEGAL_RUNS)
def test_every_trial_reruns_to_the_same_object(name):
    trials = hx.Run(name).rerun(1)
    assert trials["matches"].all()
    assert not trials["declined"].any()


@pytest.mark.parametrize("name", LEGAL_RUNS)
def test_replay_gives_the_size_of_the_best_trial(name):
    run = hx.Run(name)
    (entry,) = run.manifest["inputs"]
    data, stderr = run_launcher(["--replay", name], *get_compile_arguments(name))
    assert entry["kept"]
    assert (stderr, Elf(data).size.total) == ("", run.trials["total"][entry["best"]])


def test_stored_outline_site_is_shown_side_by_side():
    run = hx.Run("outlining")
    assert "1234" in repr(run.side_by_side(run.branch_points.iloc[0])).replace("4660", "1234")


def test_unfinished_run_resumes_by_measuring_again(capsys):
    with pytest.raises(hx.HeuristicsError, match="interrupted"):
        hx.Run("unfinished")
    resumed = repeat_search("unfinished")
    assert "another version of llvm-heuristics, so its 2 jobs are measured again" in capsys.readouterr().err
    fresh = hx.search("sharing.c", decisions="merge,outline", jobs=1)
    assert resumed.manifest["inputs"][0]["kept"]
    assert_frame_equal(resumed.branch_points, fresh.branch_points)


def test_run_for_speed_is_extended_by_measuring_again(capsys):
    extended = repeat_search("speed", iterations=4)
    assert "measured again" in capsys.readouterr().err
    assert extended.manifest["limits"]["iterations"] == 4
    assert extended.results["saved"].item() > 30


def test_replay_skips_declined_yes_and_applies_the_others():
    """The run merges three functions that call weak undefined hooks, and inlines `mix`."""
    _, stderr = run_launcher(["--replay", "declined"], *get_compile_arguments("declined"))
    compile_with_clang(*get_compile_arguments("declined"))
    assert "1 of the run's 2 decisions no longer match" in stderr
    assert " mix\n" in get_output("llvm-nm", "clang.o")
    assert " mix\n" not in get_output("llvm-nm", "ours.o")
    assert get_output("llvm-objdump", "-r", "ours.o").count("R_ARM_THM_CALL           uart_hook") == 1


def test_rerun_lists_declined_trials_apart_from_mismatches():
    completed = run_heuristics("rerun", "declined", "-j", 1)
    assert completed.returncode == 0
    assert completed.stdout.endswith("2 of 3 trials match, and 1 hold a declined yes\n")
    assert "Mismatches" not in completed.stdout

    trials = pd.read_parquet("declined/trials.parquet")
    trials.loc[1, "digest"] = "0"
    trials.to_parquet("declined/trials.parquet")
    completed = run_heuristics("rerun", "declined", "-j", 1)
    declined, mismatches = (section.splitlines()[2].split() for section in completed.stdout.split("Mismatches"))
    assert (completed.returncode, declined[2], mismatches[2]) == (1, "2", "1")


def test_explain_names_and_omits_declined_yes(capsys):
    explanation = hx.Run("declined").explain("hooks.c")
    assert explanation.table["site"].tolist() == ["inline force all calls in mix"]
    assert "merge family with spi_init and uart_init in i2c_init is declined" in capsys.readouterr().err


def test_side_by_side_of_declined_candidate_raises_clear_error():
    site = {"kind": "merge", "function": "i2c_init", "site": "with spi_init and uart_init", "option": "family"}
    with pytest.raises(hx.HeuristicsError, match="this version declines it"):
        hx.Run("declined").side_by_side(pd.Series({"project": "project", "module": "hooks.c", "against": 2} | site))


def test_evaluate_reports_declined_yes_and_applies_the_others(capsys):
    sizes = hx.evaluate("declined", "hooks.c", flags=get_target_flags("thumbv7m-none-eabi"), jobs=1)
    assert sizes["yeses"].item() == 1
    assert "no longer match" in capsys.readouterr().err
