"""Replaces constant tables with one array of narrower records.

Each pointer into a table keeps its type, but becomes the index of its record plus a bias, so that null stays distinct.
Only a load turns it into an address. Phis and signatures therefore need no change.

C forbids a pointer that precedes its array, but loops that count down create one, and clang compiles them as written.
So indexes are signed.
"""

from functools import cache
from itertools import batched

from heuristics.llvm.binding import global_variables, rewriter
from heuristics.llvm.binding.arithmetic import ArithmeticBuilder, create_integer, get_integer_type
from heuristics.llvm.ir import Global, Instruction, Value
from heuristics.transforms.tables.layout import MAX_RECORD_COUNT, Field, TableLayout, locate_field

_ADDRESS_ATTRIBUTES = ("nonnull", "align", "dereferenceable", "dereferenceable_or_null", "captures", "nocapture")
_MERGEABLE_SIZES = (4, 8, 16, 32)


def narrow_tables(layout: TableLayout, *, keeps_section_name: bool) -> None:
    """Apply `layout`. Set `keeps_section_name` if a linker script may select the table's section by its name."""
    accesses = layout.accesses
    lanes = {
        load: [locate_field(accesses, load, offset) for offset in global_variables.get_lanes(load)[1]]
        for load in accesses.loads
    }
    field_indexes, may_wrap = {field.offset: index for index, field in enumerate(layout.fields)}, accesses.may_wrap
    # A pointer that precedes the first record must not compare equal to null.
    bias = MAX_RECORD_COUNT + 1 if accesses.has_null and accesses.comparisons else 1
    with ArithmeticBuilder(accesses.loads[0].function) as builder:
        builder.position_at(accesses.loads[0])
        table = _create_table(builder, layout, keeps_section_name)
        _convert_pointers(builder, layout, bias)
        _convert_comparisons(builder, accesses.comparisons)
        for load, positions in lanes.items():
            builder.position_at(load)
            values = []
            for record_count, offset in positions:
                index = builder.compute("add", builder.ptrtoint(Value(load.operand_refs[0])), record_count - bias)
                index = builder.compute("and", index, MAX_RECORD_COUNT) if may_wrap else index
                stored = _load_field(builder, layout, table, index, field_indexes[offset])
                values.append(layout.fields[field_indexes[offset]].encoding.decode(builder, stored, table))
            is_vector = load.type_kind == "vector"
            rewriter.replace_all_uses(load, builder.build_vector(load.type_ref, values) if is_vector else values[0])
    rewriter.erase_instructions([*accesses.loads, *accesses.geps])
    global_variables.replace_variables(accesses.tables, table)


def _create_table(builder: ArithmeticBuilder, layout: TableLayout, keeps_section_name: bool) -> Global:
    fields = [field for field in layout.fields if field.encoding.bits]
    padded_count = layout.new_bytes if layout.is_bit_packed else layout.record_count
    # The back end puts a constant of such a size in a section like `.rodata.cst16`.
    while keeps_section_name and padded_count * layout.record_bytes in _MERGEABLE_SIZES:
        padded_count += 1
    types = [field.encoding.get_stored_type(builder.context) for field in fields]
    table = global_variables.add_record_array(layout.accesses.tables[0], types, padded_count, layout.alignment)
    columns = [_encode_field(builder, field, table) for field in fields]
    global_variables.set_records(table, list(zip(*columns, strict=True)))
    return table


def _encode_field(builder: ArithmeticBuilder, field: Field, table: Global) -> list[Value]:
    encode = cache(lambda constant: field.encoding.encode(builder, constant, table))
    stored, bits = list(map(encode, field.constants)), field.encoding.bits
    if bits >= 8:
        return stored
    groups = batched((value.constant_int or 0 for value in stored), 8 // bits, strict=False)
    packed = (sum(number << bits * index for index, number in enumerate(group)) for group in groups)
    return [create_integer(stored[0].type_ref, number) for number in packed]


def _convert_pointers(builder: ArithmeticBuilder, layout: TableLayout, bias: int) -> None:
    accesses = layout.accesses
    steps = {gep: locate_field(accesses, gep, displacement.offset)[0] for gep, displacement in accesses.geps.items()}
    for function, index in accesses.interfaces:
        rewriter.remove_attributes(function, index, _ADDRESS_ATTRIBUTES)
    for pointer, offset in accesses.offsets.items():
        if table := accesses.constants.get(pointer):
            number = layout.first_records[table] + offset // accesses.stride + bias
            _replace_operands(pointer, builder.inttoptr(create_integer(builder.index_type, number)))
        else:
            rewriter.drop_debug_uses(pointer)
    for gep, displacement in accesses.geps.items():
        builder.position_at(gep)
        base, *indexes = map(Value, gep.operand_refs)
        total = builder.compute("add", builder.ptrtoint(base), steps[gep])
        for value, scale in zip(indexes, displacement.scales, strict=True):
            if scale:
                extended = builder.resize(value, builder.index_type, is_signed=True)
                extended = builder.compute("ashr", extended, accesses.index_shifts.get(gep, 0))
                total = builder.compute("add", total, builder.compute("mul", extended, scale // accesses.stride))
        _replace_operands(gep, builder.inttoptr(total))


def _convert_comparisons(builder: ArithmeticBuilder, comparisons: list[Instruction]) -> None:
    for comparison in dict.fromkeys(comparisons):
        builder.position_at(comparison)
        signed = builder.icmp(comparison.predicate.replace("u", "s"), *map(Value, comparison.operand_refs))
        rewriter.replace_all_uses(comparison, signed)
        rewriter.erase_instructions([comparison])


def _replace_operands(old: Value, new: Value) -> None:
    for user in dict.fromkeys(old.users):
        rewriter.replace_operands(user, old, new)


def _load_field(
    builder: ArithmeticBuilder, layout: TableLayout, table: Global, index: Value, field_index: int
) -> Value:
    """Return the stored form of a field of the record `index`."""
    if not (bits := layout.fields[field_index].encoding.bits):
        return create_integer(get_integer_type(builder.context, 8), 0)
    if not layout.is_bit_packed:
        return builder.load_field(table, index, field_index)
    records_per_byte = 8 // bits
    byte = builder.load_field(table, builder.compute("ashr", index, records_per_byte.bit_length() - 1), 0)
    shift = builder.compute("mul", builder.compute("and", index, records_per_byte - 1), bits)
    return builder.compute("and", builder.compute("lshr", byte, builder.resize(shift, byte.type_ref)), (1 << bits) - 1)
