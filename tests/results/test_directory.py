"""Resuming a run, and refusing to overwrite other files."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import heuristics as hx
from harness import LIBRARY, run_process, write_file, write_program
from heuristics.execution.journal import Journal
from heuristics.results.directory import lock_run_directory

pytestmark = pytest.mark.slow

SETTINGS = {"decisions": "inline,licm,unroll", "jobs": 1}


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("[!.]*") if path.is_file()}


def test_interrupted_search_resumes_without_repeating_jobs(monkeypatch):
    settings = SETTINGS | {"decisions": "inline,licm,unroll,regalloc"}  # So that jobs are left after the fourth.
    expected = hx.search(write_program(Path("complete", "program")), **settings)
    put, keys = Journal.put, []

    def put_and_interrupt_once(self, key, *rest):
        put(self, key, *rest)
        keys.append(key)
        if len(keys) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "put", put_and_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        hx.search(write_program(), "run", **settings)
    with pytest.raises(hx.HeuristicsError, match="interrupted"):
        hx.Run("run")
    assert_frame_equal(hx.search("program", "run", **settings).branch_points, expected.branch_points)
    assert len(set(keys)) == len(keys) > 4


@pytest.mark.parametrize(("limit", "low_value"), [("budget", 0.01), ("iterations", 3)])
def test_extended_search_matches_uninterrupted_search(completed_run, limit, low_value):
    limited = hx.search(write_program(), "run", **SETTINGS, **{limit: low_value})
    assert len(limited.branch_points) < len(completed_run.branch_points)
    resumed = hx.search("program", "run", **SETTINGS, **{limit: 1000})
    assert_frame_equal(resumed.branch_points, completed_run.branch_points)
    assert_frame_equal(resumed.results, completed_run.results)


def test_a_damaged_journal_entry_is_measured_again():
    first = hx.search(write_file("x.c", LIBRARY), "run", iterations=1, **SETTINGS).results
    with closing(sqlite3.connect("run/journal.sqlite")) as journal, journal:
        journal.execute("UPDATE jobs SET value = x'00'")
    second = hx.search("x.c", "run", iterations=2, **SETTINGS).results
    assert second.total_before.item() == first.total_before.item()


@pytest.mark.parametrize("name", ["existing/notes.txt", "existing/manifest.json", "existing"])
def test_directory_without_run_is_not_overwritten(name):
    write_file(name, '{"name": "unrelated"}')
    write_file("x.c", "")
    before = sorted(Path().rglob("*")), read_files(".")
    with pytest.raises(hx.HeuristicsError, match="existing"):
        hx.search("x.c", "existing")
    assert (sorted(Path().rglob("*")), read_files(".")) == before


def test_different_run_is_not_overwritten():
    hx.search(write_file("x.c", "int x;"), "run", **SETTINGS)
    before = read_files("run")
    hx.search("x.c", "run", **SETTINGS)
    with pytest.raises(hx.HeuristicsError, match="other seed"):
        hx.search("x.c", "run", seed=1, **SETTINGS)
    with pytest.raises(hx.HeuristicsError, match="other sources"):
        hx.search(write_file("x.c", "int y;"), "run", **SETTINGS)
    assert read_files("run") == before


def test_concurrent_searches_cannot_share_directory():
    with lock_run_directory(Path("run")), pytest.raises(hx.HeuristicsError, match="another search"):
        hx.search(write_file("x.c", ""), "run")


def test_search_recovers_from_kill_during_first_write():
    # Exceeding RLIMIT_FSIZE kills the process once SIGXFSZ, which Python ignores, has its default action.
    code = """if True:
        import pathlib, resource, signal
        from heuristics.results.directory import lock_run_directory, write_manifest
        with lock_run_directory(directory := pathlib.Path("run")):
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))
            write_manifest(directory, {})"""
    run_process(sys.executable, "-c", code)
    (partial_file,) = Path("run").glob(".*.partial")
    hx.search(write_file("x.c", "int x;"), "run", **SETTINGS)
    assert not partial_file.exists()
