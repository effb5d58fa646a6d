"""Replace functions in a Thumb or x86-64 object without compiling the others again, only for measurement.

Each new atom gets a section at the end of the object, and the symbols of a replaced function are moved there. The old
section is left unreferenced. Replaced functions have no valid unwind entries.
"""

import struct
import zlib
from collections.abc import Mapping

from heuristics.llvm.elf import reader
from heuristics.llvm.elf.atoms import Atoms
from heuristics.llvm.elf.contents import Contents, Reference
from heuristics.llvm.elf.reader import Elf, Section

_SYMBOL_32, _SYMBOL_64 = struct.Struct("<IIIBBH"), struct.Struct("<IBBHQQ")
_REL_32, _RELA_64 = struct.Struct("<II"), struct.Struct("<QQq")
_STT_NOTYPE, _STT_OBJECT, _STT_FUNC, _STT_SECTION = 0, 1, 2, 3
_GLOBAL_BINDING, _WEAK_BINDING, _STV_HIDDEN = 0x10, 0x20, 2
_SHF_INFO_LINK, _SHF_GROUP = 0x40, 0x200
# Local symbols precede the others in a symbol table. So a new one is global instead, with a suffix for its object.
_SUFFIX_SEPARATOR = " in object "


def get_source_name(symbol_name: str) -> str:
    """Return `symbol_name` without the suffix that `patch_object` adds to a new symbol."""
    return symbol_name.partition(_SUFFIX_SEPARATOR)[0]


def patch_object(elf: Elf, atoms: Atoms, replacements: Mapping[str, Contents]) -> bytes:
    """Return the object `elf`, whose `atoms` have contents, with the atoms in `replacements` replaced or added."""
    symbols = _SymbolTable(elf)
    added = sorted(replacements.items())
    section_indexes = {name: len(elf.sections) + 2 * position for position, (name, _) in enumerate(added)}
    for name, contents in added:
        old_contents = atoms[name].contents if name in atoms else None
        symbols.define_atom(name, section_indexes[name], contents, old_contents)

    def resolve_reference(reference: Reference) -> int:
        if reference.target_offset is None:
            return symbols.get_index(reference.target)
        if reference.target in section_indexes:
            return symbols.add_label(section_indexes[reference.target], reference.target_offset)
        target = atoms[reference.target].contents
        assert target
        return symbols.add_label(target.section_index, target.section_offset + reference.target_offset)

    def pack_reference(reference: Reference) -> bytes:
        if elf.is_64_bit:
            return _RELA_64.pack(
                reference.offset, resolve_reference(reference) << 32 | reference.type, reference.addend
            )
        return _REL_32.pack(reference.offset, resolve_reference(reference) << 8 | reference.type)

    sections = []
    table_type, entry = (reader.SHT_RELA, _RELA_64) if elf.is_64_bit else (reader.SHT_REL, _REL_32)
    for name, contents in added:
        relocations = b"".join(map(pack_reference, contents.references))
        section = contents.section._replace(flags=contents.section.flags & ~_SHF_GROUP)
        links = symbols.section_index, section_indexes[name]
        table = Section(f".rel{section.name}", table_type, _SHF_INFO_LINK, 0, 0, 0, *links, 8, entry.size)
        sections += [(section, contents.data), (table, relocations)]
    return elf.rewrite_sections(symbols.serialize_tables(), sections)


class _SymbolTable:
    def __init__(self, elf: Elf) -> None:
        self.section_index = [section.type for section in elf.sections].index(reader.SHT_SYMTAB)
        table = elf.sections[self.section_index]
        self._names_index, self._names = table.link, bytearray(elf.get_contents(elf.sections[table.link]))
        self._is_x86_64 = elf.is_64_bit
        rows = (_SYMBOL_64 if elf.is_64_bit else _SYMBOL_32).iter_unpack(elf.get_contents(table))
        self._rows = [(row[0], *row[4:], *row[1:4]) if elf.is_64_bit else row for row in rows]
        """The fields of each symbol, in the order of a 32-bit file."""
        self._indexes = {symbol.name: index for index, symbol in enumerate(elf.symbols)}
        self._suffix = f"{_SUFFIX_SEPARATOR}{zlib.crc32(elf.data):08x}"

    def define_atom(self, name: str, section_index: int, contents: Contents, old_contents: Contents | None) -> None:
        """Define `name` at the start of a section. If it has `old_contents`, their aliases move there too."""
        # The address of a Thumb function is odd.
        value, size = int(contents.is_code and not self._is_x86_64), len(contents.data)
        if not old_contents:
            info = _WEAK_BINDING | (_STT_FUNC if contents.is_code else _STT_OBJECT)
            self._indexes[name] = self._add_symbol(name + self._suffix, value, size, info, _STV_HIDDEN, section_index)
            return
        for index, (name_offset, _, _, info, visibility, old_index) in enumerate(self._rows):
            # On x86-64, calls to a local function and entries of a jump table refer to the section's symbol.
            is_moved = info & 15 == _STT_FUNC or (info & 15 == _STT_SECTION and self._is_x86_64)
            if old_index == old_contents.section_index and is_moved:
                self._rows[index] = name_offset, value, size, info, visibility, section_index

    def get_index(self, name: str) -> int:
        """Return the index of the symbol `name`, which is added as undefined if it is new."""
        if name not in self._indexes:
            self._indexes[name] = self._add_symbol(name, 0, 0, _GLOBAL_BINDING | _STT_NOTYPE, 0, 0)
        return self._indexes[name]

    def add_label(self, section_index: int, offset: int) -> int:
        """Add a symbol for `offset` in the section at `section_index`, and return its index."""
        name = f"label {len(self._rows)}{self._suffix}"
        return self._add_symbol(name, offset, 0, _WEAK_BINDING | _STT_NOTYPE, _STV_HIDDEN, section_index)

    def serialize_tables(self) -> dict[int, bytes]:
        """Return the contents of the symbol table and of its string table, by section index."""
        rows = b"".join(
            _SYMBOL_64.pack(row[0], *row[3:], *row[1:3]) if self._is_x86_64 else _SYMBOL_32.pack(*row)
            for row in self._rows
        )
        return {self.section_index: rows, self._names_index: bytes(self._names)}

    def _add_symbol(self, name: str, *fields: int) -> int:
        self._rows.append((len(self._names), *fields))
        self._names += name.encode() + b"\0"
        return len(self._rows) - 1
