"""A converted predictor gives the same scores as scikit-learn, in Python and in native code."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import clone, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from heuristics.errors import HeuristicsError
from heuristics.learning.sklearn_conversion import to_predictor
from heuristics.model.native_library import load_native_functions
from heuristics.model.predictor import Predictor

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(300, 4)) * [1, 10, 0.1, 3]
GAINS = ROWS[:, 0] + ROWS[:, 1] / 10 + RANDOM.normal(size=300)
ROWS_WITH_NAN = np.where(RANDOM.random(ROWS.shape) < [0.2, 0.2, 0, 0], np.nan, ROWS)
ROWS_WITH_NAN[GAINS > 1.5, 2] = np.nan  # Causes splits of missing against present, whose threshold is infinite.

NAN_ESTIMATORS = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeClassifier(min_samples_split=1000),
    tree.DecisionTreeRegressor(max_depth=5),
    ensemble.RandomForestClassifier(5),
    ensemble.RandomForestRegressor(5),
    ensemble.ExtraTreesClassifier(5),
    ensemble.ExtraTreesRegressor(5),
    ensemble.HistGradientBoostingClassifier(max_iter=10),
    ensemble.HistGradientBoostingRegressor(max_iter=10),
    make_pipeline(
        preprocessing.MinMaxScaler(), "passthrough", preprocessing.RobustScaler(), tree.DecisionTreeClassifier()
    ),
]
NON_NAN_ESTIMATORS = [
    ensemble.GradientBoostingClassifier(n_estimators=10),
    ensemble.GradientBoostingClassifier(n_estimators=10, loss="exponential"),
    ensemble.GradientBoostingRegressor(n_estimators=10),
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.LinearRegression(),
    svm.LinearSVC(),
    make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
    make_pipeline(preprocessing.StandardScaler(with_mean=False), linear_model.SGDClassifier("log_loss")),
    make_pipeline(preprocessing.MaxAbsScaler(), linear_model.Ridge()),
]


def fit_estimator(estimator, rows):
    return clone(estimator).fit(rows, GAINS if is_regressor(estimator) else GAINS > 0)


def compute_sklearn_scores(estimator, rows):
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(rows)[:, 1]
    return getattr(estimator, "decision_function", estimator.predict)(rows)


@pytest.fixture(scope="module")
def conversions(tmp_path_factory):
    fitted = {estimator: fit_estimator(estimator, ROWS_WITH_NAN) for estimator in NAN_ESTIMATORS}
    fitted |= {estimator: fit_estimator(estimator, ROWS) for estimator in NON_NAN_ESTIMATORS}
    records = json.loads(json.dumps([to_predictor(estimator).to_json() for estimator in fitted.values()]))
    predictors = [Predictor.from_json(record, ROWS.shape[1]) for record in records]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return dict(
            zip(fitted, zip(fitted.values(), predictors, load_native_functions(predictors), strict=True), strict=True)
        )


@pytest.mark.parametrize("estimator", NAN_ESTIMATORS + NON_NAN_ESTIMATORS, ids=lambda value: type(value).__name__)
def test_scores_match_scikit_learn(estimator, conversions):
    fitted, predictor, native = conversions[estimator]
    rows = np.vstack([ROWS, ROWS_WITH_NAN, ROWS_WITH_NAN[:, ::-1] * 1000])
    scores = compute_sklearn_scores(fitted, rows if estimator in NAN_ESTIMATORS else np.nan_to_num(rows))
    np.testing.assert_allclose([predictor.predict_row(row) for row in rows.tolist()], scores, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose([native(row) for row in rows.tolist()], scores, rtol=1e-9, atol=1e-12)


def test_values_adjacent_to_a_threshold_round_as_in_scikit_learn():
    fitted = tree.ExtraTreeRegressor(random_state=0).fit(ROWS[:, :1], GAINS)
    predictor = to_predictor(fitted)
    thresholds = np.concatenate([fitted.tree_.threshold, predictor.trees.threshold])
    rows = np.concatenate([thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)])[:, None]
    assert [predictor.predict_row(row) for row in rows.tolist()] == fitted.predict(rows).tolist()


@pytest.mark.filterwarnings("error")
def test_estimator_fitted_to_a_data_frame_converts_without_warnings():
    assert to_predictor(fit_estimator(linear_model.Ridge(), pd.DataFrame(ROWS, columns=list("abcd")))).width == 4


@pytest.mark.parametrize(
    ("estimator", "targets", "message"),
    [
        (KNeighborsClassifier(), GAINS > 0, "KNeighborsClassifier"),
        (svm.SVC(), GAINS > 0, "SVC"),
        (tree.DecisionTreeClassifier(), np.arange(300) % 3, "two classes"),
        (linear_model.LinearRegression(), ROWS[:, :2], "LinearRegression"),
        (linear_model.PoissonRegressor(), abs(GAINS), "not a plain sum"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=2), abs(GAINS), "poisson"),
        (make_pipeline(KNNImputer(), linear_model.Ridge()), GAINS, "KNNImputer"),
        (make_pipeline(SimpleImputer(missing_values=0), linear_model.Ridge()), GAINS, "missing_values=0"),
        (make_pipeline(make_column_transformer((PCA(), [0, 1])), linear_model.Ridge()), GAINS, "PCA"),
        (make_pipeline(preprocessing.FunctionTransformer(abs), linear_model.Ridge()), GAINS, "FunctionTransformer"),
        (GridSearchCV(KNeighborsClassifier(), {}), GAINS > 0, "KNeighborsClassifier"),
        (GridSearchCV(linear_model.Ridge(), {}, refit=False), GAINS, "GridSearchCV .* refit=True"),
        (MLPRegressor(hidden_layer_sizes=2, loss="poisson", tol=1e9), abs(GAINS), "MLPRegressor with loss='poisson'"),
        (MLPRegressor(hidden_layer_sizes=2, tol=1e9), ROWS[:, :2], "MLPRegressor .* one output"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), linear_model.Ridge()), GAINS, "clip"),
    ],
)
def test_unsupported_estimator_is_named_in_the_error(estimator, targets, message):
    with pytest.raises(HeuristicsError, match=message):
        to_predictor(estimator.fit(ROWS, targets))


@pytest.mark.parametrize(("estimator", "message"), [(linear_model.Ridge(), "not fitted"), (object(), "object")])
def test_unfitted_estimator_or_other_object_is_rejected(estimator, message):
    with pytest.raises(HeuristicsError, match=message):
        to_predictor(estimator)
