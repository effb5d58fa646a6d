"""Instructions decoded once into plain data, for analyses that visit them many times."""

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.constants import get_bit_pattern, get_bit_width
from heuristics.llvm.binding.data_layout import DataLayout, GepOffset
from heuristics.llvm.ir import MARKER_INTRINSICS, Block, Instruction, Value

_SIDE_EFFECT_OPCODES = frozenset(
    """ret indirectbr invoke callbr unreachable resume call alloca va_arg fence cmpxchg atomicrmw landingpad
    cleanupret catchret catchpad cleanuppad catchswitch""".split()  # noqa: SIM905
)
_FOLDABLE_INTRINSICS = frozenset(("smin", "smax", "umin", "umax", "abs", "ctpop", "fabs", "fmuladd", "fma"))
_FLOAT_ARITHMETIC = frozenset(("fadd", "fsub", "fmul", "fdiv", "fmuladd", "fma"))


class DecodedInstruction:
    """The operation, operands and types of an instruction.

    `mnemonic` is an opcode, a foldable intrinsic such as `smax`, `pure` for another speculatable intrinsic, `marker`
    for an intrinsic that emits no code, or `effect` for an instruction that cannot be removed.
    """

    predicate: str = ""
    """The predicate of an `icmp`."""
    fcmp_predicate = 0
    """The predicate of an `fcmp`, as a bit mask of the relations that satisfy it: equal, greater, less, unordered."""
    fast_math_flags = 0
    gep_offset: GepOffset | None = None

    def __init__(self, instruction: Instruction, layout: DataLayout) -> None:
        ref = instruction.ref
        self.instruction = instruction
        self.operands = instruction.operands
        self.mnemonic = name = _classify_instruction(instruction)
        if instruction.opcode == "call" and name != "effect":
            self.operands = instruction.arguments
        elif name in ("br", "switch"):
            self.operands = self.operands[: len(self.operands) > 1]
        value = self.operands[0] if name == "store" else instruction
        self.type_ref, self.bit_width = value.type_ref, get_bit_width(value)
        """The type and bit width of the result, or of the stored value."""
        self.operand_width = get_bit_width(self.operands[0]) if self.operands and name != "effect" else 0
        if name == "icmp":
            self.predicate = instruction.predicate
        elif name == "fcmp":
            self.fcmp_predicate = api.GetFCmpPredicate(ref)
        elif name in _FLOAT_ARITHMETIC:
            self.fast_math_flags = api.GetFastMathFlags(ref)
        elif name == "getelementptr" and self.bit_width:
            self.gep_offset = layout.decompose_gep(ref, [index.constant_int for index in self.operands[1:]])


def _classify_instruction(instruction: Instruction) -> str:
    opcode = instruction.opcode
    if opcode in ("load", "store"):
        return opcode if instruction.is_simple_access else "effect"
    if opcode == "call" and (callee := instruction.callee) and callee.is_intrinsic:
        if callee.name.startswith(MARKER_INTRINSICS):
            return "marker"
        if callee.has_attribute("speculatable"):
            return name if (name := callee.name.split(".")[1]) in _FOLDABLE_INTRINSICS else "pure"
    return "effect" if opcode in _SIDE_EFFECT_OPCODES else opcode


def get_switch_cases(switch: Instruction, successors: list[Block]) -> dict[int | None, Block]:
    """Map the bit pattern of each case of `switch` to its destination. The default destination is `successors[0]`."""
    if len(switch.operands) == 2 * len(successors):  # Until LLVM 22, the cases were operands.
        cases = switch.operands[2::2]
    else:
        cases = [Value(api.GetSwitchCaseValue(switch.ref, index)) for index in range(1, len(successors))]
    return dict(zip(map(get_bit_pattern, cases), successors[1:], strict=True))
