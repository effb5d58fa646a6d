"""Evaluating models, rules and searches by compiling, linking and running programs under them."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import pandas as pd

from heuristics.compiling.function_policy import FunctionPolicy, PolicyFunction
from heuristics.compiling.policy import Always, Policy
from heuristics.decisions.decision import Decision
from heuristics.decisions.registry import DecisionSpec, select_decisions
from heuristics.errors import CompileError, HeuristicsError
from heuristics.evaluation.compile_variants import VariantObjects, compile_source, compile_variants, run_front_end
from heuristics.evaluation.size_changes import ObjectPair, build_file_table, build_function_table
from heuristics.execution.scheduler import Job, Scheduler, open_jobs
from heuristics.exploring.whole_programs import link_whole_programs
from heuristics.inputs.loader import Inputs, read_inputs
from heuristics.inputs.project import Source
from heuristics.inputs.whole_program import get_program_source
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.linking import linker
from heuristics.measurement.frontend import collect_successes, validate_source_and_run
from heuristics.model.model import Model
from heuristics.model.policy import select_model_decisions
from heuristics.model.shipped import select_shipped_model
from heuristics.objectives import registry
from heuristics.objectives.comparison import add_weighted_gain
from heuristics.objectives.runtime.harness import Command
from heuristics.objectives.size.firmware import get_flash_columns, measure_gcc_columns
from heuristics.objectives.size.objective import SizeObjective
from heuristics.policies import PolicySource, PolicySpec
from heuristics.results.decisions_file import is_decisions_file, is_exported, read_decisions
from heuristics.results.manifest import get_kept_yeses, get_optimisation_level
from heuristics.results.run import Run
from heuristics.results.summary import build_sizes_table, headline
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.log import warn
from heuristics.support.schema import CYCLES_OBJECTIVE, SIZE_OBJECTIVE
from heuristics.views.sizes_table import SizesTable

type PolicyLike = Model | Always | Run | PolicyFunction | str | os.PathLike[str] | None


@hide_interrupt_traceback()
def evaluate(
    model: PolicyLike | Mapping[Any, PolicyLike],
    inputs: Inputs,
    *,
    decisions: DecisionSpec = None,
    per_file: bool = False,
    objective: registry.ObjectiveSpec = SIZE_OBJECTIVE,
    size_weight: float | None = None,
    tries: int | None = None,
    link: str | None = None,
    run: Command | None = None,
    flags: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Build each project with plain clang and under a policy, link both, and compare them.

    Each file is compiled as `heuristics cc` compiles it, with the same size check and the same fallback to clang.

    Parameters
    ----------
    model : Model, Always, Run, callable, path, None or dict
        The policy: a model, a constant or a rule, a search's result, a function from a `Query` to yes or no, the path
        of a model, a run or a decisions file, or None for the shipped model. A dict of these evaluates each value.
    inputs : str, path, Project or iterable of these
        Source files, directories, compilation databases or corpus names, as in `search`.
    decisions : str or sequence, optional
        The decisions for which a function in `model` is called, as in `search`. The default is every registered kind.
    per_file : bool
        Whether each file of `inputs` is a separate project, as in a directory of unrelated programs.
    objective : str or callable
        "size", "time", "instructions", "cycles", or a function from a program to its cost. Sizes are always reported.
    size_weight : float, optional
        The weight of bytes in the column `gain`, as in `search`. The default is that of the model or the run.
        A policy that has none takes that of the first policy in `model` that has one, or else 0.
    tries : int, optional
        Compile this many variants of each file, and keep the smallest of them and clang's object. A model with a
        size weight keeps neither clang's object nor a variant that it predicts to be slower.
    link : str, optional
        The link command, with `{objects}` and `{exe}` in it.
    run : str or callable, optional
        For an objective other than size, the command that runs the program, with `{exe}` in it, or a function that
        receives an llvmlite engine.
    flags : sequence of str
        Flags for clang, which follow each source's own. With `-flto`, each project is a whole program.
    jobs : int, optional
        The number of workers. The default is one per core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the compiling.

    Returns
    -------
    pandas.DataFrame
        One row per project, with the sizes before and after and the percentages saved. If `model` is a dict, the
        rows are indexed by its keys too. Its attributes `by_file` and `by_function` are tables of the change in each
        object and each function before the link, the largest saving first. For a decisions file, `matched_decisions`
        counts those of its `stored_decisions` that still match in the project.
    """
    policies = model if isinstance(model, Mapping) else {None: model}
    specs = [_load_policy_spec(policy, decisions) for policy in policies.values()]
    selected = registry.select_evaluated_objective(objective, run, size_weight)
    if not specs:
        raise HeuristicsError("model is an empty dict: give at least one policy to evaluate")
    if decisions is not None and not any(isinstance(spec.source, FunctionPolicy) for spec in specs):
        raise HeuristicsError("decisions applies only to a policy that is a function, and model has none")
    if tries is not None and tries < 1:
        raise HeuristicsError(f"tries must be at least 1, not {tries}")
    for spec in specs:
        spec.check_tries(tries)
    if link:
        linker.check_link_command(link)
    levels = {_get_default_level(spec.source, selected.name) for spec in specs} - {None}
    level = levels.pop() if len(levels) == 1 else selected.default_level
    read_projects = read_inputs(inputs, flags, level, per_file=per_file)
    get_local_names = partial(_get_local_names, specs)
    with (
        open_jobs(jobs, scheduler=scheduler) as job_runner,
        link_whole_programs(read_projects, link, job_runner, get_local_names) as linked_projects,
    ):
        projects = {project.name: project for project in linked_projects}
        sources = [(name, source) for name, project in projects.items() for source in project.sources]
        selected.configure(linked_projects, link, run)
        variants = defaultdict(list)
        for file in _compile_sources(job_runner, sources, specs, tries, is_remote=bool(scheduler)):
            variants[file.project].append(file)
        for warning in dict.fromkeys(text for files in variants.values() for file in files for text in file.warnings):
            warn(warning)

        @cache
        def measure_cost(project: str, objects: tuple[bytes, ...]) -> dict[str, Any]:
            assert not isinstance(selected, SizeObjective)
            baseline = tuple(file.baseline_object for file in variants[project])
            try:
                return selected.compare_objects(project, baseline, objects, job_runner)
            except CompileError as error:
                raise HeuristicsError(f"project {project!r} failed when built under the policy: {error}") from None

        @cache
        def measure_gcc(project: str, link_method: str) -> dict[str, object]:
            project_sources, files = projects[project].sources, variants[project]
            is_comparable = len(project_sources) == len(files)
            return measure_gcc_columns(project_sources, files[0].setup, link, link_method) if is_comparable else {}

        def build_row(project: str, index: int) -> dict[str, Any]:
            files = variants[project]
            program = get_program_source(projects[project].sources)
            sizes = _compare_linked_sizes(
                files, index, program.link_command if program else selected.get_link_command(project)
            )
            if program:  # With ThinLTO, the baseline object differs from the plain link's.
                sizes |= {"before": program.stock_size} | ({} if sizes["yeses"] else {"after": program.stock_size})
            sizes |= _count_matched_decisions(specs[index].source, files, index)
            if not selected.is_relative:
                return sizes | measure_gcc(project, sizes["how"])
            row = sizes | measure_cost(project, tuple(file.results[index].data for file in files))
            weights = (_get_size_weight(spec.source, files[0].setup) for spec in (specs[index], *specs))
            default_weight = next((weight for weight in weights if weight is not None), 0.0)
            return add_weighted_gain(row, default_weight if size_weight is None else size_weight)

        tables = {
            name: build_sizes_table(build_row(project, index) for project in variants)
            for index, name in enumerate(policies)
        }

    def combine_tables(parts: Sequence[SizesTable]) -> SizesTable:
        keys = [str(name) if isinstance(name, tuple) else name for name in policies]
        return pd.concat(parts, keys=keys, names=["policy"]) if isinstance(model, Mapping) else parts[0]

    table = combine_tables(list(tables.values()))
    pairs_by_policy = [_list_object_pairs(variants.values(), index) for index in range(len(specs))]
    table.by_file = combine_tables(list(map(build_file_table, pairs_by_policy)))
    table.by_function = combine_tables(list(map(build_function_table, pairs_by_policy)))
    return table


def sweep(
    rule: Callable[..., Decision[Any]], inputs: Inputs, grid: Mapping[str, Iterable[Any]], **settings: Any
) -> pd.DataFrame:
    """Evaluate a hand-written rule at each combination of its parameters.

    Parameters
    ----------
    rule : callable
        A `Decision` subclass, or a function that returns a decision. It is called with one value per key of `grid`.
    inputs : str, path, Project or iterable of these
        The programs to build, as in `evaluate`.
    grid : dict
        For each parameter of `rule`, the values to try.
    **settings
        Keyword arguments for `evaluate`.

    Returns
    -------
    pandas.DataFrame
        One row per combination, with its parameters, its `headline` and its number of `yeses`.
    """
    try:
        combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        rules = [rule(**params) for params in combinations]
    except TypeError as error:
        raise HeuristicsError(f"grid must give a list of values for parameters of the rule: {error}") from None
    if not rules:
        raise HeuristicsError(f"grid has a parameter with no values: {grid!r}")
    table = evaluate(dict(enumerate(map(Always, rules))), inputs, **settings)
    groups = zip(combinations, (group for _, group in table.groupby("policy")), strict=True)
    return SizesTable([params | headline(group) | {"yeses": group["yeses"].sum()} for params, group in groups])


def _load_policy_spec(policy: PolicyLike, decisions: DecisionSpec) -> PolicySpec:
    """Look up the decisions of `policy` in this process, since workers have not loaded the user's plugins."""
    if isinstance(policy, str | os.PathLike):
        if is_decisions_file(policy):
            manifest = read_decisions(policy)
            return PolicySpec(manifest, select_decisions(manifest["settings"]["decisions"]))
        policy = Run(policy) if os.path.isdir(policy) else Model.load(policy)
    if isinstance(policy, Run):
        return PolicySpec(policy.manifest, policy.kinds)
    if isinstance(policy, Model):
        return PolicySpec(policy, select_model_decisions(policy))
    if isinstance(policy, Always | None):
        return PolicySpec(policy)
    if callable(policy) and not isinstance(policy, type):
        return PolicySpec(FunctionPolicy(policy), select_decisions(decisions))
    choices = "a model, a run, a function of a query, or a decision as hx.Always(decision)"
    raise HeuristicsError(f"{policy!r} cannot be evaluated: give {choices}")


def _get_default_level(source: PolicySource, objective_name: str) -> str | None:
    """Return the optimisation level at which to evaluate `source` on files that have none, or None if any will do."""
    if isinstance(source, dict):
        return get_optimisation_level(source["inputs"][0]["flags"]) if source["inputs"] else None
    if objective_name == SIZE_OBJECTIVE or isinstance(source, Policy):
        return None
    return source.level if source else None if objective_name == CYCLES_OBJECTIVE else "-Oz"


def _get_size_weight(source: PolicySource, setup: Setup) -> float | None:
    """Return the size weight that `source` was chosen for, or None if it was chosen for size or for nothing."""
    if isinstance(source, dict):
        return float(source["settings"].get("size_weight", 0)) if "objective" in source["settings"] else None
    model = select_shipped_model(setup) if source is None else source
    return model.size_weight if isinstance(model, Model) and model.objective != SIZE_OBJECTIVE else None


def _get_local_names(specs: Sequence[PolicySpec], program_name: str) -> dict[str, str] | None:
    """Return the names that the runs among `specs` gave to a program's `static` functions, or None without a run."""
    matches = filter(None, (spec.find_run_link(program_name) for spec in specs))
    mappings = [match.entry["local_names"] for match in matches]
    return {key: name for mapping in mappings for key, name in mapping.items()} if mappings else None


def _compile_sources(
    scheduler: Scheduler, sources: list[tuple[str, Source]], specs: list[PolicySpec], tries: int | None, is_remote: bool
) -> list[VariantObjects]:
    """Compile each (project, source) of `sources` under `specs`, omitting the files that do not compile.

    If `is_remote`, the front end runs locally, since a cluster cannot read the sources. Otherwise each file takes a
    single job, so that its bitcode stays in the worker.
    """
    toolchain = scheduler.workers.toolchain
    work = partial(run_front_end, toolchain, specs) if is_remote else partial(compile_source, toolchain, specs, tries)
    jobs = [Job(partial(validate_source_and_run, toolchain, file, partial(work, name, file))) for name, file in sources]
    files = collect_successes(
        [source for _, source in sources], scheduler.run_all("evaluating", jobs, run_locally=True)
    )
    if not is_remote:
        return files
    outcomes = scheduler.run_all("evaluating", [Job(partial(compile_variants, specs, tries, file)) for file in files])
    # The link needs the local toolchain, not the worker's.
    return [outcome.unwrap()._replace(setup=file.setup) for file, outcome in zip(files, outcomes, strict=True)]


def _list_object_pairs(projects: Iterable[Sequence[VariantObjects]], policy_index: int) -> list[ObjectPair]:
    results = ((file, file.results[policy_index]) for files in projects for file in files)
    return [
        ObjectPair(file.project, file.source_name, file.baseline_object, result.data, len(result.yeses))
        for file, result in results
    ]


def _count_matched_decisions(source: PolicySource, files: Sequence[VariantObjects], index: int) -> dict[str, int]:
    """Return the columns for the policy `source` at `index` if it is a decisions file, and otherwise none."""
    if not isinstance(source, dict) or not is_exported(source):
        return {}
    matched_sites = {site for file in files for site in file.matched_sites[index]}
    stored_count = sum(len(set(get_kept_yeses(entry))) for entry in source["inputs"])
    return {"matched_decisions": len(matched_sites), "stored_decisions": stored_count}


def _compare_linked_sizes(files: Sequence[VariantObjects], policy_index: int, link: str | None) -> dict[str, Any]:
    """Link clang's objects for `files`, and those of the policy at `policy_index`. Return the project's result row."""
    project, setup, results = files[0].project, files[0].setup, [file.results[policy_index] for file in files]
    before = linker.link_objects(setup, [file.baseline_object for file in files], link)
    after = linker.link_objects(setup, [result.data for result in results], link)
    if after.method != before.method:
        cause = f"the baseline linked as {before.method!r}, but the policy's objects linked as {after.method!r}"
        raise HeuristicsError(f"cannot compare sizes of project {project!r}: {cause}")
    counts = {"yeses": sum(len(result.yeses) for result in results), "files": len(files)}
    sizes = {"before": before.size, "after": after.size}
    return {"project": project, "how": before.method, **sizes, **counts, **get_flash_columns(before, after)}
