"""Plots the rules of a decision tree classifier, with the total gain under each rule."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from heuristics.errors import HeuristicsError
from heuristics.model.classifier import Classifier
from heuristics.model.model import Model
from heuristics.views.arguments import BranchPointSource, convert_to_floats, get_branch_points
from heuristics.views.formatting import format_gain
from heuristics.views.picture import GOOD, NEUTRAL, Picture, plain


class _Rule(NamedTuple):
    condition: str
    gains: Any
    """The gains of the branch points that satisfy this condition and those of all its ancestors."""
    answer: bool | None
    """None where the leaves of this subtree disagree."""
    children: tuple[_Rule, ...] = ()

    @property
    def leaf_count(self) -> int:
        return sum(rule.leaf_count for rule in self.children) or 1

    @property
    def depth(self) -> int:
        return 1 + max((rule.depth for rule in self.children), default=0)


def plot_rules(model: Model, kind: str, branch_points: BranchPointSource) -> Picture:
    """Plot the decision tree that a model fitted for one kind.

    The answers are those at the model's threshold, or at 0.5 for a tree that was replaced by a constant. A split is
    omitted if both of its subtrees give the same answer.

    Parameters
    ----------
    model : Model
        A model trained in this process with a `DecisionTreeClassifier`. A loaded model has no estimator to plot.
    kind : str
        The decision kind.
    branch_points : Run, Dataset or DataFrame
        Each node shows the number of these branch points that reach it, and the sum of their gains.

    Returns
    -------
    Picture
        A matplotlib figure.
    """
    if not isinstance(model, Model):
        raise HeuristicsError(f"model must be a Model, as `train` returns, not {type(model).__name__}")
    if not isinstance(kind, str) or kind not in model.classifiers:
        raise HeuristicsError(f"the model has no classifier for {kind!r}: choose from {', '.join(model.classifiers)}")
    classifier = model.classifiers[kind]
    points = get_branch_points(branch_points, "kind")
    points = points[points["kind"] == kind]
    if points.empty:
        raise HeuristicsError(f"branch_points has no measured rows of kind {kind!r}")
    if hasattr(classifier.estimator, "tree_"):
        root = _build_rule(classifier, points, 0, "all")
    elif classifier.predictor is None:
        root = _Rule("all", points["gain"], classifier.constant)
    else:
        raise HeuristicsError(f"kind {kind!r} has no single tree: train a DecisionTreeClassifier in this process")
    picture = Picture(max(7, 2.7 * root.depth), 0.8 + 0.75 * root.leaf_count)
    axes = picture.subplots()
    _draw_rule(axes, root, 0, 0, model.objective)
    title = f"{kind}: each rule's branch points, and what yes would save on them"
    if classifier.predictor is None and root.children:
        constant = "always yes" if classifier.constant else "always no"
        title += f"\n(these rules did not beat '{constant}' in validation, so the model uses that instead)"
    axes.set_title(plain(title), size=10)
    axes.set(xlim=(-0.5, root.depth - 0.5), ylim=(root.leaf_count, 0))
    axes.set_axis_off()
    return picture


def _build_rule(classifier: Classifier, points: pd.DataFrame, node: int, condition: str) -> _Rule:
    tree = classifier.estimator.tree_
    if tree.children_left[node] < 0:
        cutoff = classifier.threshold if classifier.predictor else 0.5
        return _Rule(condition, points["gain"], bool(tree.value[node, 0, -1] > cutoff))
    name, threshold = classifier.features[tree.feature[node]], tree.threshold[node]
    values = convert_to_floats(points.reindex(columns=[name]), f"the feature {name!r}")[name].astype(np.float32)
    missing_goes_left = bool(tree.missing_go_to_left[node])
    is_left = (values <= threshold) | (values.isna() & missing_goes_left)
    conditions = [f"{name} ≤ {threshold:.4g}", f"{name} > {threshold:.4g}"]
    if np.isinf(threshold):
        conditions = [f"{name} is known", f"{name} is missing"]
    elif values.isna().any():
        conditions[not missing_goes_left] += " or missing"
    left = _build_rule(classifier, points[is_left], tree.children_left[node], conditions[0])
    right = _build_rule(classifier, points[~is_left], tree.children_right[node], conditions[1])
    if left.answer is not None and left.answer == right.answer:
        return _Rule(condition, points["gain"], left.answer)
    return _Rule(condition, points["gain"], None, (left, right))


def _draw_rule(axes: Axes, rule: _Rule, column: int, top: int, objective: str) -> float:
    """Draw the subtree of `rule` from the row `top` downwards, and return the y coordinate of its root."""
    y = top + rule.leaf_count / 2
    for child in rule.children:
        child_y = _draw_rule(axes, child, column + 1, top, objective)
        axes.plot([column, column + 0.5, column + 0.5, column + 1], [y, y, child_y, child_y], color="0.7")
        top += child.leaf_count
    lines = [rule.condition, f"{len(rule.gains)} points, {format_gain(rule.gains.sum(), objective)}"]
    if rule.answer is not None:
        lines.append("answer YES" if rule.answer else "answer no")
    fill = {None: "white", True: "#d1e5f0", False: "#eeeeee"}[rule.answer]
    box = {"boxstyle": "round", "facecolor": fill, "edgecolor": GOOD if rule.answer else NEUTRAL}
    axes.text(column, y, plain("\n".join(lines)), ha="center", va="center", size=9, bbox=box)
    return y
