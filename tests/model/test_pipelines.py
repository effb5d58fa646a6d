"""MLPs, imputers, column selections and fitted searches agree with scikit-learn in Python, native code and exports."""

import json
import math
from array import array
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone, is_regressor
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import heuristics as hx
from exported import STRICT_FLAGS, SUFFIXES, run_export
from harness import get_output, get_target_flags
from heuristics.learning.sklearn_conversion import to_predictor
from heuristics.learning.sklearn_preprocessing import accepts_missing
from heuristics.model.classifier import Classifier
from heuristics.model.inputs import PredictorInput
from heuristics.model.layers import ACTIVATIONS, Layer
from heuristics.model.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore:Skipping features", "ignore::sklearn.exceptions.ConvergenceWarning")

# Two names collide with those that the rules generate, and one needs quotes.
FEATURES = ["calls", "size", "size_is_missing", "layer1_unit1", "never set"]
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(200, 5)) * [1, 10, 0.1, 3, 1]
GAINS = VALUES[:, 0] + VALUES[:, 1] / 10 + RANDOM.normal(size=200) / 2
TRAINING_TABLE = pd.DataFrame(VALUES, columns=FEATURES).mask(RANDOM.random(VALUES.shape) < [0.2, 0.2, 0, 0, 1])
TEST_TABLE = pd.DataFrame(np.vstack([VALUES, VALUES[:20] * 100]), columns=FEATURES).mask(RANDOM.random((220, 5)) < 0.2)
THRESHOLD = 0.43
TOLERANCE = {"rtol": 1e-9, "atol": 1e-9}


def create_mlp(mlp_class=MLPClassifier, sizes=(5, 3), activation="relu"):
    return mlp_class(
        hidden_layer_sizes=sizes, activation=activation, learning_rate_init=0.05, max_iter=20, random_state=1
    )


ZERO_FILLED_ESTIMATORS = {
    **{f"{name}_classifier": create_mlp(activation=name) for name in ACTIVATIONS},
    **{f"{name}_regressor": create_mlp(MLPRegressor, (4,), name) for name in ACTIVATIONS},
    "no_hidden_layer": create_mlp(MLPRegressor, ()),
    "deep": make_pipeline(StandardScaler(), create_mlp(MLPRegressor, (6, 5, 4, 1, 3), "tanh")),
    "k_best": make_pipeline(VarianceThreshold(), SelectKBest(k=2), LogisticRegression()),
    "by_name": make_pipeline(make_column_transformer((StandardScaler(), ["size", "calls"])), Ridge()),
    "passthrough_first": make_pipeline("passthrough", make_column_transformer(("passthrough", ["calls"])), Ridge()),
    "search_in_pipeline": make_pipeline(MinMaxScaler(), RandomizedSearchCV(Ridge(), {"alpha": [1, 9]}, n_iter=2, cv=2)),
}
NAN_ESTIMATORS = {
    **{
        strategy: make_pipeline(SimpleImputer(strategy=strategy), Ridge())
        for strategy in ("mean", "median", "most_frequent")
    },
    "constant": make_pipeline(SimpleImputer(strategy="constant", fill_value=-7), Ridge()),
    "keep_empty": make_pipeline(SimpleImputer(keep_empty_features=True, add_indicator=True), create_mlp()),
    "indicators": make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), create_mlp(activation="tanh")),
    "scaled_twice": make_pipeline(
        make_column_transformer((MinMaxScaler(), slice(0, 4))),
        SimpleImputer(add_indicator=True),
        RobustScaler(),
        DecisionTreeRegressor(max_depth=6, random_state=0),
    ),
    "every_selection": make_pipeline(
        ColumnTransformer(
            [
                ("name", make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["size", "calls"]),
                ("index", make_pipeline(MinMaxScaler(), SimpleImputer(strategy="median")), [1, -3]),
                ("mask", "drop", [False, False, False, True, False]),
                ("selector", make_pipeline(SimpleImputer(), MaxAbsScaler()), make_column_selector("^size")),
                ("empty", StandardScaler(), []),
            ],
            remainder=SimpleImputer(strategy="constant", keep_empty_features=True),
            transformer_weights={"index": 3},
        ),
        create_mlp(MLPRegressor, activation="logistic"),
    ),
    "partly_imputed_trees": make_pipeline(
        make_column_transformer((SimpleImputer(), ["size"]), ("drop", ["never set"]), remainder="passthrough"),
        HistGradientBoostingRegressor(max_iter=5, learning_rate=0.5),
    ),
    "selected_tree": make_pipeline(
        make_column_transformer(("passthrough", [1, 0])), DecisionTreeClassifier(max_depth=4, random_state=0)
    ),
    "search_around_pipeline": GridSearchCV(
        make_pipeline(SimpleImputer(), LogisticRegression()), {"simpleimputer__add_indicator": [False, True]}, cv=2
    ),
    "halving_search": HalvingGridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [2, 4]}, cv=2),
}
ESTIMATORS = ZERO_FILLED_ESTIMATORS | NAN_ESTIMATORS


def create_classifier(predictor):
    return Classifier(tuple(FEATURES), predictor, THRESHOLD, predictor._replace(logistic=False))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A model that was loaded from a file, with one kind per estimator, and scikit-learn's scores for each kind."""
    classifiers, scores = {}, {}
    for kind, template in ESTIMATORS.items():
        train, test = (table if kind in NAN_ESTIMATORS else table.fillna(0) for table in (TRAINING_TABLE, TEST_TABLE))
        estimator = clone(template).fit(train, GAINS if is_regressor(template) else GAINS > 0)
        classifiers[kind] = create_classifier(to_predictor(estimator))
        scores[kind] = estimator.predict(test) if is_regressor(template) else estimator.predict_proba(test)[:, 1]
    path = tmp_path_factory.mktemp("pipelines") / "model.json"
    hx.Model("x86_64", "-Oz", classifiers).save(path)
    return hx.Model.load(path), scores


@pytest.fixture(scope="module", params=SUFFIXES)
def exported(request, reference, tmp_path_factory):
    out, *_ = hx.export(reference[0], request.param, tmp_path_factory.mktemp("out") / f"m{SUFFIXES[request.param]}")
    return request.param, run_export(request.param, out, dict.fromkeys(ESTIMATORS, TEST_TABLE))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_native_scores_match_python_and_scikit_learn(kind, reference, capsys):
    model, expected = reference
    scores = [model.score(kind, row) for row in TEST_TABLE.to_dict("records")]
    assert capsys.readouterr().err == ""  # No warning that the model runs in Python.
    assert scores == list(map(model.classifiers[kind].predictor.predict_row, TEST_TABLE.to_numpy().tolist()))
    np.testing.assert_allclose(scores, expected[kind], **TOLERANCE)
    assert accepts_missing(ESTIMATORS[kind]) == (kind in NAN_ESTIMATORS)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_exports_match_scikit_learn(kind, reference, exported):
    (model, expected), (format, results) = reference, exported
    answers, sums = results[kind]
    assert 0.05 < np.mean(expected[kind] > THRESHOLD) < 0.95
    assert answers.tolist() == (expected[kind] > THRESHOLD).tolist()
    predictor = model.classifiers[kind].predictor
    np.testing.assert_allclose(expit(sums) if predictor.logistic else sums, expected[kind], **TOLERANCE)
    if format in ("c", "llvm") or not predictor.layers:
        assert sums.tolist() == [model.predict_gain(kind, row) for row in TEST_TABLE.to_dict("records")]


@pytest.mark.parametrize(("format", "flags"), [("c", ("-xc++", "-std=c++11")), ("llvm", ("-Wno-override-module",))])
def test_export_for_a_target_without_an_fpu_calls_only_compiler_builtins(format, flags, reference):
    kinds = ("relu_regressor", "indicators", "every_selection")
    model = hx.Model("x86_64", "-Oz", {kind: reference[0].classifiers[kind] for kind in kinds})
    path, *_ = hx.export(model, format, f"model{SUFFIXES[format]}")
    get_output("clang", *get_target_flags("thumbv6m-none-eabi"), "-O2", *STRICT_FLAGS, *flags, "-c", path)
    symbols = get_output("llvm-nm", "--undefined-only", "--just-symbol-name", "model.o").split()
    assert "__aeabi_dmul" in symbols and all(symbol.startswith("__aeabi_") for symbol in symbols)


def test_missing_value_that_no_imputer_covers_is_read_as_zero():
    transformer = make_column_transformer((SimpleImputer(), ["calls"]), (StandardScaler(), ["layer1_unit1"]))
    estimator = make_pipeline(transformer, Ridge()).fit(TRAINING_TABLE, GAINS)
    scores = list(map(to_predictor(estimator).predict_row, TEST_TABLE.to_numpy().tolist()))
    np.testing.assert_allclose(scores, estimator.predict(TEST_TABLE.fillna({"layer1_unit1": 0})), **TOLERANCE)


@pytest.mark.parametrize(("activation", "function"), [("tanh", np.tanh), ("logistic", expit)])
def test_activation_is_accurate_without_libm(activation, function):
    magnitudes = np.concatenate([np.linspace(0, 45, 2000), np.logspace(-300, 300, 61), [math.inf]])
    values, layer = np.concatenate([magnitudes, -magnitudes]), Layer(array("d", [1]), array("d", [0]), activation)
    results = [layer.transform_row([value])[0] for value in values.tolist()]
    np.testing.assert_allclose(results, function(values), rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("kind", "expected"), [("halving_search", 1), ("no_hidden_layer", 1), ("mean", 2), ("relu_regressor", 2)]
)
def test_file_has_the_earliest_format_that_can_store_it(kind, expected, reference):
    classifier = reference[0].classifiers[kind]
    for variant in (classifier._replace(gain_predictor=None), classifier._replace(predictor=None, constant=True)):
        hx.Model("x86_64", "-Oz", {"first": Classifier(constant=False), kind: variant}).save("model.json")
        assert json.loads(Path("model.json").read_text())["format"] == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": (PredictorInput(5),)}, r"feature index outside range\(5\)"),
        ({"inputs": (PredictorInput(-1),)}, "feature index outside"),
        ({"inputs": (PredictorInput(0, fill_value=math.inf),)}, "'fill_value' is not a finite number"),
        ({"inputs": (PredictorInput(0),), "weights": (1.0,) * 5}, "'weights' has 5 values, expected 1"),
        ({"inputs": (PredictorInput(0),), "scaling": (("add", (1.0,) * 5),)}, "'operands' has 5 values, expected 1"),
        ({"layers": (Layer(array("d", [1] * 4), array("d", [0]), "relu"),)}, "4 weights, expected 5"),
        ({"layers": (Layer(array("d"), array("d"), "relu"),)}, "no units"),
        ({"layers": (Layer(array("d", [1] * 5), array("d", [math.nan]), "relu"),)}, "not finite"),
        ({"layers": (Layer(array("d", [1] * 5), array("d", [0]), "gelu"),)}, "'gelu' is unknown"),
        ({"layers": (Layer(array("d", [1]) * 350_000, array("d", [0]) * 70_000, "relu"),)}, "more than 65536"),
    ],
)
def test_invalid_inputs_and_layers_are_rejected_on_load(changes, message):
    hx.Model("x86_64", "-Oz", {"inline": create_classifier(Predictor(5, **changes))}).save("model.json")
    with pytest.raises(hx.HeuristicsError, match=rf"\Acannot load the model model.json: .*{message}.*\Z"):
        hx.Model.load("model.json")
