"""Converts fitted scikit-learn estimators to `Predictor`s, which are plain data."""

import warnings
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import BaseDecisionTree

from heuristics.learning.sklearn_preprocessing import (
    accepts_missing,
    convert_transformers,
    create_unsupported_error,
    get_pipeline_steps,
)
from heuristics.model.classifier import EstimatorPredictor
from heuristics.model.layers import Layer
from heuristics.model.predictor import Predictor, TreeEnsemble

Array = NDArray[Any]

_RANDOM_FORESTS = (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor)
_EXTRA_TREES = (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor)
_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM_BOOSTING = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


class _TreeNodes(NamedTuple):
    """One tree in scikit-learn's node order: the root first, and leaves interleaved with splits."""

    is_leaf: Array
    feature: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array


def to_predictor(estimator: Any) -> Predictor:
    """Convert the first of these that `estimator` has: `predict_proba` of class 1, `decision_function`, `predict`.

    Where the estimator would reject NaN, the predictor reads a missing feature as 0.
    """
    if not (steps := get_pipeline_steps(estimator)):
        raise create_unsupported_error(estimator)
    final_step = steps[-1]
    if len(getattr(final_step, "classes_", (0, 1))) != 2 or getattr(final_step, "n_outputs_", 1) != 1:
        raise create_unsupported_error(final_step, " without exactly two classes or one output")
    width, replace_nan_with_zero = int(getattr(steps[0], "n_features_in_", 0)), not accepts_missing(estimator)
    inputs, scaling = convert_transformers(steps, width, replace_nan_with_zero)
    predictor = _convert_estimator(final_step)
    predictor = predictor._replace(
        width=width, inputs=inputs, scaling=scaling, replace_nan_with_zero=replace_nan_with_zero
    )
    predictor.validate(width)
    _verify_scores(predictor, estimator)
    return predictor


def _convert_estimator(estimator: Any) -> Predictor:
    width = int(getattr(estimator, "n_features_in_", 0))
    logistic = hasattr(estimator, "predict_proba")
    loss = getattr(estimator, "loss", None)
    if loss in ("poisson", "gamma", "modified_huber"):
        raise create_unsupported_error(estimator, f" with loss={loss!r}")
    if isinstance(estimator, (BaseDecisionTree, *_RANDOM_FORESTS, *_EXTRA_TREES)):
        members = getattr(estimator, "estimators_", [estimator])
        return Predictor(width, trees=_merge_trees([_read_tree(member, 1 / len(members)) for member in members]))
    if isinstance(estimator, _BOOSTING):
        if estimator.init not in (None, "zero"):
            raise create_unsupported_error(estimator, " with an init estimator")
        factor = 2 if loss == "exponential" else 1
        bias = factor * estimator._raw_predict_init(np.zeros((1, width), np.float32)).item()
        trees = [_read_tree(member, factor * estimator.learning_rate) for member in estimator.estimators_[:, 0]]
        return Predictor(width, bias, trees=_merge_trees(trees), logistic=logistic)
    if isinstance(estimator, _HISTOGRAM_BOOSTING):
        if estimator.is_categorical_ is not None:
            raise create_unsupported_error(estimator, " with categorical features")
        names = ("is_leaf", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "value")
        trees = [_TreeNodes._make(member.nodes[name] for name in names) for (member,) in estimator._predictors]
        return Predictor(width, estimator._baseline_prediction.item(), trees=_merge_trees(trees), logistic=logistic)
    if isinstance(estimator, (MLPClassifier, MLPRegressor)):
        *hidden_layers, (weights, bias) = zip(estimator.coefs_, estimator.intercepts_, strict=True)
        layers = tuple(_convert_layer(*parameters, estimator.activation) for parameters in hidden_layers)
        return Predictor(width, bias.item(), _to_floats(weights), logistic=logistic, layers=layers)
    if hasattr(estimator, "coef_") and np.size(estimator.coef_) == width and hasattr(estimator, "intercept_"):
        return Predictor(width, _to_floats(estimator.intercept_)[0], _to_floats(estimator.coef_), logistic=logistic)
    raise create_unsupported_error(estimator)


def _convert_layer(weights: Array, biases: Array, activation: str) -> Layer:
    return Layer(array("d", _to_floats(weights.T)), array("d", _to_floats(biases)), activation)


def _read_tree(estimator: Any, factor: float) -> _TreeNodes:
    tree, threshold = estimator.tree_, _widen_threshold(estimator.tree_.threshold)
    left, right, value = tree.children_left, tree.children_right, factor * tree.value[:, 0, -1]
    return _TreeNodes(left < 0, tree.feature, threshold, tree.missing_go_to_left, left, right, value)


def _widen_threshold(threshold: Array) -> Array:
    """Return the double `t` for which `x <= t` exactly if `float32(x) <= threshold`, which scikit-learn tests."""
    nearest = threshold.astype(np.float32)
    below = np.where(nearest > threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.asarray(np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf)))


def _merge_trees(trees: Sequence[_TreeNodes]) -> TreeEnsemble:
    sizes = [len(tree.is_leaf) for tree in trees]
    starts = np.cumsum(sizes) - sizes
    nodes = _TreeNodes._make(map(np.concatenate, zip(*trees, strict=True)))
    is_split = nodes.is_leaf == 0
    new_index = np.where(is_split, np.cumsum(is_split), is_split.sum() + np.cumsum(~is_split)) - 1
    splits, offsets = _TreeNodes._make(column[is_split] for column in nodes), np.repeat(starts, sizes)[is_split]
    columns = {"roots": new_index[starts], "leaves": nodes.value[~is_split]}
    columns |= {"feature": splits.feature, "threshold": splits.threshold, "missing_left": splits.missing_left}
    columns |= {"left": new_index[splits.left + offsets], "right": new_index[splits.right + offsets]}
    return TreeEnsemble.from_columns({name: column.tolist() for name, column in columns.items()})


def _verify_scores(predictor: Predictor, estimator: Any) -> None:
    """Compare scores on random rows, to detect a link function, an overridden `predict` or a scikit-learn change."""
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(16, predictor.width)) * np.logspace(-6, 3, 16)[:, None]
    reference = EstimatorPredictor(estimator, predictor.replace_nan_with_zero)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        expected = reference.predict_rows(rows)
        with suppress(ValueError):  # A pipeline can impute some columns, and reject NaN in the others.
            rows_with_nan = np.where(generator.random(rows.shape) < 0.5, np.nan, rows)
            expected, rows = (
                np.append(expected, reference.predict_rows(rows_with_nan)),
                np.vstack([rows, rows_with_nan]),
            )
    if not np.allclose([predictor.predict_row(row) for row in rows.tolist()], expected, rtol=1e-6, atol=1e-6):
        raise create_unsupported_error(get_pipeline_steps(estimator)[-1], ", whose scores are not a plain sum,")


def _to_floats(values: Any) -> tuple[float, ...]:
    return tuple(map(float, np.ravel(values)))
