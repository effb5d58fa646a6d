"""Finds the repetitions in a basic block that a loop can replace, and estimates what that saves."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from heuristics.llvm.binding.constants import get_bit_pattern, get_bit_width
from heuristics.llvm.ir import Block, Value
from heuristics.transforms.rolling.plan import LoopPlan, Source, Step, get_increment, is_constant_offset, plan_loop

_MIN_ITERATIONS, _MAX_ITERATIONS, _MAX_PERIOD = 3, 128, 40
_MIN_REMOVED_STEPS = 5


class VariableOperands(NamedTuple):
    """The operands of a loop that differ between its iterations. Equal ones count once."""

    recurrence_count: int
    induction_count: int
    table_count: int
    table_bytes: int
    address_count: int
    """The addresses in the tables."""
    factors: set[tuple[int, int]]
    """Each constant by which the loop's index is multiplied, with the bit width of the product."""


def find_repetitions(block: Block) -> list[LoopPlan]:
    """Return loops for disjoint parts of `block`, in the order of their instructions."""
    instructions = block.instructions
    if len(instructions) <= _MIN_REMOVED_STEPS + 1 or block.use_count != len(block.users):  # Its address is taken.
        return []
    # A stack slot must stay in the entry block.
    start = max((index + 1 for index, value in enumerate(instructions) if value.opcode in ("alloca", "phi")), default=0)
    steps = [Step(value) for value in instructions[start:-1] if not is_constant_offset(value)]
    keys = [step.instruction.callee or step.instruction.opcode for step in steps]
    is_free, plans = [True] * len(steps), {}
    for period, first, end in sorted(_find_periodic_runs(keys), key=lambda run: run[0] + run[1] - run[2]):
        while end - first >= max(_MIN_ITERATIONS * period, _MIN_REMOVED_STEPS + period):
            length = [*is_free[first:end], False].index(False)
            if plan := _plan_longest_loop(steps[first : first + length], period):
                length = len(plan.iterations) * period
                plans[first], is_free[first : first + length] = plan, [False] * length
            first += length if plan else 1
    return [plans[first] for first in sorted(plans)]


def _find_periodic_runs(keys: Sequence[object]) -> Iterator[tuple[int, int, int]]:
    """Yield the period, the start and the end of each maximal part of `keys` that repeats often enough."""
    numbers: dict[object, int] = {}
    sequence = [numbers.setdefault(key, len(numbers)) for key in keys]
    for period in range(1, min(len(keys) // _MIN_ITERATIONS, _MAX_PERIOD) + 1):
        start = 0
        for is_equal, group in groupby(map(int.__eq__, sequence, sequence[period:], strict=False)):
            length = len(list(group))
            if is_equal and length >= max((_MIN_ITERATIONS - 1) * period, _MIN_REMOVED_STEPS):
                yield period, start, start + length + period
            start += length


def _plan_longest_loop(steps: Sequence[Step], period: int) -> LoopPlan | None:
    """Return a loop for as many of the first `steps` as possible. A prefix of a valid loop is valid too."""
    min_count = max(_MIN_ITERATIONS, 1 - -_MIN_REMOVED_STEPS // period)
    counts = range(min_count, min(len(steps) // period, _MAX_ITERATIONS) + 1)
    if not counts or not plan_loop(steps[: min_count * period], period):
        return None
    valid_count = bisect_left(counts, True, key=lambda count: not plan_loop(steps[: count * period], period))
    return plan_loop(steps[: counts[valid_count - 1] * period], period)


def count_variable_operands(plan: LoopPlan, pointer_bits: int) -> VariableOperands:
    columns = [column for row in plan.columns for column in row]
    recurrences = {
        (column.bases[0], column.step_index) for column in columns if column.source == Source.PREVIOUS_ITERATION
    }
    inductions, table_bits, address_count = set[tuple[int, Value]](), [], 0
    factors = set[tuple[int, int]]()
    for offsets in {column.offsets for column in columns if len(set(column.offsets)) > 1}:
        if increment := get_increment(offsets, pointer_bits):
            inductions.update((increment, column.bases[-1]) for column in columns if column.offsets == offsets)
            factors.add((increment, pointer_bits))
        else:
            table_bits.append(get_signed_bits(offsets))
    for constants in {column.bases for column in columns if column.source == Source.CONSTANTS}:
        if constants[0].type_kind != "integer":
            is_address = constants[0].type_kind == "pointer"
            table_bits.append(pointer_bits if is_address else get_bit_width(constants[0]))
            address_count += is_address * len(constants)
        elif increment := get_increment([get_bit_pattern(value) or 0 for value in constants], constants[0].bit_width):
            inductions.add((increment, constants[0]))
            factors.add((increment, constants[0].bit_width))
        else:
            table_bits.append(get_signed_bits([value.constant_int or 0 for value in constants]))
    table_bytes = sum(table_bits) * len(plan.iterations) // 8
    return VariableOperands(len(recurrences), len(inductions), len(table_bits), table_bytes, address_count, factors)


def get_signed_bits(numbers: Sequence[int]) -> int:
    """Return the width of the smallest of `i8` to `i64` that holds all `numbers` as signed integers."""
    magnitude = max(max(numbers), ~min(numbers))
    return next(bits for bits in (8, 16, 32, 64) if magnitude.bit_length() < bits)
