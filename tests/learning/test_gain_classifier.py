"""`GainClassifier` follows scikit-learn's conventions, and `train` accepts it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict, cross_validate, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import heuristics as hx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CHECKS_THAT_NEED_LABELS = {
    "check_classifiers_classes": "y is gains, so it cannot be strings, and classes_ is always [False, True]",
    "check_classifiers_regression_target": "y is gains, so a continuous y is valid",
}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"noise": RANDOM.random(400), "size": RANDOM.integers(10, size=400).astype(float)})
GAINS = np.where(X["size"].between(3, 5), 1.0, -1.0) * RANDOM.integers(1, 30, size=400)
PROJECTS = np.arange(400) % 4
FRAME = X.assign(gain=GAINS, project=PROJECTS, module="m", function="f", kind="inline", target="t", level="", llvm="")


def create_classifier(max_depth=2, **parameters):
    return hx.GainClassifier(DecisionTreeClassifier(max_depth=max_depth), **parameters)


def create_search():
    return GridSearchCV(create_classifier(), {"estimator__max_depth": [1, 2]}, cv=GroupKFold(2))


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [create_classifier(None), hx.GainClassifier(LogisticRegression(), cv=2)],
    expected_failed_checks=lambda _: CHECKS_THAT_NEED_LABELS,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_score_is_the_share_of_the_oracle_gain():
    classifier = create_classifier().fit(X, GAINS)
    rows = pd.DataFrame({"noise": 0.5, "size": [4, 4, 9, 9]})
    assert classifier.score(rows, [10, -4, 14, -50]) == (10 - 4) / (10 + 14)
    assert classifier.score(rows, [10, -4, 14, -50], sample_weight=[2, 1, 0, 1]) == (20 - 4) / 20
    assert (classifier.score(rows, [0, 0, -1, -1]), classifier.score(rows, [0, -3, -1, -1])) == (0, -1)


def test_columns_are_checked_and_selected_by_name():
    selection = make_column_transformer(("passthrough", ["size"]))
    classifier = hx.GainClassifier(make_pipeline(selection, DecisionTreeClassifier())).fit(X, GAINS)
    assert classifier.score(X, GAINS) == 1
    with pytest.raises(ValueError, match="feature names should match"):
        classifier.predict(X[["size", "noise"]])


def test_model_selection_tools_use_the_gains():
    classifier, settings = create_classifier(), {"groups": PROJECTS, "cv": GroupKFold(2)}
    assert list(cross_val_predict(classifier, X, GAINS, **settings)) == list(GAINS > 0)
    assert learning_curve(classifier, X, GAINS, train_sizes=[1.0], **settings)[2].min() == 1
    assert create_search().fit(X, GAINS, groups=PROJECTS).best_params_ == {"estimator__max_depth": 2}
    noise, size = permutation_importance(classifier.fit(X, GAINS), X, GAINS).importances_mean
    assert noise == 0 and size > 0.5


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: cross_val_predict(create_classifier(), X, GAINS, cv=KFold(2), method="decision_function"),
        lambda: VotingClassifier([("gain", create_classifier())]).fit(X, GAINS),
        lambda: StackingClassifier([("gain", create_classifier())]).fit(X, GAINS),
        lambda: BaggingClassifier(create_classifier()).fit(X, GAINS),
    ],
)
def test_label_encoded_gains_are_rejected(fit):
    with pytest.raises(ValueError, match="label-encoded"):
        fit()


def test_routed_groups_limit_the_weight_of_a_project():
    gains = np.where(PROJECTS == 0, -100 * abs(GAINS), GAINS)
    assert not create_classifier().fit(X[["size"]], gains).predict(X[["size"]]).any()
    classifier = hx.GainClassifier(make_pipeline(StandardScaler(), DecisionTreeClassifier()))
    every_row = [(np.arange(400), np.arange(400))]
    with config_context(enable_metadata_routing=True):
        result = cross_validate(
            classifier, X[["size"]], gains, cv=every_row, params={"groups": PROJECTS}, return_estimator=True
        )
    assert list(result["estimator"][0].predict(X[["size"]])) == list(GAINS > 0)


def test_fixed_threshold_is_used():
    classifier = hx.GainClassifier(DecisionTreeRegressor(), threshold=20).fit(X, GAINS)
    assert list(classifier.predict(X)) == list(GAINS > 20)


def test_train_fits_the_same_classifier():
    noisy = GAINS + np.random.default_rng(1).normal(0, 15, 400)
    classifier = create_classifier(4, random_state=0)
    answers = classifier.cross_fit(X, noisy, PROJECTS)
    for estimator in (classifier.estimator, create_classifier(4)):
        model = hx.train(FRAME.assign(gain=noisy), estimator)
        assert model.classifiers["inline"].threshold == classifier.threshold_
        assert list(model.predict(X)) == list(classifier.predict(X))
        assert hx.validation(model).loc["inline", "classifier"] == round(noisy[answers].sum())


@pytest.mark.parametrize(
    "create_estimator",
    [
        create_search,
        lambda: create_search().fit(X, GAINS, groups=PROJECTS),
        lambda: make_pipeline(StandardScaler(), create_classifier()),
        lambda: create_classifier(threshold=0.5),
        hx.GainClassifier,
    ],
    ids=["search", "fitted_search", "pipeline", "threshold", "default"],
)
def test_train_unwraps_a_gain_classifier(create_estimator):
    hx.train(FRAME, create_estimator()).save("model.json")
    assert list(hx.Model.load("model.json").predict(X)) == list(GAINS > 0)


def test_train_keeps_the_parameters_of_a_fitted_search():
    search = create_search().fit(X, np.where(X["size"] < 3, 5.0, -5.0), groups=PROJECTS)
    assert hx.train(FRAME, search).classifiers["inline"].estimator.max_depth == 1


def test_search_inside_gets_weights_and_groups():
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2]}, cv=GroupKFold(2))
    assert list(hx.train(FRAME, search).predict(X)) == list(GAINS > 0)
