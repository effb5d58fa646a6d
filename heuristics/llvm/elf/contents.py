"""The bytes and relocations of an atom, in a form that is comparable between objects."""

from dataclasses import dataclass, field
from typing import NamedTuple

from heuristics.llvm.elf import reader


class Reference(NamedTuple):
    """A relocation."""

    offset: int
    type: int
    target: str
    target_offset: int | None
    """The offset in the atom `target`, or None if `target` is a symbol."""
    addend: int | None = None
    """None if it is stored in the relocated field."""


@dataclass(frozen=True, slots=True)
class Contents:
    data: bytes
    references: tuple[Reference, ...]
    section: reader.Section = field(compare=False)
    """The section of the object that the atom was read from."""
    section_index: int = field(compare=False)
    section_offset: int = field(compare=False, default=0)

    @property
    def is_code(self) -> bool:
        return bool(self.section.flags & reader.SHF_EXECINSTR)
