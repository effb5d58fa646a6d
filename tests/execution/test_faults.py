"""Each fault is caused for real, in the middle of a search."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from collections import Counter
from contextlib import chdir, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import heuristics as hx
from faults import (
    BREAKPOINT_YES_COUNT,
    filter_running,
    find_descendant,
    get_breakpoint_search_args,
    get_mount_prefix,
    rearm_breakpoint,
    start_in_background,
    start_process,
    wait_for_blocked_job,
    wait_for_exit,
    wait_until,
)
from harness import LIBRARY, assert_error_line, compile_with_clang, run_heuristics, write_file
from heuristics.execution.journal import Journal
from heuristics.exploring.jobs import Job, open_jobs
from heuristics.llvm.linking.linker import run_link

pytestmark = pytest.mark.slow


class SearchResult(NamedTuple):
    branch_points: pd.DataFrame
    yeses: Counter


def read_search_result():
    return SearchResult(hx.Run("run").branch_points, Counter(Path("log").read_text().splitlines()))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference") / "project"
    directory.mkdir()
    with chdir(directory):
        assert run_heuristics(*get_breakpoint_search_args(yes_count=1000)).returncode == 0
        return read_search_result()


def assert_run_matches(reference, max_repeat_count):
    """Assert that the run equals `reference`, and that at most `max_repeat_count` yeses were applied again."""
    branch_points, yeses = read_search_result()
    assert_frame_equal(branch_points.drop(columns="project"), reference.branch_points.drop(columns="project"))
    assert (yeses - reference.yeses).total() <= max_repeat_count


def count_journal_jobs():
    """Count the jobs in a copy of the journal, because a search holds an exclusive lock on the original."""
    copy = Path(tempfile.mkdtemp(dir="."))
    for file in Path("run").glob("journal.sqlite*"):
        shutil.copy(file, copy)
    with closing(sqlite3.connect(copy / "journal.sqlite")) as journal:
        return journal.execute("SELECT count(*) FROM jobs").fetchone()[0]


def test_search_resumes_after_sigint_and_sigkill_and_locks_its_directory(reference):
    (temporary_directory := Path("tmp").absolute()).mkdir()
    for signal_number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        with start_in_background(
            *get_breakpoint_search_args(), env=os.environ | {"TMPDIR": str(temporary_directory)}
        ) as search:
            wait_for_blocked_job()
            # The journal has the baseline, and the flips before the breakpoint.
            wait_until(lambda: count_journal_jobs() == BREAKPOINT_YES_COUNT)
            descendants = search.children(True)
            os.killpg(search.pid, signal_number)
            result = wait_for_exit(search)
        assert (result.returncode, result.stderr) == (status, "")
        wait_until(
            lambda descendants=descendants: not filter_running(descendants) and not any(temporary_directory.iterdir())
        )
        rearm_breakpoint()
    with start_in_background(*get_breakpoint_search_args()) as search:
        wait_for_blocked_job()
        assert "another search is using run" in assert_error_line(run_heuristics(*get_breakpoint_search_args()))
        Path("breakpoint").unlink()
        assert wait_for_exit(search).returncode == 0
    assert_run_matches(reference, max_repeat_count=2)


def test_killed_job_and_killed_worker_are_retried(reference):
    with start_in_background(*get_breakpoint_search_args()) as search:
        (first := wait_for_blocked_job()).suspend()
        rearm_breakpoint()
        first.kill()
        (second := wait_for_blocked_job()).parent().kill()
        result = wait_for_exit(search)
    assert (result.returncode, result.stderr, filter_running([second])) == (0, "", [])
    assert_run_matches(reference, max_repeat_count=2)


def test_file_whose_clang_is_killed_is_retried():
    os.mkfifo("slow.h")
    write_file("x.c", '#include "slow.h"\n')
    with start_in_background("search", "x.c", "--out", "run", "--decisions", "licm", "-j", "1") as search:
        with open("slow.h", "w"):  # This returns once clang has opened it too.
            os.replace(write_file("whole.h", LIBRARY), "slow.h")
            find_descendant(search, "clang").kill()
        result = wait_for_exit(search)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(hx.Run("run").branch_points)


@pytest.fixture
def small_disk():
    """Yield a command prefix under which `disk` is a small file system, and its path from this process."""
    Path("disk").mkdir()
    mount_prefix = get_mount_prefix("disk") or pytest.skip("mounting is not allowed")
    with start_process(*mount_prefix, "sh", "-c", "echo mounted && exec cat", stdin=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield (
            ["nsenter", "-t", holder.pid, "-U", "-m", "-w", "--preserve-credentials"],
            Path(f"/proc/{holder.pid}/cwd/disk"),
        )


def test_search_stops_on_a_full_disk_and_resumes(reference, small_disk):
    command_prefix, disk = small_disk

    def fill_disk_during_search(out, temporary_directory):
        environment = os.environ | {"TMPDIR": str(Path(temporary_directory).absolute())}
        with start_in_background(
            *get_breakpoint_search_args(out=out), prefix=command_prefix, env=environment
        ) as search:
            wait_for_blocked_job()
            with suppress(OSError):
                (disk / "filler").write_bytes(bytes(20 << 20))
            Path("breakpoint").unlink()
            return assert_error_line(wait_for_exit(search))

    assert "disk is full" in fill_disk_during_search("disk/run", ".")
    (disk / "filler").unlink()
    shutil.copytree(disk / "run", "run")
    rearm_breakpoint()
    assert "/disk is full" in fill_disk_during_search("run", "disk")
    assert run_heuristics(*get_breakpoint_search_args()).returncode == 0
    assert_run_matches(reference, max_repeat_count=4)


def test_disk_and_memory_faults_are_not_journalled():
    data = compile_with_clang(write_file("x.c", "int x;"))
    kill_self = partial(signal.raise_signal, signal.SIGKILL)
    Path("run").mkdir()
    with open_jobs(1) as jobs, closing(Journal(Path("run/journal.sqlite"))) as jobs.journal:
        with pytest.raises(hx.HeuristicsError, match="3 times"):
            jobs.run_all("baselines", [Job(kill_self, "baseline", int)])
        (flip,) = jobs.run_all("measuring", [Job(kill_self, "flip", int, 5)])
        assert "killed from outside" in str(flip.error)
        assert count_journal_jobs() == 0
        jobs.run_all("measuring", [Job(os.abort, "crash", int, 5)])
        assert count_journal_jobs() == 1
        worker = psutil.Process(jobs.run_all("asking", [Job(os.getppid)])[0].unwrap())
        worker.rlimit(psutil.RLIMIT_FSIZE, (len(data), len(data)))  # The object fits, and the library does not.
        link = partial(run_link, ["ld.lld", "-shared", "{objects}", "-o", "{exe}"], [data])
        with pytest.raises(hx.HeuristicsError, match="run the same command again"):
            jobs.run_all("linking", [Job(link, "link", bytes, 5)])
        assert count_journal_jobs() == 1


_DAEMON_SOURCE = "int fork(void), setsid(void), pause(void); int main(void) { if (!fork()) setsid(); pause(); }"


def test_interrupted_cell_kills_descendants_but_not_the_kernel():
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip="kernel")
    os.mkfifo("slow.h")
    cells = {
        "clang": f"hx.search({write_file('waits.c', '#include "slow.h"')!r}, jobs=1)",
        "program": f"hx.search({write_file('runs.c', _DAEMON_SOURCE)!r}, objective='time', run='{{exe}}', jobs=1)",
    }
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        kernel = psutil.Process(manager.provisioner.pid)
        for name, cell in cells.items():
            client.execute(f"import heuristics as hx; {cell}", stop_on_error=False)
            # Each waits until its process has started: clang has opened the header, or the program has forked.
            with (
                open("slow.h", "w")
                if name == "clang"
                else nullcontext(find_descendant(find_descendant(kernel, name), name))
            ):
                descendants = kernel.children(True)
                assert name in [process.name() for process in descendants]
                manager.interrupt_kernel()
                # A kernel that starts slowly answers several of the requests that `wait_for_ready` sent.
                while (reply := client.get_shell_msg(timeout=120))["msg_type"] == "kernel_info_reply":
                    pass
                assert reply["content"]["ename"] == "KeyboardInterrupt"
                (line,) = reply["content"]["traceback"]
                assert line.startswith("KeyboardInterrupt: the search stopped")
                assert filter_running(descendants) == kernel.children(True) == []
        reply = client.execute(f"hx.search({write_file('x.c', 'int x;')!r}, jobs=1)", reply=True, timeout=120)
        assert reply["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
