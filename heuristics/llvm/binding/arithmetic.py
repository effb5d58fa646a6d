"""Creation of integer arithmetic, casts and indexed loads. LLVM folds those whose operands are all constants."""

from collections.abc import Sequence

from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.enumerations import ICMP_PREDICATES
from heuristics.llvm.ir import Global, Value

_BINARY_FUNCTIONS = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "shl": "Shl",
    "lshr": "LShr",
    "ashr": "AShr",
    "and": "And",
}
_PREDICATE_NUMBERS = {name: number for number, name in ICMP_PREDICATES.items()}


def get_integer_type(context: int, bit_width: int) -> int:
    return int(api.IntTypeInContext(context, bit_width))


def create_integer(type_ref: int, number: int) -> Value:
    """Return `number` modulo the range of `type_ref`, which has at most 64 bits."""
    return Value(api.ConstInt(type_ref, number % (1 << api.GetIntTypeWidth(type_ref)), False))


def create_zero(type_ref: int) -> Value:
    return Value(api.ConstNull(type_ref))


class ArithmeticBuilder(Builder):
    """A `Builder` of instructions that wrap on overflow, and so never create poison."""

    @property
    def index_type(self) -> int:
        """The integer type that is as wide as a pointer."""
        return get_integer_type(self.context, self.function.data_layout.pointer_bits)

    def compute(self, opcode: str, left: Value, right: Value | int) -> Value:
        """Emit the binary operation `opcode`, such as `add`."""
        right = create_integer(left.type_ref, right) if isinstance(right, int) else right
        return Value(getattr(api, f"Build{_BINARY_FUNCTIONS[opcode]}")(self.ref, left.ref, right.ref, b""))

    def icmp(self, predicate: str, left: Value, right: Value | int) -> Value:
        right = create_integer(left.type_ref, right) if isinstance(right, int) else right
        return Value(api.BuildICmp(self.ref, _PREDICATE_NUMBERS[predicate], left.ref, right.ref, b""))

    def resize(self, value: Value, type_ref: int, *, is_signed: bool = False) -> Value:
        """Extend or truncate the integer `value` to `type_ref`."""
        return Value(api.BuildIntCast2(self.ref, value.ref, type_ref, is_signed, b""))

    def bitcast(self, value: Value, type_ref: int) -> Value:
        return Value(api.BuildBitCast(self.ref, value.ref, type_ref, b""))

    def ptrtoint(self, pointer: Value) -> Value:
        return Value(api.BuildPtrToInt(self.ref, pointer.ref, self.index_type, b""))

    def inttoptr(self, value: Value) -> Value:
        return Value(api.BuildIntToPtr(self.ref, value.ref, self.function.type_ref, b""))

    def advance(self, pointer: Value, byte_count: Value) -> Value:
        """Return `pointer` plus the signed `byte_count`. The result need not be in bounds."""
        byte_type, indexes = get_integer_type(self.context, 8), create_pointer_array([byte_count.ref])
        return Value(api.BuildGEP2(self.ref, byte_type, pointer.ref, indexes, 1, b""))

    def build_vector(self, type_ref: int, lanes: Sequence[Value]) -> Value:
        vector = api.GetPoison(type_ref)
        for index, lane in enumerate(lanes):
            position = create_integer(self.index_type, index)
            vector = api.BuildInsertElement(self.ref, vector, lane.ref, position.ref, b"")
        return Value(vector)

    def load_field(self, array: Global, index: Value, field_index: int) -> Value:
        """Load a field of the element `index` of `array`, which is an array of structures."""
        record_type = api.GetElementType(api.GlobalGetValueType(array.ref))
        indexes = create_pointer_array([index.ref, create_integer(get_integer_type(self.context, 32), field_index).ref])
        address = api.BuildGEP2(self.ref, record_type, array.ref, indexes, 2, b"")
        return Value(api.BuildLoad2(self.ref, api.StructGetTypeAtIndex(record_type, field_index), address, b""))
