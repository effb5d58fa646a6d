"""The form of `greedy` for expensive measurements: try flips in hot code, and accept those with a significant gain."""

from collections import Counter, defaultdict
from itertools import islice, product

from heuristics.decisions.decision import Site
from heuristics.exploring.explorer import Explorer
from heuristics.exploring.strategies.ordering import (
    get_flip_group,
    rank_percentiles,
    sort_by_score,
    take_within_iterations,
)
from heuristics.measurement.tracing import DecisionRecord
from heuristics.objectives.state import Flip, Move, Unit

_FLIPS_PER_ROUND, _MAX_VISIT_COUNT = 8, 2
_MIN_CONFIRMED_GAIN_PERCENT = 0.5
# Gains that are individually below the noise can be significant together.
_MIN_POOLED_GAIN_PERCENT, _POOL_SIZE = 0.3, 4
# The prior of each flip group: this gain for this much site weight, where a weight of 1 is a whole program.
_PRIOR_GAIN_PERCENT, _PRIOR_WEIGHT = 1.0, 1.0
_COMPARISON_SECONDS, _FINAL_COMPARISON_BUDGET_FRACTION = 0.6, 0.1
# These suit a processor rather than a function, and gain too little in one function to be told from noise.
_PROGRAM_WIDE_OPTIONS = (("block-alignment", "all"), ("tuning", "zen"), ("selects", "keep"), ("tuning", "skylake"))


def climb_hill(explorer: Explorer) -> None:
    scheduler, history, flip_counts = explorer.scheduler, _GainHistory(explorer), Counter[Unit]()
    pools: dict[str, list[Flip]] = defaultdict(list)
    reserved_seconds = _FINAL_COMPARISON_BUDGET_FRACTION * min(scheduler.seconds_left, 100 * len(explorer.programs))
    if scheduler.max_iterations is None:
        _try_program_wide_options(explorer, reserved_seconds)
    while flips := list(islice(take_within_iterations(explorer, history.rank_flips(), flip_counts), _FLIPS_PER_ROUND)):
        if not scheduler.check_time_budget(reserved_seconds):
            return
        results = explorer.label(flips, scheduler.seconds_left - reserved_seconds, allow_estimates=True)
        for flip, result in results.items():
            history.record_gain(flip, result.gain)
        for flip, (_, gain) in sorted(results.items(), key=lambda item: -item[1].gain):
            should_confirm = gain > _MIN_CONFIRMED_GAIN_PERCENT and scheduler.check_time_budget(reserved_seconds / 2)
            if not (should_confirm and _confirm_flips(explorer, [flip])) and gain > _MIN_POOLED_GAIN_PERCENT:
                pools[flip.unit.project].append(flip)
                if len(pools[flip.unit.project]) == _POOL_SIZE:
                    _confirm_flips(explorer, pools.pop(flip.unit.project))


def _try_program_wide_options(explorer: Explorer, reserved_seconds: float) -> None:
    """Try each of `_PROGRAM_WIDE_OPTIONS` at all its hot sites in a project together."""
    for (name, option), project in product(_PROGRAM_WIDE_OPTIONS, explorer.programs):
        flips = [
            flip
            for flip in explorer.flips()
            if (flip.unit.project, flip.site.name, flip.site.option) == (project, name, option) and not flip.is_revert
        ]
        if flips and explorer.scheduler.check_time_budget(reserved_seconds):
            _confirm_flips(explorer, flips)


def _confirm_flips(explorer: Explorer, flips: list[Flip]) -> bool:
    """Apply `flips` of one project together if their gain is significant, and return whether it is."""
    records: dict[Unit, list[DecisionRecord]] = defaultdict(list)
    for flip in flips:
        for move in flip.moves:
            records[move.unit] += move.flips
    changes = explorer.measure([Move(unit, tuple(records[unit])) for unit in records])
    trials = {move.unit: change.trial for move, change in changes.items() if change.trial}
    return len(trials) == len(records) and bool(explorer.keep_better(trials))


class _GainHistory:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.gains: dict[object, float] = defaultdict(float)
        self.weights: dict[object, float] = defaultdict(float)
        self.reference_digests: dict[tuple[Unit, Site], list[str]] = {}
        """Of the objects against which each flip was measured."""

    def record_gain(self, flip: Flip, gain: float) -> None:
        self.gains[get_flip_group(flip)] += max(gain, 0)
        self.weights[get_flip_group(flip)] += self.explorer.get_flip_weight(flip)
        self.reference_digests.setdefault(flip.key, []).append(flip.unit.current.digest)

    def rank_flips(self) -> list[Flip]:
        """Sort the current flips by expected gain per second of measurement."""
        percentiles = rank_percentiles(self.explorer)
        return sort_by_score({flip: self._estimate_gain_rate(flip) * (1 + percentiles[flip]) for flip in percentiles})

    def _estimate_gain_rate(self, flip: Flip) -> float:
        group, digests = get_flip_group(flip), self.reference_digests.get(flip.key, [])
        if flip.unit.current.digest in digests or len(digests) >= _MAX_VISIT_COUNT:
            return 0
        rate = (self.gains[group] + _PRIOR_GAIN_PERCENT) / (self.weights[group] + _PRIOR_WEIGHT)
        gain = rate * self.explorer.get_flip_weight(flip) * (0.05 if digests or flip.is_revert else 1)
        return gain / (flip.unit.compile_seconds + _COMPARISON_SECONDS)
