"""The result of comparing two builds, and how precisely each stage of a search compares them."""

import math
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    """What a candidate build saves against a reference: bytes for size, and otherwise a percentage of the cost.

    Parameters
    ----------
    saved : float
        The estimated saving.
    saved_low, saved_high : float
        The ends of its confidence interval. Both equal `saved` if the measurement is exact.
    cost_before : float, optional
        The reference's median cost. None if the builds are identical, so that nothing was run.
    pairs : int
        The number of paired samples.
    failure : str
        Why the candidate could not be measured. Empty on success.
    cycles_saved : int, optional
        The cycles that are saved, if the objective counts them.
    cost_gain, size_gain : float
        The percentages of the cost and of the bytes that are saved. The search sets them, and weighs them in `saved`.
    bytes_saved : int
        The linked bytes behind `size_gain`.
    """

    saved: float = 0.0
    saved_low: float = 0.0
    saved_high: float = 0.0
    cost_before: float | None = None
    pairs: int = 0
    failure: str = ""
    cycles_saved: int | None = None
    cost_gain: float = 0.0
    size_gain: float = 0.0
    bytes_saved: int = 0

    def add_size_gain(self, bytes_saved: int, baseline_bytes: int, size_weight: float) -> Comparison:
        """Add the bytes that are saved to a comparison of costs.

        Parameters
        ----------
        bytes_saved : int
            The linked bytes that the candidate saves.
        baseline_bytes : int
            The size of which they are a percentage.
        size_weight : float
            The percent of cost that one percent of bytes is worth.

        Returns
        -------
        Comparison
            A copy whose `saved` and interval are weighted sums.
        """
        size_gain = 100 * bytes_saved / max(baseline_bytes, 1)
        saved, low, high = (value + size_weight * size_gain for value in self[:3])
        weighted = self._replace(saved=saved, saved_low=low, saved_high=high)
        return weighted._replace(cost_gain=self.saved, size_gain=size_gain, bytes_saved=bytes_saved)

    def to_columns(self) -> dict[str, object]:
        """Return the measurements under their names in a run's manifest and in tables of results."""
        return dict(zip(("saved", "saved_low", "saved_high", "cost_before", "pairs"), self[:5], strict=True))


def add_weighted_gain(result: dict[str, Any], size_weight: float) -> dict[str, Any]:
    """Add the weighted `gain` and its parts to a project's `result`, which has its sizes `before` and `after`.

    They are left out where `gain` would only repeat the column `saved`.
    """
    if not size_weight and "cost_gain" not in result:
        return result
    cost_gain, before, after = result.get("cost_gain", result["saved"]), result["before"].total, result["after"].total
    weighted = Comparison(cost_gain).add_size_gain(before - after, before, size_weight)
    return result | {
        "cost_gain": cost_gain,
        "size_gain": weighted.size_gain,
        "size_weight": size_weight,
        "gain": weighted.saved,
    }


class SequentialTestPlan(NamedTuple):
    sample_checkpoints: tuple[int, ...]
    """The pair counts at which sampling stops if the result is significant."""
    confidence: float = 0.95
    """The minimum coverage of the returned interval, at whichever checkpoint sampling stops."""
    min_saved_percent: float = -math.inf
    timeout: float = math.inf
    """The CPU seconds after which sampling stops, once there are enough pairs for an interval."""


SCREENING_PLAN = SequentialTestPlan((3, 6, 12), min_saved_percent=0.3)
LABELLING_PLAN = SequentialTestPlan((6, 12))
ACCEPTANCE_PLAN = SequentialTestPlan((10, 20, 40), 0.98, min_saved_percent=0.2, timeout=10)
REPORTING_PLAN = SequentialTestPlan((60,), 0.99, timeout=10)
