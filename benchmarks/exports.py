"""Measure how often each export format agrees with scikit-learn on real branch points, and the prediction latency."""

import argparse
import sys
import tempfile
import timeit
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import heuristics as hx
from exported import SUFFIXES, run_export
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.learning.gain_classifier import create_default_estimator
from heuristics.learning.sklearn_conversion import to_predictor
from heuristics.learning.sklearn_preprocessing import accepts_missing
from heuristics.model.classifier import Classifier

ESTIMATORS = {
    "decision tree": DecisionTreeClassifier(max_depth=8),
    "random forest": RandomForestClassifier(20, max_depth=10),
    "gradient boosting": GradientBoostingClassifier(n_estimators=30, max_features="sqrt"),
    "histogram boosting": create_default_estimator(),
    "scaled logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "imputed MLP": make_pipeline(
        SimpleImputer(add_indicator=True), StandardScaler(), MLPClassifier((32, 16), "tanh", early_stopping=True)
    ),
}
MIN_SPEEDUP = 10


def sample_rows(points: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Return up to `row_count` random rows of each kind."""
    return points.sample(frac=1, random_state=0).groupby("kind", observed=True).head(row_count)


def train_model(points: pd.DataFrame, estimator: Any) -> hx.Model:
    """Train a model that uses every fitted classifier, since a constant would agree trivially."""
    model = hx.train(points, estimator)
    classifiers = {
        kind: classifier._replace(predictor=to_predictor(classifier.estimator), constant=None)
        for kind, classifier in model.classifiers.items()
        if classifier.estimator is not None
    }
    return hx.Model(model.target, model.level, classifiers)


def build_feature_matrix(classifier: Classifier, table: pd.DataFrame) -> pd.DataFrame:
    rows = table[list(classifier.features)].astype(float)
    return rows if accepts_missing(classifier.estimator) else rows.fillna(0)


def count_agreements(model: hx.Model, export_format: str, points: pd.DataFrame) -> dict[str, int]:
    """Compare answers with scikit-learn's, and gains with `Model.predict_gain` exactly: a model keeps no regressor."""
    tables = {
        kind: points.loc[points["kind"] == kind, list(classifier.features)].astype(float)
        for kind, classifier in model.classifiers.items()
    }
    with tempfile.TemporaryDirectory() as directory:
        results = run_export(
            export_format,
            hx.export(model, export_format, Path(directory, "model" + SUFFIXES[export_format]))[0],
            tables,
        )
    counts = dict.fromkeys(("rows", "yeses", "same answer", "same gain"), 0)
    for kind, table in tables.items():
        classifier = model.classifiers[kind]
        answers = (
            classifier.estimator.predict_proba(build_feature_matrix(classifier, table))[:, 1] > classifier.threshold
        )
        gains = [model.predict_gain(kind, dict(zip(classifier.features, row, strict=True))) for row in table.to_numpy()]
        counts["rows"] += len(table)
        counts["yeses"] += answers.sum()
        counts["same answer"] += (results[kind].answers == answers).sum()
        counts["same gain"] += (results[kind].gains == gains).sum()
    return counts


def measure_latency(model: hx.Model, points: pd.DataFrame) -> dict[str, float]:
    """Return the microseconds per row for the most frequent kind: the minimum over interleaved rounds."""
    kind = max(model.classifiers, key=lambda kind: (points["kind"] == kind).sum())
    classifier, table = model.classifiers[kind], sample_rows(points[points["kind"] == kind], 50)
    records = table[list(classifier.features)].astype(float).to_dict("records")
    rows = build_feature_matrix(classifier, table).to_numpy()[:, None]
    calls = (
        lambda: [model.answer(kind, record) for record in records],
        lambda: [classifier.estimator.predict(row) for row in rows],
    )
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(7)]
    model_latency, sklearn_latency = np.min(rounds, axis=0) / len(rows) * 1e6
    return {"Model.answer": model_latency, "predict": sklearn_latency, "times faster": sklearn_latency / model_latency}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument(
        "parquet", nargs="?", type=Path, default=DATASET_DIRECTORY / "x86_64.parquet", help="the file of branch points"
    )
    parser.add_argument("--train-rows", type=int, default=5000, help="training rows for each kind")
    parser.add_argument("--onnx-rows", type=int, default=2000, help="rows of each kind for ONNX's slow evaluator")
    options = parser.parse_args()
    if not options.parquet.is_file():
        parser.error(f"{options.parquet} is not a file: name a run's branch_points.parquet")
    points = pd.read_parquet(options.parquet)
    counts, times = {}, {}
    for name, estimator in ESTIMATORS.items():
        model = train_model(sample_rows(points, options.train_rows), estimator)
        for export_format in SUFFIXES:
            test_points = sample_rows(points, options.onnx_rows) if export_format == "onnx" else points
            counts[export_format, name] = count_agreements(model, export_format, test_points)
        times[name] = measure_latency(model, points)

    agreement, speed = pd.DataFrame(counts).T.sort_index(), pd.DataFrame(times).T
    totals = agreement.groupby(level=0).sum()
    print(agreement.to_string(), totals.to_string(), sep="\n\n")
    print(f"\nMicroseconds for one row:\n{speed.round(1).to_string()}")
    if not totals[["same answer", "same gain"]].eq(totals["rows"], axis="index").all(axis=None):
        sys.exit("an export disagrees")
    if speed["times faster"].min() < MIN_SPEEDUP:
        sys.exit(f"Model.answer is not always {MIN_SPEEDUP} times faster")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # An array is faster than a DataFrame.
    with threadpool_limits(1):  # Threads only slow scikit-learn down on a single row.
        main()
