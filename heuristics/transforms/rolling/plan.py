"""Describes consecutive copies of some instructions as the iterations of a loop."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from heuristics.analysis.tail_calls import is_in_tail_position
from heuristics.llvm.binding.constants import get_bit_pattern, get_bit_width, split_constant_gep
from heuristics.llvm.binding.global_variables import has_fixed_address, is_generic_pointer
from heuristics.llvm.binding.operations import describe_operation
from heuristics.llvm.ir import Instruction, Value

_COMMUTATIVE_OPCODES = ("add", "mul", "and", "or", "xor")
# In other operations, a variable in place of a constant is invalid, or may need a runtime routine.
_VARIABLE_OPCODES = ("add", "sub", "and", "or", "xor", "icmp", "select", "load", "store", "fadd", "fsub", "fmul")
_MAX_OFFSET_BYTES = 1 << 24


class Operand(NamedTuple):
    """A value, plus a constant number of bytes if it is a pointer."""

    base: Value
    offset: int


class Step:
    """An instruction of a block. Constant offsets from pointers are no steps, but part of their users' operands."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction

    @cached_property
    def operation(self) -> tuple[object, ...] | None:
        is_tail_call = self.instruction.opcode == "call" and is_in_tail_position(self.instruction)
        return None if is_tail_call else describe_operation(self.instruction)

    @cached_property
    def operands(self) -> list[Operand]:
        return list(map(self._split_offset, self.instruction.operands))

    @cached_property
    def users(self) -> set[Value]:
        users, worklist = set[Value](), self.instruction.users
        for user in worklist:
            if is_constant_offset(user):
                worklist += user.users
            else:
                users.add(user)
        return users

    def _split_offset(self, value: Value) -> Operand:
        offset = 0
        while is_generic_pointer(value):
            if (gep := value.instruction) and is_constant_offset(gep):
                value, offset = gep.operands[0], offset + (gep.byte_offset or 0)
            elif parts := split_constant_gep(value, self.instruction.function.data_layout):
                value, offset = parts[0], offset + parts[1]
            else:
                break
        return Operand(value, offset)


def is_constant_offset(instruction: Instruction) -> bool:
    return instruction.byte_offset is not None and is_generic_pointer(instruction)


class Source(Enum):
    """Where an operand comes from in each iteration."""

    INVARIANT = auto()
    SAME_ITERATION = auto()
    PREVIOUS_ITERATION = auto()
    CONSTANTS = auto()


class Column(NamedTuple):
    """One operand of one step, over all iterations."""

    source: Source
    bases: tuple[Value, ...]
    offsets: tuple[int, ...]
    step_index: int = 0
    """The step that defines the base, if one does."""


class LoopPlan(NamedTuple):
    iterations: list[Sequence[Step]]
    columns: list[list[Column]]
    """For each step of an iteration, its operands."""

    @property
    def instructions(self) -> list[Instruction]:
        return [step.instruction for iteration in self.iterations for step in iteration]


def get_increment(numbers: Sequence[int], bit_width: int) -> int | None:
    """Return the difference between consecutive `numbers` modulo `2 ** bit_width`, or None if it varies."""
    differences = {(second - first) % (1 << bit_width) for first, second in pairwise(numbers)}
    return differences.pop() if len(differences) == 1 else None


def plan_loop(steps: Sequence[Step], period: int) -> LoopPlan | None:
    """Return the loop that executes `steps`, which are consecutive, with `period` of them in each iteration."""
    if any(not step.operation or step.operation != steps[i % period].operation for i, step in enumerate(steps)):
        return None
    indexes: dict[Value, int] = {step.instruction: index for index, step in enumerate(steps)}
    columns = []
    for position in range(period):
        rows = [step.operands for step in steps[position::period]]
        if steps[position].instruction.opcode in _COMMUTATIVE_OPCODES:
            rows = _align_operands(rows, indexes, period)
        columns.append([_plan_column(column, indexes, period) for column in zip(*rows, strict=True)])
        if not all(column and _is_valid_operand(steps[position].instruction, column) for column in columns[-1]):
            return None
    if not all(indexes.keys() >= step.users for step in steps[:-period]):  # Only the last iteration's values remain.
        return None
    iterations = [steps[start : start + period] for start in range(0, len(steps), period)]
    return LoopPlan(iterations, [list(filter(None, row)) for row in columns])


def _align_operands(rows: list[list[Operand]], indexes: dict[Value, int], period: int) -> list[list[Operand]]:
    """Order the two operands in each of `rows` so that one from the same iteration comes first."""

    def get_rank(operand: Operand, iteration: int) -> int:
        index = indexes.get(operand.base, -1) - iteration * period
        return index if index >= 0 else period + operand.base.is_constant

    return [sorted(row, key=lambda operand: get_rank(operand, i)) for i, row in enumerate(rows)]


def _plan_column(operands: Sequence[Operand], indexes: dict[Value, int], period: int) -> Column | None:
    bases, offsets = tuple(operand.base for operand in operands), tuple(operand.offset for operand in operands)
    if max(map(abs, offsets)) >= _MAX_OFFSET_BYTES:
        return None
    distances = [indexes[base] - i * period if base in indexes else None for i, base in enumerate(bases)]
    if (distance := distances[-1]) is None:
        if len(set(bases)) == 1:
            return Column(Source.INVARIANT, bases, offsets)
        are_constants = all(get_bit_pattern(base) is not None or has_fixed_address(base) for base in bases)
        return Column(Source.CONSTANTS, bases, offsets) if are_constants else None
    if set(distances) == {distance}:
        return Column(Source.SAME_ITERATION, bases, offsets, distance)
    if distances[0] is None and set(distances[1:]) == {distance} and -period <= distance < 0:
        return Column(Source.PREVIOUS_ITERATION, bases, offsets, distance + period)
    return None


def _is_valid_operand(instruction: Instruction, column: Column) -> bool:
    """Return whether `column` replaces a constant operand of `instruction` with a variable only where it may."""
    if column.source == Source.INVARIANT or not any(base.is_constant for base in column.bases):
        return True
    if column.source == Source.CONSTANTS and not get_bit_width(column.bases[0]):
        return False
    if column.bases[0].type_kind == "pointer" or instruction.opcode in _VARIABLE_OPCODES:
        return True
    return instruction.is_call
