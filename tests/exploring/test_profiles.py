"""Searches under a profile: their hot sites, and their runs once the profile is gone."""

import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import compile_with_clang, get_total_size, run_launcher, write_file
from profiled import SOURCE, write_profiled_program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("lto_flags", [[], ["-flto"]])
def test_a_run_keeps_its_profile(lto_flags):
    flags, profile = write_profiled_program(), Path("app.profdata").read_bytes()
    hx.search("app.c", "run", decisions="goal", flags=[*flags, *lto_flags], iterations=6, jobs=1)
    Path("app.profdata").unlink()
    run = hx.Run(shutil.move("run", "moved"))
    assert [path.read_bytes() for path in Path("moved").glob("profiles/*")] == ([] if lto_flags else [profile])
    assert run.branch_points["changed"].any() and run.branch_points["profile_count"].notna().all()
    trials = run.rerun(1)
    assert len(trials) > 1 and trials["matches"].all()


def test_a_decisions_file_replays_under_another_path_of_the_profile():
    flags = [*write_profiled_program(), "-fPIC", "-ffunction-sections", "-fdata-sections"]
    hx.export(hx.search("app.c", decisions="goal", flags=flags, iterations=6, jobs=1), "decisions", "decisions.json")
    assert "profdata" not in Path("decisions.json").read_text()
    flags[1] = f"-fprofile-use={Path('app.profdata').rename('renamed.profdata')}"
    assert run_launcher(["--replay", "decisions.json"], *flags, "app.c")[1] == ""
    compile_with_clang(*flags, "app.c")
    assert get_total_size("ours.o") < get_total_size("clang.o")
    assert "the search had a profile" in run_launcher(["--replay", "decisions.json"], flags[0], *flags[2:], "app.c")[1]


def test_a_search_for_speed_takes_its_hot_sites_from_the_counts():
    flags, functions = write_profiled_program(), set()

    def list_functions(explorer):
        functions.update(flip.site.function for flip in explorer.flips())

    # This workload spends its time in `report_errors`, which the profiled one never called.
    settings = {"objective": "time", "run": "{exe} 1000", "flags": flags, "jobs": 1}
    hx.search("app.c", decisions="goal", strategy=list_functions, **settings)
    assert {"add_arrays", "transform"} <= functions and functions.isdisjoint({"report_errors", "report_once"})


def test_a_whole_program_with_a_profile_can_be_evaluated_for_cycles():
    flags = ["--target=arm-none-eabi", "-mcpu=cortex-m4", "-Os", "-flto"]
    profile = hx.collect_profile(write_file("app.c", SOURCE), "app.profdata", flags=flags)
    (row,) = hx.evaluate(
        None, "app.c", objective="cycles", flags=[*flags, f"-fprofile-use={profile}"], jobs=1
    ).itertuples()
    assert row.yeses and row.flash_after < row.flash_before
