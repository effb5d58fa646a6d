"""A trained estimator as plain data: a function from a feature vector to a score."""

import math
import operator
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from heuristics.support.json_fields import encode_array, get_array, get_field, get_numbers, parse_number, require
lazy from heuristics.model.inputs import PredictorInput
lazy from heuristics.model.layers import Layer

type Scaling = tuple[tuple[str, tuple[float, ...]], ...]
# A type alias is evaluated on demand, unlike the field of a NamedTuple, so these keep the imports lazy.
type _Inputs = tuple[PredictorInput, ...]
type _Layers = tuple[Layer, ...]

SCALING_OPERATIONS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_MAX_STACK_VALUES = 1 << 16  # Native code keeps inputs and hidden units on the stack.
_SPLIT_TYPECODES = {"feature": "I", "threshold": "d", "missing_left": "B", "left": "I", "right": "I"}
_TYPECODES = {"roots": "I", **_SPLIT_TYPECODES, "leaves": "d"}


class TreeEnsemble(NamedTuple):
    """An additive ensemble of decision trees. The splits of all trees are numbered first, then the leaves.

    Split `i` goes to node `left[i]` if `row[feature[i]] <= threshold[i]`, or if that feature is NaN and
    `missing_left[i]`; else to node `right[i]`. Node `len(feature) + j` is a leaf with the value `leaves[j]`.
    """

    roots: array[int]
    feature: array[int]
    threshold: array[float]
    missing_left: array[int]
    left: array[int]
    right: array[int]
    leaves: array[float]

    @classmethod
    def from_columns(cls, columns: Mapping[str, Iterable[Any]]) -> TreeEnsemble:
        return cls._make(array(typecode, columns.get(name, ())) for name, typecode in _TYPECODES.items())

    @property
    def columns(self) -> dict[str, array[Any]]:
        return dict(zip(_TYPECODES, self, strict=True))

    def evaluate_tree(self, node: int, row: Sequence[float]) -> float:
        """Return the value of the leaf that `row` reaches from `node`."""
        while node < len(self.feature):
            value = row[self.feature[node]]
            goes_left = self.missing_left[node] if math.isnan(value) else value <= self.threshold[node]
            node = self.left[node] if goes_left else self.right[node]
        return self.leaves[node - len(self.feature)]

    def validate(self, width: int) -> None:
        """Check that every traversal terminates and stays in bounds, since native code checks neither."""
        node_count = len(self.feature) + len(self.leaves)
        require(len({len(self.columns[name]) for name in _SPLIT_TYPECODES}) == 1, "the tree columns differ in length")
        require(max(self.feature, default=-1) < width, f"a tree has a feature index outside range({width})")
        for nodes in (self.roots, self.left, self.right):
            require(max(nodes, default=-1) < node_count, f"a tree has a node index outside range({node_count})")
        for children in (self.left, self.right):
            require(all(map(operator.lt, range(len(children)), children, strict=True)), "a tree has a back edge")
        require(not any(map(math.isnan, self.threshold)), "a tree has a NaN threshold")
        require(math.isfinite(sum(self.leaves)), "a tree has a leaf value that is not finite")

    def to_json(self) -> dict[str, str]:
        return {name: encode_array(column) for name, column in self.columns.items()}

    @classmethod
    def from_json(cls, record: Any) -> TreeEnsemble:
        return cls._make(get_array(record, name, typecode) for name, typecode in _TYPECODES.items())


class Predictor(NamedTuple):
    """Computes `bias + weights . row + trees(row)` for a row of `width` features, in which NaN means missing.

    Before the sum, in this order: `replace_nan_with_zero` replaces NaN with 0; `inputs`, if any, select a new row;
    each step of `scaling` applies an arithmetic operation, with one operand per value; `inputs` impute missing values;
    and each of `layers` computes a new row. After the sum, `logistic` converts it to a probability.
    """

    width: int
    bias: float = 0.0
    weights: tuple[float, ...] = ()
    trees: TreeEnsemble = TreeEnsemble.from_columns({})
    logistic: bool = False
    scaling: Scaling = ()
    replace_nan_with_zero: bool = False
    inputs: _Inputs = ()
    layers: _Layers = ()

    @property
    def input_count(self) -> int:
        """The length of the row that `scaling` applies to."""
        return len(self.inputs) or self.width

    @property
    def format_version(self) -> int:
        """The earliest model format that can store this predictor."""
        return 2 if self.inputs or self.layers else 1

    def predict_row(self, row: Sequence[float]) -> float:
        """Return the score of `row`. This is the reference implementation for native code and exports."""
        if self.replace_nan_with_zero:
            row = [0.0 if math.isnan(value) else value for value in row]
        row = [item.select_value(row) for item in self.inputs] or row
        for operation, operands in self.scaling:
            row = list(map(SCALING_OPERATIONS[operation], row, operands, strict=False))
        row = [item.impute_value(value) for item, value in zip(self.inputs, row, strict=False)] or row
        for layer in self.layers:
            row = layer.transform_row(row)
        total = self.bias
        linear_terms = map(operator.mul, self.weights, row, strict=False)
        for term in (*linear_terms, *(self.trees.evaluate_tree(root, row) for root in self.trees.roots)):
            total += term  # Not sum(), which rounds differently from the native code.
        if not self.logistic:
            return total
        return 0.0 if total < -709 else 1 / (1 + math.exp(-total))

    def validate(self, feature_count: int) -> None:
        """Check that native code can safely evaluate this predictor on rows of `feature_count` values."""
        width = self.width
        require(type(width) is int and width == feature_count >= 0, f"'width' is {width}, expected {feature_count}")
        for item in self.inputs:
            item.validate(width)
        width = self.input_count
        for operation, operands in self.scaling:
            require(operation in SCALING_OPERATIONS, f"the scaling operation {operation!r} is unknown")
            require(len(operands) == width, f"'operands' has {len(operands)} values, expected {width}")
            require(operation != "div" or all(operands), "'scaling' divides by zero")
        for layer in self.layers:
            layer.validate(width)
            width = len(layer.biases)
        value_count = len(self.inputs) + sum(len(layer.biases) for layer in self.layers)
        require(value_count <= _MAX_STACK_VALUES, f"there are more than {_MAX_STACK_VALUES} inputs and hidden units")
        require(len(self.weights) in (0, width), f"'weights' has {len(self.weights)} values, expected {width}")
        self.trees.validate(width)

    def to_json(self) -> dict[str, Any]:
        record = {
            "width": self.width,
            "bias": self.bias,
            "weights": list(self.weights),
            "trees": self.trees.to_json(),
            "logistic": self.logistic,
            "scaling": [{"operation": operation, "operands": list(operands)} for operation, operands in self.scaling],
            "zero_missing": self.replace_nan_with_zero,
        }
        if self.format_version > 1:
            record["inputs"] = [item.to_json() for item in self.inputs]
            record["layers"] = [layer.to_json() for layer in self.layers]
        return record

    @classmethod
    def from_json(cls, record: Any, feature_count: int) -> Predictor:
        steps = get_field(record, "scaling", list)
        predictor = cls(
            width=get_field(record, "width", int),
            bias=parse_number(record.get("bias"), "bias"),
            weights=get_numbers(record, "weights"),
            trees=TreeEnsemble.from_json(record.get("trees")),
            logistic=get_field(record, "logistic", bool),
            scaling=tuple((get_field(step, "operation", str), get_numbers(step, "operands")) for step in steps),
            replace_nan_with_zero=get_field(record, "zero_missing", bool),
        )
        if "inputs" in record or "layers" in record:
            inputs = tuple(map(PredictorInput.from_json, get_field(record, "inputs", list)))
            layers = tuple(map(Layer.from_json, get_field(record, "layers", list)))
            predictor = predictor._replace(inputs=inputs, layers=layers)
        predictor.validate(feature_count)
        return predictor
