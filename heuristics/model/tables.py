"""Groups the rows of a table of branch points into questions, and predicts a whole table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heuristics.decisions.decision import CHAIN_POSITION_FEATURE, FILE_WIDE_FEATURE, OPTION_PREFIX
from heuristics.errors import HeuristicsError
from heuristics.model.classifier import EstimatorPredictor
lazy from heuristics.model.model import Model

QUESTION_KEY = ("project", "module", "kind", "site", "option", "against")
_CHAIN_KEY = ("project", "module", "function", "site", "against")


def get_file_wide_mask(table: pd.DataFrame) -> NDArray[np.bool]:
    return (
        convert_to_floats(table, FILE_WIDE_FEATURE) == 1 if FILE_WIDE_FEATURE in table else np.zeros(len(table), bool)
    )


def compute_question_ids(table: pd.DataFrame) -> NDArray[Any]:
    """Return, for each row, the position of the first row of its question.

    A file-wide question has one row per function. Any other row is a question by itself.
    """
    positions, is_file_wide = np.arange(len(table)), get_file_wide_mask(table)
    if is_file_wide.any():
        columns = [name for name in QUESTION_KEY if name in table]
        rows = table.filter([*columns, "function"])[is_file_wide]
        # Concatenated runs can repeat a key, so the Nth row of a function belongs to the Nth measurement.
        key_ids = rows.groupby(columns, dropna=False).ngroup().to_numpy()
        repetitions = rows.groupby([key_ids, "function"], dropna=False).cumcount().to_numpy()
        positions[is_file_wide] = pd.Series(positions[is_file_wide]).groupby([key_ids, repetitions]).transform("first")
    return positions


def keep_best_in_chains(table: pd.DataFrame, answers: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.bool]:
    """Return `answers`, with only the highest-scoring yes left in each chain whose options are ranked."""
    if not {CHAIN_POSITION_FEATURE, "site"} <= set(table):
        return answers
    is_ranked = answers & table[CHAIN_POSITION_FEATURE].notna().to_numpy()
    rows = table.filter(_CHAIN_KEY).reset_index(drop=True).assign(score=scores)[is_ranked]
    is_beaten = rows.sort_values("score", ascending=False, kind="stable").duplicated(rows.columns[:-1])
    return answers & ~is_beaten.reindex(range(len(table)), fill_value=False).to_numpy(bool)


def sum_by_question(values: NDArray[Any], questions: NDArray[Any]) -> NDArray[Any]:
    """Return, for each row, the sum of `values` over its question."""
    return np.asarray(np.bincount(questions, values)[questions])


def convert_to_floats(table: pd.DataFrame, column: Any) -> NDArray[Any]:
    """Return `column` as floats, with NaN for a missing value."""
    try:
        values: NDArray[Any] = table[column].to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        raise HeuristicsError(f"the column {column!r} is not numeric: convert it, or drop it") from None
    if np.isinf(values).any():
        raise HeuristicsError(f"the column {column!r} contains an infinity: use NaN for a missing value")
    return values


def predict_table(model: Model, table: pd.DataFrame, kind: str | None) -> pd.Series:
    """Implement `Model.predict`."""
    if not isinstance(table, pd.DataFrame):
        raise HeuristicsError(f"table must be a DataFrame with the features' names, not {type(table).__name__}")
    kind_names = ", ".join(model.classifiers)
    if kind is not None and kind not in model.classifiers:
        raise HeuristicsError(f"the model has no classifier for kind={kind!r}: choose from {kind_names}")
    if "kind" in table:
        kinds = table["kind"].to_numpy()
        if kind is not None and (kinds != kind).any():
            raise HeuristicsError(f"table has rows of other kinds than {kind!r}: select its rows, or omit kind")
    elif kind is not None or len(model.classifiers) == 1:
        kinds = np.full(len(table), kind or kind_names)
    else:
        raise HeuristicsError(f"table has no column 'kind': pass kind, one of {kind_names}")
    answers = np.zeros(len(table), bool)
    for name in filter(model.is_enabled_for, model.classifiers):
        if (mask := kinds == name).any():
            answers[mask] = _predict_kind(model, name, table[mask])
    return pd.Series(answers, table.index, name="answer")


def _predict_kind(model: Model, kind: str, table: pd.DataFrame) -> NDArray[np.bool]:
    """Answer the rows of one kind as `ModelPolicy` does."""
    classifier = model.classifiers[kind]
    is_supported = np.ones(len(table), bool)
    for name in map(str, table):
        if name.startswith(OPTION_PREFIX) and not classifier.is_trained_on_option({name: 1}):
            is_supported &= table[name].isna().to_numpy()
    if classifier.predictor is None:
        return is_supported
    if not table.columns.isin(classifier.features).any():
        raise HeuristicsError(f"table has none of the features of {kind!r}, such as {classifier.features[:3]}")
    features = table.reindex(columns=classifier.features)
    rows = np.column_stack([convert_to_floats(features, name) for name in classifier.features])
    is_file_wide, answers = get_file_wide_mask(table), np.zeros(len(table), bool)
    if not is_file_wide.all():
        if isinstance(classifier.predictor, EstimatorPredictor):
            scores = classifier.predictor.predict_rows(rows[~is_file_wide])
        else:
            scores = _run_predictor(model, kind, "score", rows[~is_file_wide])
        answers[~is_file_wide] = keep_best_in_chains(table[~is_file_wide], scores > classifier.threshold, scores)
    if is_file_wide.any() and classifier.gain_predictor:
        if not {"module", "function", "site"} <= set(table):
            raise HeuristicsError(
                f"a file-wide question of {kind!r} is answered from its functions' rows, not from their sum: "
                "use model.predict(dataset.frame).loc[dataset.data.index]"
            )
        gains = _run_predictor(model, kind, "gain", rows[is_file_wide])
        answers[is_file_wide] = sum_by_question(gains, compute_question_ids(table[is_file_wide])) > 0
    return answers & is_supported


def _run_predictor(model: Model, kind: str, role: str, rows: NDArray[Any]) -> NDArray[Any]:
    function = model._functions[kind, role]
    return np.array([function(row.tolist()) for row in rows])
