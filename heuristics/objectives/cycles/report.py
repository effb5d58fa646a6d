"""The columns in which a search and an evaluation report flash and cycles."""

from typing import Any

from heuristics.objectives.comparison import Comparison
from heuristics.objectives.cycles.harness import CycleMeasurement
from heuristics.support.schema import CYCLES_OBJECTIVE


def compare_measurements(before: CycleMeasurement, after: CycleMeasurement) -> dict[str, Any]:
    """Return a project's result columns. `saved` counts its own cycles, and `cost_gain` the library's too."""
    saved = 100 * (1 - after.cycles / before.cycles)
    cost_gain = 100 * (before.total_cycles - after.total_cycles) / before.cycles
    comparison = Comparison(saved, saved, saved, before.cycles, 1)
    return {
        "objective": CYCLES_OBJECTIVE,
        **comparison.to_columns(),
        **{
            f"{name}_{suffix}": getattr(measurement, name)
            for name in ("flash", "cycles", "total_cycles")
            for suffix, measurement in (("before", before), ("after", after))
        },
        "cost_gain": cost_gain,
    }
