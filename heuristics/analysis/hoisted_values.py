"""Finds the values that occupy a register throughout a loop, although the loop could cheaply recompute them."""

from collections import defaultdict
from typing import NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.liveness import analyze_liveness
from heuristics.llvm.ir import Block, Function, Instruction, Value
from heuristics.llvm.loops import Loop

# These read no memory, cannot trap, and give the same result in every copy, which `freeze` does not.
# Floating-point operations are left out: next to its user, a multiplication could be fused and round differently.
_RECOMPUTABLE_OPCODES = frozenset(
    (
        *("add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr"),
        *("getelementptr", "zext", "sext", "trunc", "ptrtoint", "inttoptr"),
    )
)
_MAX_EXPRESSION_DEPTH = 3


class Use(NamedTuple):
    user: Instruction
    operand_index: int
    block: Block
    """The block in which the value is needed. For a phi, it is the predecessor."""


class HoistedValue(NamedTuple):
    """A value that is computed before a loop and used in it, whether LICM or the programmer put it there."""

    instruction: Instruction
    expression: frozenset[Instruction]
    """`instruction`, and those of its direct and indirect operands that are recomputed with it."""
    inputs: frozenset[Value]
    """The operands of `expression` that are neither in it nor constant."""
    uses: list[Use]
    """The uses outside the block of `instruction`."""


class HoistedGroup(NamedTuple):
    """The hoisted values of one loop that have the same inputs, so that sinking one makes the others cheaper."""

    loop: Loop
    """The outermost loop that uses the values and does not compute them."""
    values: list[HoistedValue]
    extended_inputs: list[Value]
    """The inputs that are not yet live in `loop`, and would take registers in place of `values`."""


def list_uses(value: Value) -> list[Use]:
    return [
        Use(user, index, user.incoming[index][0] if user.opcode == "phi" else user.block)
        for user in dict.fromkeys(value.users)
        for index, operand in enumerate(user.operands)
        if operand == value
    ]


@cached_analysis
def find_hoisted_groups(function: Function) -> list[HoistedGroup]:
    """Return the groups of `function` whose sinking does not raise register pressure, in layout order."""
    if not function.loops:
        return []
    enclosing_loops: dict[Block, list[Loop]] = defaultdict(list)
    for loop in sorted(function.loops, key=lambda loop: -len(loop.blocks)):
        for block in loop.blocks:
            enclosing_loops[block].append(loop)
    liveness = analyze_liveness(function)
    values_by_key: dict[tuple[Loop, frozenset[Value]], list[HoistedValue]] = defaultdict(list)
    for block in function.blocks:
        for instruction in block.instructions:
            if not liveness.is_live_out(instruction, block) or not _is_recomputable(instruction):
                continue
            uses = [use for use in list_uses(instruction) if use.block != block]
            loops = {loop for use in uses for loop in enclosing_loops[use.block] if block not in loop.block_set}
            if loops:
                loop = max(loops, key=lambda loop: (len(loop.blocks), loop.name))
                expression = frozenset(_find_expression(instruction, loop, _MAX_EXPRESSION_DEPTH))
                value = HoistedValue(instruction, expression, _find_inputs(expression), uses)
                values_by_key[loop, value.inputs].append(value)
    groups = (
        HoistedGroup(loop, values, [value for value in inputs if not _is_available(value, loop)])
        for (loop, inputs), values in values_by_key.items()
    )
    return [group for group in groups if len(group.extended_inputs) <= len(group.values)]


def _is_recomputable(instruction: Instruction) -> bool:
    return instruction.opcode in _RECOMPUTABLE_OPCODES and instruction.type_kind in ("integer", "pointer")


def _is_available(value: Value, loop: Loop) -> bool:
    """Return whether `loop` can use `value` without another register."""
    if value.is_constant or analyze_liveness(loop.function).is_live_in(value, loop.header):
        return True
    return (instruction := value.instruction) is not None and instruction.opcode == "alloca"


def _find_inputs(expression: frozenset[Instruction]) -> frozenset[Value]:
    operands = (operand for instruction in expression for operand in instruction.operands)
    return frozenset(operand for operand in operands if not operand.is_constant and operand not in expression)


def _find_expression(root: Instruction, loop: Loop, max_depth: int) -> set[Instruction]:
    """Return `root`, and the expression of each operand that can be recomputed from values available in `loop`."""
    expression = {root}
    for operand in root.operands if max_depth > 1 else ():
        if not _is_available(operand, loop) and (source := operand.instruction) and _is_recomputable(source):
            operand_expression = frozenset(_find_expression(source, loop, max_depth - 1))
            if all(_is_available(value, loop) for value in _find_inputs(operand_expression)):
                expression |= operand_expression
    return expression
