"""The flips that `greedy` has measured, from which it estimates which to measure next."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from heuristics.compiling.stages import Stage
from heuristics.decisions.decision import Site
from heuristics.exploring.explorer import Explorer, FlipResult
from heuristics.exploring.strategies.model_prior import predict_gain_probability
from heuristics.exploring.strategies.ordering import OPTION_KINDS, get_flip_group, sort_by_score
from heuristics.objectives.state import Flip, Move, Unit

_MAX_VISIT_COUNT = 4
# Roughly the mean gains in the shipped datasets, in bytes, of a flip that affects `_REFERENCE_CODE_BYTES` of code.
_REFERENCE_CODE_BYTES = 1000
_LOCAL_GAIN_BYTES = {"inline": 8, "merge": 20, "outline": 20, "licm": 1.5, "unroll": 0.2, "speculate": 1}
_FULL_UNROLL_GAIN_BYTES = 15
_DEFAULT_LOCAL_GAIN_BYTES, _LOCAL_GAIN_EXPONENT = 10, 0.3
_BACK_END_GAIN_BYTES, _OPTIMISER_GAIN_BYTES = 3, 0.5  # For `OPTION_KINDS`, whose gains are proportional to the code.
_MIN_PLAUSIBLE_PROBABILITY = 0.1  # Below this, flips almost never gain.
_NOISE_BYTES = 6  # How far a gain moves when the surrounding code changes, mostly through register allocation.
_NO_OP_FACTOR, _PAIR_FACTOR = 0.05, 0.3
# A group's measured gains outweigh its prior after this many flips, or once this gain was expected of it.
_PRIOR_WEIGHT_FLIP_COUNT, _PRIOR_WEIGHT_BYTES = 10, 30
_MAX_PAIRED_FLIP_COUNT, _MAX_PAIRS_PER_FUNCTION = 6, 45


class _Measurement(NamedTuple):
    context_hash: object
    gain_of_yes: float
    has_changed: bool

    def get_gain(self, flip: Flip) -> float:
        return -self.gain_of_yes if flip.is_revert else self.gain_of_yes


class _Estimate(NamedTuple):
    group: object
    gain: float


class FlipHistory:
    """Estimates each flip's gain, and scales that by the ratio of measured to estimated gains in its group."""

    def __init__(self) -> None:
        self.measured_gains: dict[object, float] = defaultdict(float)
        self.estimated_gains: dict[object, float] = defaultdict(float)
        self.group_sizes: Counter[object] = Counter()
        self.visit_counts: Counter[tuple[Unit, Site]] = Counter()
        self.measurements: dict[tuple[Unit, Site], _Measurement] = {}
        self.measured_pairs: dict[tuple[Unit, str], set[frozenset[Site]]] = defaultdict(set)
        self.probabilities: dict[tuple[Unit, Site, bool], float] = {}
        self.estimates: dict[Flip, _Estimate] = {}

    def record_results(self, results: Mapping[Flip, FlipResult]) -> None:
        """Record the measurements of flips from the last call to `rank_flips`."""
        for flip, (changes, gain) in results.items():
            self.measured_gains[self.estimates[flip].group] += max(gain, 0)
            self.estimated_gains[self.estimates[flip].group] += self.estimates[flip].gain
            self.group_sizes[self.estimates[flip].group] += 1
            if len(sites := flip.moves[0].sites) > 1:
                self.measured_pairs[flip.unit, flip.site.function].add(frozenset(sites))
                continue
            self.visit_counts[flip.key] += 1
            has_changed = any(change.changed_atoms for change in changes.values())
            gain_of_yes = -gain if flip.is_revert else gain
            self.measurements[flip.key] = _Measurement(self._hash_context(flip), gain_of_yes, has_changed)

    def mark_stale(self, flips: Iterable[Flip]) -> None:
        """Let `flips` be measured again, even if the code that they affect stays the same."""
        for flip in flips:
            if measurement := self.measurements.get(flip.key):
                self.measurements[flip.key] = measurement._replace(context_hash=None)

    def rank_flips(self, percentiles: Mapping[Flip, float]) -> list[Flip]:
        """Sort the flips in `percentiles`, and pairs of them, by expected gain per byte compiled."""
        self.estimates, up_to_date_flips = {}, []
        for flip, percentile in percentiles.items():
            if not (measurement := self.measurements.get(flip.key)):
                self.estimates[flip] = self._estimate_new_flip(flip, percentile)
            elif measurement.context_hash == self._hash_context(flip):
                up_to_date_flips.append(flip)
            elif self.visit_counts[flip.key] < _MAX_VISIT_COUNT:
                self.estimates[flip] = self._estimate_stale_flip(flip, measurement)
        self.estimates.update(self._estimate_pairs(up_to_date_flips))
        return sort_by_score({flip: self._scale(item) / flip.estimated_work for flip, item in self.estimates.items()})

    def _scale(self, estimate: _Estimate) -> float:
        measured, estimated = self.measured_gains[estimate.group], self.estimated_gains[estimate.group]
        if not estimated:
            return estimate.gain
        weight = min(_PRIOR_WEIGHT_FLIP_COUNT * estimated / self.group_sizes[estimate.group], _PRIOR_WEIGHT_BYTES)
        return estimate.gain * (measured + weight) / (estimated + weight)

    def _estimate_new_flip(self, flip: Flip, percentile: float) -> _Estimate:
        if (key := (*flip.key, flip.is_revert)) not in self.probabilities:
            self.probabilities[key] = predict_gain_probability(flip)
        size, kind = flip.affected_bytes / _REFERENCE_CODE_BYTES, flip.site.kind
        if kind in OPTION_KINDS:
            gain = size * (_BACK_END_GAIN_BYTES if flip.record.stage == Stage.FINISH else _OPTIMISER_GAIN_BYTES)
        elif (kind, flip.site.option) == ("unroll", "full"):
            gain = size**_LOCAL_GAIN_EXPONENT * _FULL_UNROLL_GAIN_BYTES
        else:
            gain = size**_LOCAL_GAIN_EXPONENT * _LOCAL_GAIN_BYTES.get(kind, _DEFAULT_LOCAL_GAIN_BYTES)
        probability = self.probabilities[key]
        factor = 0.15 * min(max(probability / _MIN_PLAUSIBLE_PROBABILITY, 0.1), 1) ** 2 + 6 * probability**2
        return _Estimate(get_flip_group(flip), gain * (0.5 + percentile) * factor)

    def _estimate_stale_flip(self, flip: Flip, measurement: _Measurement) -> _Estimate:
        """A flip that lost may gain now that its context has changed. The smaller the loss, the more likely that is."""
        gain = _estimate_noisy_gain(flip, measurement.get_gain(flip))
        group = "stale", flip.site.kind, measurement.has_changed, measurement.get_gain(flip) > 0
        return _Estimate(group, gain if measurement.has_changed else _NO_OP_FACTOR * gain)

    def _estimate_pairs(self, flips: Iterable[Flip]) -> Iterator[tuple[Flip, _Estimate]]:
        """Yield pairs of late flips in one function that each lose little. A pair can leave a local optimum."""
        gains: dict[tuple[Unit, str], dict[Flip, float]] = defaultdict(dict)
        for flip in flips:
            measurement = self.measurements[flip.key]
            is_local = len(flip.moves) == 1 and flip.record.touched_functions == (flip.site.function,)
            if is_local and flip.record.stage == Stage.FINISH and measurement.has_changed:
                gains[flip.unit, flip.site.function][flip] = measurement.get_gain(flip)
        for key, members in gains.items():
            if len(self.measured_pairs[key]) >= _MAX_PAIRS_PER_FUNCTION or max(members.values()) > 0:
                continue
            for first, second in combinations(sort_by_score(members, -math.inf)[:_MAX_PAIRED_FLIP_COUNT], 2):
                is_chain = first.site.key_without_option == second.site.key_without_option
                if not is_chain and {first.site, second.site} not in self.measured_pairs[key]:
                    pair = Flip((Move(first.unit, (first.record, second.record)),))
                    gain = _estimate_noisy_gain(first, members[first] + members[second])
                    yield pair, _Estimate("pair", _PAIR_FACTOR * gain)

    def _hash_context(self, flip: Flip) -> object:
        """Hash the code that `flip` affects. While that is unchanged, a new measurement would give the same result."""
        trial = flip.unit.current
        return hash(tuple(map(trial.atoms.get, flip.record.touched_functions))) if flip.site.function else trial.digest


def _estimate_noisy_gain(flip: Flip, mean_gain: float) -> float:
    """Return the expected positive part of a gain that has a Laplace distribution around `mean_gain`."""
    scale = _NOISE_BYTES * math.sqrt(flip.affected_bytes / _REFERENCE_CODE_BYTES)
    return max(mean_gain, 0) + scale / 2 * math.exp(-abs(mean_gain) / scale)


class WeightedFlipHistory(FlipHistory):
    """For gains that are percentages of a cost. The weight of a site takes the place of the size model's prior."""

    def __init__(self, explorer: Explorer) -> None:
        super().__init__()
        self._explorer = explorer

    def _scale(self, estimate: _Estimate) -> float:
        return estimate.gain

    def _estimate_new_flip(self, flip: Flip, percentile: float) -> _Estimate:
        return _Estimate(None, self._explorer.get_flip_weight(flip) * (0.5 + percentile))

    def _estimate_stale_flip(self, flip: Flip, measurement: _Measurement) -> _Estimate:
        return _Estimate(None, measurement.get_gain(flip))

    def _estimate_pairs(self, flips: Iterable[Flip]) -> Iterator[tuple[Flip, _Estimate]]:
        return iter(())

    def _hash_context(self, flip: Flip) -> object:
        return hash(frozenset(map(flip.unit.current.atoms.get, flip.unit.find_host_functions(flip.site))))
