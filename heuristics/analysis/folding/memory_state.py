"""Tracks known memory contents, so that loads can be forwarded between the copies of an unrolled loop body."""

from collections.abc import Sequence

from heuristics.analysis.folding.expressions import Expression, SymbolicValue
from heuristics.llvm.binding.decoded_instruction import DecodedInstruction

_MAX_ENTRIES = 64


class MemoryState:
    def __init__(self, contents: dict[tuple[Expression, int], tuple[SymbolicValue, int]] | None = None) -> None:
        self.contents = contents or {}
        """Maps an address and a type to the stored value and its bit width."""

    @staticmethod
    def intersect(states: Sequence[MemoryState]) -> MemoryState:
        contents = dict(states[0].contents)
        for other in states[1:]:
            contents = {key: entry for key, entry in contents.items() if other.contents.get(key) == entry}
        return MemoryState(contents)

    def load(self, operation: DecodedInstruction, address: SymbolicValue) -> SymbolicValue:
        if isinstance(address, Expression) and (entry := self.contents.get((address, operation.type_ref))):
            return entry[0]
        self._add_entry(operation, address, loaded := Expression(operation, [address]))
        return loaded

    def store(self, operation: DecodedInstruction, address: SymbolicValue, value: SymbolicValue) -> None:
        entries, bits = self.contents.items(), operation.bit_width
        self.contents = {key: entry for key, entry in entries if _is_no_alias(key[0], entry[1], address, bits)}
        self._add_entry(operation, address, value)

    def invalidate(self) -> None:
        self.contents = {}

    def _add_entry(self, operation: DecodedInstruction, address: SymbolicValue, value: SymbolicValue) -> None:
        if isinstance(address, Expression) and operation.bit_width:
            if len(self.contents) == _MAX_ENTRIES:
                del self.contents[next(iter(self.contents))]
            self.contents[address, operation.type_ref] = value, operation.bit_width


def _is_no_alias(address: Expression, bits: int, other: SymbolicValue, other_bits: int) -> bool:
    if isinstance(other, int) or not other_bits:
        return False
    if address.base is other.base:
        return not -bits < 8 * (address.offset - other.offset) < other_bits
    origins = {address.base.origin, other.base.origin}
    return origins <= {"alloca", "variable"} or origins == {"alloca", "argument"}
