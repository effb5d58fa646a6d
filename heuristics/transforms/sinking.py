"""Sinking: recompute a hoisted value in each block that uses it. This reverses LICM for that value.

The back end's own LICM may hoist a copy again, but only where it finds a free register, and only as far as one is free.
"""

from collections import defaultdict

from heuristics.analysis.hoisted_values import HoistedValue, Use, list_uses
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.cloning import clone_with_common_flags
from heuristics.llvm.binding.rewriter import set_operand
from heuristics.llvm.ir import Block, Instruction

CLEANUP_PASSES = "dce"
"""Deletes the originals that `sink_value` leaves unused, and rewrites the debug records that refer to them."""


def sink_value(value: HoistedValue) -> None:
    """Copy the expression of `value` in front of its first use in every other block.

    The inputs dominate the original, which dominates each use, so they have the same values at each copy.
    """
    uses_by_block: dict[Block, list[Use]] = defaultdict(list)
    for use in list_uses(value.instruction):  # Sinking another value may have added to `value.uses`.
        uses_by_block[use.block].append(use)
    uses_by_block.pop(value.instruction.block, None)
    with Builder(value.instruction.function) as builder:
        for block, uses in uses_by_block.items():
            users = {use.user for use in uses if use.user.opcode != "phi"}
            builder.position_at(next(filter(users.__contains__, block.instructions), block.terminator))
            copy = _copy_expression(builder, value.instruction, value.expression)
            for use in uses:
                set_operand(use.user, use.operand_index, copy)


def _copy_expression(builder: Builder, root: Instruction, expression: frozenset[Instruction]) -> Instruction:
    copy = clone_with_common_flags([root])
    for index, operand in enumerate(copy.operands):
        if (source := operand.instruction) and source in expression:
            set_operand(copy, index, _copy_expression(builder, source, expression))
    builder.insert(copy)
    return copy
