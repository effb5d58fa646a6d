"""Addresses a large structure's fields from an interior pointer. On x86, an 8-bit displacement saves three bytes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from heuristics.analysis.tail_calls import is_in_tail_position
from heuristics.decisions.decision import LAST, Decision, encode_option
from heuristics.features.extractors import extract_codegen_features
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.function_utils import has_only_known_attributes
from heuristics.llvm.binding.rewriter import replace_all_uses, set_operand
from heuristics.llvm.ir import Function, Instruction, Value
from heuristics.support.schema import Features

_DISP8_BYTES, _MAX_OFFSET_BYTES = 128, 1 << 30
_MIN_ACCESSES = 3
_REGISTER_PARAMETERS = 3  # Under every convention and for all parameter types.
_OPTION = "rebase"
_LEADING_OPCODES = ("phi", "landingpad", "alloca")


class RebaseSite(NamedTuple):
    """A site of `passes` that addresses the fields of one pointer from a nearer base."""

    function: Function
    """The function that a yes changes."""
    name: str
    """Identifies `pointer` within `function`."""
    pointer: Value
    """The parameter or instruction from which the addresses are computed."""
    base_offset: int
    """The offset of the new base from `pointer`."""
    gep_offsets: dict[Instruction, int]
    """The addresses within an 8-bit displacement of the new base, with their offsets from `pointer`."""
    far_access_count: int
    """The number of accesses whose displacement a yes shortens."""
    option: str = _OPTION
    """Always `rebase`."""

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions of `function`."""
        return self.function.instructions

    @property
    def replaces_pointer(self) -> bool:
        """Whether `pointer` is within an 8-bit displacement of the new base, and so needs no register."""
        return self.base_offset == _DISP8_BYTES

    @property
    def location(self) -> str:
        """The source location of the first of `gep_offsets` as `file:line`, or "" without debug information."""
        return next(iter(self.gep_offsets)).location


class PointerRebase(Decision[RebaseSite]):
    """Computes an interior pointer behind an optimisation barrier, so that the back end cannot fold it."""

    kind = "passes"
    before = LAST

    def is_enabled(self) -> bool:
        return self.setup.target == "x86_64" and self.setup.optimises_for_size

    def sites(self, function: Function) -> Iterable[RebaseSite]:
        offsets: dict[Value, dict[Instruction, int]] = defaultdict(dict)
        for instruction in function.instructions:
            if instruction.opcode == "getelementptr" and (offset := instruction.byte_offset) is not None:
                offsets[instruction.operands[0]][instruction] = offset
        # A list, since all sites must be named before `apply` inserts instructions.
        return [
            site for pointer, gep_offsets in offsets.items() if (site := _find_site(function, pointer, gep_offsets))
        ]

    def features(self, site: RebaseSite) -> Features:
        use_count = sum(field.use_count for field in site.gep_offsets)
        return {
            **extract_codegen_features(site.function),
            **encode_option("pointer", _OPTION),
            "far_accesses": site.far_access_count,
            "other_field_uses": use_count - site.far_access_count,
            "other_pointer_uses": site.pointer.use_count - len(site.gep_offsets),
            "replaces_pointer": site.replaces_pointer,
        }

    def priority(self, site: RebaseSite) -> float:
        return site.far_access_count

    def apply(self, site: RebaseSite) -> None:
        function, pointer, definition = site.function, site.pointer, site.pointer.instruction
        # A call remains a tail call only if it forwards the incoming stack arguments unchanged.
        register_parameters = function.parameters[:_REGISTER_PARAMETERS] if has_only_known_attributes(function) else ()
        is_in_register = definition or pointer in register_parameters
        other_users = [
            user
            for user in dict.fromkeys(pointer.users if site.replaces_pointer and is_in_register else ())
            if user not in site.gep_offsets and user.opcode not in ("phi", "ret") and not is_in_tail_position(user)
        ]
        insert_point = definition.next if definition else function.entry_block.first_instruction
        while insert_point and insert_point.opcode in _LEADING_OPCODES:
            insert_point = insert_point.next
        assert insert_point
        with Builder(function) as builder:
            builder.position_at(insert_point)
            base = builder.insert_optimisation_barrier(builder.add_byte_offset(pointer, site.base_offset))
            for field, offset in site.gep_offsets.items():
                builder.position_at(field)
                replace_all_uses(field, builder.add_byte_offset(base, offset - site.base_offset))
            for user in other_users:
                builder.position_at(user)
                for index in (i for i, operand in enumerate(user.operands) if operand == pointer):
                    set_operand(user, index, builder.add_byte_offset(base, -site.base_offset))


def _find_site(function: Function, pointer: Value, gep_offsets: dict[Instruction, int]) -> RebaseSite | None:
    far_geps = {gep: offset for gep, offset in gep_offsets.items() if _DISP8_BYTES <= abs(offset) < _MAX_OFFSET_BYTES}
    accesses = [
        (offset, sum(user.opcode in ("load", "store") for user in gep.users)) for gep, offset in far_geps.items()
    ]
    if sum(count for _, count in accesses) < _MIN_ACCESSES or not (name := _format_site_name(function, pointer)):
        return None

    def count_in_range(start: int) -> int:
        return sum(count for offset, count in accesses if 0 <= offset - start < 2 * _DISP8_BYTES)

    start = max([0, *sorted({offset for offset, _ in accesses})], key=count_in_range)
    near_geps = {field: offset for field, offset in gep_offsets.items() if 0 <= offset - start < 2 * _DISP8_BYTES}
    site = RebaseSite(function, name, pointer, start + _DISP8_BYTES, near_geps, count_in_range(start))
    return site if site.far_access_count >= _MIN_ACCESSES else None


def _format_site_name(function: Function, pointer: Value) -> str | None:
    """Name the site of `pointer`. Return None if it needs no register, or has no single insert point after it."""
    if pointer.type_kind != "pointer" or pointer.is_constant:
        return None
    if not (definition := pointer.instruction):
        return f"parameter {function.parameters.index(pointer) + 1}"
    if definition.opcode in ("alloca", "invoke", "callbr") or definition.byte_offset is not None:
        return None
    same_opcode = [instruction for instruction in function.instructions if instruction.opcode == definition.opcode]
    return f"{definition.opcode} {same_opcode.index(definition) + 1}"
