"""A pipeline from `hx.train` is saved, and `heuristics cc` then decides as the scikit-learn estimator does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import heuristics as hx
from harness import LIBRARY, compile_with_clang, compile_with_policy, create_constant_model, run_launcher, write_file
from heuristics.model.classifier import EstimatorPredictor
from heuristics.model.policy import ModelPolicy

MLP_OPTIONS = {"hidden_layer_sizes": (4, 3), "learning_rate_init": 0.05, "max_iter": 60}
IMPUTER = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
ESTIMATORS = {
    "imputed_mlp": make_pipeline(IMPUTER, MLPClassifier(activation="tanh", **MLP_OPTIONS)),
    "selected_mlp": make_pipeline(
        make_column_transformer((IMPUTER, make_column_selector("growth"))), MLPRegressor(**MLP_OPTIONS)
    ),
    "search": GridSearchCV(
        make_pipeline(make_column_transformer(("passthrough", ["growth"])), DecisionTreeClassifier()),
        {"decisiontreeclassifier__max_depth": [1, 2]},
        cv=2,
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_launcher_decides_as_the_estimator_does(name):
    points = pd.DataFrame({"growth": np.arange(-50.0, 50), "callee_blocks": [1, 2, 3, np.nan] * 25})
    points = points.assign(gain=0.5 - points["growth"], project=np.arange(100) % 3, module="m", function="f")
    points = points.assign(kind="inline", target="x86_64", level="-Oz", llvm="22")
    classifier = hx.train(points, ESTIMATORS[name]).classifiers["inline"]
    assert classifier.constant is None
    # The objective is not size, so that `cc` keeps its object even if clang's is smaller.
    hx.Model("x86_64", "-Oz", {"inline": classifier}, {"objective": "time"}).save("model.json")
    source = write_file("x.c", LIBRARY)
    object_code, stderr = run_launcher(["--model", "model.json"], "-Oz", source)

    reference = hx.Model(
        "x86_64", "-Oz", {"inline": classifier._replace(predictor=EstimatorPredictor(classifier.estimator))}
    )
    expected, always_yes = (
        compile_with_policy(source, ModelPolicy(model), ["inline"])
        for model in (reference, create_constant_model("inline"))
    )
    assert expected.yeses and expected.yeses != always_yes.yeses
    assert (object_code, stderr) == (expected.data, "")
    assert object_code != compile_with_clang("-Oz", source)
