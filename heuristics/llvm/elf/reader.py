"""A reader for the sections and symbols of an ELF file.

Every measured flip reads one file, and a general ELF library takes longer to parse it than LLVM takes to write
it.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from heuristics.errors import CompileError

SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_MERGE, SHF_STRINGS = 1, 2, 4, 0x10, 0x20
SHF_LINK_ORDER, SHF_GNU_RETAIN = 0x80, 0x200000
SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL, SHT_DYNSYM, SHT_CREL = 1, 2, 4, 8, 9, 11, 0x40000014
SHT_UNWIND = 0x70000001  # SHT_X86_64_UNWIND and SHT_ARM_EXIDX
_CONSTRUCTOR_TABLE_TYPES = (14, 15, 16)  # SHT_INIT_ARRAY, SHT_FINI_ARRAY and SHT_PREINIT_ARRAY
EM_MIPS, EM_ARM, EM_RISCV = 8, 40, 243
_EI_OSABI, _ELFOSABI_GNU = 7, 3
SHT_SYMTAB_SHNDX, _SHN_XINDEX, _SHN_LORESERVE = 18, 0xFFFF, 0xFF00


class Size(NamedTuple):
    """The size of an object or a linked image, in bytes."""

    code: int
    """The bytes of the executable sections."""
    total: int
    """`code`, plus read-only data, initialized data, and unwind and exception tables."""


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_constructor_table(self) -> bool:
        return self.type in _CONSTRUCTOR_TABLE_TYPES

    @property
    def counted_size(self) -> Size:
        """This section's contribution to a program's size. Zero-filled data and dynamic-linking tables count as 0."""
        is_counted = self.flags & SHF_ALLOC and self.type in (SHT_PROGBITS, SHT_UNWIND, *_CONSTRUCTOR_TABLE_TYPES)
        total = self.size if is_counted else 0
        return Size(total if self.flags & SHF_EXECINSTR else 0, total)


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    is_local: bool
    is_weak: bool
    is_function_or_object: bool
    has_default_visibility: bool
    section_index: int
    """The index of the section that defines it, or 0 if there is none."""


class Elf:
    """A parsed ELF object, executable or shared library.

    Parameters
    ----------
    data : bytes
        The contents of the file. It must have section headers.
    """

    def __init__(self, data: bytes) -> None:
        if data[:4] != b"\x7fELF":
            raise CompileError("only ELF files can be measured")
        self.data = data
        self.is_64_bit = data[4] == 2
        self.byte_order = "<" if data[5] == 1 else ">"
        self._header_struct = struct.Struct(self.byte_order + ("HHIQQQI6H" if self.is_64_bit else "HHIIIII6H"))
        header = self._header_struct.unpack_from(data, 16)
        self.machine: int = header[1]
        self.entry_address: int = header[3]
        self.flags: int = header[6]
        shoff, shnum, shstrndx = header[5], header[11], header[12]
        if not shoff:
            raise CompileError("the ELF file has no section headers, so it cannot be measured")
        section_struct = struct.Struct(self.byte_order + ("IIQQQQIIQQ" if self.is_64_bit else "10I"))
        # With 65,280 sections or more, these two numbers move into the first section's header.
        first_header = section_struct.unpack_from(data, shoff)
        shnum, shstrndx = shnum or first_header[5], first_header[6] if shstrndx == _SHN_XINDEX else shstrndx
        rows = list(section_struct.iter_unpack(data[shoff : shoff + shnum * section_struct.size]))
        self._section_struct, self._section_headers, self._shstrndx = section_struct, rows, shstrndx
        strtab_offset = rows[shstrndx][4]
        self.sections = [
            Section._make([self._read_string(strtab_offset + name), *fields, alignment or 1, entry_size])
            for name, *fields, alignment, entry_size in rows
        ]

    @property
    def size(self) -> Size:
        """The code size and the total size of the file's sections."""
        sizes = [section.counted_size for section in self.sections]
        return Size(sum(size.code for size in sizes), sum(size.total for size in sizes))

    @property
    def stored_bytes(self) -> int:
        """The size of the allocated sections that have contents, which is a firmware image's flash usage."""
        allocated = (section for section in self.sections if section.flags & SHF_ALLOC)
        return sum(section.size for section in allocated if section.type != SHT_NOBITS)

    def get_contents(self, section: Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The entries of `.symtab`. Empty if the file is stripped."""
        return self.read_symbols(SHT_SYMTAB)

    def read_symbols(self, table_type: int) -> list[Symbol]:
        """Return the entries of the symbol table whose section type is `table_type`."""
        table = next((section for section in self.sections if section.type == table_type), None)
        if table is None:
            return []
        strtab_offset = self.sections[table.link].offset
        row_format = self.byte_order + ("IBBHQQ" if self.is_64_bit else "IIIBBH")
        rows = struct.iter_unpack(row_format, self.get_contents(table))
        if not self.is_64_bit:
            rows = ((name, info, other, index, value, size) for name, value, size, info, other, index in rows)
        return [
            Symbol(
                self._read_string(strtab_offset + name),
                value,
                size,
                info >> 4 == 0,  # STB_LOCAL
                info >> 4 == 2,  # STB_WEAK
                info & 15 in (1, 2, 6),  # STT_OBJECT, STT_FUNC or STT_TLS
                other & 3 == 0,  # STV_DEFAULT
                index if index < _SHN_LORESERVE else self._extended_indexes[number] if index == _SHN_XINDEX else 0,
            )
            for number, (name, info, other, index, value, size) in enumerate(rows)
        ]

    def add_code_sections(self, names: Sequence[str]) -> bytes:
        """Return a copy of this object with a 4-byte executable section for each of `names`, kept by --gc-sections."""
        checksum, flags = zlib.crc32(self.data), SHF_ALLOC | SHF_EXECINSTR | SHF_GNU_RETAIN
        # The contents are distinct, or --icf folds them.
        sections = [
            (Section(name, SHT_PROGBITS, flags, 0, 0, 0, 0, 0, 4, 0), zlib.crc32(name.encode(), checksum).to_bytes(4))
            for name in names
        ]
        data = bytearray(self.rewrite_sections({}, sections))
        data[_EI_OSABI] = data[_EI_OSABI] or _ELFOSABI_GNU  # GNU ld ignores SHF_GNU_RETAIN otherwise.
        return bytes(data)

    def rewrite_sections(self, replaced: Mapping[int, bytes], added: Sequence[tuple[Section, bytes]]) -> bytes:
        """Return a copy of this object with the contents `replaced`, by section index, and the sections `added`."""
        data, rows, contents = bytearray(self.data), [list(row) for row in self._section_headers], dict(replaced)
        shstrtab = contents.get(self._shstrndx) or self.get_contents(self.sections[self._shstrndx])
        for section, section_data in added:
            contents[len(rows)] = section_data
            rows.append([len(shstrtab), *section[1:]])
            shstrtab += section.name.encode() + b"\0"
        for index, section_data in (contents | {self._shstrndx: shstrtab}).items():
            data += bytes(-len(data) % 8)
            rows[index][4:6] = len(data), len(section_data)
            data += section_data
        data += bytes(-len(data) % 8)
        header = list(self._header_struct.unpack_from(data, 16))
        header[5] = len(data)
        header[11], rows[0][5] = (len(rows), 0) if len(rows) < _SHN_LORESERVE else (0, len(rows))
        self._header_struct.pack_into(data, 16, *header)
        return bytes(data) + b"".join(self._section_struct.pack(*row) for row in rows)

    def replace_sections(self, changes: Mapping[int, tuple[Section, bytes]]) -> bytes:
        """Return a copy of this object with a new `type`, `link`, `info` and contents for some section indexes."""
        data, table_offset = bytearray(self.data), self._header_struct.unpack_from(self.data, 16)[5]
        for index, (section, contents) in changes.items():
            data += bytes(-len(data) % 8)
            offset = section.offset if len(contents) <= section.size else len(data)
            data[offset : offset + len(contents)] = contents
            row = list(self._section_headers[index])
            row[1], row[4:8] = section.type, (offset, len(contents), section.link, section.info)
            self._section_struct.pack_into(data, table_offset + index * self._section_struct.size, *row)
        return bytes(data)

    def read_word(self, offset: int) -> int:
        """Return the unsigned 32-bit word at the file offset `offset`."""
        return int(struct.unpack_from(self.byte_order + "I", self.data, offset)[0])

    @cached_property
    def _extended_indexes(self) -> tuple[int, ...]:
        table = next(section for section in self.sections if section.type == SHT_SYMTAB_SHNDX)
        return struct.unpack(f"{self.byte_order}{table.size // 4}I", self.get_contents(table))

    def _read_string(self, offset: int) -> str:
        return self.data[offset : self.data.index(0, offset)].decode(errors="backslashreplace")
