"""The default strategy: rounds of flips, and restarts that search the decisions before code sharing."""

import math
from collections.abc import Callable, Collection, Mapping

from heuristics.compiling.policy import UNINLINED_START, DecisionQuery, Policy
from heuristics.compiling.stages import Stage
from heuristics.decisions.decision import LAST, Site
from heuristics.exploring.explorer import Explorer
from heuristics.exploring.strategies.hill_climbing import climb_hill
from heuristics.exploring.strategies.history import FlipHistory, WeightedFlipHistory
from heuristics.exploring.strategies.model_prior import find_prior_model
from heuristics.exploring.strategies.rounds import RoundRunner
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy
from heuristics.objectives.state import Build, Flip, Unit

_EARLY_BUDGET_FRACTION, _CHECKING_BUDGET_FRACTION, _CHECKING_BATCH_COUNT = 0.4, 0.25, 8
# A new function is measured before its decisions are searched, and those recover a loss of this size.
_MAX_RECOVERABLE_LOSS_BYTES = 25
# Multiples of the time of a trial. A restart must be able to gain more than the rounds that it displaces.
_MIN_FIRST_RESTART_COST, _MIN_RESTART_COST = 14, 6
_MIN_ROUND_GAIN_RATIO = 0.002  # Of the code. A round that gains less leaves the remaining flips to the next restart.
_UNTRACED_EARLY_STAGES = frozenset([Stage.START, Stage.SHARE])  # Finding candidates there takes half of a trial.


def greedy(explorer: Explorer) -> None:
    """Run one round, which gives a short search most of its gain, and then restart until that gains nothing.

    If the objective cannot measure many flips cheaply, use hill climbing instead.
    """
    if not explorer.objective.supports_slicing:
        climb_hill(explorer)
        return
    if explorer.objective.is_relative:
        RoundRunner(explorer, WeightedFlipHistory(explorer)).run_rounds(_preserves_sharing)
        return
    runner = RoundRunner(explorer, FlipHistory())
    runner.run_round(_preserves_sharing)
    min_gain, is_first = _MIN_ROUND_GAIN_RATIO * sum(unit.baseline.size.code for unit in explorer.units), True
    while explorer.scheduler.check_time_budget(
        (_MIN_FIRST_RESTART_COST if is_first else _MIN_RESTART_COST) * runner.trial_seconds
    ):
        previous_build = _get_current_build(explorer)
        _restart(runner, min_gain, is_first=is_first)
        _run_rounds(runner, _preserves_sharing, min_gain)
        gain, is_first = _compute_gain(explorer, previous_build), False
        if gain <= 0 and not min_gain:
            break
        if gain < min_gain:
            min_gain = 0
    runner.run_rounds(_preserves_sharing)


def _run_rounds(
    runner: RoundRunner, is_eligible: Callable[[Flip], bool], min_gain: float, reserved_seconds: float = 0
) -> None:
    """Run rounds until one saves fewer than `min_gain` bytes, or only `reserved_seconds` of the budget remain."""
    explorer = runner.explorer
    previous_build = _get_current_build(explorer)
    while runner.run_round(is_eligible, reserved_seconds) and _compute_gain(explorer, previous_build) >= min_gain:
        previous_build = _get_current_build(explorer)


def _get_current_build(explorer: Explorer) -> Build:
    return {unit: unit.current for unit in explorer.units}


def _compute_gain(explorer: Explorer, reference: Build) -> int:
    """Return the bytes that the current trials save against `reference`."""
    return -sum(program.compute_build_bytes(build, {}) for program, build in explorer.group_by_program(reference))


def _precedes_sharing(flip: Flip) -> bool:
    return Stage.START < flip.record.stage < Stage.SHARE and _preserves_sharing(flip)


def _preserves_sharing(flip: Flip) -> bool:
    """Return whether `flip` comes too late in the pipeline to undo any code sharing, or affects no shared code.

    A flip that needs a full compile in any case is measured with the sharing that it undoes.
    """
    return flip.record.needs_whole_file or not any(
        move.unit.impact_analysis and move.unit.impact_analysis.reaches_shared_code(move.flips) for move in flip.moves
    )


def _restart(runner: RoundRunner, min_gain: float, *, is_first: bool) -> None:
    """Undo all code sharing, search the decisions that precede it, and then share code again.

    A slice cannot measure those decisions in shared code, and a yes to one would undo the sharing.
    """
    explorer, scheduler = runner.explorer, runner.scheduler
    units = [unit for unit in explorer.units if scheduler.check_iteration_limit(runner.flip_counts[unit])]
    answers = {unit: _get_late_answers(unit) for unit in units if unit.decisions}
    shared_sites = {unit: {record.site for record in unit.decisions if record.shares_code} for unit in answers}
    unshared_yeses = {unit: set(unit.current.yeses) - sites for unit, sites in shared_sites.items()}
    explorer.add_fallback(_get_current_build(explorer))
    explorer.untraced_stages = _UNTRACED_EARLY_STAGES
    changed_yeses = {unit: yeses for unit, yeses in unshared_yeses.items() if len(yeses) < len(unit.current.yeses)}
    explorer.commit_outcomes(explorer.compile(changed_yeses, within_budget=True))
    seconds_left = scheduler.seconds_left
    reserved_seconds = (1 - _EARLY_BUDGET_FRACTION) * seconds_left if seconds_left < math.inf else 0
    _run_rounds(runner, _precedes_sharing, min_gain, reserved_seconds)
    explorer.untraced_stages = frozenset()
    # The first trial of a whole program lacks the expensive candidates.
    units = [
        unit
        for unit in answers
        if (trace := unit.current.trace)
        and (Stage.SHARE not in trace.feature_tables or (is_first and unit.is_whole_program))
    ]
    if is_first:
        _check_sharing(runner, [unit for unit in units if shared_sites[unit]], answers)
    policies = {}
    for unit in units:
        model = find_prior_model(unit.recipe)
        key = sorted(unit.current.yeses), sorted(answers[unit].items()), model and model.key
        policies[unit] = _SharingPolicy(unit.current.yeses, answers[unit], model), key
    explorer.commit_outcomes(explorer.compile_with_policies(policies, within_budget=True))


def _check_sharing(runner: RoundRunner, units: Collection[Unit], answers: Mapping[Unit, dict[Site, bool]]) -> None:
    """Measure each new candidate of `units` alone, and put the clear results in `answers`.

    Once code is shared, most functions of a program are connected by it, and a slice for a candidate needs them all.
    """
    explorer, scheduler = runner.explorer, runner.scheduler
    explorer.commit_outcomes(explorer.compile({unit: unit.current.yeses for unit in units}, within_budget=True))
    flips = runner.list_flips(
        lambda flip: flip.record.shares_code and flip.unit in units and flip.key not in runner.history.measurements
    )
    deadline = scheduler.spent_seconds + _CHECKING_BUDGET_FRACTION * scheduler.seconds_left
    for flip, result in runner.measure_flips(flips, deadline, _CHECKING_BATCH_COUNT).items():
        if result.gain <= -_MAX_RECOVERABLE_LOSS_BYTES or (result.gain > 0 and not result.is_estimate):
            for move in flip.moves:
                answers.get(move.unit, {})[flip.site] = result.gain > 0


def _get_late_answers(unit: Unit) -> dict[Site, bool]:
    yeses = set(unit.current.yeses)
    return {record.site: record.site in yeses for record in unit.decisions if record.stage >= Stage.SHARE}


class _SharingPolicy(Policy):
    """Replays `yeses` up to code sharing. From there on it repeats `answers`, and `model` decides the new sites."""

    def __init__(self, yeses: Collection[Site], answers: Mapping[Site, bool], model: Model | None) -> None:
        self.yeses = frozenset(yeses)
        self.defers_inlining = UNINLINED_START in self.yeses
        self.answers = answers
        self.model_policy = model and ModelPolicy(model, include_expensive_candidates=True)

    def decide(self, query: DecisionQuery) -> bool:
        if query.registered.decision.before != LAST or not self.model_policy or query.site in self.answers:
            return self.answers.get(query.site, query.site in self.yeses)
        return self.model_policy.decide(query)
