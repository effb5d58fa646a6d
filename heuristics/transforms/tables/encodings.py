"""The ways to store one field of a table's records, each with the code that restores the field's value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from heuristics.analysis.folding.constant_folding import to_signed
from heuristics.llvm.binding.arithmetic import ArithmeticBuilder, create_integer, create_zero, get_integer_type
from heuristics.llvm.binding.constants import decode_float, get_bit_pattern, get_bit_width, split_constant_gep
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.global_variables import get_initializer, get_size, is_generic_pointer, is_local_constant
from heuristics.llvm.ir import Global, Value

OPERATION_BYTES = 3
"""The estimated size of one arithmetic instruction."""
_STORAGE_BITS = (0, 1, 2, 4, 8, 16, 32)
_OFFSET_BITS = 32


@dataclass(frozen=True)
class Encoding:
    """Stores a field as it is. Subclasses store an integer of `bits` bits."""

    type_ref: int
    """The type of the field."""
    bits: int

    @property
    def operation_count(self) -> int:
        """The estimated number of instructions that `decode` adds to a load."""
        return 0

    def get_stored_type(self, context: int) -> int:
        return self.type_ref

    def encode(self, builder: ArithmeticBuilder, constant: Value, table: Global) -> Value:
        """Return what the new `table` stores for `constant`."""
        return constant

    def decode(self, builder: ArithmeticBuilder, stored: Value, table: Global) -> Value:
        """Emit the inverse of `encode`."""
        return stored


@dataclass(frozen=True)
class NumberEncoding(Encoding):
    """Stores the bit pattern of a number as `(pattern - bias) >> shift`. Floating point is never rounded."""

    width: int
    is_signed: bool
    shift: int
    bias: int

    @property
    def operation_count(self) -> int:
        return bool(self.bits) * (bool(self.shift) + bool(self.bias)) * (2 if self.width > 32 else 1)

    def get_stored_type(self, context: int) -> int:
        return get_integer_type(context, max(self.bits, 8))

    def encode(self, builder: ArithmeticBuilder, constant: Value, table: Global) -> Value:
        pattern = get_bit_pattern(constant) or 0
        number = to_signed((pattern - self.bias) % (1 << self.width), self.width) >> self.shift
        return create_integer(self.get_stored_type(builder.context), number % (1 << self.bits))

    def decode(self, builder: ArithmeticBuilder, stored: Value, table: Global) -> Value:
        value = builder.resize(stored, get_integer_type(builder.context, self.width), is_signed=self.is_signed)
        value = builder.compute("add", builder.compute("shl", value, self.shift), self.bias)
        return builder.bitcast(value, self.type_ref)


@dataclass(frozen=True)
class OffsetEncoding(Encoding):
    """Stores an address as its distance from the table, and null as 0. It needs no dynamic relocation."""

    has_null: bool

    @property
    def operation_count(self) -> int:
        return 4 if self.has_null else 1

    def get_stored_type(self, context: int) -> int:
        return get_integer_type(context, self.bits)

    def encode(self, builder: ArithmeticBuilder, constant: Value, table: Global) -> Value:
        stored_type = self.get_stored_type(builder.context)
        if get_bit_pattern(constant) == 0:
            return create_zero(stored_type)
        return builder.resize(builder.compute("sub", builder.ptrtoint(constant), builder.ptrtoint(table)), stored_type)

    def decode(self, builder: ArithmeticBuilder, stored: Value, table: Global) -> Value:
        distance = builder.resize(stored, builder.index_type, is_signed=True)
        pointer = builder.inttoptr(builder.compute("add", distance, builder.ptrtoint(table)))
        if not self.has_null:
            return pointer
        return builder.select(builder.icmp("eq", stored, 0), create_zero(self.type_ref), pointer)


def list_encodings(constants: Sequence[Value], layout: DataLayout, *, allows_offsets: bool) -> Iterator[Encoding]:
    """Yield the encodings that can store all `constants`, which have one type and are not undefined."""
    first = constants[0]
    type_ref, width = first.type_ref, get_bit_width(first)
    yield Encoding(type_ref, 8 * (layout.get_size(type_ref) or 0))
    patterns = list(map(get_bit_pattern, constants))
    if first.type_kind == "pointer":
        targets = (constant for constant, pattern in zip(constants, patterns, strict=True) if pattern != 0)
        if allows_offsets and is_generic_pointer(first) and all(_is_near(target, layout) for target in targets):
            yield OffsetEncoding(type_ref, _OFFSET_BITS, 0 in patterns)
    elif None not in patterns and not any(map(_is_nan, constants)):
        yield from _list_number_encodings(type_ref, width, [pattern or 0 for pattern in patterns])


def _list_number_encodings(type_ref: int, width: int, patterns: list[int]) -> Iterator[NumberEncoding]:
    signed_minimum = min(to_signed(pattern, width) for pattern in patterns)
    for bias, is_signed in ((0, False), (0, True), (min(patterns), False), (signed_minimum, False)):
        differences = [(pattern - bias) % (1 << width) for pattern in patterns]
        numbers = [to_signed(number, width) for number in differences] if is_signed else differences
        divisor = math.gcd(*numbers)
        magnitude = max(max(numbers), ~min(numbers))
        for shift in {0, (divisor & -divisor or 1).bit_length() - 1}:
            needed_bits = max((magnitude >> shift).bit_length() + is_signed, 8 * is_signed)
            for bits in _STORAGE_BITS:
                if needed_bits <= bits < width:
                    yield NumberEncoding(type_ref, bits, width, is_signed, shift, bias)


def _is_nan(constant: Value) -> bool:
    """Reading a NaN through the C API may change its payload."""
    pattern, width = get_bit_pattern(constant) or 0, get_bit_width(constant)
    return constant.type_kind == "float" and math.isnan(decode_float(pattern, width))


def _is_near(pointer: Value, layout: DataLayout) -> bool:
    """Return whether the linker resolves `pointer` to code or constant data in the same image as a table.

    It must point inside its object. The end of one may be the start of the table, and that distance encodes null.
    """
    base, offset = split_constant_gep(pointer, layout) or (pointer, 0)
    target = Global(base.ref)
    if target.kind not in ("function", "variable") or not target.is_local or target.section:
        return False
    if target.kind == "function":
        return not offset
    # The back end may replace a variable that only holds an address with an entry of the global offset table.
    return (
        is_local_constant(target) and get_initializer(target).type_kind != "pointer" and 0 <= offset < get_size(target)
    )
