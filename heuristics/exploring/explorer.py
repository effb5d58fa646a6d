"""The interface of a search strategy: enumerate flips, measure them, compile trials, and keep improvements."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from heuristics.compiling.policy import Policy, Replay
from heuristics.compiling.stages import Stage
from heuristics.decisions.decision import Site
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.exploring.recorder import Recorder
from heuristics.measurement.full_compile import ESTIMATE_METHOD, Change
from heuristics.measurement.trial import Trial, run_trial
from heuristics.objectives.comparison import LABELLING_PLAN, SCREENING_PLAN, Comparison
from heuristics.objectives.objective import Objective
from heuristics.objectives.state import Build, Flip, FlipChanges, Move, Program, Unit
from heuristics.support.isolation import Outcome

type Strategy = Callable[[Explorer], None]

# `compile_timeout` may be of the baseline alone. A model computes features, and again after each declined yes.
_MODEL_TIMEOUT_FACTOR = 10


class FlipResult(NamedTuple):
    changes: dict[Move, Change]
    gain: float

    @property
    def is_estimate(self) -> bool:
        return any(change.method == ESTIMATE_METHOD for change in self.changes.values())


class Explorer:
    """The state of a search, which `search` passes to the strategy.

    Attributes
    ----------
    programs : mapping from str to Program
        The projects, by name.
    units : list of Unit
        The translation units of all projects. A unit's `current` is its best trial so far, with its sites in `yeses`.
    objective : Objective
        What the search minimises. It defines the unit of every gain.
    scheduler : Scheduler
        Runs jobs and enforces the limits.
    kinds : sequence of str
        The decision kinds to flip.
    random : random.Random
        The generator that the search's `seed` initialises.
    """

    def __init__(
        self, programs: Mapping[str, Program], objective: Objective, scheduler: Scheduler, settings: Mapping[str, Any]
    ) -> None:
        self.programs = programs
        self.units = [unit for program in programs.values() for unit in program.units]
        self.objective = objective
        self.scheduler = scheduler
        self.kinds: Sequence[str] = settings["flipped"]
        self.random = random.Random(settings["seed"])
        self.recorder = Recorder(objective, self.units)
        self.fallbacks: list[Build] = []
        self.untraced_stages: frozenset[Stage] = frozenset()
        self._allows_snapshots = objective.supports_slicing and not settings["exact"]
        self._measured_sites: dict[Unit, set[Site]] = defaultdict(set)
        self._was_limit_queried = False

    @property
    def seconds_left(self) -> float:
        """The CPU seconds that remain of the budget; infinite if there is none."""
        self._was_limit_queried |= self.scheduler.budget < math.inf
        return self.scheduler.seconds_left

    @property
    def iterations(self) -> int | None:
        """The `iterations` argument of `search`."""
        self._was_limit_queried |= self.scheduler.max_iterations is not None
        return self.scheduler.max_iterations

    @property
    def is_at_limit(self) -> bool:
        """Whether higher limits could extend the search.

        The scheduler knows this if it has refused work. A strategy that reads `seconds_left` or `iterations` may stop
        before that, and is presumed to have done so unless it measured every flip within half of the budget.
        """
        if self.scheduler.limit_reached or not self._was_limit_queried:
            return self.scheduler.limit_reached
        has_measured_all = all(flip.site in self._measured_sites[flip.unit] for flip in self.flips())
        return not has_measured_all or self.scheduler.spent_seconds > self.scheduler.budget / 2

    def get_flip_weight(self, flip: Flip) -> float:
        """Return the largest fraction of the objective's cost that a move of `flip` can affect."""
        return max(self.objective.get_site_weight(move.unit, flip.site) for move in flip.moves)

    def flips(self) -> list[Flip]:
        """Enumerate the decisions of the current trials.

        Returns
        -------
        list of Flip
            One for each decision. A decision in an inline function is one flip for all units that define it.
            A flip has its `site`, and in `moves` one move for each of those units, which is the move's `unit`.
        """
        moves_by_decision: dict[object, list[Move]] = defaultdict(list)
        for unit in self.units:
            program, accepted_sites = self.programs[unit.project], set(unit.current.yeses)
            for record in unit.decisions:
                if record.site.kind not in self.kinds or not self.objective.get_site_weight(unit, record.site):
                    continue
                # A late flip affects no other function, so it gains nothing in a copy that the linker discards.
                if (
                    record.is_after_inlining
                    and record.touched_functions
                    and not program.is_any_linked(unit, record.touched_functions)
                ):
                    continue
                scope = program if record.site.function in unit.baseline.linkonce_names else unit
                moves_by_decision[scope, record.site, record.site in accepted_sites].append(Move(unit, (record,)))
        return [Flip(tuple(moves)) for moves in moves_by_decision.values()]

    def measure(
        self, moves: Sequence[Move], seconds: float = math.inf, *, allow_estimates: bool = False
    ) -> dict[Move, Change]:
        """Compile each move against its unit's current trial, without recording a branch point.

        Parameters
        ----------
        moves : sequence of Move
            The moves, most important first.
        seconds : float, optional
            The CPU seconds after which no further move is started. The search's budget also applies.
        allow_estimates : bool, optional
            Whether an estimate may replace a full compile.

        Returns
        -------
        dict from Move to Change
            The change to the object file, for each move that was started. `compute_gain` gives its gain.
        """
        deadline = min(self.scheduler.budget, self.scheduler.spent_seconds + seconds)
        changes = self.objective.measure_moves(moves, deadline, allow_estimates)
        for move in changes:
            self._measured_sites[move.unit].update(move.sites)
        return changes

    def label(
        self, flips: Sequence[Flip], seconds: float = math.inf, *, allow_estimates: bool = False
    ) -> dict[Flip, FlipResult]:
        """Measure flips and record them as branch points. The units that share a flip divide its gain equally.

        Parameters
        ----------
        flips : sequence of Flip
            The flips, most important first.
        seconds : float, optional
            The CPU seconds after which no further flip is started. The search's budget also applies.
        allow_estimates : bool, optional
            For size, whether an estimate may replace a full compile; estimates are not recorded. For run time,
            whether to stop sampling early when a flip shows no gain.

        Returns
        -------
        dict from Flip to FlipResult
            The `changes` and the `gain` of each flip that was measured.
        """
        deadline, results = self.scheduler.spent_seconds + seconds, dict[Flip, FlipResult]()
        plan = SCREENING_PLAN if allow_estimates else LABELLING_PLAN
        for batch in self.objective.split_flips(flips, min(deadline, self.scheduler.budget)):
            moves = [move for flip in batch for move in flip.moves]
            measured = self.measure(moves, deadline - self.scheduler.spent_seconds, allow_estimates=allow_estimates)
            complete = [flip for flip in batch if all(move in measured for move in flip.moves)]
            comparisons: dict[Flip, tuple[FlipChanges, Comparison]] = {}
            for name in dict.fromkeys(flip.unit.project for flip in complete):
                members = [flip for flip in complete if flip.unit.project == name]
                changes = [{move: measured[move] for move in flip.moves} for flip in members]
                comparisons |= zip(
                    members, self.objective.compare_flips(self.programs[name], changes, plan), strict=True
                )
            results |= {flip: self._record_flip(*comparisons[flip]) for flip in complete}
        return results

    def compute_gain(self, changes: Mapping[Move, Change]) -> float:
        """Compute the joint gain of changes to different units of one project.

        Parameters
        ----------
        changes : mapping from Move to Change
            One or more results of `measure`.

        Returns
        -------
        float
            Linked bytes for size, and otherwise a percentage of the cost.
        """
        return self.objective.compare_changes(
            self.programs[next(iter(changes)).unit.project], changes, LABELLING_PLAN
        ).saved

    def compare_trials(self, unit: Unit, trial: Trial, reference: Trial | None = None) -> Comparison:
        """Measure what `trial` saves against `reference`, which defaults to the current trial of `unit`."""
        program = self.programs[unit.project]
        return self.objective.compare_weighted(
            program, {unit: trial}, {unit: reference} if reference else {}, LABELLING_PLAN
        )

    def compile(
        self,
        yeses: Mapping[Unit, Collection[Site]],
        *,
        with_snapshot: bool = True,
        with_trace: bool = True,
        within_budget: bool = False,
    ) -> dict[Unit, Outcome]:
        """Compile and record one trial for each given unit.

        Parameters
        ----------
        yeses : mapping from Unit to collection of Site
            The sites at which each unit's trial decides yes.
        with_snapshot : bool, optional
            Whether to keep the pipeline snapshot that makes later flips against the trial fast to measure.
        with_trace : bool, optional
            Whether to record the decisions. Without them a trial is faster to compile, but has no flip and no snapshot.
        within_budget : bool, optional
            Whether to omit the units whose compiles would overrun the budget. By default the budget is ignored.

        Returns
        -------
        dict from Unit to Outcome
            Each outcome has a Trial as its `value`, or else an `error`.
        """
        policies = {unit: (Replay(sites), sorted(sites)) for unit, sites in yeses.items()}
        return self._run_trials(policies, _create_replay_job, with_snapshot, with_trace, within_budget)

    def compile_with_policies(
        self,
        policies: Mapping[Unit, tuple[Policy, object]],
        with_snapshot: bool = True,
        *,
        with_trace: bool = True,
        within_budget: bool = False,
    ) -> dict[Unit, Outcome]:
        """Compile as `compile` does. Each policy in `policies` is paired with a journal key that identifies it."""
        return self._run_trials(policies, _create_policy_job, with_snapshot, with_trace, within_budget)

    def _run_trials(
        self,
        policies: Mapping[Unit, tuple[Policy, object]],
        create_job: Callable[[Unit, Callable[[], Trial], object], Job],
        with_snapshot: bool,
        with_trace: bool,
        within_budget: bool,
    ) -> dict[Unit, Outcome]:
        jobs, with_snapshot = [], with_trace and with_snapshot and self._allows_snapshots
        reused_stages = {unit: _find_reusable_stages(unit, policy) for unit, (policy, _) in policies.items()}
        for unit, (policy, key) in policies.items():
            untraced_stages = sorted(self.untraced_stages | reused_stages[unit]) if with_trace else []
            records: dict[str, Any] = {
                "record_trace": with_trace,
                "record_snapshot": with_snapshot,
                "untraced_stages": untraced_stages,
            }
            work = partial(run_trial, unit.recipe, unit.prepared_bitcode, policy, **records)
            jobs.append(create_job(unit, work, ("trial", unit.project, unit.name, key, records)))
        results = self.scheduler.run("compiling", jobs, self.scheduler.budget if within_budget else math.inf)
        outcomes = {unit: outcome for unit, outcome in zip(policies, results, strict=True) if outcome}
        for unit, outcome in outcomes.items():
            if trial := outcome.value:
                if trial.trace and unit.current.trace:
                    trace = trial.trace.with_stages_from(unit.current.trace, reused_stages[unit] - self.untraced_stages)
                    outcomes[unit] = outcome._replace(value=(trial := trial._replace(trace=trace)))
                unit.compile_seconds = max(unit.compile_seconds, outcome.cpu_seconds)
                if not self.recorder.has_trial(unit, trial):
                    self.recorder.add_trial(unit, trial, self.compare_trials(unit, trial).saved, unit.current)
        return outcomes

    def keep_better(self, trials: Mapping[Unit, Trial], *, with_trace: bool = True) -> list[Unit]:
        """Make current those trials that improve the objective.

        Parameters
        ----------
        trials : mapping from Unit to Trial
            The candidates. Those of one project are judged together.
        with_trace : bool, optional
            Whether to compile a trial again if it lacks the decision trace that further flips need, as one from
            `measure` does.

        Returns
        -------
        list of Unit
            The units whose current trial was replaced.
        """
        improved_units: list[Unit] = []
        for program, candidate in self.group_by_program(trials):
            selected, gain = self.objective.select_trials(program, candidate)
            for unit, trial in selected.items():
                self.recorder.add_trial(unit, trial, gain / len(selected), unit.current)
            yeses = {unit: trial.yeses for unit, trial in selected.items() if with_trace and not trial.trace}
            traced = {unit: outcome.unwrap() for unit, outcome in self.compile(yeses).items()}
            if selected:
                program.commit_trials({**selected, **traced})
            improved_units += selected
        return improved_units

    def commit_outcomes(self, outcomes: Mapping[Unit, Outcome]) -> None:
        """Make current the trials among `outcomes`, from `compile`, even if they are worse than the current ones."""
        for program, build in self.group_by_program(get_trials(outcomes)):
            program.commit_trials(build)

    def add_fallback(self, trials: Mapping[Unit, Trial]) -> None:
        """Keep `trials` until the end of a search for size, which returns to them if they are smaller."""
        if trials:
            self.fallbacks.append({unit: trial._replace(trace=None, snapshot=None) for unit, trial in trials.items()})

    def group_by_program(self, trials: Mapping[Unit, Trial]) -> Iterator[tuple[Program, Build]]:
        for program in self.programs.values():
            if build := {unit: trials[unit] for unit in program.units if unit in trials}:
                yield program, build

    def _record_flip(self, changes: dict[Move, Change], comparison: Comparison) -> FlipResult:
        if comparison.failure:
            changes = {move: change._replace(failure=comparison.failure) for move, change in changes.items()}
        result = FlipResult(changes, comparison.saved)
        if not result.is_estimate and all(len(move.flips) == 1 for move in changes):
            for move, change in changes.items():
                self.recorder.add_branch_point(move, move.unit.current, change, comparison, len(changes))
        return result


def get_trials(outcomes: Mapping[Unit, Outcome]) -> dict[Unit, Trial]:
    """Return the trials of the compiles in `outcomes` that succeeded."""
    return {unit: outcome.value for unit, outcome in outcomes.items() if outcome.value}


def _create_replay_job(unit: Unit, work: Callable[[], Trial], key: object) -> Job:
    """Return a job with no expected time, since a replay can take a fraction of the unit's slowest compile."""
    return Job(work, key, Trial, unit.compile_timeout)


def _create_policy_job(unit: Unit, work: Callable[[], Trial], key: object) -> Job:
    return Job(work, key, Trial, _MODEL_TIMEOUT_FACTOR * unit.compile_timeout, unit.compile_seconds)


def _find_reusable_stages(unit: Unit, policy: Policy) -> set[Stage]:
    """Return the stages in which a trial under `policy` has the same decisions as the current trial of `unit`."""
    if not unit.current.trace or type(policy) is not Replay:
        return set()
    return unit.current.trace.find_unaffected_stages(policy.yeses.symmetric_difference(unit.current.yeses))
