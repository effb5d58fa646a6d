"""Turn object files into a runnable program: a linked executable, or an execution engine of llvmlite's JIT."""

import pickle
import resource
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

lazy from llvmlite import binding

from heuristics.errors import CompileError, HeuristicsError
from heuristics.inputs.project import Project
from heuristics.inputs.whole_program import get_program_source
from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.linking.linker import NO_LINK_COMMAND, run_link
from heuristics.llvm.toolchain import Toolchain

type Command = str | Callable[[Any], object]
"""A command with `{exe}` in it, or a function that takes an execution engine and returns the output."""

_DEFAULT_LINK = "-fuse-ld=lld -Wl,--gc-sections {objects} -lm -pthread -o {exe}"
_TIMEOUT_FACTOR, _MIN_TIMEOUT_SECONDS = 20, 5


class OutputValidator:
    """Stores the first output that it checks, and rejects any output that differs."""

    def __init__(self) -> None:
        self.expected_output: bytes | None = None
        self.timeout: float | None = None

    def check(self, output: bytes, seconds: float) -> None:
        if self.expected_output is None:
            self.expected_output, self.timeout = output, _MIN_TIMEOUT_SECONDS + _TIMEOUT_FACTOR * seconds
        elif output != self.expected_output:
            raise CompileError("its output differs from the baseline's")


class Executable(NamedTuple):
    """The argument of a fitness function if `run` is a command.

    Attributes
    ----------
    path : Path
        The linked program.
    command : list of str
        The command that runs it.
    directory : str
        The working directory of `command`.
    """

    data: bytes
    path: Path
    command: list[str]
    directory: str
    validator: OutputValidator

    def install(self) -> None:
        # Always a new file: the physical placement of its pages affects speed, and would bias the comparison.
        self.path.unlink(missing_ok=True)
        self.path.write_bytes(self.data)
        self.path.chmod(0o700)

    def run(self, *wrapper: str) -> float:
        """Run the command and check its output.

        Parameters
        ----------
        *wrapper : str
            Arguments to put before the command, such as a profiler and its options.

        Returns
        -------
        float
            The CPU time, in seconds.
        """
        start_cpu_seconds, start_time = _get_children_cpu_seconds(), time.monotonic()
        timeout = None if wrapper else self.validator.timeout
        try:
            process = subprocess.run(
                [*wrapper, *self.command], input=b"", capture_output=True, cwd=self.directory, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"it did not finish in {timeout:.0f} s") from None
        except OSError as error:
            raise CompileError(f"{self.command[0]} cannot be run: {error.strerror}") from None
        if process.returncode:
            last_lines = process.stderr.decode(errors="replace").strip().splitlines()[-1:]
            message = ": ".join([f"it ended with status {process.returncode}", *last_lines])
            raise CompileError(message, exit_status=process.returncode)
        self.validator.check(process.stdout, time.monotonic() - start_time)
        return _get_children_cpu_seconds() - start_cpu_seconds


@dataclass
class JitProgram:
    """The argument of a fitness function if `run` is a function. Its `engine` holds the compiled code."""

    objects: Sequence[bytes]
    workload: Callable[[Any], object]
    validator: OutputValidator

    def install(self) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
        self.engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        for data in self.objects:
            self.engine.add_object_file(binding.ObjectFileRef.from_data(data))
        self.engine.finalize_object()

    def run(self) -> float:
        start_time = time.perf_counter()  # Under a CPU time limit, the CPU clock advances only in ticks.
        output = self.workload(self.engine)
        seconds = time.perf_counter() - start_time
        if output is None:
            raise CompileError("run returned None: it must return its results, so that they can be checked")
        self.validator.check(pickle.dumps(output), seconds)
        return seconds


type Runnable = Executable | JitProgram


class Harness(NamedTuple):
    """The commands that link and run one project."""

    link: list[str]
    run: Command
    driver_objects: list[bytes]
    directory: str

    def load(self, objects: Sequence[bytes], output_directory: str, validator: OutputValidator) -> Runnable:
        if not isinstance(self.run, str):
            return JitProgram(objects, self.run, validator)
        path = Path(output_directory, "program")  # The same for every build, since a program can print its name.
        command = [arg.replace("{exe}", str(path)) for arg in shlex.split(self.run)]
        data = run_link(self.link, [*self.driver_objects, *objects])
        return Executable(data, path, command, self.directory, validator)


def create_harness(toolchain: Toolchain, project: Project, link: str | None, run: Command | None) -> Harness:
    run = run or project.run
    if not run:
        raise HeuristicsError(f"say how to run {project.name}, as in --run '{{exe}} input.txt'")
    if not isinstance(run, str) and not callable(run):
        raise HeuristicsError(f"run must be a command as one string, or a function, not {run!r}")
    if isinstance(run, str):
        try:
            if not any("{exe}" in arg for arg in shlex.split(run)):
                raise ValueError("it must contain {exe}, as in '{exe} input.txt'")
        except ValueError as error:
            raise HeuristicsError(f"--run {run!r} cannot be used: {error}") from None
    if link == NO_LINK_COMMAND:
        raise HeuristicsError(f"--link {NO_LINK_COMMAND} makes no program to run")
    if program := get_program_source(project.sources):
        link = program.link_command
    drivers = [project.driver] if project.driver else []
    is_c = all(source.path.endswith((".c", ".i")) for source in (*project.sources, *drivers))
    default_link = [toolchain.clang, *([] if is_c else ["--driver-mode=g++"]), *_DEFAULT_LINK.split()]
    if any(flag.lower() in ("-fno-pic", "-fno-pie") for source in project.sources for flag in source.flags):
        default_link.append("-no-pie")
    objects = [plain_object(toolchain, driver.argument, driver.flags, driver.directory) for driver in drivers]
    return Harness(shlex.split(link) if link else default_link, run, objects, str(Path.cwd()))


def _get_children_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
