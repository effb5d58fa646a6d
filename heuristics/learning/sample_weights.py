"""Computes the sample weight of each branch point, and fits any estimator with those weights."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from heuristics.learning.sklearn_conversion import Array
from heuristics.learning.sklearn_preprocessing import accepts_missing
from heuristics.model.classifier import EstimatorPredictor

_MIN_TRAINING_ROWS = 10
_CLIP_QUANTILE = 0.995
_TEMPERING_EXPONENT = 0.7
_ZERO_GAIN_WEIGHT = 0.1  # Relative to the median gain, since a yes that gains nothing is a minor error.


class TrainingSet(NamedTuple):
    """The feature vector, clipped gain, project weight and project of each branch point."""

    rows: Array
    gains: Array
    weights: Array
    projects: Array
    feature_names: Array | None = None

    @classmethod
    def from_gains(cls, rows: Array, gains: Array, projects: Array, names: Array | None = None) -> TrainingSet:
        return cls(rows, clip_gains(gains), compute_project_weights(gains, projects), projects, names)

    @property
    def is_large_enough(self) -> bool:
        return len(self.rows) >= _MIN_TRAINING_ROWS and self.rows.shape[1] > 0

    @property
    def is_classifiable(self) -> bool:
        return self.is_large_enough and self.gains.min() <= 0 < self.gains.max()

    def select_rows(self, mask: Array) -> TrainingSet:
        return TrainingSet(
            self.rows[mask], self.gains[mask], self.weights[mask], self.projects[mask], self.feature_names
        )


def compute_project_weights(gains: Array, projects: Array) -> Array:
    """Return a weight per row that limits each project's total absolute gain to that of the median project.

    Results are means of percentages, in which a large project counts no more than a small one. Small projects are
    not scaled up, because that would amplify the noise in their few rows.
    """
    magnitudes = pd.Series(np.abs(gains)).groupby(projects, dropna=False)
    totals = magnitudes.sum()
    median = totals[totals > 0].median() if totals.any() else 1.0
    return np.asarray(median / np.maximum(magnitudes.transform("sum"), median))


def temper_costs(costs: Array) -> Array:
    """Compress the magnitudes of `costs`, and keep their sum.

    Which sites are hot depends on the input, so a few rows hold most of the cost. Tempering spreads it over similar
    rows. Clipping would discard it, and so favour bytes.
    """
    magnitudes = np.abs(costs) ** _TEMPERING_EXPONENT
    return np.asarray(np.sign(costs) * magnitudes * np.abs(costs).sum() / (magnitudes.sum() or 1))


def clip_gains(gains: Array) -> Array:
    """Clip the outliers in `gains`, so that no single row dominates a fit."""
    limit = np.quantile(_get_nonzero_magnitudes(gains), _CLIP_QUANTILE, method="lower")
    return np.asarray(np.clip(gains, -limit, limit))


def fit_weighted(estimator: Any, data: TrainingSet, seed: int) -> EstimatorPredictor:
    """Fit a copy of `estimator`: a regressor to the gains, any other to their signs, weighted by their magnitudes."""
    estimator = clone(estimator, safe=False)
    seed_unset_random_states(estimator, seed)
    rows, targets, weights, projects, _ = data
    labels = (data.gains > 0).astype(int)
    if not (isinstance(estimator, BaseEstimator) and is_regressor(estimator)):
        zero_gain_weight = _ZERO_GAIN_WEIGHT * np.median(_get_nonzero_magnitudes(data.gains))
        targets, weights = labels, weights * np.where(data.gains == 0, zero_gain_weight, np.abs(data.gains))

    replace_nan_with_zero = not accepts_missing(estimator)
    # A feature can be missing from a whole fold, which scalers and binning cannot handle.
    rows = np.where(np.isnan(rows) if replace_nan_with_zero else np.isnan(rows).all(axis=0), 0.0, rows)
    parameters = {}
    if weight_parameter := _find_weight_parameter(estimator):
        parameters[weight_parameter] = weights / weights.mean()
    else:
        # Resample by weight, and add one row of each class so that the sample contains both.
        indexes = np.random.default_rng(seed).choice(len(rows), len(rows), p=weights / weights.sum())
        indexes = np.concatenate([indexes, np.unique(labels, return_index=True)[1]])
        rows, targets, projects = rows[indexes], targets[indexes], projects[indexes]
    if splits_by_group(estimator):
        parameters["groups"] = projects
    has_names = data.feature_names is not None and isinstance(estimator, BaseEstimator)
    with config_context(enable_metadata_routing=False):  # Routing rejects the weights unless each step requests them.
        estimator.fit(pd.DataFrame(rows, columns=data.feature_names) if has_names else rows, targets, **parameters)
    return EstimatorPredictor(estimator, replace_nan_with_zero)


def seed_unset_random_states(estimator: Any, seed: int) -> None:
    """Set each `random_state` in `estimator` that is None to `seed`."""
    if isinstance(estimator, BaseEstimator):
        unset_names = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unset_names if name.split("__")[-1] == "random_state"})


def splits_by_group(estimator: Any) -> bool:
    """Return whether `estimator` is a hyperparameter search whose splitter needs `groups`."""
    is_search = isinstance(estimator, BaseSearchCV)
    return is_search and bool(get_routing_for_object(estimator.cv).consumes("split", ["groups"]))


def _get_nonzero_magnitudes(gains: Array) -> Array:
    return np.abs(gains[gains != 0]) if gains.any() else np.ones(1)


def _find_weight_parameter(estimator: Any) -> str | None:
    """Return the keyword with which `estimator.fit` accepts sample weights, if it has one."""
    if isinstance(estimator, BaseSearchCV):
        return _find_weight_parameter(estimator.estimator)
    if isinstance(estimator, Pipeline):
        name, final_step = estimator.steps[-1]
        parameter = _find_weight_parameter(final_step)
        return parameter and f"{name}__{parameter}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
