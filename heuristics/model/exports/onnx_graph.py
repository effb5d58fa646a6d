"""Renders a model as one ONNX graph, with a separate input and outputs for each decision kind."""

import json
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from heuristics.model.exports.common import ExportedClassifier, build_exported_classifiers, build_preamble
from heuristics.model.model import Model
from heuristics.model.predictor import Predictor, TreeEnsemble

_ML_DOMAIN = "ai.onnx.ml"
_OPSETS = (helper.make_opsetid("", 21), helper.make_opsetid(_ML_DOMAIN, 5))
_ACTIVATION_OPERATORS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}


class _Graph:
    """Collects nodes in insertion order. Values are referred to by name."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, value: Any, dtype: type = np.float64) -> str:
        return self.add_node("Constant", value=_create_tensor(value, dtype))


def render_onnx(model: Model) -> bytes:
    graph, inputs, outputs, kind_metadata = _Graph(), [], [], {}
    for classifier in build_exported_classifiers(model):
        original = model.classifiers[classifier.kind]
        rows, row_count = f"{classifier.identifier}_rows", f"{classifier.identifier}_count"
        output_names = _add_classifier(graph, classifier, rows, getattr(original.predictor, "logistic", False))
        inputs.append(helper.make_tensor_value_info(rows, TensorProto.DOUBLE, [row_count, len(classifier.features)]))
        for role, name in output_names.items():
            dtype = TensorProto.BOOL if role == "answer" else TensorProto.DOUBLE
            outputs.append(helper.make_tensor_value_info(name, dtype, [row_count], " ".join(classifier.usage_notes)))
        kind_metadata[classifier.kind] = {
            "input": rows,
            "outputs": output_names,
            "features": classifier.features,
            "threshold": float(original.threshold) if classifier.sum_predictor else None,
            "constant": None if classifier.sum_predictor else classifier.constant,
        }
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "model", inputs, outputs),
        opset_imports=_OPSETS,
        ir_version=helper.find_min_ir_version_for(_OPSETS),  # The default is the newest, which runtimes reject.
        producer_name="llvm-heuristics",
        doc_string="\n".join(build_preamble(model)),
    )
    metadata = {"target": model.target, "level": model.level, "kinds": kind_metadata}
    helper.set_model_props(proto, {"heuristics": json.dumps(metadata)})
    return bytes(proto.SerializeToString())


def _add_classifier(graph: _Graph, classifier: ExportedClassifier, rows: str, is_logistic: bool) -> dict[str, str]:
    """Add the nodes for `classifier`, and return the name of each output by its role."""
    answer, score, gain = (f"{classifier.identifier}_{role}" for role in ("answer", "score", "gain"))
    row_count = graph.add_node("Shape", rows, end=1)
    outputs = {"answer": answer}
    if classifier.sum_predictor:
        total = _add_sum(graph, classifier.sum_predictor, rows, row_count)
        graph.add_node("Greater", total, graph.add_constant(classifier.cutoff), output=answer)
        outputs["score"] = graph.add_node("Sigmoid" if is_logistic else "Identity", total, output=score)
    else:
        graph.add_node("Expand", graph.add_constant(classifier.constant, np.bool), row_count, output=answer)
    if classifier.gain_predictor:
        outputs["gain"] = graph.add_node(
            "Identity", _add_sum(graph, classifier.gain_predictor, rows, row_count), output=gain
        )
    return outputs


def _add_sum(graph: _Graph, predictor: Predictor, rows: str, row_count: str) -> str:
    """Sum one column per term with CumSum. MatMul and TreeEnsemble may add in any order, which changes the rounding."""
    trees = predictor.trees
    rows = _add_preprocessing(graph, predictor, rows)
    for layer in predictor.layers:  # With CumSum, a layer would need memory for rows x inputs x units.
        weights = graph.add_constant(np.reshape(layer.weights, (len(layer.biases), -1)).T)
        sums = graph.add_node("Add", graph.add_node("MatMul", rows, weights), graph.add_constant(layer.biases))
        rows = graph.add_node(_ACTIVATION_OPERATORS[layer.activation], sums)
    column_shape = graph.add_node("Concat", row_count, graph.add_constant([1], np.int64), axis=0)
    terms = [graph.add_node("Expand", graph.add_constant(predictor.bias), column_shape)]
    if predictor.weights:
        terms.append(graph.add_node("Mul", rows, graph.add_constant(predictor.weights)))
    if trees.roots and trees.feature:
        terms.append(graph.add_node("TreeEnsemble", rows, domain=_ML_DOMAIN, **_build_ensemble_attributes(trees)))
    else:  # Without a split, there may be no feature for a TreeEnsemble to read.
        terms += [graph.add_node("Expand", graph.add_constant(trees.leaves[i]), column_shape) for i in trees.roots]
    sums = graph.add_node("CumSum", graph.add_node("Concat", *terms, axis=1), graph.add_constant(1, np.int64))
    return graph.add_node("Gather", sums, graph.add_constant(-1, np.int64), axis=1)


def _add_preprocessing(graph: _Graph, predictor: Predictor, rows: str) -> str:
    """Add the nodes that select, scale and impute the columns of `rows`."""
    inputs = predictor.inputs
    if predictor.replace_nan_with_zero:
        rows = _add_imputation(graph, rows, 0)
    if inputs:
        rows = graph.add_node("Gather", rows, graph.add_constant([item.feature for item in inputs], np.int64), axis=1)
        is_indicator = graph.add_constant([item.is_indicator for item in inputs], np.bool)
        indicators = graph.add_node("Cast", graph.add_node("IsNaN", rows), to=TensorProto.DOUBLE)
        rows = graph.add_node("Where", is_indicator, indicators, rows)
    for operation, operands in predictor.scaling:
        rows = graph.add_node(operation.capitalize(), rows, graph.add_constant(operands))
    if inputs:
        rows = _add_imputation(graph, rows, [np.nan if item.fill_value is None else item.fill_value for item in inputs])
    return rows


def _add_imputation(graph: _Graph, rows: str, fill_values: float | list[float]) -> str:
    return graph.add_node("Where", graph.add_node("IsNaN", rows), graph.add_constant(fill_values), rows)


def _build_ensemble_attributes(trees: TreeEnsemble) -> dict[str, Any]:
    """Return the attributes of a TreeEnsemble node that has one target per tree."""
    split_count = len(trees.feature)
    tree_ids = [0] * (split_count + len(trees.leaves))
    for tree, root in enumerate(trees.roots):
        tree_ids[root] = tree
    for node in range(split_count):
        tree_ids[trees.left[node]] = tree_ids[trees.right[node]] = tree_ids[node]
    nodes = list(zip(trees.feature, trees.threshold, trees.missing_left, trees.left, trees.right, strict=True))
    leaves, roots = list(trees.leaves), list(trees.roots)
    for tree, root in enumerate(trees.roots):
        if root >= split_count:  # A root must be a split, so a single leaf is duplicated under a new one.
            roots[tree] = len(nodes)
            nodes.append((0, 0.0, 0, root, len(tree_ids)))
            leaves.append(leaves[root - split_count])
            tree_ids.append(tree)
    feature, threshold, missing_left, left, right = zip(*nodes, strict=True)
    attributes = {
        "n_targets": len(roots),
        "tree_roots": roots,
        "nodes_featureids": feature,
        "nodes_splits": _create_tensor(threshold, np.float64),
        "nodes_modes": _create_tensor([0] * len(nodes), np.uint8),  # <=
        "nodes_missing_value_tracks_true": [int(flag != 0) for flag in missing_left],
        "leaf_weights": _create_tensor(leaves, np.float64),
        "leaf_targetids": tree_ids[split_count:],
    }
    for side, targets in (("true", left), ("false", right)):
        attributes[f"nodes_{side}leafs"] = [int(node >= split_count) for node in targets]
        attributes[f"nodes_{side}nodeids"] = [node - split_count if node >= split_count else node for node in targets]
    return attributes


def _create_tensor(value: Any, dtype: type) -> TensorProto:
    return numpy_helper.from_array(np.array(value, dtype))
