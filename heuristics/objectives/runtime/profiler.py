"""A sampling profiler that needs no tool or privilege: it stops the program and reads /proc for its position."""

import json
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.toolchain import run_tool
from heuristics.objectives.runtime.harness import Executable, Harness, OutputValidator
from heuristics.objectives.runtime.paired_comparison import load_baseline
from heuristics.support.faults import was_killed

_TARGET_SAMPLE_COUNT, _MAX_RUN_COUNT, _SAMPLE_INTERVAL_SECONDS = 1000, 30, 0.0003
_SYMBOLIZER_OPTIONS = ("--output-style=JSON", "--no-demangle", "--no-debuginfod")
_ET_EXEC = 2  # The ELF type of an executable that is not position-independent.


class Sample(NamedTuple):
    function: str
    lines: list[str]
    """A `path:line`, and those through which it was inlined into the function."""
    hit_count: int


Samples = list[Sample]


def profile_program(harness: Harness, objects: Sequence[bytes], symbolizer: str) -> Samples:
    """Profile `objects`, which have line tables. The result is empty in the JIT, or if the kernel denies access."""
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        program = load_baseline(harness, objects, os.path.realpath(directory), OutputValidator())
        try:
            program.run()
        except CompileError as error:
            if was_killed(error):
                raise
            raise HeuristicsError("the program's output differs from run to run: print only its results") from None
        if not isinstance(program, Executable):
            return []
        addresses: Counter[int] = Counter()
        for _ in range(_MAX_RUN_COUNT):
            addresses.update(_sample_addresses(program) if addresses.total() < _TARGET_SAMPLE_COUNT else ())
        command = [symbolizer, *_SYMBOLIZER_OPTIONS, f"--obj={program.path}"]
        responses = run_tool(command, stdin=b"".join(b"%#x\n" % address for address in addresses)).stdout.splitlines()
    samples = []
    for response, hit_count in zip(responses, addresses.values(), strict=True):
        frames = json.loads(response).get("Symbol", ())
        if lines := [f"{frame['FileName']}:{frame['Line']}" for frame in frames if frame["Line"]]:
            samples.append(Sample(frames[-1]["FunctionName"].partition(".specialized")[0], lines, hit_count))
    return samples


def _sample_addresses(program: Executable) -> Iterator[int]:
    with Popen(program.command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, cwd=program.directory) as process:
        while process.poll() is None:
            time.sleep(_SAMPLE_INTERVAL_SECONDS)
            with suppress(OSError, IndexError):  # The process has just exited.
                for member in _list_process_tree(Path(f"/proc/{process.pid}")):
                    if (member / "exe").readlink() == program.path:
                        base = 0 if program.data[16] == _ET_EXEC else _read_load_address(member, program.path)
                        yield from (max(address - base, 0) for address in _read_program_counters(member))


def _list_process_tree(process: Path) -> list[Path]:
    children = (child for path in process.glob("task/*/children") for child in path.read_text().split())
    return [process, *(member for child in children for member in _list_process_tree(process.with_name(child)))]


def _read_load_address(process: Path, program: Path) -> int:
    mappings = [line for line in (process / "maps").read_bytes().splitlines() if line.endswith(bytes(program))]
    return int(mappings[0].split(b"-")[0], 16)


def _read_program_counters(process: Path) -> list[int]:
    """Return the program counters of the threads that are not in a system call."""
    os.kill(int(process.name), signal.SIGSTOP)
    try:
        counters = []
        for thread in process.glob("task/*/syscall"):
            while (state := thread.read_text().split()) == ["running"]:
                os.sched_yield()
            counters += [int(state[-1], 16)] if state[0] == "-1" else []
        return counters
    finally:
        os.kill(int(process.name), signal.SIGCONT)
