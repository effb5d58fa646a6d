"""Helpers for fault injection: a search with a breakpoint at a known flip, and control of its processes."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness import LIBRARY, run_process, write_file

BREAKPOINT_YES_COUNT = 3
# Inlines as usual, and logs each yes. One yes writes its pid to the file `breakpoint`, and blocks while that exists.
_PLUGIN = """\
import contextlib, os, time
import heuristics as hx
from heuristics.decisions.inline import Inline

@hx.register
class BreakpointInline(Inline):
    def apply(self, site):
        with open({log!r}, "a+") as log:
            print(site.function.name, site.name, file=log, flush=True)
            log.seek(0)
            if len(log.readlines()) >= {yes_count}:
                with contextlib.suppress(FileExistsError):
                    os.mkdir({marker!r} + "-hit")
                    with open({marker!r}, "w") as marker:
                        print(os.getpid(), file=marker)
                    while os.path.exists({marker!r}):
                        time.sleep(0.05)
        super().apply(site)
"""


def write_breakpoint_plugin(yes_count=BREAKPOINT_YES_COUNT):
    log, marker = (str(Path(name).absolute()) for name in ("log", "breakpoint"))
    return write_file("breakpoint_plugin.py", _PLUGIN.format(log=log, marker=marker, yes_count=yes_count))


def get_breakpoint_search_args(yes_count=BREAKPOINT_YES_COUNT, out="run"):
    """Return the arguments of a search in which each flip is a job."""
    options = "--decisions inline --strategy each --exact -j 1"
    return [
        "search",
        write_file("x.c", LIBRARY),
        "--out",
        out,
        "--plugin",
        write_breakpoint_plugin(yes_count),
        *options.split(),
    ]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(0.05)
    return value


def wait_for_blocked_job():
    return psutil.Process(int(wait_until(lambda: Path("breakpoint").exists() and Path("breakpoint").read_text())))


def rearm_breakpoint():
    """Make the next yes block too."""
    Path("breakpoint").unlink(missing_ok=True)
    Path("breakpoint-hit").rmdir()


def find_descendant(process, name):
    def find_process():
        with suppress(psutil.NoSuchProcess):
            return next((child for child in psutil.Process(process.pid).children(True) if child.name() == name), None)

    return wait_until(find_process)


def filter_running(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


@contextmanager
def start_process(*args, **options):
    """Start `args` as a process group leader, as a shell would, and kill it and its descendants on exit."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with psutil.Popen(list(map(str, args)), text=True, process_group=0, **options) as process:
        try:
            yield process
        finally:
            for member in [*process.children(True), process] if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def start_in_background(*arguments, prefix=(), **options):
    """Start `heuristics`. A test run in the background ignores SIGINT, which the child must not inherit."""
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return start_process(*prefix, sys.executable, "-m", "heuristics", *arguments, **options)


def wait_for_exit(process):
    output = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def get_mount_prefix(directory):
    """Return a command prefix that mounts a small tmpfs on `directory`, or None if mounting is not permitted."""
    args = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=20m none "$0" && exec "$@"', directory]
    return args if shutil.which("unshare") and not run_process(*args, "true").returncode else None
