"""Training learns a synthetic rule, optimises gain instead of accuracy, and uses a constant if there is no rule."""

import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from heuristics.errors import HeuristicsError
from heuristics.learning.fit import fit_model
from heuristics.learning.train import validation
from heuristics.model.model import Model

pytestmark = pytest.mark.slow

TREE = DecisionTreeClassifier(max_depth=3)
SMALL, LARGE = {"size": 1, "calls": 2}, {"size": 9, "calls": 2}


@pytest.fixture(autouse=True)
def _shared_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


def create_points(count=400, seed=0, **columns):
    """Return branch points at which yes saves 10 bytes where size is below 3, and costs 6 elsewhere."""
    random = np.random.default_rng(seed)
    site, size = np.arange(count), random.integers(10, size=count)
    names = {"project": site % 4, "module": site % 3, "function": site % 7, "site": site}
    frame = pd.DataFrame(names).astype(str).assign(kind="inline", target="x86_64", level="-Oz", llvm="22.1.0")
    calls = np.where(random.random(count) < 0.2, np.nan, random.integers(5, size=count))
    return frame.assign(size=size, calls=calls, gain=np.where(size < 3, 10.0, -6.0)).assign(**columns)


def get_report(model):
    return model.provenance["validation"]["inline"]


class CutoffEstimator:
    """An estimator that does not derive from scikit-learn."""

    def fit(self, rows, labels):
        assert not np.isnan(rows).any()
        self.largest = rows[labels == 1, 0].max()

    def predict(self, rows):
        return rows[:, 0] <= self.largest


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        TREE,
        DecisionTreeRegressor(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        KNeighborsClassifier(),
        CutoffEstimator(),
    ],
)
def test_synthetic_rule_is_learned(estimator):
    frame = create_points()
    model = pickle.loads(cloudpickle.dumps(fit_model(frame, estimator)))
    assert model.answer("inline", SMALL) and model.answer("inline", {"size": 0})
    assert not model.answer("inline", LARGE)
    assert model.predict_gain("inline", SMALL) == pytest.approx(10, abs=1)
    assert get_report(model)["best_possible"] == frame.gain.clip(lower=0).sum()
    assert get_report(model)["always_yes"] == frame.gain.sum()
    assert get_report(model)["classifier"] > 0.9 * get_report(model)["best_possible"]


def test_saved_model_matches_estimator_scores(tmp_path):
    frame = create_points(gain=lambda frame: frame.gain + np.random.default_rng(1).normal(0, 9, len(frame)))
    model = fit_model(frame)
    model.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path / "model.json")
    table = frame[list(loaded.classifiers["inline"].features)]
    scores = [loaded.score("inline", row) for row in table.to_dict("records")]
    np.testing.assert_allclose(scores, model.classifiers["inline"].estimator.predict_proba(table)[:, 1])
    assert (loaded.key, loaded.provenance) == (model.key, model.provenance)
    assert loaded.classifiers["inline"].estimator is None
    assert b"sklearn" not in cloudpickle.dumps(model)
    assert fit_model(frame).key == model.key != fit_model(frame, seed=1).key


def test_only_saving_fails_for_an_unknown_estimator(tmp_path):
    model = fit_model(create_points(), CutoffEstimator())
    assert model.key
    with pytest.raises(HeuristicsError, match="cannot be saved: CutoffEstimator"):
        model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("estimator", [TREE, make_pipeline(StandardScaler(), TREE), KNeighborsClassifier(25)])
def test_training_maximises_gain_instead_of_accuracy(estimator):
    frame = create_points(800).drop(columns="calls")
    is_majority = frame.index % 5 > 0
    frame["gain"] = np.where(frame["size"] < 3, np.where(is_majority, -1, 40), np.where(is_majority, 1, -40))
    model = fit_model(frame, estimator)
    assert model.answer("inline", SMALL) and not model.answer("inline", LARGE)
    assert get_report(model)["accuracy"] < 0.5


def test_large_project_does_not_dominate_training():
    huge = create_points(2000, project="huge", gain=lambda frame: np.where(frame["size"] < 3, -10, -6))
    model = fit_model(pd.concat([create_points(), huge]), TREE)
    assert model.answer("inline", SMALL)


@pytest.mark.parametrize(("mean", "used"), [(-3, "always no"), (3, "always yes")])
def test_noise_gives_a_constant(mean, used):
    model = fit_model(create_points(gain=np.random.default_rng(1).normal(mean, 6, 400)), TREE)
    assert get_report(model)["used"] == used
    assert model.answer("inline", SMALL) == model.is_enabled_for("inline") == (mean > 0)


def test_feature_that_identifies_the_project_fails_validation():
    frame = create_points(size=lambda frame: frame.project.astype(int), gain=lambda frame: frame["size"] % 2 * 9 - 5)
    assert get_report(fit_model(frame, TREE))["used"] == "always no"


@pytest.mark.parametrize(
    ("constant_column_count", "unit"), [(0, "project"), (1, "module"), (2, "function"), (3, "row")]
)
def test_validation_holds_out_the_coarsest_unit(constant_column_count, unit):
    frame = create_points(**dict.fromkeys(["project", "module", "function"][:constant_column_count], "constant"))
    assert get_report(fit_model(frame, TREE))["grouped_by"] == unit


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 11, 30])
@pytest.mark.parametrize(
    ("gain_pattern", "yes_counts"),
    [([5], {1, 2, 11, 30}), ([0], set()), ([-5], set()), ([-5, 1], set()), ([9, *[0] * 29], {1, 2, 11, 30})],
    ids=["positive", "zero", "negative", "alternating", "single_positive"],
)
def test_tiny_and_single_class_kinds_get_a_constant(count, gain_pattern, yes_counts):
    gains = np.resize(gain_pattern, count)
    fit_model(create_points(count, gain=gains), LogisticRegression()).save("model.json")
    model = Model.load("model.json")
    expected = count in yes_counts
    assert model.classifiers["inline"].constant is expected
    assert model.answer("inline", SMALL) is model.answer("inline", LARGE) is expected
    report = get_report(model)
    assert report["used"] == ("always yes" if expected else "always no")
    assert (report["rows"], report["always_yes"], report["best_possible"]) == (count, gains.sum(), gains.clip(0).sum())
    assert model.predict_gain("inline", SMALL) == pytest.approx(gains.mean(), abs=np.ptp(gains) + 1e-9)


def test_features_are_selected_per_kind():
    loops = create_points(kind="licm", depth=lambda frame: np.where(frame.project == "0", 1, np.nan)).drop(
        columns="calls"
    )
    featureless = create_points(kind="merge").drop(columns=["size", "calls"])
    model = fit_model(pd.concat([create_points(), loops, featureless]))
    features = {kind: classifier.features for kind, classifier in model.classifiers.items()}
    assert features == {"inline": ("size", "calls"), "licm": ("size", "depth"), "merge": ()}
    assert model.predict_gain("merge", {}) == pytest.approx(featureless.gain.mean(), abs=0.1)


def test_duplicate_and_failed_rows_are_ignored():
    model = fit_model(pd.concat([create_points(), create_points(), create_points(seed=1, gain=np.nan)]), TREE)
    assert model.key == fit_model(create_points(), TREE).key


@pytest.mark.parametrize(
    ("frame", "estimator", "message"),
    [
        (pd.DataFrame(), TREE, "no measured branch points"),
        (create_points(gain=np.nan), TREE, "no measured branch points"),
        (create_points().drop(columns="kind"), TREE, "lack the columns kind"),
        (pd.concat([create_points(), create_points(target="arm")]), TREE, "targets arm and x86_64"),
        (pd.concat([create_points(), create_points(level="-O2")]), TREE, "levels -O2 and -Oz"),
        (create_points(note="text"), TREE, "'note' is not numeric"),
        (create_points(size=np.inf), TREE, "'size' contains an infinity"),
        (create_points(), DecisionTreeClassifier, "fit and predict"),
        (create_points(), DecisionTreeClassifier(max_depth=-1), "max_depth"),
        (create_points(), GridSearchCV(TREE, {"max_depth": [-1]}), "inline: .*'max_depth' parameter"),
    ],
)
def test_invalid_input_is_rejected(frame, estimator, message):
    with pytest.raises(HeuristicsError, match=message):
        fit_model(frame, estimator)


def test_file_wide_decision_is_validated_by_the_sum_over_its_functions():
    # Each function's answer is easy to learn, but every file has a negative total gain.
    file_wide = create_points(2000, is_file_wide=1.0, site="allocator", option="basic", function=np.arange(2000))
    assert get_report(fit_model(file_wide, TREE))["used"] == "always no"
    assert get_report(fit_model(file_wide.drop(columns="is_file_wide"), TREE))["used"] == "classifier"


def test_small_table_is_fitted_single_threaded():
    threads = set()

    class ThreadCountingEstimator(CutoffEstimator):
        def fit(self, rows, labels):
            threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp")
            super().fit(rows, labels)

    with threadpool_limits(2, "openmp"):
        fit_model(create_points(), ThreadCountingEstimator())
    assert threads == {1}


def test_one_losing_fold_does_not_veto_always_yes():
    frame = create_points(size=1, calls=1, gain=lambda frame: np.where(frame.project == "0", -1.0, 5.0))
    assert get_report(fit_model(frame, TREE))["used"] == "always yes"


def test_constant_follows_the_reported_total():
    frame = create_points(size=1, calls=1, gain=lambda frame: np.where(frame.project == "0", 100.0, -5.0))
    assert get_report(fit_model(frame, TREE))["used"] == "always yes"
    assert get_report(fit_model(frame.assign(gain=-frame.gain), TREE))["used"] != "always yes"


def test_oracle_answers_once_for_a_file():
    frame = create_points(is_file_wide=1.0, site=lambda frame: frame.index // 12, function=lambda frame: frame.index)
    totals = frame.groupby(["project", "module", "site"]).gain.sum()
    pairs = pd.concat([frame, frame.assign(function=frame.function + 400, gain=-7.0)])
    report = get_report(fit_model(pairs, TREE))
    assert (report["rows"], report["questions"]) == (800, len(totals))
    assert report["best_possible"] == (totals - 7).clip(lower=0).sum()


def test_validation_interval_resamples_projects():
    """Of the resamples of four projects, 0.4% have four copies of the first, 5% three or more, and 32% none."""
    frame = create_points(gain=lambda frame: np.where(frame.project == "0", -1.0, 5.0))
    report = validation(fit_model(frame, TREE)).loc["inline"]
    assert (report["always_yes_low"], report["always_yes"], report["always_yes_high"]) == (200, 1400, 2000)
    assert report["classifier_low"] <= report["classifier"] <= report["classifier_high"]
    assert validation(fit_model(frame[:1], TREE))["always_yes_low"].isna().all()
