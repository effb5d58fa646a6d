"""Run an x86-64 program under callgrind, and read what each of its instructions executed."""

import resource
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import CompileError
from heuristics.llvm.toolchain import find_tool

OUTSIDE = -1
"""The address that stands for all instructions outside the executable, as in a shared library."""
_OPTIONS = (
    *("-q", "--tool=callgrind", "--vgdb=no", "--read-inline-info=no", "--demangle=no", "--branch-sim=yes"),
    *("--dump-instr=yes", "--dump-line=no", "--collect-jumps=yes", "--compress-pos=no", "--compress-strings=no"),
)


@dataclass(slots=True)
class Events:
    """The counts of one instruction, or their sums over a call."""

    instructions: int = 0
    mispredictions: int = 0
    """Those of conditional and of indirect branches, by callgrind's simulated predictor."""
    taken_branches: int = 0
    """Jumps and calls. callgrind does not sum them over a call."""

    def add_costs(self, costs: Sequence[str]) -> None:
        """Add the columns `Ir Bc Bcm Bi Bim` of a line, which omits trailing zeros."""
        self.instructions += sum(map(int, costs[:1]))
        self.mispredictions += sum(map(int, costs[2::2]))


@dataclass(slots=True)
class Call:
    count: int = 0
    inclusive_events: Events = field(default_factory=Events)


class Trace(NamedTuple):
    """One run. Its addresses are those of the executable's symbol table."""

    events: dict[int, Events]
    calls: dict[tuple[int, int], Call]
    """By the addresses of the instruction and of the callee. A jump to another function is a call."""
    jump_targets: set[int]
    output: bytes

    def count_blocks(self) -> dict[int, int]:
        """Return how often each block of the executable ran, by the address of its first instruction."""
        targets = self.jump_targets | {callee for _, callee in self.calls}
        counts, previous = {}, Events()
        for address, events in sorted(self.events.items()):
            if address in targets or previous.taken_branches or previous.instructions != events.instructions:
                counts[address] = events.instructions
            previous = events
        counts.pop(OUTSIDE, None)
        return counts


def trace_program(data: bytes, args: Sequence[str], directory: str, cpu_seconds: int) -> Trace:
    """Run the executable `data` with `args` in `directory`. Raise `CompileError` on failure or after `cpu_seconds`."""
    with tempfile.TemporaryDirectory(prefix="heuristics-") as temporary:
        program, report = Path(temporary, "program").resolve(), Path(temporary, "report")
        program.write_bytes(data)
        program.chmod(0o700)
        command = [find_tool("valgrind"), *_OPTIONS, f"--callgrind-out-file={report}", str(program), *args]
        null = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=null, stdout=subprocess.PIPE, stderr=null, cwd=directory, env={}
        ) as process:
            hard_limit = resource.getrlimit(resource.RLIMIT_CPU)[1]
            limit = cpu_seconds if hard_limit == resource.RLIM_INFINITY else min(cpu_seconds, hard_limit)
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (limit, hard_limit))
            output, _ = process.communicate()
        if (status := process.returncode) == -signal.SIGXCPU:
            raise CompileError(f"it did not finish in {limit} CPU seconds under callgrind")
        if status:
            cause = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
            raise CompileError(f"it {cause}", exit_status=status)
        return _parse_report(report.read_text(errors="replace"), str(program), output)


def _parse_report(text: str, program: str, output: bytes) -> Trace:
    """Parse callgrind's format, in which the line after a `calls=`, `jump=` or `jcnd=` has the source's address."""
    events, calls, jump_targets = defaultdict[int, Events](Events), defaultdict[tuple[int, int], Call](Call), set()
    is_inside = is_callee_inside = False
    lines = iter(text.splitlines())

    def read_costs(line: str) -> tuple[int, list[str]]:
        address, *costs = line.split()
        return int(address, 16) if is_inside else OUTSIDE, costs

    for line in lines:
        key, _, value = line.partition("=")
        if line.startswith("0x"):
            address, costs = read_costs(line)
            events[address].add_costs(costs)
        elif key == "ob":
            is_inside = is_callee_inside = value == program
        elif key == "cob":  # It applies only to the next call.
            is_callee_inside = value == program
        elif key in ("calls", "jump", "jcnd"):
            counts, target_text = value.split()
            count, target = int(counts.partition("/")[0]), int(target_text, 16)
            address, costs = read_costs(next(lines))
            events[address].taken_branches += count
            if key == "calls":
                call = calls[address, target if is_callee_inside else OUTSIDE]
                call.count += count
                call.inclusive_events.add_costs(costs)
                is_callee_inside = is_inside
            elif is_inside:
                jump_targets.add(target)
    return Trace(dict(events), dict(calls), jump_targets, output)
