"""Metrics: functions that measure the cost of one run of a program."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from heuristics.llvm.toolchain import find_tool
from heuristics.objectives.runtime.harness import Executable, Runnable


class Metric(NamedTuple):
    name: str
    measure: Callable[[Any], float]
    """Takes a program that is ready to run, and returns its cost, which is positive."""
    is_exact: bool = False


def measure_cpu_time(program: Runnable) -> float:
    return program.run()


def count_instructions(program: Executable) -> float:
    with tempfile.TemporaryDirectory() as directory:
        options = ["-q", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
        program.run(find_tool("valgrind"), *options, f"--cachegrind-out-file={directory}/%p")
        reports = b"\n".join(path.read_bytes() for path in Path(directory).iterdir())
    return sum(map(int, re.findall(rb"^summary: (\d+)", reports, re.MULTILINE)))


CPU_TIME = Metric("time", measure_cpu_time)
INSTRUCTION_COUNT = Metric("instructions", count_instructions, is_exact=True)
