"""Replace each project that is built with LTO by one whose only source is the module of its whole program."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from heuristics.compiling.deferred_inlining import attach_uninlined_program
from heuristics.compiling.whole_program import load_whole_program
from heuristics.errors import ClangFailedError, CompileError, HeuristicsError
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.inputs.project import Project, Source
from heuristics.inputs.whole_program import ProgramSource, list_default_links, uses_lto
from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.linking.linker import NO_LINK_COMMAND
from heuristics.llvm.linking.lld_command import is_lto_object, query_lld_command
from heuristics.llvm.toolchain import Toolchain
from heuristics.measurement.frontend import LINE_TABLE_FLAGS, collect_successes

_TEMPORARY_PREFIX = "heuristics-"


@contextmanager
def link_whole_programs(
    projects: Sequence[Project],
    link: str | None,
    scheduler: Scheduler,
    get_local_names: Callable[[str], Mapping[str, str] | None],
) -> Iterator[list[Project]]:
    """Compile and link those of `projects` whose flags have -flto. The results are valid until the context exits.

    `link` is the user's `--link` command, and `get_local_names` returns for a program's name the `local_names` of
    `load_whole_program`.
    """
    if not (lto_projects := [project for project in projects if uses_lto(project)]):
        yield list(projects)
        return
    if link == NO_LINK_COMMAND:
        raise HeuristicsError(f"--link {NO_LINK_COMMAND} links nothing, but -flto optimises at the link")
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX) as root:
        jobs = []
        for index, project in enumerate(lto_projects):
            directory = Path(root, f"{_TEMPORARY_PREFIX}{index}")
            objects = _compile_objects(project, directory / "objects", scheduler)
            local_names = get_local_names(Path(project.name).name)
            work = partial(_load_program, scheduler.workers.toolchain, project, objects, link, directory, local_names)
            jobs.append(Job(work))
        programs = {}
        for project, outcome in zip(lto_projects, scheduler.run_all("linking", jobs, run_locally=True), strict=True):
            if outcome.error:
                raise HeuristicsError(f"the whole program {project.name} cannot be optimised: {outcome.error}")
            programs[project.name] = replace(project, sources=(outcome.value,), driver=None)
        yield [programs.get(project.name, project) for project in projects]


def _compile_objects(project: Project, directory: Path, scheduler: Scheduler) -> list[str]:
    sources = [*project.sources, *filter(None, [project.driver])]
    jobs = [
        Job(partial(_compile_object, scheduler.workers.toolchain, source, directory / str(index)))
        for index, source in enumerate(sources)
    ]
    return collect_successes(sources, scheduler.run_all("reading", jobs, run_locally=True))


def _compile_object(toolchain: Toolchain, source: Source, output_directory: Path) -> str:
    if is_lto_object(source.path):
        return source.path
    output_directory.mkdir(parents=True)
    output = output_directory / f"{Path(source.path).name}.o"
    output.write_bytes(plain_object(toolchain, source.argument, (*source.flags, *LINE_TABLE_FLAGS), source.directory))
    return str(output)


def _load_program(
    toolchain: Toolchain,
    project: Project,
    objects: Sequence[str],
    link: str | None,
    directory: Path,
    local_names: Mapping[str, str] | None,
) -> ProgramSource:
    name, failure = Path(project.name).name, ""
    for index, template in enumerate([shlex.split(link)] if link else list_default_links(toolchain, project)):
        (attempt_directory := directory / f"{_TEMPORARY_PREFIX}{index}").mkdir(parents=True)
        args = [part for arg in template for part in (objects if arg == "{objects}" else [arg.replace("{exe}", name)])]
        try:
            command = query_lld_command(args)
            flags = [*project.sources[0].flags, *template]
            if program := load_whole_program(toolchain, command, flags, attempt_directory, local_names):
                program = attach_uninlined_program(program, command, flags, attempt_directory, local_names)
                return program.write_source(name)
        except ClangFailedError as error:
            failure = str(error)
    raise CompileError(failure or "its link has no bitcode among its inputs")
