"""The size of each function's stack frame, as clang's -fstack-usage reports it."""

import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from heuristics.llvm.driver.clang import Setup, emit_object


class StackFrame(NamedTuple):
    size: int
    is_dynamic: bool
    """Whether it can grow at run time, through alloca or a variable-length array."""


def measure_stack_frames(setup: Setup, optimised_bitcode: bytes, options: Sequence[str]) -> dict[str, StackFrame]:
    """Return each function's frame. `optimised_bitcode` must have no debug information.

    The object is discarded, so -fstack-usage affects no measured object.
    """
    with tempfile.NamedTemporaryFile(prefix="heuristics-") as report:
        emit_object(setup.with_stack_usage_file(report.name), optimised_bitcode, options)
        lines = report.read().decode(errors="backslashreplace").splitlines()
    rows = (line.removeprefix("<stdin>:").rsplit("\t", 2) for line in lines)
    return {name: StackFrame(int(size), kind == "dynamic") for name, size, kind in rows}
