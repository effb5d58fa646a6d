"""Fits one `GainClassifier` per decision kind to branch points, and validates it on held-out projects."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GroupKFold
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from heuristics.errors import HeuristicsError
from heuristics.features.catalog import PROFILE_FEATURES
from heuristics.learning.dataset import clean_branch_points, select_features
from heuristics.learning.gain_classifier import (
    GainClassifier,
    create_default_estimator,
    get_default_threshold,
    limit_threads,
)
from heuristics.learning.gain_predictors import fit_gain_predictor, select_file_wide_fitter
from heuristics.learning.report import build_report, select_policy
from heuristics.learning.sample_weights import (
    TrainingSet,
    clip_gains,
    seed_unset_random_states,
    splits_by_group,
    temper_costs,
)
from heuristics.learning.sklearn_conversion import Array, to_predictor
from heuristics.learning.sklearn_preprocessing import accepts_missing
from heuristics.model.classifier import Classifier, EstimatorPredictor
from heuristics.model.model import Model
from heuristics.model.predictor import Predictor
from heuristics.model.tables import compute_question_ids, get_file_wide_mask
from heuristics.support.schema import SIZE_OBJECTIVE

_MAX_FOLD_COUNT = 5


def fit_model(branch_points: pd.DataFrame, estimator: Any = None, *, seed: int = 0) -> Model:
    """Fit a copy of `estimator` to each kind in `branch_points`. `provenance["validation"]` has each kind's report."""
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "fit") and hasattr(estimator, "predict")
    if estimator is not None and not is_estimator:
        raise HeuristicsError(f"estimator must be an instance with fit and predict, not {estimator!r}")
    if not 0 <= seed < 2**32:
        raise HeuristicsError(f"seed must be between 0 and {2**32 - 1}, not {seed}")
    if _is_gain_based(estimator):
        estimator = getattr(estimator, "best_estimator_", estimator)
    points = clean_branch_points(branch_points)
    objectives = (
        points["objective"].fillna(SIZE_OBJECTIVE)
        if "objective" in points
        else pd.Series([SIZE_OBJECTIVE], name="objective")
    )
    objective, target, level = map(_get_single_value, (objectives, points["target"], points["level"]))
    weights = points.reindex(columns=["size_weight"])["size_weight"].astype(float).fillna(0)
    if weights.nunique() > 1:
        raise HeuristicsError(f"the branch points mix the size weights {sorted(set(weights))}: pass size_weight")
    size_weight = float(weights.iloc[0])
    if estimator is None:
        estimator = _create_trading_estimator() if size_weight else create_default_estimator()
    classifiers, reports = {}, {}
    for kind, rows in points.groupby("kind", observed=True):
        try:
            with limit_threads(len(rows)):
                classifiers[str(kind)], reports[str(kind)] = _fit_kind(rows, estimator, seed, size_weight)
        except ValueError as error:
            # The error of a search whose fits all failed starts with an empty line, and ends with the cause.
            lines = str(error).rstrip().split("\n")
            message = lines[0] or lines[-1]
            raise HeuristicsError(f"cannot fit {type(estimator).__name__} to {kind}: {message}") from error
    provenance = {
        "projects": _get_unique_values(points["project"]),
        "objective": objective,
        **({"size_weight": size_weight} if size_weight else {}),
        "rows": len(points),
        "llvm": ", ".join(_get_unique_values(points["llvm"])),
        # The default repr contains an address, which would make equal models differ.
        "estimator": type(estimator).__name__ if " at 0x" in repr(estimator) else " ".join(repr(estimator).split()),
        "seed": int(seed),
        "validation": reports,
    }
    return Model(target, level, classifiers, provenance)


def _create_trading_estimator() -> Any:
    """Return an average of shallow trees. Boosting would fit the noise in which sites happened to be hot."""
    return ExtraTreesRegressor(40, min_samples_leaf=15, max_features=0.5)


def _get_unique_values(column: pd.Series) -> list[str]:
    return sorted(map(str, column.unique()))


def _get_single_value(column: pd.Series) -> str:
    if len(values := _get_unique_values(column)) > 1:
        mixture = f"{column.name}s {' and '.join(values)}"
        raise HeuristicsError(f"the branch points mix the {mixture}: train one model for each")
    return values[0]


def _fit_kind(points: pd.DataFrame, estimator: Any, seed: int, size_weight: float) -> tuple[Classifier, dict[str, Any]]:
    """Cross-validate and fit the classifier for the `points` of one kind. Return it with its validation report."""
    table, measured_points = select_features(points).rename(columns=str), points
    if size_weight and PROFILE_FEATURES.keys().isdisjoint(table.columns):  # With counts, hotness is no guess.
        costs = temper_costs(points["cost_gain"].to_numpy(float))
        points = points.assign(cost_gain=costs, gain=costs + size_weight * points["size_gain"])
    data = TrainingSet.from_gains(table.to_numpy(float), points["gain"].to_numpy(), points["project"].to_numpy())
    is_file_wide, questions = get_file_wide_mask(points), compute_question_ids(points)
    group_column, groups = _assign_groups(points, questions)
    folds = _split_folds(groups)

    # File-wide rows are numerous, and would dominate the rows that the classifier actually decides. They are used only
    # if it has nothing else to learn from, since a kind without a classifier is a constant.
    is_local, answers, scores, fitted = ~is_file_wide, np.zeros(len(points), bool), np.zeros(len(points)), None
    if table.shape[1] and is_local.any():
        fitted = _create_classifier(estimator, table[is_local], points[is_local], seed)
        fitted.set_params(cv=[(np.flatnonzero(~fold[is_local]), np.flatnonzero(fold[is_local])) for fold in folds])
        answers[is_local] = fitted.cross_fit(table[is_local], *_get_gains_and_projects(points[is_local]))
        scores[is_local] = fitted.out_of_fold_scores_
    if is_file_wide.any() and (fitted is None or fitted.estimator_ is None):
        fitted = _create_classifier(estimator, table, points, seed)
        fitted.set_params(threshold=get_default_threshold(fitted.estimator))
        fitted.fit(table, *_get_gains_and_projects(points))
    if is_file_wide.any():
        file_data, file_folds = data.select_rows(is_file_wide), [fold[is_file_wide] for fold in folds]
        file_questions = pd.factorize(questions[is_file_wide])[0]
        fit, answers[is_file_wide] = select_file_wide_fitter(file_data, table.columns, file_questions, file_folds, seed)
        gain_predictor = fit_gain_predictor(file_data, seed, fit)
    else:
        gain_predictor = fit_gain_predictor(data, seed)

    report = build_report(measured_points, questions, answers, scores, data.weights, groups)
    fitted_estimator, threshold = (fitted.estimator_, fitted.threshold_) if fitted else (None, 0.5)
    # A classifier is validated only if some fold had enough rows to fit it.
    is_validated = any(data.select_rows(~fold).is_classifiable for fold in folds)
    policy_name = select_policy(
        report, has_classifier=fitted_estimator is not None and is_validated, is_additive=not size_weight
    )
    predictor = _convert_or_wrap(fitted_estimator) if policy_name == "classifier" else None
    constant = None if predictor else policy_name == "always yes"
    classifier = Classifier(tuple(table.columns), predictor, threshold, gain_predictor, constant, fitted_estimator)
    if size_weight:
        cost_data = data._replace(gains=clip_gains(points["cost_gain"].to_numpy(float)))
        classifier = classifier._replace(cost_predictor=fit_gain_predictor(cost_data, seed))
    return classifier, report | {"threshold": threshold, "grouped_by": group_column, "used": policy_name}


def _get_gains_and_projects(points: pd.DataFrame) -> tuple[Array, Array]:
    return points["gain"].to_numpy(), pd.factorize(points["project"], sort=True, use_na_sentinel=False)[0]


def _is_gain_based(estimator: Any) -> bool:
    """Return whether `estimator` is a `GainClassifier`, or a search or a pipeline that ends in one."""
    if isinstance(estimator, BaseSearchCV):
        return _is_gain_based(estimator.estimator)
    return _is_gain_based(estimator[-1]) if isinstance(estimator, Pipeline) else isinstance(estimator, GainClassifier)


def _create_classifier(estimator: Any, table: pd.DataFrame, points: pd.DataFrame, seed: int) -> GainClassifier:
    """Return an unfitted `GainClassifier` that is equivalent to `estimator`. A search is first run on `table`."""
    if not _is_gain_based(estimator):
        return GainClassifier(estimator, random_state=seed)
    estimator = clone(estimator)
    seed_unset_random_states(estimator, seed)
    if isinstance(estimator, BaseSearchCV):
        gains, projects = _get_gains_and_projects(points)
        with config_context(enable_metadata_routing=False):
            estimator.fit(table, gains, **{"groups": projects} if splits_by_group(estimator) else {})
        return _create_classifier(clone(estimator.estimator).set_params(**estimator.best_params_), table, points, seed)
    if isinstance(estimator, Pipeline):
        name, final_step = estimator.steps[-1]
        classifier = _create_classifier(final_step, table, points, seed)
        classifier.estimator = Pipeline([*estimator.steps[:-1], (name, classifier.estimator)])
        return classifier
    base_estimator = create_default_estimator() if estimator.estimator is None else estimator.estimator
    return GainClassifier(base_estimator, threshold=estimator.threshold, random_state=estimator.random_state)


def _assign_groups(points: pd.DataFrame, questions: Array) -> tuple[str, Array]:
    """Return the coarsest column that has two values in `points`, and each row's group number. No question is split."""
    for column in ("project", "module", "function"):
        groups = pd.factorize(pd.factorize(points[column], use_na_sentinel=False)[0][questions])[0]
        if groups.any():
            return column, groups
    return "row", pd.factorize(questions)[0]


def _split_folds(groups: Array) -> list[Array]:
    """Return each fold's mask of held-out rows."""
    if not groups.any():
        return [np.ones(len(groups), bool)]
    splits = GroupKFold(min(_MAX_FOLD_COUNT, groups.max() + 1)).split(groups, groups=groups)
    return [np.isin(groups, groups[held_out]) for _, held_out in splits]


def _convert_or_wrap(estimator: Any) -> Predictor | EstimatorPredictor:
    """Convert the fitted `estimator` to plain data. If that fails, wrap it with the error message."""
    try:
        return to_predictor(estimator)
    except HeuristicsError as error:
        return EstimatorPredictor(estimator, not accepts_missing(estimator), str(error))
