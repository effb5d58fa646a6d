"""The hidden layers of a multi-layer perceptron, and their activation functions in basic arithmetic."""

import math
import operator
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from heuristics.support.json_fields import encode_array, get_array, get_field, require

type Arithmetic = Callable[[str, Any, Any], Any]
"""Computes or emits `add`, `mul`, `div`, `min` or `max` of two operands, each a float or a result of its own."""

COMPARISONS = {"min": "<", "max": ">"}  # As in Python, the result is `right if right OP left else left`.
_OPERATIONS: dict[str, Any] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": operator.truediv,
    "min": min,
    "max": max,
}
_TANH_SATURATION = 20.0  # From this magnitude, tanh rounds to 1.
_TANH_DOUBLING_COUNT = 5


def _apply_tanh(apply: Arithmetic, value: Any) -> Any:
    """Compute tanh within 1e-15: Lambert's continued fraction, then `tanh 2x = 2 tanh x / (1 + tanh² x)`."""
    clamped = apply("min", apply("max", value, -_TANH_SATURATION), _TANH_SATURATION)
    reduced = apply("mul", clamped, 0.5**_TANH_DOUBLING_COUNT)
    square, denominator = apply("mul", reduced, reduced), 15.0
    for term in range(13, 0, -2):
        denominator = apply("add", float(term), apply("div", square, denominator))
    result = apply("div", reduced, denominator)
    for _ in range(_TANH_DOUBLING_COUNT):
        result = apply("div", apply("mul", 2.0, result), apply("add", 1.0, apply("mul", result, result)))
    return result


def _apply_logistic(apply: Arithmetic, value: Any) -> Any:
    return apply("add", 0.5, apply("mul", 0.5, _apply_tanh(apply, apply("mul", 0.5, value))))


ACTIVATIONS: dict[str, Callable[[Arithmetic, Any], Any]] = {
    "identity": lambda apply, value: value,
    "relu": lambda apply, value: apply("max", value, 0.0),
    "tanh": _apply_tanh,
    "logistic": _apply_logistic,
}
"""Each activation function. Python, LLVM IR and C supply their own `Arithmetic`, and get the same bits."""


class Layer(NamedTuple):
    """A dense layer. Unit `i` is `activation(biases[i] + weights[i * n : (i + 1) * n] . row)`, for `n` inputs."""

    weights: array[float]
    biases: array[float]
    activation: str

    @property
    def input_count(self) -> int:
        return len(self.weights) // len(self.biases)

    def get_unit_weights(self, unit: int) -> array[float]:
        return self.weights[unit * self.input_count : (unit + 1) * self.input_count]

    def transform_row(self, row: Sequence[float]) -> list[float]:
        values = []
        for unit, total in enumerate(self.biases):
            for term in map(operator.mul, self.get_unit_weights(unit), row, strict=True):
                total += term  # Not sum(), which rounds differently from the native code.
            values.append(ACTIVATIONS[self.activation](lambda name, *operands: _OPERATIONS[name](*operands), total))
        return values

    def validate(self, input_count: int) -> None:
        require(self.activation in ACTIVATIONS, f"the activation {self.activation!r} is unknown")
        weight_count = input_count * len(self.biases)
        require(weight_count > 0, "a layer has no inputs or no units")
        require(len(self.weights) == weight_count, f"a layer has {len(self.weights)} weights, expected {weight_count}")
        require(math.isfinite(sum(self.weights) + sum(self.biases)), "a layer has a weight or bias that is not finite")

    def to_json(self) -> dict[str, str]:
        arrays = {"weights": encode_array(self.weights), "biases": encode_array(self.biases)}
        return arrays | {"activation": self.activation}

    @classmethod
    def from_json(cls, record: Any) -> Layer:
        weights, biases = get_array(record, "weights", "d"), get_array(record, "biases", "d")
        return cls(weights, biases, get_field(record, "activation", str))
