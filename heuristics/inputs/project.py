"""Projects and their sources: the common form of every kind of input."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from heuristics.inputs.paths import find_common_directory, get_relative_name

# For sources without a compile command. With a section per symbol, the linker can discard unreferenced ones.
DEFAULT_FLAGS = ("-Oz", "-fPIC", "-ffunction-sections", "-fdata-sections")
SPEED_LEVEL = "-O3"
IR_SUFFIXES = (".ll", ".bc")


@dataclass(frozen=True)
class Source:
    """One source file and its compile command.

    Parameters
    ----------
    name : str
        The POSIX path below the common directory of the project's sources. It is unique within the project.
    path : str
        The absolute path.
    flags : tuple of str
        All of clang's flags, except for `-c`, `-o`, the input and dependency-file flags.
    directory : str
        The working directory of clang.
    has_explicit_level : bool
        If False, the first `-Oz` in `flags` is the package's default.
    gcc_command : tuple of str
        The bare-metal GCC that the compilation database names, and that compiler's flags.
    has_default_flags : bool
        Whether `flags` are the package's defaults, which adapt to the target, and not those of a compile command.
    """

    name: str
    path: str
    flags: tuple[str, ...]
    directory: str
    has_explicit_level: bool = False
    gcc_command: tuple[str, ...] = ()
    has_default_flags: bool = False

    @property
    def argument(self) -> str:
        """The path to pass to clang: relative if possible, so that the size of `__FILE__` is location-independent."""
        if not Path(self.path).is_relative_to(self.directory):
            return self.path
        relative = os.path.relpath(self.path, self.directory)
        return f"./{relative}" if relative.startswith(("-", "@")) else relative


@dataclass(frozen=True)
class Project:
    """Sources that are linked together.

    Parameters
    ----------
    name : str
        The name of the project in result tables.
    sources : tuple of Source
        The files to compile, each with its flags.
    run : str, optional
        The command that runs the program, in shell syntax, with `{exe}` for the executable.
    driver : Source, optional
        A source that defines `main`. Unmodified clang compiles it, only to run the program, and no size includes it.
    """

    name: str
    sources: tuple[Source, ...]
    run: str | None = None
    driver: Source | None = None


def create_project(name: str, files: Iterable[Path], flags: Sequence[str], directory: Path) -> Project:
    """Create a project whose `files` all compile with `flags` in `directory`."""
    paths = sorted(set(files))
    root = find_common_directory(paths)
    sources = (
        Source(get_relative_name(root, path), str(path), tuple(flags), str(directory), has_default_flags=True)
        for path in paths
    )
    return Project(name, tuple(sources))
