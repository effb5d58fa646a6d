"""Compile the baseline of each unit: the trial in which LLVM makes every decision."""

from collections.abc import Sequence
from functools import partial

from heuristics.compiling.policy import Policy, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.registry import RegisteredDecision
from heuristics.execution.blob_store import Blob
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.exploring.colocation import find_colocated_functions
from heuristics.exploring.strategies.model_prior import find_prior_model
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.measurement.frontend import LoadedModule, collect_successes
from heuristics.measurement.trial import Trial, run_trial
from heuristics.objectives.state import Unit


def compile_baselines(
    modules: Sequence[LoadedModule],
    kinds: list[RegisteredDecision],
    exclude: list[str],
    scheduler: Scheduler,
    with_snapshot: bool,
    reads_contents: bool = False,
    uses_shipped_model: bool = False,
) -> dict[str, list[Unit]]:
    """Return the units of each project. A module that fails to compile is reported and omitted."""
    recipes = [
        Recipe(module.setup, kinds, exclude, getattr(module.source, "colocated", None), reads_contents=reads_contents)
        for module in modules
    ]
    jobs = [
        _create_baseline_job(
            recipe, module.prepared_bitcode, (module.project, module.source.name), with_snapshot, uses_shipped_model
        )
        for module, recipe in zip(modules, recipes, strict=True)
    ]
    outcomes = scheduler.run_all("baselines", jobs)
    collect_successes([module.source for module in modules], outcomes)
    units_by_project: dict[str, list[Unit]] = {}
    for module, recipe, (trial, _, seconds) in zip(modules, recipes, outcomes, strict=True):
        if trial:
            recipe, trial = recipe._replace(stock_graph=trial.stock_graph), trial._replace(stock_graph=None)
            unit = Unit(module.project, module.source.name, recipe, module.prepared_bitcode, trial, trial, seconds)
            units_by_project.setdefault(module.project, []).append(unit)
    return units_by_project


def apply_link_placement(
    units: Sequence[Unit], link_command: str, scheduler: Scheduler, with_snapshot: bool, uses_shipped_model: bool
) -> None:
    """Let `link_command` determine which functions may share code, and recompile stale baselines."""
    jobs = {}
    for unit, colocated in zip(units, find_colocated_functions(units, link_command), strict=True):
        unit.recipe = unit.recipe._replace(colocated=colocated)
        if unit.baseline.restrictions.unshareable_functions or unit.baseline.restrictions.function_names != set(
            colocated
        ):
            jobs[unit] = _create_baseline_job(
                unit.recipe, unit.prepared_bitcode, (unit.project, unit.name), with_snapshot, uses_shipped_model
            )
    for unit, outcome in zip(jobs, scheduler.run_all("baselines", list(jobs.values())), strict=True):
        unit.baseline = unit.current = outcome.unwrap()


def _create_baseline_job(
    recipe: Recipe, prepared: Blob, unit_id: tuple[str, str], with_snapshot: bool, uses_shipped_model: bool
) -> Job:
    work = partial(run_trial, recipe, prepared, Policy(), record_trace=True, record_snapshot=with_snapshot)
    # In these cases no flip is measured against the baseline, so it needs no trace.
    if isinstance(recipe.setup, LinkTimeSetup) or (uses_shipped_model and find_prior_model(recipe)):
        work = partial(run_trial, recipe, prepared, Replay(()))
    return Job(work, ("baseline", unit_id, recipe.colocated), Trial)
