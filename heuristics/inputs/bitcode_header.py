"""Reading the LLVM version and target triple of an IR file.

clang silently overrides the triple, and may misread bitcode from a newer LLVM without an error.
"""

import re
import string
from typing import NamedTuple

from heuristics.errors import CompileError

_MAGIC, _WRAPPER_MAGIC, _WRAPPER_BYTES = b"BC\xc0\xde", b"\xde\xc0\x17\x0b", 20
_ENTER_SUBBLOCK, _DEFINE_ABBREV, _UNABBREV_RECORD = 1, 2, 3
_MODULE_CODE_TRIPLE = 2
_CHAR6_ALPHABET = f"{string.ascii_lowercase}{string.ascii_uppercase}{string.digits}._"
_PRODUCER_ABBREVIATION_BITS = 27


class BitcodeHeader(NamedTuple):
    llvm_version: str
    """The version, such as `22.1.0`. Empty for textual IR, and for a vendor's own version numbers."""
    triple: str


def read_bitcode_header(data: bytes) -> BitcodeHeader:
    """Parse `data`, which is bitcode or textual IR."""
    if data.startswith(_WRAPPER_MAGIC):
        data = data[_WRAPPER_BYTES:]
    if not data.startswith(_MAGIC):
        triple = re.search(rb'^target triple = "([-\w.]*)"', data, re.MULTILINE)
        return BitcodeHeader("", triple[1].decode() if triple else "")
    reader = _BitReader(data, 8 * len(_MAGIC))
    version = re.match(r"LLVM(\d+[.\d]*)", _read_producer(reader))
    return BitcodeHeader(version[1] if version else "", _read_triple(reader))


class _BitReader:
    def __init__(self, data: bytes, position: int) -> None:
        self.data = data
        self.position = position

    def read_fixed(self, width: int) -> int:
        start, offset = divmod(self.position, 8)
        self.position = self._check_bounds(self.position + width)
        return int.from_bytes(self.data[start : start + 5], "little") >> offset & (1 << width) - 1

    def read_vbr(self, width: int) -> int:
        value, continuation_bit = 0, 1 << width - 1
        for shift in range(0, 64, width - 1):
            value |= ((chunk := self.read_fixed(width)) & continuation_bit - 1) << shift
            if not chunk & continuation_bit:
                break
        return value

    def read_record(self) -> tuple[int, list[int]]:
        return self.read_vbr(6), [self.read_vbr(6) for _ in range(self.read_vbr(6))]

    def enter_block(self) -> tuple[int, int]:
        """Read a block header, and return the width of its abbreviation IDs and the block's end position."""
        _, width = self.read_vbr(8), self.read_vbr(4)
        self.position += -self.position % 32
        word_count = self.read_fixed(32)
        return width, self._check_bounds(self.position + 32 * word_count)

    def _check_bounds(self, position: int) -> int:
        if position > 8 * len(self.data):
            raise CompileError("the bitcode is truncated or corrupt: regenerate the file")
        return position


def _read_producer(reader: _BitReader) -> str:
    """Read the identification block, whose layout is the same in every LLVM version."""
    start = reader.position
    reader.read_fixed(2)
    id_width, end = reader.enter_block()
    if reader.read_fixed(id_width) != _DEFINE_ABBREV:  # Before LLVM 3.8, the module came first.
        reader.position = start
        return ""
    reader.position += _PRODUCER_ABBREVIATION_BITS - id_width
    if reader.read_fixed(id_width) == _UNABBREV_RECORD:
        text = _decode_text(reader.read_record()[1])
    else:
        text = "".join(_CHAR6_ALPHABET[reader.read_fixed(6)] for _ in range(reader.read_vbr(6)))
    reader.position = end
    return text


def _read_triple(reader: _BitReader) -> str:
    """Read the module's triple. If there is one, it precedes the module's first abbreviation."""
    reader.read_fixed(2)
    id_width, _ = reader.enter_block()
    while (abbreviation_id := reader.read_fixed(id_width)) in (_ENTER_SUBBLOCK, _UNABBREV_RECORD):
        if abbreviation_id == _ENTER_SUBBLOCK:
            reader.position = reader.enter_block()[1]
        elif (record := reader.read_record())[0] == _MODULE_CODE_TRIPLE:
            return _decode_text(record[1])
    return ""


def _decode_text(codes: list[int]) -> str:
    return "".join(chr(code) for code in codes if ord(" ") <= code <= ord("~"))
