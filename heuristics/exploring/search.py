"""The entry point of a search: validate the arguments, then start or resume a run directory."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from heuristics.decisions.registry import DecisionSpec, RegisteredDecision, select_decisions
from heuristics.errors import HeuristicsError
from heuristics.execution.scheduler import open_jobs
from heuristics.exploring.explorer import Strategy
from heuristics.exploring.plugin_digest import compute_plugin_digest
from heuristics.exploring.session import SearchSession
from heuristics.exploring.stable_ids import get_stable_id
from heuristics.exploring.strategies.exhaustive import each
from heuristics.exploring.strategies.greedy import greedy
from heuristics.exploring.strategies.tree_search import priority
from heuristics.exploring.whole_programs import link_whole_programs
from heuristics.inputs.loader import Inputs, read_inputs
from heuristics.llvm.linking.linker import check_link_command
from heuristics.measurement.frontend import load_modules
from heuristics.model.model import Model
from heuristics.model.policy import select_model_decisions
from heuristics.objectives.registry import ObjectiveSpec, select_objective
from heuristics.objectives.runtime.harness import Command
from heuristics.policies import require_model_features
from heuristics.results.directory import begin_run, build_input_entries, lock_run_directory
from heuristics.results.manifest import Manifest
from heuristics.results.run import Run
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.schema import SIZE_OBJECTIVE

STRATEGIES: dict[str, Strategy] = {"greedy": greedy, "priority": priority, "each": each}


@hide_interrupt_traceback("the search stopped. If it has an `out` directory, the same call resumes it")
def search(
    inputs: Inputs,
    out: str | os.PathLike[str] | None = None,
    *,
    decisions: DecisionSpec = None,
    per_file: bool = False,
    strategy: str | Strategy = "greedy",
    exact: bool = False,
    budget: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    exclude: Sequence[str] | str = (),
    start: Model | str | os.PathLike[str] | None = None,
    objective: ObjectiveSpec = SIZE_OBJECTIVE,
    size_weight: float | None = None,
    link: str | None = None,
    run: Command | None = None,
    flags: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Search the decisions of `inputs` by iterative compilation. The same call resumes an unfinished run.

    Parameters
    ----------
    inputs : path, corpus name, project, llvmlite module, or a sequence of these
        What to compile. A path names a source file, a directory or a compilation database.
    out : path, optional
        The run directory. By default it is temporary, and exists for as long as the result does.
    decisions : str or sequence, optional
        The decisions to flip, as kind names or `Decision` classes and instances. The default depends on `objective`.
    per_file : bool
        Whether each file of `inputs` is a separate project, as in a directory of unrelated programs.
    strategy : {"greedy", "priority", "each"} or callable
        The search algorithm. A callable receives the `Explorer`.
    exact : bool
        Whether to measure every flip by a full compile, rather than by recompiling the affected functions. For cycles,
        each flip then also has a run to itself.
    budget : float, optional
        The limit in CPU seconds. A run that reached a limit can be extended with a higher one.
    iterations : int, optional
        The limit for each file: compiles for "priority", and flips otherwise.
    seed : int
        The seed of the strategy's random choices.
    exclude : str or sequence of str
        Patterns of function names whose decisions stay with LLVM.
    start : Model or path, optional
        A model against whose decisions, rather than LLVM's, flips are made.
    objective : {"size", "time", "instructions", "cycles"}, callable or Objective
        What to minimise. A callable takes a program that is ready to run, and returns its cost.
    size_weight : float, optional
        With an objective other than size, minimise the percent of cost plus this many times the percent of bytes.
        The default is 0.
    link : str, optional
        The link command, with the placeholders `{objects}` and `{exe}`.
    run : str or callable, optional
        How an objective runs the program: a command that contains `{exe}`, or a function that takes an llvmlite
        execution engine and returns its results.
    flags : sequence of str
        Additional flags for clang. With `-flto`, each project is searched as a whole program, at its link.
    jobs : int, optional
        The number of local workers. The default is one per available core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then compile.

    Returns
    -------
    Run
        The results, trials and branch points.
    """
    _validate_arguments(strategy, budget, iterations, link)
    strategy = STRATEGIES[strategy] if isinstance(strategy, str) else strategy
    start = Model.load(start) if isinstance(start, str | os.PathLike) else start
    objective = select_objective(objective, run, size_weight)
    kinds = select_decisions(objective.default_decisions if decisions is None else decisions)
    flipped_names = _get_kind_names(kinds)
    if start:  # The model decides all of its kinds, including those that are not flipped.
        kinds += [kind for kind in select_model_decisions(start) if kind.decision.kind not in flipped_names]
        kinds = require_model_features(kinds, start)
    settings: dict[str, Any] = {
        "decisions": _get_kind_names(kinds),
        "flipped": flipped_names,
        "strategy": get_stable_id(strategy),
        "exact": exact,
        "seed": seed,
        "exclude": [exclude] if isinstance(exclude, str) else list(exclude),
        "start": start and start.key,
        "link": link,
        "plugins": compute_plugin_digest(strategy, *objective.get_digest_inputs(), *kinds),
    }
    if objective.is_relative:
        settings |= {"objective": objective.name, "run": run if isinstance(run, str) else compute_plugin_digest(run)}
    if objective.size_weight:  # Absent otherwise, as it is from runs that predate the setting.
        settings["size_weight"] = objective.size_weight
    projects = read_inputs(inputs, flags, objective.default_level, per_file=per_file)
    temporary_directory = None if out else tempfile.TemporaryDirectory(prefix="heuristics-run-")
    directory = Path(temporary_directory.name if temporary_directory else str(out))
    with (
        open_jobs(jobs, budget, scheduler) as job_scheduler,
        link_whole_programs(projects, link, job_scheduler, lambda _: {}) as projects,
        ExitStack() as stack,
    ):
        objective.configure(projects, link, run)
        stack.enter_context(lock_run_directory(directory))
        job_scheduler.blob_store = stack.enter_context(tempfile.TemporaryFile(dir=directory))
        job_scheduler.max_iterations = iterations
        job_scheduler.progress.is_open_ended = True
        modules = load_modules(projects, job_scheduler)
        manifest: Manifest = {
            "state": "started",
            "llvm": job_scheduler.workers.toolchain.version,
            "settings": settings,
            "limits": {"budget": budget, "iterations": iterations},
            "inputs": build_input_entries(modules),
            "results": [],
        }
        if begin_run(directory, manifest, modules):
            SearchSession(directory, manifest, modules, objective, job_scheduler).run(strategy, kinds, start)
    return Run(directory, kinds, temporary_directory)


def _validate_arguments(strategy: object, budget: float | None, iterations: int | None, link: str | None) -> None:
    if isinstance(strategy, str) and strategy not in STRATEGIES:
        raise HeuristicsError(f"{strategy!r} is not a strategy: choose from {', '.join(STRATEGIES)}")
    for name, limit in (("budget", budget), ("iterations", iterations)):
        if limit is not None and not limit > 0:
            raise HeuristicsError(f"{name} must be above 0, not {limit}")
    if link:
        check_link_command(link)


def _get_kind_names(kinds: Sequence[RegisteredDecision]) -> list[str]:
    return list(dict.fromkeys(kind.decision.kind for kind in kinds))
