"""One round of `greedy` measures many flips, combines the profitable ones, and confirms the combination."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from heuristics.compiling.policy import toggled
from heuristics.exploring.explorer import Explorer, FlipResult, get_trials
from heuristics.exploring.strategies.combination import combine_flips
from heuristics.exploring.strategies.history import FlipHistory
from heuristics.exploring.strategies.ordering import rank_percentiles, sort_by_score, take_within_iterations
from heuristics.objectives.state import Flip, Move, Unit

# A round measures several batches before it confirms, since each batch's results determine the next batch.
_BATCHES_PER_ROUND, _BUILDS_PER_BATCH = 4, 4
_MEASURING_BUDGET_FRACTION = 0.8
# These are multiples of the time of the slowest trial, which finds all sites and computes their features.
_UNTRACED_TRIAL_COST, _MIN_MEASURING_COST, _TRIAL_AND_NEXT_ROUND_COST = 0.5, 0.15, 2.0
_MIN_TRUSTED_ESTIMATE_BYTES = 40


class RoundRunner:
    """Runs rounds, and carries the measurements in `history` from each to the next."""

    def __init__(self, explorer: Explorer, history: FlipHistory) -> None:
        self.explorer, self.scheduler, self.history = explorer, explorer.scheduler, history
        self.flip_counts = Counter[Unit]()

    @property
    def trial_seconds(self) -> float:
        return sum(unit.compile_seconds for unit in self.explorer.units)

    def run_rounds(self, is_eligible: Callable[[Flip], bool]) -> None:
        """Run rounds until no flip has a positive expected gain, or the budget is spent."""
        while self.run_round(is_eligible):
            pass

    def run_round(self, is_eligible: Callable[[Flip], bool], reserved_seconds: float = 0) -> bool:
        """Return False, with nothing measured, if no eligible flip or no time beyond `reserved_seconds` is left."""
        explorer, scheduler = self.explorer, self.scheduler
        percentiles = self.list_flips(is_eligible)
        always_traces = explorer.objective.is_relative
        confirming_seconds = reserved_seconds + (1 if always_traces else _UNTRACED_TRIAL_COST) * self.trial_seconds
        round_deadline = scheduler.budget - confirming_seconds
        deadline = scheduler.spent_seconds + _MEASURING_BUDGET_FRACTION * (round_deadline - scheduler.spent_seconds)
        if not self.history.rank_flips(percentiles) or not scheduler.check_time_budget(
            confirming_seconds + _MIN_MEASURING_COST * self.trial_seconds
        ):
            return False
        results = self.measure_flips(percentiles, deadline, _BATCHES_PER_ROUND)
        candidates = combine_flips(explorer, results, round_deadline - scheduler.spent_seconds)
        moves = [move for candidate in candidates for move in candidate.changes]
        combined_keys = {(move.unit, site) for move in moves for site in move.sites}
        self.history.mark_stale(flip for flip in results if results[flip].gain > 0 and flip.key not in combined_keys)
        has_next_round = bool(reserved_seconds or not moves) or scheduler.check_time_budget(
            _TRIAL_AND_NEXT_ROUND_COST * self.trial_seconds
        )
        self._confirm_moves(moves, with_trace=has_next_round or always_traces)
        return bool(results) and has_next_round

    def list_flips(self, is_eligible: Callable[[Flip], bool]) -> dict[Flip, float]:
        """Return the eligible flips, each with the percentile of its priority."""
        return {flip: percentile for flip, percentile in rank_percentiles(self.explorer).items() if is_eligible(flip)}

    def measure_flips(
        self, percentiles: Mapping[Flip, float], deadline: float, batch_count: int
    ) -> dict[Flip, FlipResult]:
        """Measure the most promising of the flips from `list_flips`, until `spent_seconds` reaches `deadline`."""
        results: dict[Flip, FlipResult] = {}
        for _ in range(batch_count):
            flips, seconds = (
                list(self._take_batch(self.history.rank_flips(percentiles))),
                deadline - self.scheduler.spent_seconds,
            )
            batch_results = self.explorer.label(flips, seconds, allow_estimates=True)
            self._refine_estimates(batch_results, (deadline - self.scheduler.spent_seconds) / 2 / batch_count)
            self.history.record_results(batch_results)
            results |= batch_results
            if not flips or len(batch_results) < len(flips):
                break
        return results

    def _take_batch(self, ranked_flips: Iterable[Flip]) -> Iterator[Flip]:
        remaining_work = _BUILDS_PER_BATCH * sum(unit.baseline.size.code + 1500 for unit in self.explorer.units)
        for flip in take_within_iterations(self.explorer, ranked_flips, self.flip_counts):
            yield flip
            if (remaining_work := remaining_work - flip.estimated_work) < 0:
                return

    def _refine_estimates(self, results: dict[Flip, FlipResult], seconds: float) -> None:
        """Replace the small estimated gains in `results` by those of full compiles. Confirmation checks the others."""
        estimates = sort_by_score({flip: result.gain for flip, result in results.items() if result.is_estimate})
        small_estimates = [
            flip
            for flip in estimates
            if results[flip].gain < _MIN_TRUSTED_ESTIMATE_BYTES and not flip.unit.is_whole_program
        ]
        for flip, result in self.explorer.label(small_estimates, seconds).items():
            for move, change in result.changes.items():  # The outliner renames its functions, which is not a conflict.
                result.changes[move] = change._replace(affected_names=results[flip].changes[move].affected_names)
            results[flip] = result

    def _confirm_moves(self, ranked_moves: Sequence[Move], *, with_trace: bool) -> None:
        """Compile each unit with its moves. If it does not shrink, try the better half of them, and then the other."""
        pending: dict[Unit, list[Move]] = defaultdict(list)
        for move in ranked_moves:
            pending[move.unit].append(move)
        for attempt in range(3):
            seconds = sum(unit.compile_seconds for unit in pending)
            if not pending or (attempt and not self.scheduler.check_time_budget(seconds)):
                return
            yeses = {}
            for unit, moves in pending.items():
                subset = (moves, moves[: len(moves) // 2], moves[len(moves) // 2 :])[attempt]
                yeses[unit] = toggled(unit.current.yeses, (site for move in subset for site in move.sites))
            # The time for an untraced trial was reserved. Without that trial, the whole round would be lost.
            outcomes = self.explorer.compile(yeses, with_trace=with_trace, within_budget=with_trace)
            improved_units = self.explorer.keep_better(get_trials(outcomes), with_trace=with_trace)
            pending = {unit: moves for unit, moves in pending.items() if unit not in improved_units and len(moves) > 1}
