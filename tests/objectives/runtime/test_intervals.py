"""Coverage, computed exactly: under symmetric noise of given magnitudes, all sign patterns are equally likely."""

import math
from itertools import product

import pytest
from scipy.stats import wilcoxon

from heuristics.objectives.comparison import (
    ACCEPTANCE_PLAN,
    LABELLING_PLAN,
    REPORTING_PLAN,
    SCREENING_PLAN,
    SequentialTestPlan,
)
from heuristics.objectives.runtime import paired_comparison
from heuristics.objectives.runtime.intervals import estimate_interval
from heuristics.objectives.runtime.paired_comparison import compare_costs

MAGNITUDES = [0.01 * math.sqrt(prime) for prime in (13, 2, 31, 5, 23, 11, 3, 37, 17, 7, 29, 19)]


def enumerate_noise(count):
    for signs in product((-1, 1), repeat=count):
        yield [sign * magnitude for sign, magnitude in zip(signs, MAGNITUDES, strict=False)]


@pytest.mark.parametrize("count", range(1, 12))
@pytest.mark.parametrize("limit", [0.05, 0.01])
def test_error_probability_is_exact_and_within_the_limit(count, limit):
    intervals = [estimate_interval(noise, limit) for noise in enumerate_noise(count)]
    miss_count = sum(not interval.low <= 0 <= interval.high for interval in intervals)
    assert miss_count / 2**count == intervals[0].error_probability <= limit
    assert math.isfinite(intervals[0].low) == (2 / 2**count <= limit)


@pytest.mark.parametrize(
    "plan", [SCREENING_PLAN, LABELLING_PLAN, ACCEPTANCE_PLAN._replace(timeout=0), REPORTING_PLAN._replace(timeout=0)]
)
@pytest.mark.parametrize("shift", [0, -0.02, 0.05])
def test_comparison_has_its_stated_coverage_despite_early_stopping(plan, shift):
    saved, results = 100 * (1 - math.exp(shift)), []
    for noise in enumerate_noise(12 if plan.timeout else 10):
        results.append(compare_costs(lambda index, noise=noise: (1, math.exp(shift + noise[index])), plan))
    coverage = sum(result.saved_low <= saved <= result.saved_high for result in results) / len(results)
    assert coverage >= plan.confidence
    # Three pairs cannot bound an interval, and screening stops there if the candidate is clearly slower.
    is_always_futile = plan is SCREENING_PLAN and shift == 0.05
    assert any(math.isfinite(result.saved_low) for result in results) != is_always_futile


@pytest.mark.parametrize("plan", [SCREENING_PLAN, LABELLING_PLAN, ACCEPTANCE_PLAN, REPORTING_PLAN])
def test_error_probabilities_of_all_checkpoints_sum_to_at_most_the_limit(plan, monkeypatch):
    """SciPy's exact test gives the error probability at each checkpoint: the p-value just outside the interval."""
    p_values = []

    def record_p_value(samples, limit):
        interval = estimate_interval(samples, limit)
        if math.isfinite(interval.low):
            p_values.append(wilcoxon([sample - interval.low + 1e-12 for sample in samples], method="exact").pvalue)
        return interval

    def measure_pair(index):
        return 1, math.exp((-1) ** index * 0.01 * math.log(index + math.pi))

    monkeypatch.setattr(paired_comparison, "estimate_interval", record_p_value)
    assert (
        compare_costs(measure_pair, SequentialTestPlan(plan.sample_checkpoints, plan.confidence)).pairs
        == plan.sample_checkpoints[-1]
    )
    assert 0.8 * (1 - plan.confidence) < sum(p_values) <= 1 - plan.confidence


def test_significant_result_stops_labelling_at_six_pairs():
    result = compare_costs(lambda index: (1, 0.5 + MAGNITUDES[index]), LABELLING_PLAN)
    assert result.pairs == 6
    assert 0 < result.saved_low < result.saved < result.saved_high
