"""The public training functions: `train`, `refine` and `validation`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from heuristics.inputs.loader import Inputs
from heuristics.learning.dataset import TrainingData, apply_size_weight, read_branch_points
from heuristics.learning.fit import fit_model
from heuristics.model.model import Model
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.views.model_summary import build_validation_table
lazy from heuristics.exploring.search import search


@hide_interrupt_traceback()
def train(
    branch_points: TrainingData, estimator: Any = None, *, seed: int = 0, size_weight: float | None = None
) -> Model:
    """Train a model with one classifier per decision kind.

    Each is a `GainClassifier` that is cross-validated on held-out projects. Unless it beats both "always yes" and
    "always no", with no project counting more than the median one, it is replaced by the constant that gains more.

    Parameters
    ----------
    branch_points : DataFrame, Dataset, Run, str, path-like, or an iterable of these
        Tables of branch points, runs, run directories, Parquet files or the names of shipped datasets. All must have
        the same target, level and objective.
    estimator : object, optional
        An estimator with `fit` and `predict`, which is copied for each kind. The default is histogram gradient
        boosting, or extremely randomised trees with a size weight. A `GainClassifier` keeps its parameters, except
        `cv`. A search over one contributes its best parameters if it is fitted, and is otherwise run for each kind. The
        manual's page on exports lists the estimators that can be saved.
    seed : int, default 0
        The seed for resampling, and for each `random_state` of `estimator` that is unset.
    size_weight : float, optional
        For an objective other than size, the model minimises percent of cost plus `size_weight` times percent of
        bytes. One table serves any weight. The default is the weight of the search.

    Returns
    -------
    Model
        The trained model. `validation` reports its cross-validation results.
    """
    return fit_model(apply_size_weight(read_branch_points(branch_points), size_weight), estimator, seed=seed)


def refine(
    branch_points: TrainingData,
    inputs: Inputs,
    estimator: Any = None,
    *,
    rounds: int = 1,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Train a model, then repeatedly label the decisions on its own trajectory and retrain (dataset aggregation).

    A model's earlier decisions change the sites that it meets later, and a search that starts from LLVM's decisions
    never visits those.

    Parameters
    ----------
    branch_points : DataFrame, Dataset, Run, str, path-like, or an iterable of these
        The initial training data, as for `train`.
    inputs : Inputs
        The programs to search in each round, as for `search`.
    estimator : object, optional
        The estimator to fit, as for `train`.
    rounds : int, default 1
        The number of times to search and retrain.
    out : str or path-like, optional
        A directory in which round N is stored as the run `round-N`.
    seed : int, default 0
        The seed for both training and search.
    **settings
        Keyword arguments for `search`. By default, `decisions` are the model's kinds and `strategy` is `"each"`.

    Returns
    -------
    Model
        The model trained on the initial branch points and those of all rounds.
    """
    table = read_branch_points(branch_points)
    model = train(table, estimator, seed=seed, size_weight=settings.get("size_weight"))
    settings = {"size_weight": model.size_weight} | settings if model.size_weight else settings
    settings = {"decisions": list(model.classifiers), "strategy": "each"} | settings
    for round_number in range(1, rounds + 1):
        run = search(inputs, Path(out, f"round-{round_number}") if out else None, start=model, seed=seed, **settings)
        table = read_branch_points([table, run])
        model = train(table, estimator, seed=seed, size_weight=settings.get("size_weight"))
    return model


def validation(model: Model) -> pd.DataFrame:
    """Report the cross-validation results that were recorded when a model was trained.

    Parameters
    ----------
    model : Model
        A trained or loaded model.

    Returns
    -------
    DataFrame
        One row per decision kind. `rows` is the number of branch points, and `questions` counts a file-wide
        question's rows once. `classifier`, `always_yes`, `always_no` and `best_possible` are total gains on held-out
        questions, and `accuracy` is the classifier's. `grouped_by` is the unit that was held out, and `used` says
        whether the model has the classifier or a constant. `classifier_low` to `classifier_high`, and `always_yes_low`
        to `always_yes_high`, are 95% bootstrap intervals over that unit; they are NaN if the model recorded none.
    """
    return build_validation_table(model)
