"""Natural loops, detected in the control-flow graph, since a fifth of real loops have no `!llvm.loop` metadata."""

import operator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from heuristics.llvm.binding import metadata
from heuristics.llvm.ir import Block, Function, Instruction
from heuristics.support.graphs import find_reachable, search_depth_first

_MAX_BACKEDGE_TAKEN_COUNT = 256
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "gt", "ge", "lt", "le")}
_UNHOISTABLE_OPCODES = frozenset(
    ("phi", "br", "switch", "indirectbr", "invoke", "callbr", "store", "alloca", "landingpad")
)


class InductionVariable(NamedTuple):
    """A phi in a loop header that changes by a constant step in each iteration."""

    phi: Instruction
    """The phi in the loop header."""
    update: Instruction
    """The `add` that computes the value for the next iteration."""
    start: int | None
    """The initial value, or None if it is not a constant."""
    step: int
    """The signed increment."""


class Loop:
    """A natural loop. `Function.loops` lists them."""

    def __init__(self, function: Function, name: str, header: Block, latches: list[Block], blocks: list[Block]) -> None:
        self.function = function
        """The function that contains this loop."""
        self.name = name
        """The ordinal of this loop in its function, such as `loop 2`. It identifies a decision site."""
        self.header = header
        """The block through which control enters the loop."""
        self.latches = latches
        """The blocks that have a back edge to the header."""
        self.blocks = blocks
        """The blocks of this loop and of its inner loops, in layout order."""

    @cached_property
    def instructions(self) -> list[Instruction]:
        """The instructions of this loop and of its inner loops, in layout order."""
        return [instruction for block in self.blocks for instruction in block.instructions]

    @cached_property
    def calls(self) -> list[Instruction]:
        """The calls and invokes, except those of intrinsics."""
        return [instruction for instruction in self.instructions if instruction.is_call]

    @cached_property
    def block_set(self) -> frozenset[Block]:
        """The `blocks` as a set, for membership tests."""
        return frozenset(self.blocks)

    @property
    def depth(self) -> int:
        """The nesting depth, which is 1 for an outermost loop."""
        return sum(self.header in loop.block_set for loop in self.function.loops)

    @property
    def inner_loops(self) -> list[Loop]:
        """The loops nested in this one, at any depth."""
        return [loop for loop in self.function.loops if loop.header != self.header and loop.header in self.block_set]

    @cached_property
    def exiting_blocks(self) -> list[Block]:
        """The blocks that have a successor outside this loop."""
        return [block for block in self.blocks if not self.block_set.issuperset(block.successors)]

    @cached_property
    def invariants(self) -> list[Instruction]:
        """The instructions whose operands are loop-invariant. Loads are included, even if memory changes."""
        variant_refs = {instruction.ref for instruction in self.instructions}
        for instruction in self.instructions:
            if instruction.opcode in _UNHOISTABLE_OPCODES or instruction.is_call or instruction.type_kind == "void":
                continue
            if not any(operand.ref in variant_refs for operand in instruction.operands):
                variant_refs.discard(instruction.ref)
        return [instruction for instruction in self.instructions if instruction.ref not in variant_refs]

    @cached_property
    def induction_variables(self) -> list[InductionVariable]:
        """The header phis that an `add` increments by a non-zero constant."""
        variables = []
        for phi in self.header.instructions:
            if phi.opcode != "phi":
                break
            starts = {value for block, value in phi.incoming if block not in self.block_set}
            updates = {value for block, value in phi.incoming if block in self.block_set}
            update = updates.pop().instruction if len(updates) == 1 else None
            if (
                update
                and update.opcode == "add"
                and update.operands[0] == phi
                and (step := update.operands[1].constant_int)
            ):
                start = starts.pop().constant_int if len(starts) == 1 else None
                variables.append(InductionVariable(phi, update, start, step))
        return variables

    @cached_property
    def backedge_taken_count(self) -> int | None:
        """The maximum number of times that the back edge is taken.

        None unless a comparison of an induction variable with a constant bounds it by 256.
        """
        return min((count for _, count in self._exit_counts), default=None)

    @cached_property
    def max_trip_count(self) -> int | None:
        """The maximum number of times that the body runs, or None if `backedge_taken_count` is None.

        It exceeds `backedge_taken_count` by 1 if the exit test is in a latch.
        """
        return min((count + (block in self.latches) for block, count in self._exit_counts), default=None)

    @property
    def guaranteed_exiting_blocks(self) -> list[Block]:
        """The exiting blocks that are known to execute in every iteration: the header, and a sole latch."""
        always_executed = (self.header, *(self.latches if len(self.latches) == 1 else ()))
        return [block for block in self.exiting_blocks if block in always_executed]

    @cached_property
    def _exit_counts(self) -> list[tuple[Block, int]]:
        exits = product(self.guaranteed_exiting_blocks, self.induction_variables)
        counts = [(block, self._compute_exit_count(block, variable)) for block, variable in exits]
        return [(block, count) for block, count in counts if count is not None]

    def _compute_exit_count(self, block: Block, variable: InductionVariable) -> int | None:
        """Count the back edges taken before `variable` exits the loop at `block`. Return None if that is unknown."""
        branch = block.terminator
        is_in_loop = [successor in self.block_set for successor in block.successors]
        if branch.opcode != "br" or sorted(is_in_loop) != [False, True] or variable.start is None:
            return None
        icmp = branch.operands[0].instruction
        if not icmp or icmp.opcode != "icmp" or icmp.operands[0] not in (variable.phi, variable.update):
            return None
        if (bound := icmp.operands[1].constant_int) is None:
            return None
        modulus = 1 << variable.phi.bit_width
        bias = modulus // 2 if icmp.predicate.startswith("s") else 0
        compare, bound = _COMPARISONS[icmp.predicate[-2:]], (bound + bias) % modulus
        first_value = variable.start + bias + (variable.step if icmp.operands[0] == variable.update else 0)
        values = ((first_value + count * variable.step) % modulus for count in range(_MAX_BACKEDGE_TAKEN_COUNT + 1))
        return next((count for count, value in enumerate(values) if compare(value, bound) != is_in_loop[0]), None)

    @property
    def location(self) -> str:
        """The first source location in the loop as `file:line`, or "" without debug information."""
        return next((location for instruction in self.instructions if (location := instruction.location)), "")

    @property
    def hints(self) -> list[str]:
        """The names of the hints in the `!llvm.loop` metadata, such as `llvm.loop.unroll.disable`."""
        return [hint for latch in self.latches for hint in metadata.get_loop_hints(latch.terminator)]

    def add_hint(self, name: str, *values: int) -> None:
        """Add a hint to the `!llvm.loop` metadata.

        Parameters
        ----------
        name : str
            The name of the hint, such as `llvm.loop.vectorize.width`.
        *values : int
            Its operands, which become `i32` constants.
        """
        metadata.add_loop_hint([latch.terminator for latch in self.latches], name, *values)


def find_loops(function: Function) -> list[Loop]:
    """Return the natural loops of `function`, in the order of their headers. Irreducible cycles are omitted."""
    blocks = function.blocks
    if len(blocks) < 2:
        return []
    index_by_ref = {block.ref: index for index, block in enumerate(blocks)}
    successors = [[index_by_ref[successor.ref] for successor in block.successors] for block in blocks]
    postorder, predecessors = search_depth_first([0], successors.__getitem__)
    postorder_index = {index: position for position, index in enumerate(postorder)}
    loops: list[Loop] = []
    for header in sorted(postorder):
        # Only a back edge leads to a block that finishes no earlier than its source.
        if latches := {source for source in predecessors[header] if postorder_index[source] <= postorder_index[header]}:
            members = find_reachable([header, *latches], (predecessors | {header: []}).__getitem__)
            if 0 not in members:  # If the entry is reached, the header does not dominate its latches.
                latch_blocks, body = ([blocks[index] for index in sorted(group)] for group in (latches, members))
                loops.append(Loop(function, f"loop {len(loops) + 1}", blocks[header], latch_blocks, body))
    return loops
