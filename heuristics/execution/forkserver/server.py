"""A fork server: a single-threaded worker that forks for each job, and a supervisor that cleans up after it.

The supervisor runs no jobs, so it survives to act when the worker or the client is killed.
"""

import ctypes
import os
import pickle
import select
import shutil
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import HeuristicsError
from heuristics.llvm.binding.capi import load_library
from heuristics.llvm.binding.enumerations import load_enumerations
from heuristics.llvm.toolchain import Toolchain
from heuristics.support.faults import check_disk_space
from heuristics.support.isolation import Outcome, run_isolated
lazy from heuristics.model.policy import ModelPolicy

_PR_SET_CHILD_SUBREAPER = 36


class Request(NamedTuple):
    toolchain: Toolchain
    preload_modules: list[str]
    """The modules of this package that unpickling `work` imports."""
    work: bytes
    """A pickled callable."""
    cpu_seconds: float


class Reply(NamedTuple):
    outcome: Outcome
    overhead_seconds: float
    """The CPU time of the server itself since its last reply."""


def main(socket_fd: int) -> None:
    """Serve the requests that arrive on `socket_fd` until the client disconnects."""
    channel = socket.socket(fileno=socket_fd)
    tempfile.tempdir = temporary_directory = os.environ["TMPDIR"]
    _adopt_orphans()
    reported_seconds = -time.process_time()  # The worker's clock starts at 0, after these seconds of start-up.
    if worker_pid := os.fork():
        _supervise_worker(worker_pid, channel)
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(0)
    _adopt_orphans()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError), channel.makefile("rb") as requests:
        while True:
            outcome, own_seconds = _run_request(pickle.load(requests)), time.process_time()
            reply, reported_seconds = Reply(outcome, own_seconds - reported_seconds), own_seconds
            # Pickled twice, so that the client unpickles the reply, and a Dask worker only forwards it.
            channel.sendall(pickle.dumps(pickle.dumps(reply)))


def _run_request(request: Request) -> Outcome:
    # These are loaded once, before the fork. Any other import of the job is repeated in each child.
    for module in (*request.preload_modules, ModelPolicy.__module__, "rapidfuzz.distance", "glob"):
        import_module(module)
    try:
        load_library(request.toolchain)
        load_enumerations(request.toolchain)
        outcome = run_isolated(lambda: pickle.loads(request.work)(), request.cpu_seconds)
        _kill_descendants()
        if outcome.error:
            check_disk_space(outcome.error)
    except (HeuristicsError, OSError) as error:
        return Outcome(None, HeuristicsError(str(error)), 0)
    return outcome


def _supervise_worker(worker_pid: int, channel: socket.socket) -> None:
    def kill_worker_on_disconnect() -> None:
        poller = select.poll()
        poller.register(channel, select.POLLHUP)
        poller.poll()
        with suppress(ProcessLookupError):
            os.kill(worker_pid, signal.SIGKILL)

    # A batch system sends these to every process at once.
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=kill_worker_on_disconnect, daemon=True).start()
    while os.wait()[0] != worker_pid:
        pass
    _kill_descendants()


def _adopt_orphans() -> None:
    """Become the parent of each descendant whose parent dies, even if it has left the process group."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _kill_descendants() -> None:
    with suppress(FileNotFoundError):  # A kernel can be built without this list.
        while children := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            for child in map(int, children):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
