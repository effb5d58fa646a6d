"""Making a `.profdata` file, by running an instrumented build or from a dump of a device's counters."""

import json
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from heuristics.errors import HeuristicsError
from heuristics.inputs.bare_metal import RUNTIME_PATH, get_link_command
from heuristics.inputs.loader import Inputs, read_inputs
from heuristics.inputs.project import Project
from heuristics.llvm.driver.clang import plain_object, read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import run_link
from heuristics.llvm.toolchain import Toolchain, find_tool, find_toolchain, run_tool
from heuristics.objectives.cycles.emulator import find_emulator
from heuristics.objectives.runtime.harness import create_harness
from heuristics.profiling.counter_dump import format_text_profile
from heuristics.support.files import read_with_size_limit

_INSTRUMENTATION_FLAG = "-fprofile-generate"
_DEFAULT_LEVEL = "-Os"

type PathLike = str | os.PathLike[str]


def collect_profile(
    inputs: Inputs, out: PathLike, *, flags: Sequence[str] = (), link: str | None = None, run: str | None = None
) -> Path:
    """Build a program with instrumentation, run it, and write the profile that `-fprofile-use` takes.

    A program for bare-metal Arm runs under `qemu-arm`, and any other on this machine.

    Parameters
    ----------
    inputs : str, path or Project
        One program, as for `search`.
    out : str or path-like
        The `.profdata` file to write.
    flags : sequence of str
        Flags for clang, which follow each source's own. The optimisation level must be the one at which the profile
        will be used. Sources without one get `-Os`, and the programs `embedded/NAME` have `-O2`.
    link : str, optional
        The link command, with `{objects}` and `{exe}` in it. On the host, it must be one of clang's driver.
    run : str, optional
        The command that runs the program, with `{exe}` in it. The default is the project's, or else `{exe}`.

    Returns
    -------
    Path
        The absolute path of `out`.
    """
    toolchain, projects = find_toolchain(), read_inputs(inputs, flags, _DEFAULT_LEVEL)
    if len(projects) != 1:
        raise HeuristicsError(f"a profile belongs to one program, but the inputs hold {len(projects)}")
    project, run = projects[0], run or projects[0].run or "{exe}"
    objects = [
        plain_object(toolchain, source.argument, (*source.flags, "-fno-lto", _INSTRUMENTATION_FLAG), source.directory)
        for source in project.sources
    ]
    is_bare_metal = read_setup(toolchain, (*project.sources[0].flags, "-fno-lto")).is_bare_metal
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        run_program = _run_in_emulator if is_bare_metal else _run_on_host
        return _merge_profiles(run_program(toolchain, project, objects, link, run, Path(directory)), out)


def convert_counters(image: PathLike, counters: PathLike, out: PathLike) -> Path:
    """Write the profile of a program that has no profile runtime, from a copy of its counters.

    Parameters
    ----------
    image : str or path-like
        The linked ELF file, which was compiled with `-fprofile-generate` and is not stripped.
    counters : str or path-like
        A file with the bytes of the section `__llvm_prf_cnts`, as they were in memory after the workload.
    out : str or path-like
        The `.profdata` file to write.

    Returns
    -------
    Path
        The absolute path of `out`.
    """
    try:
        image_data, counter_data = (read_with_size_limit(os.fspath(path), "binary") for path in (image, counters))
    except OSError as error:
        raise HeuristicsError(f"cannot read {image} and {counters}: {error}") from None
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        return _merge_profiles([_write_text_profile(image_data, counter_data, Path(directory))], out)


def _run_on_host(
    toolchain: Toolchain, project: Project, objects: list[bytes], link: str | None, run: str, directory: Path
) -> list[Path]:
    harness = create_harness(toolchain, project, link, run)
    image = run_link([*harness.link, _INSTRUMENTATION_FLAG], [*harness.driver_objects, *objects])
    run_tool(_install_program(image, run, directory), LLVM_PROFILE_FILE=f"{directory}/%m.profraw")
    return list(directory.glob("*.profraw"))


def _run_in_emulator(
    toolchain: Toolchain, project: Project, objects: list[bytes], link: str | None, run: str, directory: Path
) -> list[Path]:
    flags, counters = (*project.sources[0].flags, "-fno-lto"), directory / "counters"
    if (setup := read_setup(toolchain, flags)).target != "thumb":
        raise HeuristicsError(f"there is no emulator for {setup.triple}: read the counters from the device")
    runtime_flags = [*flags, "-w", "-std=gnu17", "-xc", f"-DCOUNTERS_PATH={json.dumps(str(counters))}"]
    runtime = plain_object(toolchain, str(RUNTIME_PATH.with_name("profile.c")), runtime_flags)
    harness = create_harness(toolchain, project, link or get_link_command(setup), run)
    image = run_link(harness.link, [runtime, *harness.driver_objects, *objects])
    run_tool([find_emulator(), *_install_program(image, run, directory)])
    return [_write_text_profile(image, counters.read_bytes(), directory)] if counters.exists() else []


def _install_program(image: bytes, run: str, directory: Path) -> list[str]:
    """Write `image` as an executable in `directory`, and return the arguments of `run` for it."""
    (program := directory / "program").write_bytes(image)
    program.chmod(0o700)
    return [arg.replace("{exe}", str(program)) for arg in shlex.split(run)]


def _write_text_profile(image: bytes, counters: bytes, directory: Path) -> Path:
    (path := directory / "counters.proftext").write_bytes(format_text_profile(Elf(image), counters))
    return path


def _merge_profiles(paths: Sequence[Path], out: PathLike) -> Path:
    if not paths:
        raise HeuristicsError("the program wrote no profile: it must return from main or call exit")
    output = Path(out).absolute()
    run_tool([find_tool("llvm-profdata", find_toolchain()), "merge", *map(str, paths), "-o", str(output)])
    return output
