"""Simplifies an instruction with symbolic operands to a constant, an existing value or a residual expression."""

from collections.abc import Hashable, Sequence

from heuristics.analysis.folding.constant_folding import evaluate_comparison, evaluate_operation, to_signed
from heuristics.llvm.binding import constants as ir_constants
from heuristics.llvm.binding.constants import get_bit_pattern, get_bit_width
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.decoded_instruction import DecodedInstruction
from heuristics.llvm.binding.enumerations import NO_NANS, NO_SIGNED_ZEROS
from heuristics.llvm.ir import Global, Value

type SymbolicValue = int | Expression

_COMMUTATIVE_OPERATIONS = frozenset(("add", "mul", "and", "or", "xor", "fadd", "fmul", "umin", "umax", "smin", "smax"))
# The right identity and the absorbing element of each operation.
_IDENTITY = {"mul": 1, "udiv": 1, "sdiv": 1, "and": -1, "or": 0, "xor": 0, "shl": 0, "lshr": 0, "ashr": 0, "umax": 0}
_ABSORBING = {"mul": 0, "and": 0, "or": -1, "umin": 0}
# The name and operands of these operations do not determine their result.
_OPAQUE_OPERATIONS = frozenset(("pure", "extractvalue", "insertvalue", "shufflevector"))
_ZERO_PRESERVING_OPERATIONS = frozenset(("shl", "lshr", "ashr", "udiv", "sdiv", "urem", "srem"))


class Expression:
    """A residual instruction. Without an `operation`, a constant or a value defined outside the region.

    It equals `base` plus `offset`, so that consecutive additions of constants combine.
    """

    __slots__ = ("base", "is_constant", "offset", "operands", "operation", "origin", "value")

    def __init__(
        self, operation: DecodedInstruction | None, operands: Sequence[SymbolicValue] = (), value: Value | None = None
    ) -> None:
        self.operation = operation
        self.operands = operands
        self.value = value
        self.origin = (source.opcode if (source := value.instruction) else value.kind) if value else ""
        """The opcode or kind of `value`."""
        self.is_constant = bool(value and value.is_constant)
        self.base = self
        self.offset = 0


class ExpressionTable:
    """Creates symbolic values with value numbering: equal computations yield the same `Expression`."""

    def __init__(self, layout: DataLayout) -> None:
        self.layout = layout
        self._expressions: dict[Hashable, Expression] = {}

    def get_symbolic_value(self, value: Value) -> SymbolicValue:
        """Convert `value`, which is a constant or is defined outside the region."""
        if (pattern := get_bit_pattern(value)) is not None:
            return pattern
        if value.ref not in self._expressions:
            address = ir_constants.split_constant_gep(value, self.layout)
            if address and isinstance(base := self.get_symbolic_value(address[0]), Expression):
                return self._add_offset(None, base, address[1], 64)
            self._expressions[value.ref] = Expression(None, value=value)
        return self._expressions[value.ref]

    def fold_constant_load(self, operation: DecodedInstruction, address: SymbolicValue) -> SymbolicValue | None:
        """Fold a load from `address` in a constant global, or return None."""
        if isinstance(address, int) or not address.is_constant or not address.base.value:
            return None
        loaded = ir_constants.load_constant(address.base.value, address.offset, operation.type_ref, self.layout)
        return self.get_symbolic_value(loaded) if loaded else None

    def simplify_or_intern(self, operation: DecodedInstruction, operands: list[SymbolicValue]) -> SymbolicValue:
        constants = [operand for operand in operands if isinstance(operand, int)]
        if len(constants) == len(operands) and (constant := evaluate_operation(operation, constants)) is not None:
            return constant
        if operation.mnemonic in _COMMUTATIVE_OPERATIONS and isinstance(operands[0], int):
            operands.reverse()
        if (simplified := self._simplify(operation, operands)) is not None:
            return simplified
        operator = operation if operation.mnemonic in _OPAQUE_OPERATIONS else operation.mnemonic
        key = (
            operator,
            operation.type_ref,
            operation.predicate,
            operation.fcmp_predicate,
            operation.gep_offset,
            *operands,
        )
        if key not in self._expressions:
            is_constant = all(isinstance(operand, int) or operand.is_constant for operand in operands)
            self._expressions[key] = Expression(None) if is_constant else Expression(operation, operands)
            self._expressions[key].is_constant = is_constant
        return self._expressions[key]

    def _simplify(self, operation: DecodedInstruction, operands: list[SymbolicValue]) -> SymbolicValue | None:
        match operation.mnemonic, operands:
            case "select", [int(condition), lhs, rhs]:
                return lhs if condition else rhs
            case "select", [_, lhs, rhs] if lhs == rhs:
                return lhs
            case "select", [condition, lhs, rhs] if operation.bit_width == operation.operand_width == 1:
                return condition if (lhs, rhs) == (1, 0) else None
            case "getelementptr", [Expression() as base, *indexes] if operation.gep_offset:
                offset = operation.gep_offset.offset
                for value, index, scale in zip(
                    operation.operands[1:], indexes, operation.gep_offset.scales, strict=True
                ):
                    if scale and isinstance(index, int):
                        offset += scale * to_signed(index, get_bit_width(value))
                    elif scale:
                        return None
                return self._add_offset(operation, base, offset, 64)
            case "icmp", [lhs, rhs]:
                return _simplify_icmp(operation, lhs, rhs)
            case "add" | "sub", [Expression() as lhs, int(number)]:
                return self._add_offset(
                    operation, lhs, number if operation.mnemonic == "add" else -number, operation.bit_width
                )
            case "fadd" | "fsub" | "fmul" | "fdiv", [lhs, int(number)]:
                return _simplify_float(operation, operation.mnemonic, lhs, number)
            case "fmuladd" | "fma", [lhs, int(number), addend] | [int(number), lhs, addend]:
                if isinstance(product := _simplify_float(operation, "fmul", lhs, number), int):
                    return _simplify_float(operation, "fadd", addend, product)
                if product is not None and isinstance(addend, int):
                    return _simplify_float(operation, "fadd", product, addend)
            case _, [lhs, rhs] if operation.bit_width:
                return _simplify_integer(operation, lhs, rhs)
        return None

    def _add_offset(self, operation: DecodedInstruction | None, value: Expression, step: int, bits: int) -> Expression:
        base, offset = value.base, to_signed((value.offset + step) % (1 << bits), bits)
        if not offset:
            return base
        if (base, offset) not in self._expressions:
            node = self._expressions[base, offset] = Expression(None if base.is_constant else operation, (base,))
            node.base, node.offset, node.is_constant = base, offset, base.is_constant
        return self._expressions[base, offset]


def _simplify_integer(operation: DecodedInstruction, lhs: SymbolicValue, rhs: SymbolicValue) -> SymbolicValue | None:
    name, modulus = operation.mnemonic, 1 << operation.bit_width
    if name in _IDENTITY and rhs == _IDENTITY[name] % modulus:
        return lhs
    if name in _ABSORBING and rhs == _ABSORBING[name] % modulus:
        return rhs
    if (name in _ZERO_PRESERVING_OPERATIONS and lhs == 0) or (name in ("urem", "srem") and rhs == 1):
        return 0
    if name == "sub" and isinstance(lhs, Expression) and isinstance(rhs, Expression) and lhs.base is rhs.base:
        return (lhs.offset - rhs.offset) % modulus
    return {"xor": 0, "and": lhs, "or": lhs}.get(name) if lhs is rhs else None


def _simplify_float(operation: DecodedInstruction, name: str, lhs: SymbolicValue, number: int) -> SymbolicValue | None:
    """Simplify the floating-point operation `name` with the constant right operand `number`, or return None.

    `x + 0.0` is not x if x is -0.0, and `x * 0.0` is not 0.0 if x is negative, infinite or NaN.
    """
    flags, minus_zero = operation.fast_math_flags, 1 << (operation.bit_width - 1)
    is_zero = number in (0, minus_zero)
    if name in ("fadd", "fsub"):
        is_exact = number == (minus_zero if name == "fadd" else 0)
        return lhs if is_exact or (is_zero and flags & NO_SIGNED_ZEROS) else None
    if name == "fmul" and is_zero and flags & NO_NANS and flags & NO_SIGNED_ZEROS:
        return 0
    return lhs if number == ir_constants.encode_float(1, operation.bit_width) else None


def _simplify_icmp(operation: DecodedInstruction, lhs: SymbolicValue, rhs: SymbolicValue) -> int | None:
    predicate = operation.predicate
    if not operation.bit_width or isinstance(lhs, int):
        return None
    if isinstance(rhs, Expression):
        offsets = lhs.offset % 2**64, rhs.offset % 2**64
        return evaluate_comparison(predicate.replace("u", "s"), *offsets, 64) if lhs.base is rhs.base else None
    if rhs == 0 and predicate in ("ult", "uge"):
        return int(predicate == "uge")
    if rhs == 0 and predicate in ("eq", "ne") and lhs.base.origin in ("function", "variable") and lhs.base.value:
        return None if Global(lhs.base.value.ref).linkage == "extern_weak" else int(predicate == "ne")
    return None
