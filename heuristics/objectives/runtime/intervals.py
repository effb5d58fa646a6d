"""Exact confidence intervals for the centre of a symmetric distribution, also when sampling may stop early."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from typing import NamedTuple


class Interval(NamedTuple):
    low: float
    estimate: float
    high: float
    error_probability: float
    """The exact probability that such an interval misses the centre."""


def estimate_interval(samples: Sequence[float], max_error_probability: float) -> Interval:
    """Return the Hodges-Lehmann estimate and Wilcoxon's signed-rank interval, which are robust to outliers.

    The interval is unbounded if there are too few samples for `max_error_probability`.

    >>> estimate_interval([1, 2, 2, 2, 2, 2, 2, 2, 3, 90], 0.1)
    Interval(low=2.0, estimate=2.0, high=3.0, error_probability=0.083984375)
    """
    means = sorted((first + second) / 2 for first, second in combinations_with_replacement(samples, 2))
    probabilities = _compute_error_probabilities(len(samples))
    index = bisect_right(probabilities, max_error_probability) - 1
    if index < 0:
        return Interval(-math.inf, statistics.median(means), math.inf, 0.0)
    return Interval(means[index], statistics.median(means), means[-1 - index], probabilities[index])


def allocate_error_probability(remaining: float, checkpoint_count: int, sample_count: int) -> float:
    """Return the part of the `remaining` error probability for the first of `checkpoint_count` intervals.

    If the parts add up to at most 1 - confidence, the last interval has that confidence under any stopping rule.
    The parts are equal, except that a checkpoint gets enough for a bounded interval if that much remains.
    """
    minimum = _compute_error_probabilities(sample_count)[0]
    return min(remaining, max(remaining / checkpoint_count, minimum))


@cache
def _compute_error_probabilities(sample_count: int) -> list[float]:
    """Return, at index i, the error probability of the interval that omits i pairwise means at each end."""
    counts = [1] + [0] * (sample_count * (sample_count + 1) // 4)  # Of the subsets of the ranks, by their sum.
    for rank in range(1, sample_count + 1):
        for total in range(len(counts) - 1, rank - 1, -1):
            counts[total] += counts[total - rank]
    return [2 * count / (1 << sample_count) for count in accumulate(counts)]
