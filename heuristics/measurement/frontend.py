"""Runs clang's front end on source files, and prepares their bitcode for trials."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from heuristics.compiling.build import apply_profile, prepare_bitcode
from heuristics.errors import HeuristicsError
from heuristics.execution.blob_store import Blob, SpillFunction
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.inputs.project import Project, Source
from heuristics.inputs.validation import read_source
from heuristics.inputs.whole_program import ProgramSource, read_source_setup
from heuristics.llvm.driver.clang import Setup, front_end, read_setup
from heuristics.llvm.toolchain import Toolchain
from heuristics.support.cache import compute_sha256
from heuristics.support.isolation import Outcome
from heuristics.support.log import warn

LINE_TABLE_FLAGS = ("-gline-tables-only", "-fdebug-compilation-dir=.", "-Qunused-arguments")


class LoadedModule(NamedTuple):
    project: str
    source: Source
    source_digest: str
    setup: Setup
    bitcode: Blob
    """The front end's unoptimised bitcode, with line tables, after `apply_profile`."""
    bitcode_digest: str
    prepared_bitcode: Blob
    """The result of `prepare_bitcode`."""

    def spill(self, store: SpillFunction) -> LoadedModule:
        return self._replace(bitcode=store(self.bitcode), prepared_bitcode=store(self.prepared_bitcode))


def load_modules(projects: Sequence[Project], scheduler: Scheduler) -> list[LoadedModule]:
    """Load each source of `projects` that compiles."""
    sources = [(project.name, source) for project in projects for source in project.sources]
    jobs = [Job(partial(_load_module, scheduler.workers.toolchain, project, source)) for project, source in sources]
    return collect_successes([source for _, source in sources], scheduler.run_all("reading", jobs, run_locally=True))


def collect_successes(sources: Sequence[Source], outcomes: Sequence[Outcome]) -> list[Any]:
    """Return the values of the successful `outcomes`, and warn of each failure. Raise if none succeeded."""
    failures = [f"{source.name}: {error}" for source, (_, error, _) in zip(sources, outcomes, strict=True) if error]
    if len(failures) == len(sources):
        raise HeuristicsError(failures[0] if failures else "nothing to compile: name a file, directory or corpus")
    for failure in failures:
        warn(f"left out {failure}")
    return [outcome.value for outcome in outcomes if not outcome.error]


def validate_source_and_run[T](toolchain: Toolchain, source: Source, work: Callable[[], T]) -> T:
    """Validate `source`, then call `work`, which passes it to clang without loading it."""
    read_source(source, read_setup(toolchain, source.flags))
    return work()


def _load_module(toolchain: Toolchain, project: str, source: Source) -> LoadedModule:
    setup = read_source_setup(toolchain, source)
    bitcode = source_text = read_source(source, setup)
    if not isinstance(source, ProgramSource):
        bitcode = front_end(toolchain, source.argument, (*source.flags, *LINE_TABLE_FLAGS), source.directory).data
        bitcode = apply_profile(setup, bitcode).bitcode
    prepared = prepare_bitcode(setup, bitcode)
    return LoadedModule(project, source, compute_sha256(source_text), setup, bitcode, compute_sha256(bitcode), prepared)
