"""Bootstrap confidence intervals over projects."""

import math
from collections.abc import Iterable

import numpy as np

_RESAMPLE_COUNT = 4000
_QUANTILES = (0.025, 0.975)


def bootstrap_mean(values: Iterable[float]) -> tuple[float, float]:
    """Return the 95% percentile interval of the mean of `values`, which is NaN for fewer than two values.

    The seed is fixed and `values` are sorted, so equal samples give equal intervals.
    """
    sample = np.array(sorted(values), dtype=float)
    if len(sample) < 2:
        return math.nan, math.nan
    generator = np.random.default_rng(0)
    batches = (generator.choice(sample, (100, len(sample))).mean(axis=1) for _ in range(_RESAMPLE_COUNT // 100))
    low, high = np.quantile(np.concatenate(list(batches)), _QUANTILES)
    return float(low), float(high)
