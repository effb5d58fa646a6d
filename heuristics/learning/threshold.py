"""Chooses a classifier's threshold from its out-of-fold scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from heuristics.learning.sample_weights import TrainingSet, fit_weighted
from heuristics.learning.sklearn_conversion import Array

_SMOOTHING_BANDWIDTH = 0.2  # In standard deviations of the scores.

type Splits = Sequence[tuple[Array, Array]]
"""The indexes of the training rows and of the held-out rows of each fold."""


def score_out_of_fold(estimator: Any, data: TrainingSet, splits: Splits, seed: int) -> Array:
    """Score each fold's held-out rows with `estimator` fitted to its training rows.

    Where those are too little to learn from, the score is infinite, so the better constant applies at any threshold.
    """
    scores = np.full(len(data.rows), -np.inf)
    for train, held_out in splits:
        if (train_set := data.select_rows(train)).is_classifiable and len(held_out):
            scores[held_out] = fit_weighted(estimator, train_set, seed).predict_rows(data.rows[held_out])
        elif train_set.gains @ train_set.weights > 0:
            scores[held_out] = np.inf
    return scores


def choose_threshold(scores: Array, gains: Array, splits: Splits, default: float) -> tuple[float, Array]:
    """Return the threshold with the highest gain, and each fold's answers at the best threshold of the other folds.

    Evaluating a threshold on the rows that selected it would let noise beat the constants. The gain is smoothed over
    nearby thresholds, so that a broad optimum wins over a narrow spike.
    """
    folds = [held_out for _, held_out in splits]
    is_finite = np.isfinite(scores)
    if not (weights := abs(gains[is_finite])).any():
        return default, scores > default
    quantiles = np.quantile(scores[is_finite], np.linspace(0, 1, 201), weights=weights, method="inverted_cdf")
    bandwidth = _SMOOTHING_BANDWIDTH * np.std(quantiles[1:-1]) or 1.0
    candidates = np.linspace(quantiles[1] - bandwidth, quantiles[-2] + bandwidth, 200)
    totals = np.array([[gains[fold] @ np.tanh((scores[fold] - x) / bandwidth) for x in candidates] for fold in folds])
    answers = np.zeros(len(scores), bool)
    for index, fold in enumerate(folds):
        answers[fold] = scores[fold] > candidates[np.delete(totals, index, axis=0).sum(axis=0).argmax()]
    return float(candidates[totals.sum(axis=0).argmax()]), answers
