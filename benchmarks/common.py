"""Shared by the benchmarks: target flags, plain builds, and CPU time."""

import dataclasses
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project, Source
from heuristics.llvm.toolchain import find_clang

CLANG = find_clang()
CC = (str(Path(sys.executable).with_name("heuristics")), "cc", "--strict")
RUNS = Path("runs")


def _get_cross_flags(triple: str, *flags: str, headers: Iterable[str]) -> tuple[str, ...]:
    directories = [directory for pattern in headers for directory in sorted(Path("/usr").glob(pattern))]
    return ("--no-default-config", f"--target={triple}", *flags, *(f"-isystem{directory}" for directory in directories))


def _get_linux_flags(triple: str) -> tuple[str, ...]:
    return _get_cross_flags(triple, "--gcc-toolchain=/usr", "--sysroot=/", headers=[])


# The headers are those of Debian's cross packages, which docs/figures.md lists.
_NEWLIB_HEADERS = ("include/newlib/c++/*", "include/newlib/c++/*/arm-none-eabi", "include/newlib")
TARGETS = {
    "x86_64": (),
    "aarch64": _get_linux_flags("aarch64-linux-gnu"),
    "mipsel": _get_linux_flags("mipsel-linux-gnu"),
    "thumb": _get_cross_flags("thumbv7em-none-eabi", "-mcpu=cortex-m4", headers=_NEWLIB_HEADERS),
    "riscv32": _get_cross_flags(
        "riscv32-unknown-elf", "-march=rv32imac", headers=["lib/picolibc/riscv64-unknown-elf/include"]
    ),
}


def map_in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def compile_source(source: Source, output: str | Path, *launcher: str | Path) -> bool:
    """Compile `source` to `output`, through `launcher` if given, and return whether it succeeded."""
    command = [*launcher, CLANG, *source.flags, "-w", "-c", source.argument, "-o", output]
    return not subprocess.run(command, cwd=source.directory, stderr=None if launcher else subprocess.DEVNULL).returncode


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of all its terminated children."""
    return time.process_time() + get_children_seconds()


def get_children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def find_buildable_projects(names: Iterable[str], flags: Iterable[str]) -> list[tuple[Project, float]]:
    """Return each project, without the files that fail under `flags`, and the CPU seconds of a plain build.

    A file fails if it needs headers that the target lacks.
    """
    projects = []
    for project in read_inputs(list(names), list(flags)):
        seconds, sources = 0.0, []
        for source in project.sources:
            start = get_cpu_seconds()
            if compile_source(source, os.devnull):
                seconds += get_cpu_seconds() - start
                sources.append(source)
        if sources:
            projects.append((dataclasses.replace(project, sources=tuple(sources)), seconds))
    return projects
