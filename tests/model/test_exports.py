"""Each export format, when executed, gives the same answers and gains as scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import heuristics as hx
from exported import SUFFIXES, run_export
from heuristics.learning.sklearn_conversion import to_predictor
from heuristics.model.classifier import Classifier

FEATURES = ("calls", "size", "share", "depth")
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(200, 4)) * [1, 10, 0.1, 3]
GAINS = ROWS[:, 0] + ROWS[:, 1] / 10 + RANDOM.normal(size=200)
ROWS_WITH_NAN = np.where(RANDOM.random(ROWS.shape) < [0.2, 0.2, 0, 0], np.nan, ROWS)
ROWS_WITH_NAN[GAINS > 1.5, 2] = np.nan  # Causes splits of missing against present, whose threshold is infinite.
THRESHOLD = 0.43

NAN_ESTIMATORS = {
    "tree": tree.DecisionTreeClassifier(random_state=0),
    "pruned_tree": tree.DecisionTreeClassifier(min_samples_leaf=8, random_state=0),
    "forest": ensemble.RandomForestClassifier(5, max_depth=5, random_state=0),
    "extra_trees": ensemble.ExtraTreesClassifier(5, max_depth=5, random_state=0),
    "histogram_boosting": ensemble.HistGradientBoostingClassifier(max_iter=8),
    "scaled_tree": make_pipeline(preprocessing.MinMaxScaler(), tree.DecisionTreeClassifier(random_state=0)),
    "scaled_forest": make_pipeline(
        preprocessing.RobustScaler(), ensemble.RandomForestClassifier(3, max_depth=4, random_state=0)
    ),
}
NON_NAN_ESTIMATORS = {
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "scaled_boosting": make_pipeline(
        preprocessing.MaxAbsScaler(), ensemble.GradientBoostingClassifier(n_estimators=4, random_state=0)
    ),
    "logistic": linear_model.LogisticRegression(),
    "margin": svm.LinearSVC(),
    "scaled_logistic": make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
}
ESTIMATORS = NAN_ESTIMATORS | NON_NAN_ESTIMATORS


def create_boundary_rows(predictor):
    """Return rows in which one feature equals a split threshold, or differs from it by one ULP."""
    rows = []
    for index, (feature, threshold) in enumerate(
        list(zip(predictor.trees.feature, predictor.trees.threshold, strict=True))[:25]
    ):
        for value in (
            (np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf))
            if np.isfinite(threshold)
            else ()
        ):
            rows += [np.where(np.arange(4) == feature, value, row) for row in ROWS[index : index + 2]]
    return rows


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A model file with one kind per estimator, the input tables, and scikit-learn's answers and gains."""
    regressor = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(ROWS_WITH_NAN, GAINS)
    classifiers, tables, expected = {}, {}, {}
    for kind, estimator in ESTIMATORS.items():
        impute = np.asarray if kind in NAN_ESTIMATORS else np.nan_to_num
        predictor = to_predictor(estimator.fit(impute(ROWS_WITH_NAN), GAINS > 0))
        classifiers[kind] = Classifier(FEATURES, predictor, THRESHOLD, to_predictor(regressor))
        rows = np.vstack(
            [ROWS_WITH_NAN, ROWS_WITH_NAN[:50, ::-1] * 1000, np.full(4, np.nan), *create_boundary_rows(predictor)]
        )
        tables[kind] = pd.DataFrame(rows, columns=FEATURES)
        if hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(impute(rows))[:, 1]
        else:
            scores = estimator.decision_function(impute(rows))
        expected[kind] = scores > THRESHOLD, regressor.predict(rows)
    path = tmp_path_factory.mktemp("exports") / "model.json"
    hx.Model("x86_64", "-Oz", classifiers).save(path)
    return path, tables, expected


@pytest.fixture(scope="module", params=SUFFIXES)
def results(request, reference):
    path, tables, _ = reference
    out, *_ = hx.export(path, request.param, path.with_suffix(SUFFIXES[request.param]))
    return run_export(request.param, out, tables)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_answers_and_gains_match_scikit_learn(kind, reference, results):
    answers, gains = reference[2][kind]
    assert 0.1 < answers.mean() < 0.9
    assert results[kind].answers.tolist() == answers.tolist()
    assert results[kind].gains.tolist() == gains.tolist()


def test_unsupported_estimator_predicts_but_cannot_be_saved_or_exported(tmp_path):
    points = pd.DataFrame(ROWS, columns=FEATURES).assign(gain=ROWS[:, 1], project=np.arange(200) % 2)
    points = points.assign(module="m", function="f", kind="inline", target="x86_64", level="-Oz", llvm="22")
    model = hx.train(points, KNeighborsClassifier())
    assert model.answer("inline", {"size": 20}) and not model.answer("inline", {"size": -20})
    for format in SUFFIXES:
        with pytest.raises(hx.HeuristicsError, match=r"'inline': KNeighborsClassifier cannot .* use .* forests"):
            hx.export(model, format, "out")
    with pytest.raises(hx.HeuristicsError, match="KNeighborsClassifier cannot"):
        model.save("out")
    assert not list(tmp_path.iterdir())
