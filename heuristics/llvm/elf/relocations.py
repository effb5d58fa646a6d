"""A decoder for ELF relocation sections: REL, RELA and LLVM's compact CREL."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from heuristics.llvm.elf import reader
from heuristics.llvm.elf.reader import Elf, Section

RELOCATION_SECTION_TYPES = (reader.SHT_REL, reader.SHT_RELA, reader.SHT_CREL)


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol_index: int
    addend: int | None
    """The explicit addend. None if it is implicit, that is, stored in the relocated field."""


def read_relocations(elf: Elf, table: Section) -> list[Relocation]:
    contents = elf.get_contents(table)
    if table.type == reader.SHT_CREL:
        return list(_decode_crel(contents, 64 if elf.is_64_bit else 32))
    word_code, shift = ("Q", 32) if elf.is_64_bit else ("I", 8)
    addend_code = word_code.lower() if table.type == reader.SHT_RELA else ""
    if elf.is_64_bit and elf.machine == reader.EM_MIPS:  # r_info is a symbol index, 3 other bytes and the type.
        rows = struct.iter_unpack(f"{elf.byte_order}QI3xB{addend_code}", contents)
        return [Relocation(row[0], row[2], row[1], row[3] if addend_code else None) for row in rows]
    return [
        Relocation(row[0], row[1] & ((1 << shift) - 1), row[1] >> shift, row[2] if addend_code else None)
        for row in struct.iter_unpack(elf.byte_order + word_code * 2 + addend_code, contents)
    ]


def _decode_crel(contents: bytes, address_bits: int) -> Iterator[Relocation]:
    """Decode `contents`. Each entry holds an offset delta, flags, and a signed delta for each flagged field."""
    stream = iter(contents)
    header = _read_leb128(stream)
    flag_bits, offset_shift = 3 if header & 4 else 2, header & 3
    offset, fields = 0, [0, 0, 0]
    for _ in range(header >> 3):
        flags = _read_leb128(stream)
        offset += flags >> flag_bits
        for bit in range(flag_bits):
            if flags >> bit & 1:
                fields[bit] += _read_leb128(stream, is_signed=True)
        symbol, kind, addend = fields
        yield Relocation((offset << offset_shift) % (1 << address_bits), kind, symbol, addend if header & 4 else None)


def _read_leb128(stream: Iterator[int], *, is_signed: bool = False) -> int:
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (1 << shift) if is_signed and byte & 0x40 else value
    raise ValueError("the CREL section is truncated inside a LEB128 number")
