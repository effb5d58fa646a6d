"""The jobs that clang's driver would run for a command line, as `clang -###` prints them.

Only the driver knows each file's language, the names of outputs and dependency files, and the link command.
"""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from heuristics.llvm.toolchain import run_tool

EMIT_OBJECT, EMIT_ASSEMBLY, EMIT_BITCODE, EMIT_IR_TEXT = "-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"
_CODEGEN_ACTIONS = (EMIT_OBJECT, EMIT_ASSEMBLY, EMIT_BITCODE, EMIT_IR_TEXT)
_ARGUMENT = r' "((?:[^"\\]|\\.)*)"'
_JOB_LINE = re.compile(rf"^(?:{_ARGUMENT})+\n", re.MULTILINE)


class DriverJob(NamedTuple):
    """One driver job. A job that generates code ends in `-o OUTPUT -x LANGUAGE SOURCE`."""

    args: tuple[str, ...]

    @property
    def is_cc1(self) -> bool:
        return self.args[1:2] == ("-cc1",)

    @property
    def action(self) -> str | None:
        """The flag that selects the output format; None for preprocessing, precompiling, assembling and linking."""
        return next((arg for arg in self.args if arg in _CODEGEN_ACTIONS), None) if self.is_cc1 else None

    @property
    def output(self) -> str:
        return self.args[-4]

    @property
    def language(self) -> str:
        return self.args[-2]

    @property
    def source(self) -> str:
        return self.args[-1]

    def get_values(self, *options: str) -> list[str]:
        """Return the argument after each of `options`, in command-line order."""
        return [value for option, value in pairwise(self.args) if option in options]

    def get_value(self, option: str) -> str:
        """Return the argument after the last `option`, or the empty string."""
        return (self.get_values(option) or [""])[-1]

    def add_flags(self, flags: Sequence[str]) -> DriverJob:
        return DriverJob((*self.args[:2], *flags, *self.args[2:]))

    def with_action(self, output: str, *action: str) -> list[str]:
        """Return this job's arguments, with the flags `action` as its action and `output` as its output path."""
        index = self.args.index(self.action)
        return [*self.args[:index], *action, *self.args[index + 1 : -4], output, *self.args[-3:]]


class DriverCompilation(NamedTuple):
    jobs: list[DriverJob]
    warnings: bytes
    """The driver's diagnostics, such as for an unused flag."""

    def is_intermediate(self, job: DriverJob) -> bool:
        """Return whether `job` only writes unoptimised bitcode for a later job, as under -save-temps."""
        return job.action == EMIT_BITCODE and any(other.action and other.source == job.output for other in self.jobs)

    def find_source(self, job: DriverJob) -> str:
        """Return the command-line input that `job.source` is, or that earlier jobs derive it from."""
        source = job.source
        for earlier in reversed(self.jobs[: self.jobs.index(job)]):
            if earlier.is_cc1 and earlier.output == source != "-":
                source = earlier.source
        return source


def parse_target(triple: str) -> str:
    """Return the architecture of `triple` as a model records it, such as `x86_64`, `thumb` or `riscv32`."""
    return re.sub(r"^(thumb|arm)v.*", r"\1", triple.split("-")[0])


def read_compilation(
    clang: str, args: Sequence[str], temp_directory: str | None = None, cwd: str | None = None
) -> DriverCompilation:
    """Return the jobs of `clang` for `args`. Their intermediate files are named inside `temp_directory`."""
    environment: dict[str, Any] = {"TMPDIR": temp_directory} if temp_directory else {}
    text = os.fsdecode(run_tool([clang, "-###", *args], cwd=cwd, **environment).stderr)
    # Under -frecord-command-line and -grecord-command-line, the object would record the added -### too.
    text = re.sub(r'("-(?:record-command-line|dwarf-debug-flags)" "(?:[^"\\]|\\.)*?) -###', r"\1", text)
    escaped_jobs = (re.findall(_ARGUMENT, line[0]) for line in _JOB_LINE.finditer(text))
    jobs = [DriverJob(tuple(re.sub(r"\\(.)", r"\1", arg) for arg in job)) for job in escaped_jobs]
    warnings = re.findall(r"^.*(?:warning|note): .*\n", _JOB_LINE.sub("", text), re.MULTILINE)
    return DriverCompilation(jobs, os.fsencode("".join(warnings)))
