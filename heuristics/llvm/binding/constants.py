"""Evaluation of constants: numbers, addresses and the elements of constant global variables."""

import ctypes
import struct

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.enumerations import DOUBLE_TYPE, FLOAT_TYPE, INTEGER_TYPE, OPCODES, POINTER_TYPE
from heuristics.llvm.ir import Global, Value

_BIT_WIDTHS = {FLOAT_TYPE: 32, DOUBLE_TYPE: 64, POINTER_TYPE: 64}
_INTERPOSABLE_LINKAGES = ("weak", "linkonce", "extern_weak", "common")


def get_bit_width(value: Value) -> int:
    """Return the width of `value` if it is a float, a double, a pointer or an integer of at most 64 bits, else 0."""
    kind = api.GetTypeKind(type_ref := api.TypeOf(value.ref))
    width = int(api.GetIntTypeWidth(type_ref)) if kind == INTEGER_TYPE else _BIT_WIDTHS.get(kind, 0)
    return width if width <= 64 else 0


def get_bit_pattern(value: Value) -> int | None:
    """Return the unsigned bits of `value` if it is a number or a null pointer with a non-zero `get_bit_width`."""
    if not (width := get_bit_width(value)):
        return None
    if api.IsAConstantInt(value.ref):
        return int(api.ConstIntGetSExtValue(value.ref)) % (1 << width)
    if api.IsAConstantFP(value.ref):
        return encode_float(api.ConstRealGetDouble(value.ref, ctypes.byref(ctypes.c_int())), width)
    return 0 if api.IsAConstantPointerNull(value.ref) else None


def encode_float(number: float, bits: int) -> int:
    """Return the IEEE 754 encoding of `number` in `bits` bits, which is 32 or 64."""
    # ctypes rounds what is too large to infinity, where `struct` would raise.
    data = struct.pack("<d", number) if bits == 64 else struct.pack("<f", ctypes.c_float(number).value)
    return int.from_bytes(data, "little")


def decode_float(pattern: int, bits: int) -> float:
    """Decode `pattern` as an IEEE 754 number of `bits` bits, which is 32 or 64."""
    return float(struct.unpack("<d" if bits == 64 else "<f", pattern.to_bytes(bits // 8, "little"))[0])


def split_constant_gep(value: Value, layout: DataLayout) -> tuple[Value, int] | None:
    """Return the base and the byte offset of `value` if it is a constant `getelementptr`."""
    ref = value.ref
    if not api.IsAConstantExpr(ref) or OPCODES[api.GetConstOpcode(ref)] != "getelementptr" or not get_bit_width(value):
        return None
    base, *indexes = (Value(api.GetOperand(ref, index)) for index in range(api.GetNumOperands(ref)))
    strides = layout.decompose_gep(ref, [index.constant_int for index in indexes])
    return (base, strides.offset) if strides and not any(strides.scales) else None


def load_constant(variable: Value, offset: int, type_ref: int, layout: DataLayout) -> Value | None:
    """Return the result of a load of type `type_ref` at `offset` from `variable`, if it is known at compile time."""
    ref = variable.ref
    if not api.IsAGlobalVariable(ref) or not api.IsGlobalConstant(ref) or api.IsDeclaration(ref):
        return None
    if api.IsExternallyInitialized(ref) or Global(ref).linkage in _INTERPOSABLE_LINKAGES:
        return None
    element = layout.get_element(api.GetInitializer(ref), offset, type_ref)
    return Value(element) if element else None
