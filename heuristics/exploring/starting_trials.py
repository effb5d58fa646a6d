"""Compile the trials from which a strategy starts."""

from collections.abc import Collection, Mapping

from heuristics.compiling.policy import SECOND_PIPELINE, UNINLINED_START, DecisionQuery, Policy
from heuristics.decisions.decision import ModuleDecision, Site
from heuristics.exploring.explorer import Explorer, get_trials
from heuristics.exploring.strategies.model_prior import find_prior_model
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy
from heuristics.objectives.state import Build, Unit
from heuristics.support.isolation import Outcome
from heuristics.support.log import warn

_MIN_EXTENDING_COST = 5  # A multiple of the time of a trial.


def compile_starting_trials(explorer: Explorer, start_model: Model | None, *, improves_on_model: bool) -> None:
    """Make current the decisions of `start_model`, or else a traced trial with no decision.

    If `improves_on_model`, `start_model` defaults to the shipped one, and the result of `cc` with it is a fallback.
    """
    unaffordable_units: Collection[Unit] = ()
    if improves_on_model:
        models = {unit: model for unit in explorer.units if (model := start_model or find_prior_model(unit.recipe))}
        unaffordable_units = _start_from_models(explorer, models)
    elif start_model:
        policies = {unit: (_create_policy(start_model), start_model.key) for unit in explorer.units}
        explorer.commit_outcomes(explorer.compile_with_policies(policies))
    # At a link, the baseline is lld's code, and flips are measured against the second pipeline.
    units = (unit for unit in explorer.units if not unit.current.trace and unit not in unaffordable_units)
    explorer.commit_outcomes(explorer.compile({unit: [SECOND_PIPELINE] * unit.is_whole_program for unit in units}))


def _start_from_models(explorer: Explorer, models: Mapping[Unit, Model]) -> set[Unit]:
    """Compile as `cc` does, and again with the expensive candidates. Return the units that the budget left out."""
    explorer.add_fallback({unit: unit.baseline for unit in models})
    files = {unit: model for unit, model in models.items() if not unit.is_whole_program}
    programs = {unit: model for unit, model in models.items() if unit.is_whole_program}
    unaffordable_units = _start_files(explorer, files)
    _start_whole_programs(explorer, programs)
    return unaffordable_units


def _start_files(explorer: Explorer, models: Mapping[Unit, Model]) -> set[Unit]:
    outcomes = _compile_as_launcher(explorer, models, with_trace=False, within_budget=True)
    trials = get_trials(outcomes)
    extended_outcomes = _compile_extended(explorer, models, trials)
    explorer.commit_outcomes(extended_outcomes)
    return (models.keys() - outcomes.keys()) | (trials.keys() - extended_outcomes.keys())


def _start_whole_programs(explorer: Explorer, models: Mapping[Unit, Model]) -> None:
    """The expensive candidates often lose here, so the first trial is traced, and a short search omits the second.

    The first trial ignores the budget. Otherwise a link with a small budget would save less than one with none.
    """
    outcomes = _compile_as_launcher(explorer, models, with_trace=True, within_budget=False)
    explorer.commit_outcomes(outcomes)
    trials = get_trials(outcomes)
    trial_seconds = sum(unit.compile_seconds for unit in trials)
    if trials and explorer.scheduler.check_time_budget(_MIN_EXTENDING_COST * trial_seconds):
        explorer.keep_better(get_trials(_compile_extended(explorer, models, trials)))


def _compile_as_launcher(
    explorer: Explorer, models: Mapping[Unit, Model], *, with_trace: bool, within_budget: bool
) -> dict[Unit, Outcome]:
    policies = {unit: (ModelPolicy(model), (model.key, "cc")) for unit, model in models.items()}
    outcomes = explorer.compile_with_policies(policies, with_trace=with_trace, within_budget=within_budget)
    for unit, outcome in outcomes.items():
        if outcome.error:
            warn(f"{unit.name}: the search starts without the model, whose compile failed: {outcome.error}")
    explorer.add_fallback(get_trials(outcomes))
    return outcomes


def _compile_extended(explorer: Explorer, models: Mapping[Unit, Model], trials: Build) -> dict[Unit, Outcome]:
    policies = {
        unit: (_ExtendingPolicy(models[unit], trial.yeses, trial.atoms.keys()), (models[unit].key, "extended"))
        for unit, trial in trials.items()
    }
    return explorer.compile_with_policies(policies, within_budget=True)


def _create_policy(model: Model) -> Policy:
    return ModelPolicy(model, include_expensive_candidates=True)


class _ExtendingPolicy(Policy):
    """Adds the expensive candidates of `model` to its result, whose functions keep the answers that `cc` checked."""

    def __init__(self, model: Model, accepted_sites: Collection[Site], function_names: Collection[str]) -> None:
        self.model_policy = _create_policy(model)
        self.accepted_sites, self.function_names = frozenset(accepted_sites), frozenset(function_names)
        self.defers_inlining = UNINLINED_START in self.accepted_sites

    def decide(self, query: DecisionQuery) -> bool:
        if query.site.function in self.function_names and not isinstance(query.registered.decision, ModuleDecision):
            return query.site in self.accepted_sites
        return self.model_policy.decide(query)
