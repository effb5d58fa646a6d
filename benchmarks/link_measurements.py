"""Measurements of one program at the link, each a table of one row. The baseline is `Program.link` without a launcher.

`time_added` is the percentage by which the run time grows: on x86-64 by the clock, and on Thumb in estimated cycles.
`builds` is the CPU time of the compiles and the link, in plain builds.
"""

import math
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import CC, compile_source, get_cpu_seconds
from linked_programs import TARGET_FLAGS, Program, iterate_programs
from timed_programs import TEST_ROUND_COUNTS, TIMED_SEED, VALIDATION_ROUND_COUNTS, TimedProgram

import heuristics as hx
from heuristics.llvm.elf.reader import Elf
from heuristics.objectives.cycles.emulator import run_image
from heuristics.objectives.cycles.image import Image
from heuristics.objectives.cycles.profile import Profiler
from heuristics.objectives.cycles.timing import load_core
from heuristics.results.summary import build_sizes_table
from heuristics.support.cache import write_atomically

BUDGET_FRACTION = 0.95  # A search can exceed its budget by a few compiles, and must stay within the stated builds.
_ROUND_COUNTS = VALIDATION_ROUND_COUNTS | TEST_ROUND_COUNTS
_SAMPLE_COUNT = 12
_MAX_BLOCK_COUNT = 200_000_000
_UNTRACED_PROGRAMS = ("zopfli", "libdeflate", "ppmd")  # Counting the cycles of one of their runs takes minutes.
_GCC_COMMANDS = {
    "x86_64": ("/usr/bin/gcc", "-fPIC"),
    "aarch64": ("aarch64-linux-gnu-gcc", "-fPIC"),
    "thumb": (
        *("arm-none-eabi-gcc", "-mthumb", *(flag for flag in TARGET_FLAGS["thumb"] if flag.startswith("-m"))),
        "-includesys/_stdint.h",  # With GCC's own <stdint.h>, newlib otherwise lacks the 64-bit format macros.
    ),
}
_GCC_FLAGS = ("-Oz", "-flto", "-ffunction-sections", "-fdata-sections", "-w")


def list_programs(target: str, split: str) -> dict[str, Program]:
    """Return the programs of `split` by name. On x86-64 they take arguments, so one executable is sized and timed."""
    programs = iterate_programs(target, split)
    return {program.project.name: _add_arguments(program) if target == "x86_64" else program for program in programs}


def _add_arguments(program: Program) -> Program:
    project = program.project
    sources = tuple(replace(source, flags=(*source.flags, "-DWORKLOAD_ARGUMENTS")) for source in project.sources)
    run = f"{{exe}} {TIMED_SEED} {_ROUND_COUNTS[project.name]}"
    return program._replace(project=replace(project, sources=sources, run=run))


def measure_added_time(program: TimedProgram, plain: Path, executable: Path) -> float:
    """Return the percentage by which `executable` is slower than `plain`, from paired samples."""
    seconds = program.measure_times({"before": plain.read_bytes(), "after": executable.read_bytes()}, _SAMPLE_COUNT)
    return 100 * math.expm1(np.log(seconds["after"] / seconds["before"]).mean())


def _count_cycles(executable: Path) -> int:
    """Return the estimated cycles of a run of the Thumb image `executable`, with its C library."""
    data = executable.read_bytes()
    image = Image(Elf(data), {})
    profiler = Profiler(image, load_core("cortex-m4"), _MAX_BLOCK_COUNT)
    run_image(data, [], str(executable.parent), image.find_address_ranges(None), profiler.add_blocks)
    return profiler.build_profile("").total_cycles


def _count_own_bytes(program: Program) -> int:
    """Return the size of the plain build when it is linked without newlib, libgcc and the runtime."""
    with tempfile.TemporaryDirectory() as directory:
        output, libraries = Path(directory, "program"), program.libraries
        command = [arg for arg in program.format_link(program.build().objects, output) if arg not in libraries]
        subprocess.run([*command, "-nostdlib", "-Wl,--entry=main,--unresolved-symbols=ignore-all"], check=True)
        return Elf(output.read_bytes()).size.total


def _load_or_count(path: Path, count: Callable[[], int]) -> int:
    if not path.exists():
        write_atomically(path, str(count()).encode())
    return int(path.read_bytes())


def _measure_target_columns(program: Program, executable: Path) -> dict[str, float]:
    """Return `time_added` if it can be measured, and on Thumb `own_before`, the plain build's bytes without newlib."""
    plain, name, columns = program.build().executable, program.project.name, {}
    if program.target == "x86_64":
        timed_program = TimedProgram(program.project, _ROUND_COUNTS[name])
        columns["time_added"] = measure_added_time(timed_program, plain, executable)
    elif program.target == "thumb":
        columns["own_before"] = _load_or_count(plain.with_name("own-bytes"), partial(_count_own_bytes, program))
        if name not in _UNTRACED_PROGRAMS:
            plain_cycles = _load_or_count(plain.with_name("cycles"), partial(_count_cycles, plain))
            columns["time_added"] = 100 * (_count_cycles(executable) / plain_cycles - 1)
    return columns


def _compare_with_plain_build(
    program: Program, build_executable: Callable[[Path], dict[str, float]], *, is_clang: bool = True
) -> pd.DataFrame:
    """Measure the executable that `build_executable` writes, and add the columns that it returns.

    The executable must pass the program's own checks. If `is_clang`, it must also print what the baseline prints.
    Another compiler may round floating point differently.
    """
    plain = program.build().executable
    with tempfile.TemporaryDirectory() as directory:
        columns = build_executable(executable := Path(directory, "program"))
        output = program.run(executable)
        assert not is_clang or output == program.run(plain), f"the output of {program.project.name} differs"
        before, after = (Elf(path.read_bytes()).size for path in (plain, executable))
        columns |= _measure_target_columns(program, executable)
    row = {"project": program.project.name, "before": before, "after": after, "language": program.language}
    return build_sizes_table([row | columns])


def _time_link(program: Program, output: Path, *launcher: str | Path) -> float:
    objects, start = program.build().objects, get_cpu_seconds()
    program.link(objects, output, *launcher)
    return get_cpu_seconds() - start


def _link_with_launcher(program: Program, output: Path, *launcher: str | Path) -> dict[str, float]:
    """Link `output` through `launcher`. A plain link directly before it has the same load on the machine."""
    plain_seconds = _time_link(program, output)
    return {"builds": 1 + (_time_link(program, output, *launcher) - plain_seconds) / program.build().cpu_seconds}


def measure_model(program: Program) -> pd.DataFrame:
    return _compare_with_plain_build(program, lambda output: _link_with_launcher(program, output, *CC))


def measure_search(program: Program, build_count: int, directory: Path) -> pd.DataFrame:
    """Search with one worker for `build_count` plain builds, including those that the run `directory` already has."""
    seconds = program.build().cpu_seconds
    earlier_seconds = hx.Run(directory).manifest["cpu_seconds"] if (directory / "manifest.json").exists() else 0
    budget = BUDGET_FRACTION * build_count * seconds
    launcher = ("env", "PYTHON_CPU_COUNT=1", *CC, "--budget", str(budget), "--out", directory)
    sizes = _compare_with_plain_build(program, lambda output: _link_with_launcher(program, output, *launcher))
    search_builds = hx.Run(directory).manifest["cpu_seconds"] / seconds
    return sizes.assign(builds=sizes["builds"] + earlier_seconds / seconds, search_builds=search_builds)


def measure_gcc(program: Program) -> pd.DataFrame:
    return _compare_with_plain_build(program, partial(_build_with_gcc, program), is_clang=False)


def _build_with_gcc(program: Program, output: Path) -> dict[str, float]:
    """Build with GCC's LTO. lld cannot link it, so the result is GNU ld's or, with `--icf=safe`, gold's if smaller."""
    command, sources = [*_GCC_COMMANDS[program.target], *_GCC_FLAGS], program.project.sources
    objects = [output.with_name(f"{index}.o") for index in range(len(sources))]
    for source, path in zip(sources, objects, strict=True):
        flags = [flag for flag in source.flags if flag.startswith(("-I", "-D", "-U", "-std=", "-fno-"))]
        subprocess.run([*command, *flags, "-c", source.argument, "-o", path], cwd=source.directory, check=True)
    libraries = [*program.libraries, *["-lstdc++"] * (program.language == "C++")]
    images = []
    for flags in [[]] if program.target == "thumb" else [[], ["-fuse-ld=gold", "-Wl,--icf=safe"]]:
        group = ["-Wl,--gc-sections,--start-group", *libraries, "-Wl,--end-group"]
        subprocess.run([*command, *flags, *objects, *group, "-o", output], check=True)
        images.append(output.read_bytes())
    output.write_bytes(min(images, key=lambda image: Elf(image).size.total))
    return {}


@cache
def _compile_model_to_native_code() -> None:
    """Link a small program with the model. That happens once on a machine, and is no part of a build's time."""
    (program,) = iterate_programs("x86_64", "embedded/tamp")
    with tempfile.TemporaryDirectory() as directory:
        program.link(program.build().objects, Path(directory, "output"), *CC)


def measure_build_time(program: Program) -> pd.DataFrame:
    """Return CPU seconds. Each command runs with and without the launcher in turn, so that load affects both alike."""
    _compile_model_to_native_code()
    row = dict.fromkeys(("plain_compile", "model_compile"), 0.0)
    launchers = {"plain": (), "model": CC}
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "output")
        for source in program.project.sources:
            for name, launcher in launchers.items():
                start = get_cpu_seconds()
                assert compile_source(source, output, *launcher)
                row[f"{name}_compile"] += get_cpu_seconds() - start
        row |= {f"{name}_link": _time_link(program, output, *launcher) for name, launcher in launchers.items()}
    return pd.DataFrame([row], pd.Index([program.project.name], name="project"))
