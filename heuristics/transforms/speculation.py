"""Speculation: hoist the instructions of a conditional block that have no side effects above its branch."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from heuristics.llvm.binding.calls import get_abi_attributes
from heuristics.llvm.binding.cloning import has_finite_math_flags, hoist_instruction
from heuristics.llvm.ir import Block, Function, Instruction

InstructionCostFunction = Callable[[Instruction], int]

# These opcodes cannot trap or access memory. At worst they produce poison, which nothing outside the block uses.
_OPCODE_COSTS = {
    **dict.fromkeys(("bitcast", "ptrtoint", "ptrtoaddr", "inttoptr", "trunc", "freeze", "extractvalue"), 0),
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "icmp", "select", "call"), 1),
    **dict.fromkeys(("zext", "sext", "addrspacecast", "fptoui", "fptosi", "uitofp", "sitofp", "fpext", "fptrunc"), 1),
    **dict.fromkeys(("fcmp", "fneg", "extractelement", "insertelement", "shufflevector", "insertvalue"), 1),
    **dict.fromkeys(("fadd", "fsub", "fmul"), 2),
    **dict.fromkeys(("fdiv", "frem"), 4),
    "getelementptr": 0,
}


def opcode_costs(instruction: Instruction) -> int:
    """Look up the cost of an opcode. A `getelementptr` costs 1 for each non-constant index.

    Parameters
    ----------
    instruction : Instruction
        An instruction that is safe to speculate.

    Returns
    -------
    int
        Its cost, which counts towards `max_cost` of `Speculate`.
    """
    indices = instruction.operands[1:] if instruction.opcode == "getelementptr" else ()
    return _OPCODE_COSTS[instruction.opcode] + sum(not index.is_constant for index in indices)


def flat_costs(instruction: Instruction) -> int:
    """Return 1 for every instruction.

    Parameters
    ----------
    instruction : Instruction
        An instruction that is safe to speculate.

    Returns
    -------
    int
        Its cost, which counts towards `max_cost` of `Speculate`.
    """
    return 1


class Speculation(NamedTuple):
    """A site of `speculate`: the instructions of a conditional block that can move above its branch."""

    function: Function
    """The function that contains `branch`."""
    name: str
    """Identifies `branch` within `function`."""
    branch: Instruction
    """The conditional branch."""
    arm: Block
    """The successor of `branch` whose instructions move."""
    is_diamond: bool
    """Whether the other successor is a separate arm, rather than the block in which both paths join."""
    hoisted: list[Instruction]
    """The instructions that a yes moves."""

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions of `arm`."""
        return self.arm.instructions

    @property
    def remaining_count(self) -> int:
        """The number of instructions that remain in `arm`, including its terminator."""
        return len(self.arm.instructions) - len(self.hoisted)

    @property
    def location(self) -> str:
        """The source location of `branch` as `file:line`, or "" without debug information."""
        return self.branch.location

    def apply(self) -> None:
        """Move `hoisted` above `branch`."""
        for instruction in self.hoisted:
            hoist_instruction(instruction, self.branch)


def find_speculations(function: Function) -> Iterator[Speculation]:
    """Yield each triangle, and each diamond with an empty arm, that has hoistable instructions. All are independent."""
    if function.has_attribute("strictfp"):
        return
    for number, block in enumerate(function.blocks, 1):
        if len(block.successors) == 2 and block.terminator.opcode == "br" and (match := _find_conditional_arm(block)):
            arm, is_diamond = match
            if hoisted := _find_hoistable_instructions(arm):
                yield Speculation(function, f"branch {number}", block.terminator, arm, is_diamond, hoisted)


def _find_conditional_arm(head: Block) -> tuple[Block, bool] | None:
    """Return the conditional block of the triangle or diamond that starts at `head`, and whether it is a diamond."""
    first, second = head.successors
    if len({head, first, second}) < 3:
        return None
    for arm, sibling in ((first, second), (second, first)):
        if arm.use_count == 1 and arm.successors == [sibling]:
            return arm, False
    has_common_successor = len(first.successors) == 1 and first.successors == second.successors != [head]
    if has_common_successor and first.use_count == second.use_count == 1:
        for arm, sibling in ((first, second), (second, first)):
            if len(sibling.instructions) == 1:
                return arm, True
    return None


def _find_hoistable_instructions(arm: Block) -> list[Instruction]:
    hoisted: list[Instruction] = []
    unhoisted: set[Instruction] = set()
    for instruction in arm.instructions:
        if _is_safe_to_speculate(instruction) and unhoisted.isdisjoint(instruction.operands):
            hoisted.append(instruction)
        else:
            unhoisted.add(instruction)
    return hoisted


def _is_safe_to_speculate(instruction: Instruction) -> bool:
    if has_finite_math_flags(instruction):
        return False
    if instruction.opcode != "call":
        return instruction.opcode in _OPCODE_COSTS
    callee = instruction.callee
    has_bundles = len(instruction.operands) != instruction.argument_count + 1
    if not callee or not callee.is_intrinsic or has_bundles or instruction.type_kind == "void":
        return False
    is_speculatable = callee.has_attribute("speculatable") and not callee.has_attribute("convergent")
    return is_speculatable and not get_abi_attributes(callee, ["noundef"])  # A call cannot drop the declaration's.
