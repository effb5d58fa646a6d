"""Check that real projects build through the launcher under Make, CMake and Meson, run, and rebuild incrementally."""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from common import CC, CLANG, get_cpu_seconds

import heuristics as hx
from heuristics.inputs.corpus import DRIVERS_DIRECTORY
from heuristics.inputs.project import Project
from heuristics.llvm.elf.reader import Elf

MAKEFILE = """\
CFLAGS = {flags} -MMD -MP $(LTO)
OBJECTS = $(patsubst %.c,%.o,{sources})
program: $(OBJECTS)
\t$(CC) $(LDFLAGS) $^ -lm -Wl,--gc-sections -o $@
-include $(OBJECTS:.o=.d)
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.20)
project(program C)
add_executable(program {sources})
target_compile_options(program PRIVATE {flags})
target_include_directories(program PRIVATE {include_directories})
target_link_libraries(program m -Wl,--gc-sections)
"""
MESON_BUILD = """\
project('program', 'c', default_options: ['buildtype=minsize', 'debug=false'])
executable('program', '{sources}'.split(), c_args: '{flags}'.split(), link_args: '-Wl,--gc-sections',
    include_directories: '{include_directories}'.split(), dependencies: meson.get_compiler('c').find_library('m'))
"""


class BuildSystem(NamedTuple):
    project: str
    header: str
    """The header to edit, which only some of the sources include."""
    file_name: str
    template: str
    get_commands: Callable[[Sequence[str]], tuple[list[str], list[str]]]
    """Maps a launcher to the configure command and the build command."""
    program: str = "out/program"


def get_make_commands(launcher: Sequence[str]) -> tuple[list[str], list[str]]:
    settings = ["LTO=-flto", "LDFLAGS=-flto -fuse-ld=lld"] if options.lto else []
    return ["true"], ["make", "-j4", f"CC={shlex.join([*launcher, CLANG])}", *settings]


def get_cmake_commands(launcher: Sequence[str]) -> tuple[list[str], list[str]]:
    role = "LINKER" if options.lto else "COMPILER"
    settings = [f"-DCMAKE_C_COMPILER={CLANG}", f"-DCMAKE_C_{role}_LAUNCHER={';'.join(launcher)}"]
    if options.lto:
        settings += ["-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON", "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld"]
    return ["cmake", "-B", "out", "-G", "Ninja", *settings], ["ninja", "-C", "out", "-j4"]


def get_meson_commands(launcher: Sequence[str]) -> tuple[list[str], list[str]]:
    linker, settings = (["CC_LD=lld"], ["-Db_lto=true"]) if options.lto else ([], [])
    environment = ["env", f"CC={shlex.join([*launcher, CLANG])}", *linker]
    return [*environment, "meson", "setup", "out", *settings], ["ninja", "-C", "out", "-j4"]


SYSTEMS = {
    "make": BuildSystem("zopfli", "katajainen.h", "Makefile", MAKEFILE, get_make_commands, "program"),
    "cmake": BuildSystem("libdeflate", "deflate_constants.h", "CMakeLists.txt", CMAKE_LISTS, get_cmake_commands),
    "meson": BuildSystem("ppmd", "Ppmd7.h", "meson.build", MESON_BUILD, get_meson_commands),
}


def set_up_project(system: BuildSystem, project: Project, root: Path) -> list[str]:
    """Copy `project` to `root`, write its build file, and return the paths of its sources."""
    shutil.copytree(project.driver.directory, root)
    for directory in ("drivers", "kernels"):
        shutil.copytree(DRIVERS_DIRECTORY.parent / directory, root / directory)
    sources = [*(source.argument for source in project.sources), f"drivers/{project.driver.name}"]
    includes = [flag for flag in project.driver.flags if flag.startswith("-I")]
    flags = [flag for flag in project.driver.flags if flag not in includes or system.file_name == "Makefile"]
    fields = {"sources": sources, "flags": flags, "include_directories": [flag[2:] for flag in includes]}
    (root / system.file_name).write_text(
        system.template.format(**{name: " ".join(values) for name, values in fields.items()})
    )
    return sources


def count_includers(header: Path, sources: Sequence[str], project: Project, root: Path) -> int:
    """Return how many of `sources` include `header`, according to plain clang."""
    rules = (run_command([CLANG, *project.driver.flags, "-MM", source], root).decode().split() for source in sources)
    return sum(any((root / arg).resolve() == header for arg in rule) for rule in rules)


def run_command(command: Sequence[str | Path], root: Path) -> bytes:
    process = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert not process.returncode and b"heuristics: " not in process.stdout, process.stdout.decode()
    return process.stdout


def build_and_run(
    system: BuildSystem, project: Project, root: Path, launcher: Sequence[str]
) -> tuple[int, float, bytes]:
    """Return the program's size, the CPU seconds of its build, and its output."""
    configure_command, build_command = system.get_commands(launcher)
    run_command(configure_command, root)
    start = get_cpu_seconds()
    run_command(build_command, root)
    cpu_seconds = get_cpu_seconds() - start
    program = root / system.program
    output = run_command([arg.replace("{exe}", str(program)) for arg in shlex.split(project.run)], root)
    return Elf(program.read_bytes()).size.total, cpu_seconds, output


def get_object_mtimes(root: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in root.rglob("*.o")}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("systems", nargs="*", choices=SYSTEMS, help="the default is all")
parser.add_argument("--lto", action="store_true", help="build with LTO, so that the decisions are made at the link")
options = parser.parse_args()
for name in options.systems or SYSTEMS:
    system = SYSTEMS[name]
    (project,) = hx.corpus(system.project)
    with tempfile.TemporaryDirectory() as directory:
        plain_root, launcher_root = (
            Path(os.path.realpath(directory), "plain build"),
            Path(os.path.realpath(directory), "launcher build"),
        )
        set_up_project(system, project, plain_root)
        sources = set_up_project(system, project, launcher_root)
        plain_size, plain_seconds, expected = build_and_run(system, project, plain_root, [])
        launcher_size, cpu_seconds, actual = build_and_run(system, project, launcher_root, CC)
        assert launcher_size != plain_size, "no decision changed the size"
        assert expected and actual == expected, "the outputs differ"
        (header,), initial_mtimes = launcher_root.rglob(system.header), get_object_mtimes(launcher_root)
        header.write_bytes(header.read_bytes() + b"\n/* edited */\n")
        run_command(system.get_commands(CC)[1], launcher_root)
        rebuilt_count = len(get_object_mtimes(launcher_root) - initial_mtimes)
        assert 0 < rebuilt_count == count_includers(header, sources, project, launcher_root) < len(sources), (
            f"{rebuilt_count} files were rebuilt"
        )
    print(
        f"{project.name} under {name}: {plain_size} bytes became {launcher_size},",
        f"in {cpu_seconds:.1f} CPU seconds against {plain_seconds:.1f}; the output matches;",
        f"editing {header.name} rebuilt {rebuilt_count} of {len(sources)} files",
    )
