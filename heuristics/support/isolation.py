"""Runs libLLVM in a forked child, so that a crash, a hang or a global option cannot affect the parent.

Only a single-threaded process may use this module: a worker, or the launcher.
"""

import gc
import math
import os
import pickle
import resource
import signal
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn
lazy import traceback

from heuristics.errors import CompileError, HeuristicsError, ResourceError, WallClockTimeoutError
from heuristics.support.faults import EXTERNAL_SIGNALS

# Load stretches wall-clock time, so the wall-clock timeout is only meant to catch a blocked child.
_WALL_SECONDS_PER_CPU_SECOND = 10


class Outcome(NamedTuple):
    """The return value of a job, or its error.

    Parameters
    ----------
    value : object
        The return value, if there is no error.
    error : HeuristicsError or None
        Why the job failed.
    cpu_seconds : float
        The CPU time of the job, including that of subprocesses.
    """

    value: Any
    error: HeuristicsError | None
    cpu_seconds: float

    def unwrap(self) -> Any:
        """Return `value`, or raise `error` if there is one."""
        if self.error:
            raise self.error
        return self.value


def run_isolated(work: Callable[[], Any], cpu_seconds: float) -> Outcome:
    """Call `work` in a forked child whose CPU time is limited to `cpu_seconds`."""
    cpu_timeout = math.ceil(cpu_seconds)
    read_fd, write_fd = os.pipe()
    with tempfile.TemporaryFile() as stderr:
        child_pid = os.fork()
        if not child_pid:
            os.close(read_fd)
            os.dup2(stderr.fileno(), 2)
            _run_child(work, cpu_timeout, write_fd)
        os.close(write_fd)
        try:
            with open(read_fd, "rb") as pipe:
                reply = pipe.read()
        except BaseException:
            os.kill(child_pid, signal.SIGKILL)
            raise
        finally:
            _, wait_status, usage = os.wait4(child_pid, 0)
        seconds = usage.ru_utime + usage.ru_stime
        if not wait_status:
            value, error = pickle.loads(reply)
            return Outcome(value, error, seconds)
        stderr.seek(0)
        message = stderr.readline().decode(errors="replace").strip()
    return Outcome(None, _create_exit_error(os.waitstatus_to_exitcode(wait_status), message, cpu_timeout), seconds)


def _create_exit_error(status: int, message: str, cpu_timeout: int) -> CompileError:
    if -status in EXTERNAL_SIGNALS:
        return CompileError(f"the job was killed from outside, by {signal.Signals(-status).name}", exit_status=status)
    if -status == signal.SIGALRM:
        return WallClockTimeoutError("the job did not finish before its wall-clock timeout, and got little CPU time")
    if -status == signal.SIGXCPU:
        return CompileError(f"LLVM did not finish in {cpu_timeout} s")
    return CompileError(f"LLVM crashed: {message or (signal.strsignal(-status) if status < 0 else f'status {status}')}")


def _run_child(work: Callable[[], Any], cpu_timeout: int, write_fd: int) -> NoReturn:
    status = 1
    try:
        gc.freeze()  # Scanning the parent's objects would copy every page that holds one.
        gc.set_threshold(1_000_000)  # Reading IR creates many objects and little garbage.
        rlim_max = resource.getrlimit(resource.RLIMIT_CPU)[1]
        resource.setrlimit(resource.RLIMIT_CPU, (min(cpu_timeout, rlim_max) if rlim_max > 0 else cpu_timeout, rlim_max))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for signal_number in (signal.SIGALRM, signal.SIGINT):
            signal.signal(signal_number, signal.SIG_DFL)
        signal.alarm(cpu_timeout * _WALL_SECONDS_PER_CPU_SECOND)
        reply: tuple[Any, HeuristicsError | None]
        try:
            reply = work(), None
        except Exception as error:
            reply = None, error if isinstance(error, HeuristicsError) else _wrap_exception(error)
        with open(write_fd, "wb") as pipe:
            pickle.dump(reply, pipe)
        status = 0
    finally:
        os._exit(status)


def _wrap_exception(error: Exception) -> HeuristicsError:
    """Describe `error` and its source location in one line. It usually comes from a user's decision or feature."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} in {frame.name} ({frame.filename}, line {frame.lineno}): {error}"
    return ResourceError(message) if isinstance(error, MemoryError) else HeuristicsError(message)
