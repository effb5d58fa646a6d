"""Distinguishes machine faults from LLVM failures. Only the latter are reproducible, so only they are recorded.

A fault inside clang, a linker or a shell may show only in that program's output, so the output is matched too.
"""

import os
import re
import resource
import signal
lazy import shutil
lazy import tempfile

from heuristics.errors import HeuristicsError, ResourceError

EXTERNAL_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
# A shell reports a child's death by a signal as 128 plus the signal's number.
_KILLED_STATUSES = (*(-number for number in EXTERNAL_SIGNALS), 128 + signal.SIGKILL, 128 + signal.SIGTERM)
_KILLED_PATTERN = (
    "unable to execute command: (Killed|Terminated)|LLVM ERROR: out of memory"
    "|Cannot allocate memory|Resource temporarily unavailable"
)
_DISK_FULL_PATTERN = "No space left on device|Disk quota exceeded|File too large|File size limit exceeded"
_MIN_FREE_BYTES = 16 << 20


def was_killed(error: HeuristicsError | None) -> bool:
    """Return whether `error` reports a process that got an external signal, or was denied memory or CPU time."""
    if not error:
        return False
    has_killed_status = error.exit_status in _KILLED_STATUSES
    return isinstance(error, ResourceError) or has_killed_status or _matches_message(_KILLED_PATTERN, error)


def check_disk_space(error: HeuristicsError | None = None) -> None:
    """Raise if temporary files may not fit, or if a full disk may have caused `error`.

    Not every tool reports a full disk: lld dies of a bus error, and a user's program may fail in any way.
    """
    remedy = "free some space, and run the same command again"
    if error and (error.exit_status == -signal.SIGXFSZ or _matches_message(_DISK_FULL_PATTERN, error)):
        raise HeuristicsError(f"a disk is full ({error}): {remedy}")
    if error and 0 <= (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) < _MIN_FREE_BYTES:
        raise HeuristicsError(f"files are limited to {limit} bytes: raise `ulimit -f`, and run the same command again")
    for directory in (tempfile.gettempdir(), *([os.curdir] if error and os.access(os.curdir, os.W_OK) else [])):
        usage = shutil.disk_usage(directory)
        if usage.total and usage.free < _MIN_FREE_BYTES:  # Some file systems report a size of 0.
            raise HeuristicsError(f"the disk of {os.path.abspath(directory)} is full: {remedy}")


def _matches_message(pattern: str, error: Exception) -> bool:
    return any(re.search(pattern, text) for text in (str(error), *getattr(error, "__notes__", ())))
