"""Renders a model as human-readable rules."""

import math
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import count

import numpy as np

from heuristics.model.exports.common import ExportedClassifier, build_exported_classifiers, build_preamble
from heuristics.model.exports.identifiers import quote_name
from heuristics.model.model import Model
from heuristics.model.predictor import Predictor, TreeEnsemble

_OPERATION_NAMES = {"add": "add", "sub": "subtract", "mul": "multiply by", "div": "divide by"}
_ANSWERS = {True: "yes", False: "no"}


def render_rules(model: Model) -> str:
    lines = [f"# {line}" for line in build_preamble(model)]
    for classifier in build_exported_classifiers(model):
        names = list(map(_format_name, classifier.features))
        lines += ["", f"kind {_format_name(classifier.kind)}:", *(f"  # {note}" for note in classifier.usage_notes)]
        lines += ["  answer:", *(f"    {line}" for line in _emit_answer(classifier, names))]
        if classifier.gain_predictor:
            lines += ["  gain:", *(f"    {line}" for line in _emit_sum(classifier.gain_predictor, names))]
    return "\n".join([*lines, ""])


def _emit_answer(classifier: ExportedClassifier, names: list[str]) -> Iterator[str]:
    if not (predictor := classifier.sum_predictor):
        yield _ANSWERS[classifier.constant]
    elif len(predictor.trees.roots) == 1 and not predictor.weights:
        names = yield from _emit_preprocessing(predictor, names)
        yield from _emit_trees(predictor.trees, names, _find_subtree_answers(predictor, classifier.cutoff))
    else:
        yield from _emit_sum(predictor, names)
        yield f"yes if the sum > {classifier.cutoff}, else no"


def _find_subtree_answers(predictor: Predictor, cutoff: float) -> dict[int, str]:
    """Return the answer for each node of a single tree whose subtree has the same answer at every leaf."""
    trees, split_count = predictor.trees, len(predictor.trees.feature)
    answers = {node: _ANSWERS[predictor.bias + leaf > cutoff] for node, leaf in enumerate(trees.leaves, split_count)}
    for node in reversed(range(split_count)):
        if (answer := answers.get(trees.left[node])) and answer == answers.get(trees.right[node]):
            answers[node] = answer
    return answers


def _emit_sum(predictor: Predictor, names: list[str]) -> Iterator[str]:
    names = yield from _emit_preprocessing(predictor, names)
    yield from _emit_dot_product(predictor.bias, predictor.weights, names)
    trees = predictor.trees
    text_by_node = {node: f"add {leaf}" for node, leaf in enumerate(trees.leaves, len(trees.feature))}
    yield from _emit_trees(trees, names, text_by_node)


def _emit_dot_product(bias: float, weights: Iterable[float], names: list[str]) -> Iterator[str]:
    yield f"start the sum at {bias}"
    yield from (f"add {weight} * {name}" for weight, name in zip(weights, names, strict=False))


def _emit_preprocessing(predictor: Predictor, names: list[str]) -> Generator[str, None, list[str]]:
    """Yield the rules that precede the final sum, and return the names of the values that it reads."""
    used_names = set(names)
    if predictor.replace_nan_with_zero:
        yield "read a missing feature as 0"
    names = (yield from _emit_selection(predictor, names, used_names)) or names
    reads_all_inputs = predictor.weights or predictor.layers
    for index in range(len(names)) if reads_all_inputs else sorted(set(predictor.trees.feature)):
        if steps := [f"{_OPERATION_NAMES[operation]} {operands[index]}" for operation, operands in predictor.scaling]:
            yield f"scale {names[index]}: {', '.join(steps)}"
        if predictor.inputs and (value := predictor.inputs[index].fill_value) is not None:
            yield f"set {names[index]} to {value} if it is missing"
    for depth, layer in enumerate(predictor.layers, 1):
        units = [_allocate_name(f"layer{depth}_unit{unit + 1}", used_names) for unit in range(len(layer.biases))]
        for unit, name in enumerate(units):
            yield from _emit_dot_product(layer.biases[unit], layer.get_unit_weights(unit), names)
            yield f"set {name} to {layer.activation}(the sum)"
        names = units
    return names


def _emit_selection(predictor: Predictor, features: list[str], used_names: set[str]) -> Generator[str, None, list[str]]:
    """Define each indicator, and a copy of each feature that is selected again. Return the name of every input."""
    names: list[str] = []
    for item in predictor.inputs:
        name = feature = features[item.feature]
        stem = feature if feature.isidentifier() else "feature"
        if item.is_indicator:
            name = _allocate_name(f"{stem}_is_missing", used_names)
            yield f"set {name} to 1 if {feature} is missing, else 0"
        elif feature in names:
            name = _allocate_name(stem, used_names)
            yield f"copy {feature} to {name}"
        names.append(name)
    return names


def _allocate_name(stem: str, used_names: set[str]) -> str:
    """Return `stem`, with a numeric suffix if it is in `used_names`, and add the result to that set."""
    candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    name = next(name for name in candidates if name not in used_names)
    used_names.add(name)
    return name


def _emit_trees(trees: TreeEnsemble, names: list[str], text_by_node: dict[int, str]) -> Iterator[str]:
    """Yield each tree down to the nodes in `text_by_node`. Iterative, since a tree can exceed the recursion limit."""
    float32_thresholds = _format_float32_thresholds(trees)
    if float32_thresholds:
        yield "compare in single precision"
    thresholds = float32_thresholds or list(map(str, trees.threshold))
    stack: list[tuple[str, int | None]] = [("", root) for root in reversed(trees.roots)]
    while stack:
        indent, node = stack.pop()
        if node is None:
            yield f"{indent}else:"
        elif node in text_by_node:
            yield indent + text_by_node[node]
        else:
            test = "is known" if trees.threshold[node] == math.inf else f"<= {thresholds[node]}"
            yield f"{indent}if {names[trees.feature[node]]} {test}{' or missing' if trees.missing_left[node] else ''}:"
            stack += [(f"{indent}  ", trees.right[node]), (indent, None), (f"{indent}  ", trees.left[node])]


def _format_float32_thresholds(trees: TreeEnsemble) -> list[str]:
    """Format the thresholds as float32, such as 3.5 for 3.5000001192092896.

    Return an empty list if rounding both operands to float32 could change any comparison.
    """
    doubles = np.array(trees.threshold)
    with np.errstate(over="ignore"):
        texts = list(map(str, doubles.astype(np.float32)))
        rounded = np.array(texts, float).astype(np.float32)
        successors = np.nextafter(doubles, np.inf).astype(np.float32)
        is_exact = (doubles.astype(np.float32) == rounded) & (successors > rounded)
    return texts if is_exact[doubles < np.inf].all() else []


def _format_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else quote_name(name)
