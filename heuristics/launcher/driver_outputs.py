"""What clang's driver writes by itself, outside the jobs that the launcher runs for it."""

import re
from collections.abc import Sequence
from pathlib import Path

from heuristics.errors import CompileError
from heuristics.llvm.driver.flags import split_options
from heuristics.llvm.toolchain import Toolchain

_DRIVER_REPORT_FLAG = re.compile(
    r"-(?:v|-verbose|time|fdriver-only|fproc-stat-report.*|gen-(?:cdb-.*|reproducer(?:=always)?))"
)
_NO_JOBS_FLAG = "-fdriver-only"


def check_driver_flags(flags: Sequence[str]) -> None:
    """Raise `CompileError` if one of `flags` has an effect only when the driver runs its own jobs."""
    for name, *_ in split_options(flags):
        if _DRIVER_REPORT_FLAG.fullmatch(name):
            raise CompileError(f"{name} concerns how clang's driver runs its own jobs")


def write_database_entries(toolchain: Toolchain, arguments: Sequence[str], flags: Sequence[str]) -> None:
    """Write the compilation database entries of the command `arguments`, if its `flags` have `-MJ`.

    This must precede the jobs, because the driver deletes the file of `--serialize-diagnostics`.
    """
    paths = ["".join(option).removeprefix("-MJ") for option in split_options(flags) if option[0].startswith("-MJ")]
    if paths:
        toolchain.run([_NO_JOBS_FLAG, *arguments])
        file = Path(paths[-1])
        file.write_bytes(file.read_bytes().replace(f', "{_NO_JOBS_FLAG}"'.encode(), b""))
