"""Follows the address of a constant table to all its loads, and finds the size of the records that they index."""

import math
from dataclasses import dataclass, field

from heuristics.llvm.binding.calls import get_abi_attributes, is_address_taken
from heuristics.llvm.binding.constants import get_bit_pattern, split_constant_gep
from heuristics.llvm.binding.data_layout import DataLayout, GepOffset
from heuristics.llvm.binding.global_variables import (
    get_alignment,
    get_lanes,
    get_live_users,
    get_parameter_function,
    has_operand_bundles,
    is_generic_pointer,
    is_local_constant,
    is_undefined,
    may_wrap,
)
from heuristics.llvm.ir import Function, Global, Instruction, Value

_COPYING_OPCODES = ("phi", "select", "freeze")
_MEMORY_ATTRIBUTES = ("sret", "byval", "byref", "inalloca", "preallocated", "nest", "swiftself", "swifterror")
_MAX_OFFSET_BYTES = 1 << 24


@dataclass
class TableAccesses:
    """All that a module does with the addresses of some tables. No other address mixes with them, except null."""

    tables: list[Global] = field(default_factory=list)
    stride: int = 0
    """The size of a record in bytes. Each pointer always points to the same offset within a record."""
    offsets: dict[Value, int] = field(default_factory=dict)
    """For each pointer into a table, its offset modulo `stride`. That of a constant is exact."""
    constants: dict[Value, Global] = field(default_factory=dict)
    """The table into which each constant points."""
    geps: dict[Instruction, GepOffset] = field(default_factory=dict)
    index_shifts: dict[Instruction, int] = field(default_factory=dict)
    """For some of `geps`, the number of low bits of the index that are zero, and that its scale already includes."""
    loads: list[Instruction] = field(default_factory=list)
    comparisons: list[Instruction] = field(default_factory=list)
    interfaces: dict[tuple[Function, int], int] = field(default_factory=dict)
    """The offset for each result (index 0) and parameter (from 1) that holds such a pointer."""
    functions: set[Function] = field(default_factory=set)
    has_null: bool = False

    @property
    def may_wrap(self) -> bool:
        """Whether an index may have arbitrary high bits, which its multiplication by the stride discards."""
        return any(map(may_wrap, self.geps))


class _EscapeError(Exception):
    """An address has a use or a source that the analysis does not model."""


def find_table_accesses(table: Global) -> TableAccesses | None:
    """Return the accesses to `table` and to the tables that share a pointer with it, or None if one is unknown."""
    try:
        accesses = _AccessFinder(table).find_accesses()
    except _EscapeError:
        return None
    if accesses.comparisons and accesses.may_wrap:
        return None
    if accesses.has_null and any(function.has_attribute("null_pointer_is_valid") for function in accesses.functions):
        return None
    return accesses if accesses.stride and accesses.loads else None


def _require(condition: object) -> None:
    if not condition:
        raise _EscapeError


def _is_direct_call(call: Instruction, function: Function) -> bool:
    """Return whether each operand of `call` reaches `function` as the parameter with the same index."""
    return not function.is_variadic and call.function_type == function.function_type and not has_operand_bundles(call)


def _find_index_alignment(gep: Instruction) -> int:
    """Return a number that divides the byte offset of `gep` wherever its result is used."""
    base, users = gep.operands[0], gep.users
    if base.kind != "variable" or any(user.opcode != "load" for user in users):
        return 1
    return min(map(get_alignment, (base, *users)))


class _AccessFinder:
    """Visits each pointer's definition and users. Where two offsets meet, the stride must divide their difference."""

    def __init__(self, table: Global) -> None:
        self.layout = DataLayout(table.ref)
        self.accesses = TableAccesses()
        self.worklist: list[Value] = []
        self._add_pointer(table, 0)

    def find_accesses(self) -> TableAccesses:
        while self.worklist:
            pointer = self.worklist.pop()
            offset = self.accesses.offsets[pointer]
            if instruction := pointer.instruction:
                self._visit_definition(instruction, offset)
            elif pointer.kind == "argument":
                function = get_parameter_function(pointer)
                self._add_interface(function, function.parameters.index(pointer) + 1, offset)
            for user in get_live_users(pointer):
                self._visit_user(user, pointer, offset)
        return self.accesses

    def _add_pointer(self, pointer: Value, offset: int) -> None:
        accesses = self.accesses
        if pointer not in accesses.offsets:
            _require(is_generic_pointer(pointer))
            if is_undefined(pointer) or get_bit_pattern(pointer) == 0:
                accesses.has_null = True
                return
            accesses.offsets[pointer] = self._resolve_constant(pointer) if pointer.is_constant else offset
            self.worklist.append(pointer)
        accesses.stride = math.gcd(accesses.stride, offset - accesses.offsets[pointer])

    def _resolve_constant(self, pointer: Value) -> int:
        """Record the table into which `pointer` points, and return its exact offset."""
        base, offset = pointer, 0
        while parts := split_constant_gep(base, self.layout):
            base, offset = parts[0], offset + parts[1]
        table = Global(base.ref)
        _require(table.kind == "variable" and is_local_constant(table) and 0 <= offset < _MAX_OFFSET_BYTES)
        self.accesses.constants[pointer] = table
        if base == pointer:
            self.accesses.tables.append(table)
        else:
            self._add_pointer(table, 0)
        return offset

    def _visit_user(self, value: Value, pointer: Value, offset: int) -> None:
        if not (user := value.instruction):
            if not (parts := split_constant_gep(value, self.layout)):
                raise _EscapeError
            self._add_pointer(value, offset + parts[1])
            return
        self.accesses.functions.add(user.function)
        if user.opcode == "load":
            _require(user.is_simple_access and get_lanes(user)[1])
            self.accesses.loads.append(user)
        elif user.opcode == "getelementptr":
            self._add_pointer(user, offset + self._decompose_gep(user).offset)
        elif user.opcode in _COPYING_OPCODES:
            self._add_pointer(user, offset)
        elif user.opcode == "icmp":
            self.accesses.comparisons.append(user)
            for operand in user.operands:
                self._add_pointer(operand, offset)
        elif user.opcode == "ret":
            self._add_interface(user.function, 0, offset)
        elif (callee := user.callee) and _is_direct_call(user, callee):
            for index, argument in enumerate(user.arguments, 1):
                if argument == pointer:
                    self._add_interface(callee, index, offset)
        else:
            raise _EscapeError

    def _visit_definition(self, instruction: Instruction, offset: int) -> None:
        self.accesses.functions.add(instruction.function)
        if instruction.opcode == "getelementptr":
            self._add_pointer(base := instruction.operands[0], offset - self._decompose_gep(instruction).offset)
            _require(base in self.accesses.offsets)
        elif instruction.opcode in _COPYING_OPCODES:
            for operand in instruction.operands[instruction.opcode == "select" :]:
                self._add_pointer(operand, offset)
        elif instruction.callee:
            self._add_interface(instruction.callee, 0, offset)
        else:
            raise _EscapeError

    def _add_interface(self, function: Function, index: int, offset: int) -> None:
        """Record that the result (`index` 0) or a parameter of `function` holds a pointer with `offset`."""
        accesses = self.accesses
        if (function, index) in accesses.interfaces:
            accesses.stride = math.gcd(accesses.stride, offset - accesses.interfaces[function, index])
            return
        _require(function.is_local and not is_address_taken(function))
        calls = function.users
        _require(all(_is_direct_call(call, function) for call in calls))
        owners: list[Function | Instruction] = [function, *calls]
        _require(all(index != i for owner in owners for i, _ in get_abi_attributes(owner, _MEMORY_ATTRIBUTES)))
        accesses.interfaces[function, index] = offset
        accesses.functions.update([function], (call.function for call in calls))
        if index:
            pointers = [function.parameters[index - 1], *(call.arguments[index - 1] for call in calls)]
        else:
            terminators = (block.terminator for block in function.blocks)
            pointers = [*calls, *(ret.operands[0] for ret in terminators if ret.opcode == "ret")]
        for pointer in pointers:
            self._add_pointer(pointer, offset)

    def _decompose_gep(self, gep: Instruction) -> GepOffset:
        indexes = gep.operands[1:]
        _require(is_generic_pointer(gep))
        displacement = self.layout.decompose_gep(gep.ref, [index.constant_int for index in indexes])
        if not displacement or abs(displacement.offset) >= _MAX_OFFSET_BYTES:
            raise _EscapeError
        if displacement.scales == (1,) and (alignment := _find_index_alignment(gep)) > 1:
            self.accesses.index_shifts[gep] = alignment.bit_length() - 1
            displacement = GepOffset(0, (alignment,))
        self.accesses.geps[gep] = displacement
        self.accesses.stride = math.gcd(self.accesses.stride, *displacement.scales)
        return displacement
