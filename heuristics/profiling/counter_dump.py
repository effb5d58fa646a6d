"""Turning the counters of an instrumented image into LLVM's text format, for targets that have no profile runtime.

The image describes its counters in two sections, whose layout is in LLVM's `InstrProfData.inc`.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterator

from heuristics.errors import HeuristicsError
from heuristics.llvm.elf.reader import Elf

_COUNTERS, _RECORDS, _NAMES = "__llvm_prf_cnts", "__llvm_prf_data", "__llvm_prf_names"
_IR_LEVEL_SYMBOL = "__llvm_profile_raw_version"
_COUNTER_BYTES, _NAME_SEPARATOR = 8, b"\x01"
_ENTRY_FIRST_BIT = 1 << 58


def format_text_profile(image: Elf, counters: bytes) -> bytes:
    """Return the profile in which `counters` are the contents of the counter section of `image`."""
    sections = {section.name: section for section in image.sections}
    for name in sorted({_COUNTERS, _RECORDS, _NAMES} - sections.keys()):
        raise HeuristicsError(
            f"the image has no section {name}: compile with -fprofile-generate, and keep that section under its name"
        )
    if len(counters) != (expected_size := sections[_COUNTERS].size):
        raise HeuristicsError(f"the counters have {len(counters)} bytes, but {_COUNTERS} has {expected_size}")
    names = {_hash_name(name): name for name in _read_names(image.get_contents(sections[_NAMES]))}
    # The hashes of the name and of the code; the offsets of the counters and the bitmap; two unused pointers; the
    # number of counters; the number of sites for each kind of value; the size of the bitmap.
    layout = struct.Struct(image.byte_order + ("QQq24xI3H6x" if image.is_64_bit else "QQi12xI3H6x"))
    records, lines = image.get_contents(sections[_RECORDS]), _list_header_lines(image)
    for offset in range(0, len(records) - layout.size + 1, layout.size):
        name_hash, code_hash, counter_offset, counter_count, *site_counts = layout.unpack_from(records, offset)
        start = sections[_RECORDS].address + offset + counter_offset - sections[_COUNTERS].address
        if name_hash not in names or not 0 <= start <= len(counters) - _COUNTER_BYTES * counter_count:
            raise HeuristicsError(f"the image's {_RECORDS} is damaged, or is from an unsupported version of LLVM")
        counts = struct.unpack_from(f"{image.byte_order}{counter_count}Q", counters, start)
        # clang warns unless each site of value profiling is listed, here with no values.
        kinds = [[kind, count, *[0] * count] for kind, count in enumerate(site_counts) if count]
        numbers = [
            code_hash,
            counter_count,
            *counts,
            *([len(kinds)] if kinds else []),
            *(n for row in kinds for n in row),
        ]
        lines += [names[name_hash], *(b"%d" % number for number in numbers), b""]
    return b"\n".join(lines)


def _list_header_lines(image: Elf) -> list[bytes]:
    """Return the lines that give the profile's format. The front end's instrumentation has none."""
    symbol = next((symbol for symbol in image.symbols if symbol.name == _IR_LEVEL_SYMBOL), None)
    if not symbol or not symbol.section_index:
        return []
    section = image.sections[symbol.section_index]
    (version,) = struct.unpack_from(image.byte_order + "Q", image.get_contents(section), symbol.value - section.address)
    return [b":ir", *[b":entry_first"] * bool(version & _ENTRY_FIRST_BIT)]


def _hash_name(name: bytes) -> int:
    return int.from_bytes(hashlib.md5(name, usedforsecurity=False).digest()[:8], "little")


def _read_names(data: bytes) -> Iterator[bytes]:
    """Yield the names in `data`, which has one block for each object: its two sizes, and its text, maybe compressed."""
    while data := data.lstrip(b"\0"):
        size, data = _split_uleb128(data)
        compressed_size, data = _split_uleb128(data)
        text, data = data[: compressed_size or size], data[compressed_size or size :]
        yield from (zlib.decompress(text) if compressed_size else text).split(_NAME_SEPARATOR)


def _split_uleb128(data: bytes) -> tuple[int, bytes]:
    length = next(index for index, byte in enumerate(data, 1) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data[:length])), data[length:]
