"""Cost models that estimate code size from IR. Estimates only select and order candidates; the search measures them."""

from collections.abc import Callable
from typing import NamedTuple

from heuristics.llvm.driver.clang import Setup
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, LeafOperand
from heuristics.transforms.similarity.legality import Mobility

_BYTES_PER_INSTRUCTION = {"x86_64": 3.3, "thumb": 2.7, "riscv32": 2.8}
_UNWIND_ENTRY_BYTES = {"thumb": 8}
# The estimated number of machine instructions for each opcode.
_OPCODE_WEIGHTS = dict.fromkeys(("alloca", "unreachable", "extractvalue", "insertvalue", "freeze", "bitcast"), 0.0)
_OPCODE_WEIGHTS |= dict.fromkeys(("trunc", "ptrtoint", "inttoptr", "zext", "sext", "phi", "getelementptr", "ret"), 0.4)
_OPCODE_WEIGHTS |= {"select": 1.8, "store": 1.2, "call": 1.5, "invoke": 3, "landingpad": 2, "resume": 2.5}
_OPCODE_WEIGHTS |= dict.fromkeys(("udiv", "sdiv", "urem", "srem"), 2.5)
_OPCODE_WEIGHTS |= dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fcmp"), 1.5)


class Costs(NamedTuple):
    """The estimated sizes of an instruction and of the code that sharing adds, all in one unit."""

    get_instruction_cost: Callable[[InstructionNode], float]
    call: float = 1
    move: float = 1
    """The size of a copy of an argument or a result to or from its register."""
    jump: float = 1
    branch: float = 1
    """The size of a conditional branch on a boolean."""
    select: float = 1
    prologue_epilogue: float = 1
    """The size of a function's prologue and epilogue."""
    unwind_entry: float = 0

    def get_function_overhead(self, body: Body) -> float:
        needs_unwind_entry = "uwtable" in body.attributes or not body.function.has_attribute("nounwind")
        return self.prologue_epilogue + self.unwind_entry * needs_unwind_entry

    def get_min_outlining_benefit(self, body: Body) -> float:
        """Return the benefit that a region must exceed. Estimates are imprecise, so it is below the full overhead."""
        return self.get_function_overhead(body) / 4


type CostModel = Callable[[Setup], Costs]


def instruction_counts(setup: Setup) -> Costs:
    """Count every instruction, call, move and branch as 1.

    Parameters
    ----------
    setup : Setup
        The compiler configuration. It is unused.

    Returns
    -------
    Costs
        Costs in IR instructions.
    """
    return Costs(lambda node: 1)


def get_instruction_bytes(setup: Setup) -> float:
    """Return the average size of a machine instruction."""
    return _BYTES_PER_INSTRUCTION.get(setup.target, 4)


def target_bytes(setup: Setup) -> Costs:
    """Estimate sizes in bytes, including the call, the frame and the unwind table entry of a new function.

    Parameters
    ----------
    setup : Setup
        The compiler configuration, whose target determines the average instruction size.

    Returns
    -------
    Costs
        Costs in bytes.
    """
    instruction_bytes = get_instruction_bytes(setup)
    return Costs(
        lambda node: instruction_bytes * _get_weight(node),
        call=1.5 * instruction_bytes,
        move=0.9 * instruction_bytes,
        jump=0.7 * instruction_bytes,
        branch=1.7 * instruction_bytes,
        select=2.2 * instruction_bytes,
        prologue_epilogue=1.5 * instruction_bytes,
        unwind_entry=_UNWIND_ENTRY_BYTES.get(setup.target, 32),
    )


def _get_weight(node: InstructionNode) -> float:
    if node.is_constant_gep:
        return 0.3
    if node.mobility == Mobility.DROPPABLE_HINT or node.is_lifetime_marker:
        return 0
    match node.opcode:
        case "br":
            return 0.9 if node.operands else 0.3
        case "switch":
            return 1.8 * len(node.successors)
        case "call" | "invoke":
            arguments = node.operands[: node.instruction.argument_count]
            symbol_count = sum(isinstance(argument, LeafOperand) and "@" in argument.text for argument in arguments)
            return _OPCODE_WEIGHTS[node.opcode] + 0.8 * len(arguments) + 1.3 * symbol_count
    return _OPCODE_WEIGHTS.get(node.opcode, 1)
