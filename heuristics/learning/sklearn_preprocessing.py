"""Converts the fitted transformers of a scikit-learn pipeline, each of whose outputs depends on one feature."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from heuristics.errors import HeuristicsError
from heuristics.model.inputs import PredictorInput
from heuristics.model.predictor import SCALING_OPERATIONS, Scaling

_IDENTITY_OPERANDS = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}


class _OutputColumn(NamedTuple):
    """One column of a transformer's output: an input, and the scaling operations applied to it so far.

    `fill_value` replaces NaN after all operations. `scaled_zero` is the result for a feature value of 0.
    """

    feature: int
    is_indicator: bool = False
    operations: tuple[tuple[str, float], ...] = ()
    fill_value: float | None = None
    scaled_zero: float = 0.0

    def add_operation(self, operation: str, operand: float) -> _OutputColumn:
        apply = SCALING_OPERATIONS[operation]
        return self._replace(
            operations=(*self.operations, (operation, operand)),
            fill_value=None if self.fill_value is None else apply(self.fill_value, operand),
            scaled_zero=apply(self.scaled_zero, operand),
        )

    def impute(self, value: float) -> _OutputColumn:
        return self._replace(fill_value=value) if self.fill_value is None and not self.is_indicator else self


def get_pipeline_steps(estimator: Any) -> list[Any]:
    """Flatten the fitted `estimator` into its transformers and final estimator. A search yields its best estimator."""
    if isinstance(estimator, Pipeline):
        return [nested_step for _, step in estimator.steps for nested_step in get_pipeline_steps(step)]
    if estimator in (None, "passthrough"):
        return []
    if not isinstance(estimator, BaseEstimator):
        raise create_unsupported_error(estimator)
    try:
        check_is_fitted(estimator)
    except NotFittedError, TypeError:
        raise HeuristicsError(f"{type(estimator).__name__} is not fitted: call fit first") from None
    if not isinstance(estimator, BaseSearchCV):
        return [estimator]
    if not estimator.refit:
        raise HeuristicsError(f"{type(estimator).__name__} has no best estimator: set refit=True")
    return get_pipeline_steps(estimator.best_estimator_)


def accepts_missing(estimator: Any) -> bool:
    """Return whether `estimator` is given NaN for a missing feature, not 0. Fitting does not change the result."""
    return _get_missing_value_handling(estimator) != "reject"


def _get_missing_value_handling(estimator: Any) -> str:
    """Return what `estimator` does with NaN: `"impute"` it in at least one column, `"reject"` it, or `"allow"` it."""
    match estimator:
        case None | "passthrough" | "drop":
            return "allow"
        case Pipeline():
            results = [_get_missing_value_handling(step) for _, step in estimator.steps]
            return next((result for result in results if result != "allow"), "allow")
        case ColumnTransformer():
            branches = [estimator.remainder, *(branch for _, branch, _ in estimator.transformers)]
            return min(map(_get_missing_value_handling, branches), key=("impute", "reject", "allow").index)
        case BaseSearchCV():
            return _get_missing_value_handling(estimator.estimator)
        case BaseEstimator() if get_tags(estimator).input_tags.allow_nan:
            return "impute" if type(estimator).__module__.startswith("sklearn.impute") else "allow"
    return "reject"


def convert_transformers(
    steps: Sequence[Any], width: int, replace_nan_with_zero: bool
) -> tuple[tuple[PredictorInput, ...], Scaling]:
    """Return the `inputs` and `scaling` of a predictor for the transformers in `steps`, which end in an estimator."""
    columns = _apply_steps(steps[:-1], [_OutputColumn(feature) for feature in range(width)])
    if not replace_nan_with_zero:
        columns = _impute_rejected_values(steps[-1], columns)
    inputs = [
        PredictorInput(item.feature, item.is_indicator, None if replace_nan_with_zero else item.fill_value)
        for item in columns
    ]
    is_identity = inputs == list(map(PredictorInput, range(width)))
    return () if is_identity else tuple(inputs), tuple(_merge_operations(columns))


def _apply_steps(steps: Sequence[Any], columns: list[_OutputColumn]) -> list[_OutputColumn]:
    for step in steps:
        columns = _apply_transformer(step, columns)
    return columns


def _apply_transformer(step: Any, columns: list[_OutputColumn]) -> list[_OutputColumn]:
    match step:
        case ColumnTransformer():
            return list(_apply_column_transformer(step, columns))
        case SimpleImputer():
            return _apply_imputer(step, columns)
        case SelectorMixin():
            columns = _impute_rejected_values(step, columns)
            return [columns[index] for index in step.get_support(indices=True)]
        case preprocessing.FunctionTransformer(func=None):  # A fitted ColumnTransformer's "passthrough".
            return columns
    for operation, operands in _get_scaler_operands(step).items():
        if operands is not None:
            columns = [item.add_operation(operation, float(x)) for item, x in zip(columns, operands, strict=True)]
    return columns


def _apply_column_transformer(transformer: Any, columns: list[_OutputColumn]) -> Iterator[_OutputColumn]:
    for name, branch, _ in transformer.transformers_:
        # Names, masks, slices and callables are resolved here. No public attribute has the indexes.
        selected = [columns[index] for index in transformer._transformer_to_input_indices[name]]
        if selected and branch != "drop":
            weight = (transformer.transformer_weights or {}).get(name)
            for column in _apply_steps(get_pipeline_steps(branch), selected):
                yield column if weight is None else column.add_operation("mul", float(weight))


def _apply_imputer(imputer: Any, columns: list[_OutputColumn]) -> list[_OutputColumn]:
    if not accepts_missing(imputer):
        raise create_unsupported_error(imputer, f" with missing_values={imputer.missing_values!r}")
    # The statistic of a column that was entirely missing is NaN, and the imputer drops that column.
    statistics = zip(columns, imputer.statistics_.astype(float).tolist(), strict=True)
    imputed = [column.impute(value) for column, value in statistics if not np.isnan(value)]
    indicator_indexes = imputer.indicator_.features_ if imputer.add_indicator else ()
    return imputed + [_OutputColumn(columns[index].feature, is_indicator=True) for index in indicator_indexes]


def _impute_rejected_values(step: Any, columns: list[_OutputColumn]) -> list[_OutputColumn]:
    """If `step` rejects NaN, read a missing feature as 0 in each of `columns` that no imputer has handled."""
    return columns if accepts_missing(step) else [column.impute(column.scaled_zero) for column in columns]


def _get_scaler_operands(scaler: Any) -> dict[str, Any]:
    """Return the operations of `scaler` in its exact order, since a split can depend on the last bit of a value."""
    match scaler:
        case preprocessing.StandardScaler():
            return {"sub": scaler.mean_ if scaler.with_mean else None, "div": scaler.scale_}
        case preprocessing.RobustScaler():
            return {"sub": scaler.center_, "div": scaler.scale_}
        case _ if getattr(scaler, "clip", False):
            raise create_unsupported_error(scaler, " with clip=True")
        case preprocessing.MinMaxScaler():
            return {"mul": scaler.scale_, "add": scaler.min_}
        case preprocessing.MaxAbsScaler():
            return {"div": scaler.scale_}
    raise create_unsupported_error(scaler)


def _merge_operations(columns: list[_OutputColumn]) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Yield steps that apply one operation to all `columns`, with the identity operand where a column has another."""
    queues = [list(column.operations) for column in columns]
    while operation := next((queue[0][0] for queue in queues if queue), None):
        identity = _IDENTITY_OPERANDS[operation]
        yield operation, tuple(queue.pop(0)[1] if queue and queue[0][0] == operation else identity for queue in queues)


def create_unsupported_error(estimator: Any, detail: str = "") -> HeuristicsError:
    return HeuristicsError(
        f"{type(estimator).__name__}{detail} cannot be stored as plain data: use scikit-learn's decision trees, "
        "forests, gradient boosting, linear models or MLPs, alone or after scalers, SimpleImputer and column selections"
    )
