"""The selection and imputation of a predictor's features."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from heuristics.support.json_fields import get_field, parse_number, require


class PredictorInput(NamedTuple):
    """One value that a predictor derives from `row[feature]`.

    If `is_indicator`, the value is 1 for a missing feature, else 0. If the value is NaN after scaling, `fill_value`
    replaces it, unless that is None.
    """

    feature: int
    is_indicator: bool = False
    fill_value: float | None = None

    def select_value(self, row: Sequence[float]) -> float:
        return float(math.isnan(row[self.feature])) if self.is_indicator else row[self.feature]

    def impute_value(self, value: float) -> float:
        return self.fill_value if self.fill_value is not None and math.isnan(value) else value

    def validate(self, row_width: int) -> None:
        is_in_bounds = type(self.feature) is int and 0 <= self.feature < row_width
        require(is_in_bounds, f"an input has a feature index outside range({row_width})")
        require(math.isfinite(self.fill_value or 0), "'fill_value' is not a finite number")

    def to_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, record: Any) -> PredictorInput:
        feature, is_indicator = get_field(record, "feature", int), get_field(record, "is_indicator", bool)
        value = record.get("fill_value", math.nan)
        return cls(feature, is_indicator, None if value is None else parse_number(value, "fill_value"))
