"""x86-64 programs with one input for the profile and another for the clock: building them, and timing them."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import CLANG, RUNS, compile_source
from linked_programs import iterate_programs

from heuristics.inputs.project import Project, Source
from heuristics.llvm.toolchain import find_tool
from heuristics.support.cache import compute_sha256

# The rounds of one timed run, which takes about 10 ms for a training program and 30 to 100 ms for the others.
TRAINING_ROUND_COUNTS = {
    "embedded/bch": 16,
    "embedded/cmark": 20,
    "embedded/datrie": 25,
    "embedded/fatfs": 100,
    "embedded/g722": 50,
    "embedded/http-parser": 40,
    "embedded/libyaml": 25,
    "embedded/monocypher": 50,
    "embedded/munk2d": 40,
    "embedded/qdldl": 35,
    "embedded/speex": 70,
    "embedded/tamp": 35,
    "embedded/unishox2": 40,
    "embedded/zfec": 70,
    "embedded/zint": 80,
    "embedded/zlib": 30,
    "clipper": 1,
}
VALIDATION_ROUND_COUNTS = {"zopfli": 1, "hiredis": 8, "libdeflate": 1, "ppmd": 1, "marisa": 3, "lodepng": 1}
TEST_ROUND_COUNTS = {
    "picosat": 40,
    "lzfse": 14,
    "h3": 45,
    "xdelta": 12,
    "nanosvg": 70,
    "z80": 22,
    "kiwi": 16,
    "meshoptimizer": 45,
    "rapidjson": 55,
}
PROFILED_SEED, TIMED_SEED = 1, 2
_UNUSED_SOURCES = ("lodepng_util.cpp", "zopflipng_lib.cc")  # The driver does not need them.
LINK_FLAGS = ("-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe", "-lm", "-pthread")


class TimedProgram(NamedTuple):
    project: Project
    """Its `run` is the profiled input. Its sources have no optimisation level."""
    round_count: int

    @property
    def directory(self) -> Path:
        return (RUNS / "timed" / self.project.name).absolute()

    @property
    def sources(self) -> list[Source]:
        """The project's sources and its driver."""
        return [source for source in (*self.project.sources, self.project.driver) if source]

    @property
    def timed_args(self) -> list[str]:
        return [str(TIMED_SEED), str(self.round_count)]

    def format_link(self, *flags: str) -> list[str]:
        """Return the link command, with the placeholders `{objects}` and `{exe}`."""
        is_c = all(source.path.endswith(".c") for source in self.sources)
        return [CLANG, *["--driver-mode=g++"] * (not is_c), *flags, "{objects}", *LINK_FLAGS, "-o", "{exe}"]

    def build(self, flags: Sequence[str], launcher: Sequence[str] = (), key: str = "") -> Path:
        """Return the executable, with the driver, for `flags`. It is built once for each `launcher` and `key`."""
        sources = self.sources
        inputs = [(source.flags, Path(source.path).read_bytes()) for source in sources]
        executable = self.directory / compute_sha256(repr((inputs, flags, launcher[1:], key)).encode())[:12]
        if not executable.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as directory:
                objects = [f"{directory}/{index}.o" for index in range(len(sources))]
                for source, path in zip(sources, objects, strict=True):
                    is_plain = source is self.project.driver and "--replay" in launcher  # No search includes it.
                    source = replace(source, flags=(*source.flags, *flags))
                    assert compile_source(source, path, *() if is_plain else launcher), f"{source.path} fails"
                command = shlex.join(self.format_link("-Qunused-arguments", *flags))
                command = command.replace("'{objects}'", shlex.join(objects)).replace("{exe}", str(executable))
                subprocess.run([*launcher, *shlex.split(command)], check=True)
        return executable

    def get_profile_flags(self, level: str) -> list[str]:
        """Return `level` and the flag for a profile at that level, which is recorded once."""
        executable = self.build([level, "-fprofile-generate"])
        raw_path, path = executable.with_suffix(".profraw"), executable.with_suffix(".profdata")
        if not path.exists():
            command = [executable, str(PROFILED_SEED), str(self.round_count)]
            subprocess.run(command, env={"LLVM_PROFILE_FILE": str(raw_path)}, capture_output=True, check=True)
            subprocess.run([find_tool("llvm-profdata"), "merge", raw_path, "-o", path], check=True)
        return [level, f"-fprofile-use={path}"]

    def measure_times(self, executables: Mapping[str, bytes], sample_count: int) -> pd.DataFrame:
        """Return CPU seconds on the timed input, with a column for each executable and a row for each sample.

        The runs of one sample take turns on one processor, so that they share the changes in its speed. Each sample has
        its own order and new files, since the physical placement of a file's pages affects speed.
        """
        rows, outputs, generator = [], set(), np.random.default_rng(0)
        processors = os.sched_getaffinity(0)
        for _ in range(sample_count):
            with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
                paths = {name: Path(directory, f"{index:03}") for index, name in enumerate(executables)}
                for name, path in paths.items():
                    path.write_bytes(executables[name])
                    path.chmod(0o700)
                os.sched_setaffinity(0, [generator.choice(sorted(processors))])
                stack.callback(os.sched_setaffinity, 0, processors)
                processes = {
                    name: stack.enter_context(subprocess.Popen([paths[name], *self.timed_args], stdout=subprocess.PIPE))
                    for name in generator.permutation(list(paths)).tolist()
                }
                rows.append({})
                for name, process in processes.items():
                    outputs.add(process.stdout.read())
                    _, status, usage = os.wait4(process.pid, 0)
                    assert not status and len(outputs) == 1, f"{name} of {self.project.name} gives a wrong result"
                    rows[-1][name] = usage.ru_utime + usage.ru_stime
        return pd.DataFrame(rows, columns=list(executables))


def load_program(name: str) -> TimedProgram:
    """Return the program of the corpus name `name`, which is a key of one of the tables of round counts."""
    (program,) = iterate_programs("x86_64", name)
    *sources, driver = (
        replace(source, flags=(*_drop_build_flags(source.flags), "-DWORKLOAD_ARGUMENTS"))
        for source in program.project.sources
        if not source.name.endswith(_UNUSED_SOURCES)
    )
    round_count = (TRAINING_ROUND_COUNTS | VALIDATION_ROUND_COUNTS | TEST_ROUND_COUNTS)[name]
    if not sources:  # The driver holds all the code of a header-only library, so a search must include it.
        sources, driver = [driver], None
    run = f"{{exe}} {PROFILED_SEED} {round_count}"
    return TimedProgram(replace(program.project, sources=tuple(sources), driver=driver, run=run), round_count)


def _drop_build_flags(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not flag.startswith(("-O", "-flto"))]
