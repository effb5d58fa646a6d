"""Fits the predictors of gain, by whose sum over a file's functions a model decides a file-wide option."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from heuristics.decisions.decision import OPTION_PREFIX
from heuristics.learning.sample_weights import TrainingSet, fit_weighted
from heuristics.learning.sklearn_conversion import Array, to_predictor
from heuristics.model.classifier import EstimatorPredictor
from heuristics.model.predictor import Predictor
from heuristics.model.tables import sum_by_question

type Fitter = Callable[[TrainingSet, int], EstimatorPredictor]


def fit_boosted_trees(data: TrainingSet, seed: int) -> EstimatorPredictor:
    leaf_size = max(len(data.rows) // 150, 10)  # Large, because single gains are noisy and only their sums are used.
    regressor = HistGradientBoostingRegressor(
        max_iter=40, learning_rate=0.2, max_leaf_nodes=24, min_samples_leaf=leaf_size, early_stopping=False
    )
    return fit_weighted(regressor, data, seed)


def fit_gain_predictor(data: TrainingSet, seed: int, fit: Fitter = fit_boosted_trees) -> Predictor:
    """Fit a regressor to the gains of `data`. If they are too few or all equal, predict their weighted mean."""
    if data.is_large_enough and np.ptp(data.gains) > 0:
        return to_predictor(fit(data, seed).estimator)
    return Predictor(data.rows.shape[1], bias=float(np.average(data.gains, weights=data.weights)))


def select_file_wide_fitter(
    data: TrainingSet, names: Iterable[str], questions: Array, folds: Sequence[Array], seed: int
) -> tuple[Fitter, Array]:
    """Return the fitter whose answers gain most on the held-out `folds` of the file-wide `data`, and those answers.

    One answer per option often wins, since each question is a single noisy label however many rows it has.
    """
    is_option = np.array([name.startswith(OPTION_PREFIX) for name in names], bool)

    def fit_option_medians(subset: TrainingSet, seed: int) -> EstimatorPredictor:
        """Predict for each option the median, over the projects, of its mean gain in a function."""
        rows = np.where(is_option & (subset.rows > 0), 1.0, 0.0)
        options, option_indexes = np.unique(rows, axis=0, return_inverse=True)
        means = pd.Series(subset.gains).groupby([option_indexes, subset.projects], dropna=False).mean()
        medians = means.groupby(level=0).median()
        options = np.vstack([options, np.where(is_option & (options == 0), np.nan, options)])  # Absent, or 0.
        return EstimatorPredictor(DecisionTreeRegressor(random_state=seed).fit(options, np.tile(medians, 2)))

    def answer_out_of_fold(fit: Fitter) -> Array:
        estimates = np.zeros(len(data.rows))
        for fold in (fold for fold in folds if fold.any() and not fold.all()):
            estimates[fold] = fit(data.select_rows(~fold), seed).predict_rows(data.rows[fold])
        return np.asarray(sum_by_question(estimates, questions) > 0)

    results = [(fit, answer_out_of_fold(fit)) for fit in (fit_boosted_trees, fit_option_medians)]
    return max(results, key=lambda result: (data.gains * data.weights)[result[1]].sum())
