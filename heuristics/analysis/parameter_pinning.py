"""Estimates what it saves to pass parameters in one callee-saved register, and chooses the parameters.

A function's saving depends on the choices of its callees, so all are chosen together.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from heuristics.analysis.tail_calls import is_in_tail_position
from heuristics.llvm.ir import Function, Value

_MAX_SWEEP_COUNT = 4


class PinningCosts(NamedTuple):
    """Sizes on one target, in bytes of code and unwind tables."""

    move: float
    """A copy between registers."""
    save: float
    """Saving and restoring one more callee-saved register."""
    access: float
    """What a load or store costs more through the pinned register than through another."""
    call: float
    """What a call costs more than a jump."""


COSTS_BY_TARGET = {"x86_64": PinningCosts(3, 6, 0.5, 4), "aarch64": PinningCosts(4, 4, 0, 8)}


class _Call(NamedTuple):
    callee: Function
    arguments: Sequence[Value]
    is_tail_position: bool


class _Parameter(NamedTuple):
    value: Value
    is_live_across_call: bool
    access_count: int


class PinningPlan:
    """A choice of at most one parameter for each function, which no single change improves by the estimate.

    `candidates` has the indexes of the parameters that each function may pin. `functions` includes their callers.
    """

    def __init__(
        self, functions: Sequence[Function], candidates: Mapping[Function, Sequence[int]], costs: PinningCosts
    ) -> None:
        self.costs = costs
        self._calls: dict[Function, list[_Call]] = {function: [] for function in functions}
        self._callers: dict[Function, dict[Function, None]] = {function: {function: None} for function in candidates}
        for callee in candidates:
            for call in callee.users:
                self._calls[call.function].append(_Call(callee, call.arguments, is_in_tail_position(call)))
                self._callers[callee][call.function] = None
        self._parameters = {f: _describe_parameters(f, candidates[f]) for f in functions if f in candidates}
        # A group gains only if all of it is pinned, so the descent starts with every function pinned.
        self.indexes = {function: self._guess_index(function) for function in candidates}
        """The index of the pinned parameter of each function that has one."""
        for _ in range(_MAX_SWEEP_COUNT):
            previous_indexes = dict(self.indexes)
            for function in candidates:
                saving, index = self.find_best_index(function)
                self.set_index(function, index if saving > 0 else None)
            if self.indexes == previous_indexes:
                break

    def set_index(self, function: Function, index: int | None) -> None:
        if index is None:
            self.indexes.pop(function, None)
        else:
            self.indexes[function] = index

    def find_best_index(self, function: Function) -> tuple[float, int]:
        """Return the largest saving of any parameter of `function`, and the index of the first that has it."""
        savings = ((self.estimate_saving(function, index), index) for index in self._parameters[function])
        return max(savings, key=itemgetter(0))

    def estimate_saving(self, function: Function, index: int) -> float:
        """Return the bytes that pinning parameter `index` of `function` saves, under the plan for the others."""
        planned_index, savings = self.indexes.get(function), []
        for trial_index in (index, None):
            self.set_index(function, trial_index)
            savings.append(sum(map(self._estimate_function_saving, self._callers[function])))
        self.set_index(function, planned_index)
        return savings[0] - savings[1]

    def count_pinned_arguments(self, function: Function) -> Counter[Value]:
        """Return how often `function` passes each value as a pinned parameter."""
        calls = (call for call in self._calls[function] if call.callee in self.indexes)
        return Counter(call.arguments[self.indexes[call.callee]] for call in calls)

    def _guess_index(self, function: Function) -> int:
        passed_values = Counter(value for call in self._calls[function] for value in call.arguments)
        parameters = self._parameters[function]
        return max(parameters, key=lambda index: passed_values[parameters[index].value])

    def _estimate_function_saving(self, function: Function) -> float:
        costs, counts = self.costs, self.count_pinned_arguments(function)
        pinned = self._parameters[function][self.indexes[function]] if function in self.indexes else None
        own_value = pinned and pinned.value
        saving = -costs.access * pinned.access_count if pinned else 0
        if pinned and counts.keys() <= {own_value}:  # The register is never written.
            saving += costs.move * counts.total() + (costs.move + costs.save if pinned.is_live_across_call else 0)
            return saving - (0 if pinned.is_live_across_call else costs.move)
        if counts:  # One value can stay in the register. If it does, it would have needed another callee-saved one.
            reuse_count = max(1 if value.is_constant else count for value, count in counts.items())
            is_single_value = len(counts) == 1 and reuse_count > 1
            saving += costs.move * reuse_count if is_single_value else costs.move * (reuse_count - 1) / 2 - costs.save
        return saving - costs.call * sum(c.is_tail_position for c in self._calls[function] if c.callee in self.indexes)


def _describe_parameters(function: Function, indexes: Sequence[int]) -> dict[int, _Parameter]:
    first_call = next((call for call in function.calls if not is_in_tail_position(call)), None)
    instructions = function.instructions
    later_instructions = set(instructions[instructions.index(first_call) + 1 :]) if first_call else set()
    parameters = {}
    for index in indexes:
        users = (value := function.parameters[index]).users
        users += [user for address in users if address.opcode == "getelementptr" for user in address.users]
        access_count = sum(user.opcode in ("load", "store") for user in users)
        parameters[index] = _Parameter(value, not later_instructions.isdisjoint(users), access_count)
    return parameters
