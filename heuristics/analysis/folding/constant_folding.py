"""Evaluates LLVM operations on constants, represented as unsigned bit patterns. A poison result is None."""

import math
import operator
from collections.abc import Callable, Sequence

from heuristics.llvm.binding.constants import decode_float, encode_float
from heuristics.llvm.binding.decoded_instruction import DecodedInstruction


def to_signed(pattern: int, bits: int) -> int:
    """Interpret `pattern` as a two's complement integer of width `bits`.

    >>> to_signed(255, 8), to_signed(127, 8)
    (-1, 127)
    """
    return pattern - (pattern >> (bits - 1) << bits)


def _divide_toward_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_UNSIGNED_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "umin": min,
    "umax": max,
    "ctpop": int.bit_count,
    **dict.fromkeys(("trunc", "zext", "bitcast", "freeze", "ptrtoint", "inttoptr"), int),
}
_SIGNED_OPERATIONS: dict[str, Callable[..., int]] = {
    "sext": int,
    "ashr": operator.rshift,
    "sdiv": _divide_toward_zero,
    "srem": lambda a, b: a - b * _divide_toward_zero(a, b),
    "smin": min,
    "smax": max,
    "abs": lambda a, _: abs(a),
}
_FLOAT_OPERATIONS: dict[str, Callable[..., float]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "fneg": operator.neg,
    "fabs": abs,
    "fmuladd": math.fma,
    "fma": math.fma,
    "fpext": float,
    "fptrunc": float,
}


def evaluate_comparison(predicate: str, a: int, b: int, bits: int) -> int:
    if predicate[0] == "s":
        a, b = to_signed(a, bits), to_signed(b, bits)
    return int(getattr(operator, predicate[-2:])(a, b))


def evaluate_operation(operation: DecodedInstruction, operands: Sequence[int]) -> int | None:
    try:
        result = _evaluate_untruncated(operation, operands) if operation.bit_width and operation.operand_width else None
    except ArithmeticError, ValueError:  # Division by zero, or an unrepresentable infinity or NaN.
        return None
    return None if result is None else result % (1 << operation.bit_width)


def _evaluate_untruncated(operation: DecodedInstruction, operands: Sequence[int]) -> int | None:
    name, bits = operation.mnemonic, operation.operand_width
    if name in ("shl", "lshr", "ashr") and operands[1] >= bits:
        return None
    if name in _UNSIGNED_OPERATIONS:
        return _UNSIGNED_OPERATIONS[name](*operands)
    if name in _SIGNED_OPERATIONS:
        return _SIGNED_OPERATIONS[name](*(to_signed(operand, bits) for operand in operands))
    if name in _FLOAT_OPERATIONS:
        return encode_float(
            _FLOAT_OPERATIONS[name](*(decode_float(operand, bits) for operand in operands)), operation.bit_width
        )
    match name:
        case "icmp":
            return evaluate_comparison(operation.predicate, operands[0], operands[1], bits)
        case "fcmp":
            a, b = (decode_float(operand, bits) for operand in operands)
            return operation.fcmp_predicate >> [a == b, a > b, a < b, True].index(True) & 1
        case "sitofp" | "uitofp":
            return encode_float(to_signed(operands[0], bits) if name == "sitofp" else operands[0], operation.bit_width)
        case "fptosi" | "fptoui":
            return int(decode_float(operands[0], bits))
    return None
