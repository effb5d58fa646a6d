"""Chooses a smaller layout for the records of constant tables."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from heuristics.analysis.table_accesses import TableAccesses
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.global_variables import get_lanes, get_size, is_undefined, read_scalars
from heuristics.llvm.ir import Global, Instruction, Value
from heuristics.transforms.tables.encodings import OPERATION_BYTES, Encoding, list_encodings

MAX_RECORD_COUNT = MAX_STRIDE_BYTES = 0xFFFF
_MAX_TABLE_BYTES = 1 << 19
_UNPACKING_OPERATIONS, _LANE_OPERATIONS = 5, 5


class Field(NamedTuple):
    offset: int
    """Its offset in an original record."""
    constants: list[Value]
    """Its value in each record."""
    load_count: int
    encoding: Encoding


class TableLayout(NamedTuple):
    """One array of records that replaces the tables of `accesses`, and has only the fields that are loaded."""

    accesses: TableAccesses
    fields: list[Field]
    """In descending order of size, so that only the end of a record needs padding."""
    first_records: dict[Global, int]
    """The index in the new array at which each table starts."""
    old_bytes: int

    @property
    def record_count(self) -> int:
        return len(self.fields[0].constants)

    @property
    def is_bit_packed(self) -> bool:
        """Whether several records share a byte. Then only the first field is stored, and the others are constant."""
        return 0 < self.fields[0].encoding.bits < 8

    @property
    def alignment(self) -> int:
        return max(self.fields[0].encoding.bits // 8, 1)

    @property
    def record_bytes(self) -> int:
        """The size of an element of the new array. If `is_bit_packed`, that is a byte with several records."""
        record_bits = sum(field.encoding.bits for field in self.fields)
        return (record_bits + -record_bits % (8 * self.alignment)) // 8

    @property
    def new_bytes(self) -> int:
        record_bits = self.fields[0].encoding.bits if self.is_bit_packed else 8 * self.record_bytes
        return -(-record_bits * self.record_count // 8)

    @property
    def operation_count(self) -> int:
        """The estimated number of instructions that the rewrite adds."""
        shared_count = _UNPACKING_OPERATIONS * self.is_bit_packed + self.accesses.may_wrap
        count = sum(field.load_count * (field.encoding.operation_count + shared_count) for field in self.fields)
        extra_lane_count = sum(field.load_count for field in self.fields) - len(self.accesses.loads)
        return count + _LANE_OPERATIONS * extra_lane_count

    @property
    def estimated_saving(self) -> int:
        return self.old_bytes - self.new_bytes - OPERATION_BYTES * self.operation_count


def locate_field(accesses: TableAccesses, user: Instruction, byte_count: int) -> tuple[int, int]:
    """Return the record, counted from that of the pointer operand of `user`, and the offset `byte_count` after it."""
    return divmod(accesses.offsets[user.operands[0]] % accesses.stride + byte_count, accesses.stride)


def list_layouts(accesses: TableAccesses, *, allows_offsets: bool) -> Iterator[TableLayout]:
    """Yield a layout that packs bits, if there is one, and then one whose fields are whole bytes."""
    stride, sizes = accesses.stride, {table: get_size(table) for table in accesses.tables}
    record_counts = {table: -(-size // stride) for table, size in sizes.items()}
    old_bytes = sum(sizes.values())
    if old_bytes > _MAX_TABLE_BYTES or sum(record_counts.values()) > MAX_RECORD_COUNT or stride > MAX_STRIDE_BYTES:
        return
    reads = []
    for load in accesses.loads:
        type_ref, lane_offsets = get_lanes(load)
        reads += [(locate_field(accesses, load, lane_offset)[1], type_ref) for lane_offset in lane_offsets]
    types = set(reads)
    if len(dict(types)) < len(types) or not (columns := _read_columns(sizes, stride, dict(sorted(types)))):
        return
    load_counts = Counter(offset for offset, _ in reads)
    first_records = dict(zip(sizes, accumulate(record_counts.values(), initial=0), strict=False))
    data_layout = DataLayout(accesses.tables[0].ref)
    packed_fields, fields = [], []
    for offset, constants in columns.items():
        encodings = list_encodings(list(dict.fromkeys(constants)), data_layout, allows_offsets=allows_offsets)
        choices = sorted((Field(offset, constants, load_counts[offset], item) for item in encodings), key=_get_cost)
        packed_fields.append(choices[0])
        fields.append(next(field for field in choices if field.encoding.bits % 8 == 0))
    is_packable = sum(bool(field.encoding.bits) for field in packed_fields) == 1 and packed_fields != fields
    for chosen in [packed_fields] * is_packable + [fields]:
        yield TableLayout(accesses, sorted(chosen, key=lambda field: -field.encoding.bits), first_records, old_bytes)


def _get_cost(field: Field) -> int:
    """Return the estimated bits of data and code for `field`."""
    code_bytes = field.load_count * field.encoding.operation_count * OPERATION_BYTES
    return len(field.constants) * field.encoding.bits + 8 * code_bytes


def _read_columns(sizes: dict[Global, int], stride: int, types: dict[int, int]) -> dict[int, list[Value]] | None:
    """Return each record's value at each offset in `types`, or None unless it is a whole scalar of that type."""
    columns: dict[int, list[int | None]] = {offset: [] for offset in types}
    for table, size in sizes.items():
        scalars = read_scalars(table)
        for offset, column in columns.items():
            if not all(position in scalars for position in range(offset, size, stride)):
                return None
            column += (scalars.get(start + offset) for start in range(0, size, stride))
    result = {}
    for offset, column in columns.items():
        values = [Value(ref) for ref in dict.fromkeys(column) if ref]
        defined: dict[int | None, Value] = {value.ref: value for value in values if not is_undefined(value)}
        if not defined or any(value.type_ref != types[offset] for value in values):
            return None
        # Any value will do where the original is undefined, or lies beyond the end of its table.
        filler = next(iter(defined.values()))
        result[offset] = [defined.get(ref, filler) for ref in column]
    return result
