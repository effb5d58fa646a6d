"""The binary classifier for one decision kind."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

lazy import numpy as np
lazy import pandas as pd

from heuristics.decisions.decision import OPTION_PREFIX
from heuristics.errors import HeuristicsError
from heuristics.model.predictor import Predictor
from heuristics.support.json_fields import get_field, parse_number, require


class EstimatorPredictor(NamedTuple):
    """A substitute for a `Predictor` that calls the fitted `estimator`, and therefore cannot be saved."""

    estimator: Any
    replace_nan_with_zero: bool = False
    conversion_error: str = ""

    def predict_rows(self, rows: Any) -> Any:
        """Return the first of these that the estimator has: probability of yes, margin, prediction."""
        rows = np.asarray(rows, dtype=float)
        if self.replace_nan_with_zero:
            rows = np.where(np.isnan(rows), 0.0, rows)
        if (names := _get_feature_names(self.estimator)) is not None:
            rows = pd.DataFrame(rows, columns=names)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(rows), dtype=float)[:, -1]
        predict = getattr(self.estimator, "decision_function", self.estimator.predict)
        return np.asarray(predict(rows), dtype=float).reshape(len(rows))

    def predict_row(self, row: Sequence[float]) -> float:
        return float(self.predict_rows([row])[0])

    def to_json(self) -> dict[str, Any]:
        raise HeuristicsError(f"this model works in memory but cannot be saved: {self.conversion_error}")


class Classifier(NamedTuple):
    """Answers yes where the score of `predictor` exceeds `threshold`. Without a predictor, it answers `constant`.

    All predictors read `features`, in that order. `estimator` is the fitted estimator, even if a constant then
    replaced it. It is only for inspection, and is neither saved nor pickled.
    """

    features: tuple[str, ...] = ()
    predictor: Predictor | EstimatorPredictor | None = None
    threshold: float = 0.5
    gain_predictor: Predictor | None = None
    constant: bool | None = None
    estimator: Any = None
    cost_predictor: Predictor | None = None
    """Predicts the part of the gain that is not bytes. Only a model with a size weight has one."""

    @property
    def format_version(self) -> int:
        """The earliest model format that can store this classifier."""
        return max(getattr(predictor, "format_version", 1) for predictor in (self.predictor, self.gain_predictor))

    def build_row(self, features: Mapping[str, float]) -> list[float]:
        return list(map(features.get, self.features, repeat(math.nan)))

    def is_trained_on_option(self, features: Mapping[str, float]) -> bool:
        """Return whether training covered the option encoded in `features`, or did not distinguish options at all."""
        trained_options = _filter_option_features(self.features)
        return not trained_options or trained_options >= _filter_option_features(tuple(features))

    def __reduce__(self) -> tuple[Any, ...]:
        return Classifier, tuple(self._replace(estimator=None))

    def to_json(self) -> dict[str, Any]:
        return {
            "features": list(self.features),
            "constant": self.constant,
            "threshold": float(self.threshold),
            "scorer": self.predictor.to_json() if self.predictor else None,
            "gain_scorer": self.gain_predictor.to_json() if self.gain_predictor else None,
            **({"cost_scorer": self.cost_predictor.to_json()} if self.cost_predictor else {}),
        }

    @classmethod
    def from_json(cls, record: Any) -> Classifier:
        features = tuple(get_field(record, "features", list))
        require(all(isinstance(name, str) for name in features), "'features' must contain only strings")
        predictor, gain_predictor, cost_predictor = (
            None if record.get(key) is None else Predictor.from_json(record[key], len(features))
            for key in ("scorer", "gain_scorer", "cost_scorer")
        )
        require((predictor is None) != (record.get("constant") is None), "set exactly one of 'scorer' and 'constant'")
        constant = None if predictor else get_field(record, "constant", bool)
        threshold = parse_number(record.get("threshold"), "threshold")
        return cls(features, predictor, threshold, gain_predictor, constant, cost_predictor=cost_predictor)


def _get_feature_names(estimator: Any) -> Any:
    """Return the column names that `estimator` was fitted on, or None. A pipeline omits them after "passthrough"."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "named_steps"):
        return _get_feature_names(next(step for _, step in estimator.steps if step not in (None, "passthrough")))
    return getattr(estimator, "feature_names_in_", None)


@cache
def _filter_option_features(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for name in names if name.startswith(OPTION_PREFIX))
