"""Compares a classifier's out-of-fold answers with the constants, and selects the best of them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from heuristics.decisions.decision import CHAIN_POSITION_FEATURE
from heuristics.learning.dataset import sum_gains
from heuristics.learning.sklearn_conversion import Array
from heuristics.model.tables import keep_best_in_chains
from heuristics.results.bootstrap import bootstrap_mean


def build_report(
    points: pd.DataFrame, questions: Array, answers: Array, scores: Array, weights: Array, groups: Array
) -> dict[str, Any]:
    """Total the gains of `answers`, of both constants and of an oracle. Each array has a value per row of `points`.

    The `balanced` totals apply `weights`, so that a large project counts no more than the median one. The intervals
    resample `groups`, and are None if there is only one. In a ranked chain, one yes counts: the classifier's with the
    highest of `scores`, the constant's first, and the oracle's best.
    """
    gains, first_rows = sum_gains(points, questions), np.unique(questions)
    answers, weights, groups = answers[first_rows], weights[first_rows], groups[first_rows]
    rows = points.iloc[first_rows]
    positions = rows.reindex(columns=[CHAIN_POSITION_FEATURE]).to_numpy(float)[:, 0]
    masks = {
        "classifier": keep_best_in_chains(rows, answers, scores[first_rows]),
        "always_yes": keep_best_in_chains(rows, np.ones(len(rows), bool), -positions),
        "always_no": np.zeros(len(rows), bool),
        "best_possible": keep_best_in_chains(rows, gains > 0, gains),
    }
    gains_by_policy = {name: np.where(mask, gains, 0) for name, mask in masks.items()}
    report: dict[str, Any] = {"rows": len(points), "questions": len(gains)}
    report |= {name: float(values.sum()) for name, values in gains_by_policy.items()}
    for name in ("classifier", "always_yes"):
        totals = np.bincount(groups, gains_by_policy[name])
        for suffix, bound in zip(("low", "high"), bootstrap_mean(totals), strict=True):
            report[f"{name}_{suffix}"] = None if math.isnan(bound) else bound * len(totals)
    balanced = {name: float((values * weights).sum()) for name, values in gains_by_policy.items()}
    return report | {"balanced": balanced, "accuracy": float(np.mean(answers == (gains > 0)))}


def select_policy(report: dict[str, Any], *, has_classifier: bool, is_additive: bool = True) -> str:
    """Return the classifier if it beats both constants in balanced gain, or else the constant with the higher total.

    Flips in one hot function all disturb its register allocation, so their gains in cost do not add up. Unless
    `is_additive`, always-yes therefore competes only if its interval excludes zero.
    """
    balanced = report["balanced"]
    may_say_yes = is_additive or report["always_yes_low"] is None or report["always_yes_low"] > 0
    if has_classifier and balanced["classifier"] > max(may_say_yes * balanced["always_yes"], 0):
        return "classifier"
    return "always yes" if may_say_yes and report["always_yes"] > 0 else "always no"
