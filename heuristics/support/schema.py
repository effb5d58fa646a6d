"""The column names of a run's trial and branch point tables."""

from collections.abc import Iterable

from heuristics.errors import HeuristicsError

Features = dict[str, float]
"""A branch point's feature values, by column name."""

SIZE_OBJECTIVE = "size"
"""The name of the code size objective."""
CYCLES_OBJECTIVE = "cycles"
"""The name of the objective of estimated Cortex-M cycles."""
TRIAL_COLUMNS = ("project", "module", "trial", "code", "total", "gain", "questions", "yeses", "positions", "digest")
_SITE_COLUMNS = ("project", "module", "function", "kind", "site", "option")
_MEASUREMENT_COLUMNS = ("gain", "label", "changed", "method", "against", "trial", "failure")
METADATA_COLUMNS = (*_SITE_COLUMNS, *_MEASUREMENT_COLUMNS, "target", "level", "llvm")
"""The columns of the branch point table that are not features."""
GAIN_COMPONENT_COLUMNS = ("cost_gain", "size_gain", "bytes_saved", "cycles_saved")
"""The parts of a relative gain, which is `cost_gain + size_weight * size_gain`."""
RUNTIME_COLUMNS = ("objective", "gain_low", "gain_high", *GAIN_COMPONENT_COLUMNS, "executions", "size_weight")
"""The extra columns of the branch point table when the objective is not size."""
NON_FEATURE_COLUMNS = frozenset((*METADATA_COLUMNS, *RUNTIME_COLUMNS))


def check_feature_names(kind: str, names: Iterable[str]) -> None:
    if reserved := NON_FEATURE_COLUMNS.intersection(names):
        raise HeuristicsError(f"the feature {min(reserved)!r} of kind {kind!r} has a reserved column name: rename it")
