"""The processes that started the launcher."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PARENT_ID, _START_TIME = 1, 19  # Indices in /proc/PID/stat, after the command's name.


class Process(NamedTuple):
    program: str
    """The base name of the executable, with symbolic links resolved."""
    arguments: list[str]
    identity: tuple[int, int]
    """The process id and the start time, which tells apart the processes that reuse an id."""


def iter_ancestor_processes() -> Iterator[Process]:
    """Yield the ancestors, parent first. Stop at a process that has exited or that belongs to another user."""
    process_id = os.getppid()
    with suppress(OSError):
        while process_id:
            directory = Path(f"/proc/{process_id}")
            arguments = os.fsdecode((directory / "cmdline").read_bytes()).split("\0")
            status_fields = (directory / "stat").read_bytes().rpartition(b")")[2].split()
            yield Process((directory / "exe").readlink().name, arguments, (process_id, int(status_fields[_START_TIME])))
            process_id = int(status_fields[_PARENT_ID])
