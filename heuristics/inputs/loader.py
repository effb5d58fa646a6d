"""Resolving the user's inputs to a list of projects."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from heuristics.errors import HeuristicsError
from heuristics.inputs.bare_metal import resolve_default_flags
from heuristics.inputs.compilation_database import read_database
from heuristics.inputs.corpus import ProgramPart, corpus, list_corpus_names, suggest_corpus_names
from heuristics.inputs.directory import find_sources, read_directory
from heuristics.inputs.llvmlite_module import is_llvmlite_module, read_llvmlite_module
from heuristics.inputs.paths import find_common_directory, get_absolute_path, get_directory_name
from heuristics.inputs.project import DEFAULT_FLAGS, Project, Source, create_project
from heuristics.llvm.driver.arguments import drop_report_flags, make_paths_absolute
from heuristics.llvm.driver.flags import SOURCE_SUFFIXES
from heuristics.llvm.linking.lto_flags import enables_lto

type Inputs = str | os.PathLike[str] | Project | Iterable[Inputs]

_DATABASE_NAME = "compile_commands.json"
_INPUT_KINDS = "a C, C++, .ll or .bc file, a directory, a compile_commands.json or a corpus"


def read_inputs(
    inputs: Inputs, flags: Sequence[str] = (), level: str | None = None, *, per_file: bool = False
) -> list[Project]:
    """Return the projects of `inputs`, in order and with unique names. Individual files form one last project.

    `flags` follow each source's flags, and so override them. Paths in them are relative to the current directory.
    `level` replaces -Oz for sources that have no explicit optimisation level. If `per_file`, each source is a project.
    """
    if isinstance(flags, str):
        raise HeuristicsError(f"flags is the string {flags!r}; give a list, such as {flags.split()}")
    extra_flags = make_paths_absolute(flags, Path.cwd())
    items = list(_resolve_inputs(inputs, per_file))
    projects = [item for item in items if isinstance(item, Project)]
    if files := [item for item in items if isinstance(item, Path)]:
        name = get_directory_name(find_common_directory(files))
        projects.append(create_project(name, files, DEFAULT_FLAGS, Path.cwd()))
    if not projects:
        raise HeuristicsError(f"no input was given; name {_INPUT_KINDS}")
    projects = [_select_whole_program(project) if enables_lto(extra_flags) else project for project in projects]
    if per_file:
        projects = [part for project in projects for part in _split_project(project)]
    return [_add_flags(project, extra_flags, level) for project in _deduplicate_projects(projects)]


def _resolve_inputs(inputs: Inputs, per_file: bool) -> Iterator[Project | Path]:
    """Yield the projects of `inputs`, and the path of each individual source file."""
    if isinstance(inputs, Project):
        yield inputs
    elif isinstance(inputs, str | os.PathLike):
        yield from _resolve_name(inputs, per_file)
    elif is_llvmlite_module(inputs):
        yield read_llvmlite_module(inputs)
    elif isinstance(inputs, Iterable) and not isinstance(inputs, bytes):
        for item in inputs:
            yield from _resolve_inputs(item, per_file)
    else:
        raise HeuristicsError(f"{inputs!r} is not an input; name {_INPUT_KINDS}")


def _resolve_name(name: str | os.PathLike[str], per_file: bool) -> Sequence[Project | Path]:
    """Read `name` as a corpus, unless it is also a directory with sources, or else as a path."""
    if name == "":  # an unset shell variable, which Path would treat as the current directory
        raise HeuristicsError(f"an input is the empty string; name {_INPUT_KINDS}")
    path = Path(os.path.expanduser(name))
    try:
        if isinstance(name, str) and name in list_corpus_names() and not _has_sources(path):
            return corpus(name)
        return [_read_path(path, per_file)]
    except OSError as error:
        raise HeuristicsError(f"cannot read {name} ({error}); check the path and its permissions") from error


def _has_sources(path: Path) -> bool:
    return path.is_dir() and ((path / _DATABASE_NAME).is_file() or bool(find_sources(path)))


def _read_path(path: Path, per_file: bool) -> Project | Path:
    try:
        mode = path.stat().st_mode  # Unlike exists(), this distinguishes a missing file from a denied access.
    except FileNotFoundError:
        alternative = "" if path.suffix else f", or name a corpus: {suggest_corpus_names(str(path))}"
        raise HeuristicsError(f"{path} does not exist; check the path{alternative}") from None
    if stat.S_ISDIR(mode):
        database = path / _DATABASE_NAME
        return read_database(database) if database.is_file() else read_directory(path, include_ir=per_file)
    if path.suffix.lower() == ".json":
        return read_database(path)
    if path.suffix not in SOURCE_SUFFIXES:
        raise HeuristicsError(f"{path} is not a supported kind of file; name {_INPUT_KINDS}")
    return get_absolute_path(path)


def _select_whole_program(project: Project) -> Project:
    """Return the form of `project` that link-time optimisation sees, in which `main` is among the sources."""
    program = replace(project.program, name=project.name) if isinstance(project, ProgramPart) else project
    drivers = [replace(program.driver, name=f"driver/{program.driver.name}")] if program.driver else []
    return replace(program, sources=(*program.sources, *drivers), driver=None)


def _split_project(project: Project) -> list[Project]:
    """Return a project for each source of `project`. A part of a program cannot be run, so it has no `run`."""
    template = project if len(project.sources) == 1 else replace(project, run=None, driver=None)
    return [replace(template, name=f"{project.name}/{source.name}", sources=(source,)) for source in project.sources]


def _deduplicate_projects(projects: Iterable[Project]) -> list[Project]:
    """Drop projects with repeated sources, and append a number to each repeated name."""
    project_by_sources: dict[tuple[Source, ...], Project] = {}
    for project in projects:
        project_by_sources.setdefault(project.sources, project)
    project_by_name: dict[str, Project] = {}
    for project in project_by_sources.values():
        names = (project.name if number == 1 else f"{project.name}-{number}" for number in count(1))
        name = next(name for name in names if name not in project_by_name)
        project_by_name[name] = replace(project, name=name)
    return list(project_by_name.values())


def _add_flags(project: Project, flags: Sequence[str], level: str | None) -> Project:
    def update_source(source: Source) -> Source:
        source_flags = list(source.flags)
        if level and not source.has_explicit_level and "-Oz" in source_flags:
            source_flags[source_flags.index("-Oz")] = level
        all_flags = (*source_flags, *flags)
        if source.has_default_flags:
            all_flags = resolve_default_flags(source.path, source_flags, flags)
        return replace(source, flags=drop_report_flags(all_flags))

    driver = update_source(project.driver) if project.driver else None
    return replace(project, sources=tuple(map(update_source, project.sources)), driver=driver)
