"""Bitcode files that carry an alternate module, which a link reads only when it is asked to.

The alternate lies in a top-level block that LLVM does not know, so every tool skips it and reads the main module.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterable
from pathlib import Path

from heuristics.llvm.linking.lld_command import has_bitcode

_BLOCK_HEADER = struct.Struct("<II")  # The block's ID and the width of its abbreviations, then its length in words.
_ENTER_UNKNOWN_BLOCK = 1 | 100 << 2 | 2 << 10
_WORD_BYTES = 4
_MAGIC = b"heuristics-alternate"
_LENGTHS = struct.Struct("<II")  # The bytes of the main module's file, and of the alternate's.
_REMAP_SYNTAX = re.compile(r"[=?*[]")


def attach_alternate_module(bitcode: bytes, alternate: bytes) -> bytes:
    """Return the file `bitcode` with the file `alternate` in it, unless that is empty."""
    if not alternate:
        return bitcode
    return bitcode + _create_unknown_block(_MAGIC + _LENGTHS.pack(len(bitcode), len(alternate)) + alternate)


def split_alternate_module(data: bytes) -> tuple[bytes, bytes]:
    """Return the two arguments of `attach_alternate_module` that gave `data`, or else `data` and an empty result."""
    for match in re.finditer(_MAGIC, data):
        main_bytes, alternate_offset = match.start() - _BLOCK_HEADER.size, match.end() + _LENGTHS.size
        if data[match.end() : alternate_offset] == _LENGTHS.pack(main_bytes, max(len(data) - alternate_offset, 0)):
            return data[:main_bytes], data[alternate_offset:]
    return data, b""


def select_alternate_modules(paths: Iterable[str], output_directory: Path) -> dict[str, str]:
    """Copy each object or archive in `paths` that has alternate modules, with those in place of the main ones.

    The result maps each such path to its copy in `output_directory`, for lld's `--remap-inputs`.
    """
    copies: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        copy = output_directory / str(len(copies)) / os.path.basename(path)
        if not _REMAP_SYNTAX.search(f"{path}{copy}") and has_bitcode(path) and (data := _swap_modules(path)):
            copy.parent.mkdir(parents=True)
            copy.write_bytes(data)
            copies[path] = str(copy)
    return copies


def _swap_modules(path: str) -> bytes:
    """Return the file `path` with its alternates selected, or nothing if it has none. No member changes its size."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
        offset, has_alternates = 0, False
        while (offset := data.find(_MAGIC, offset)) >= 0:
            magic_offset, offset = offset, offset + len(_MAGIC)
            block_offset, alternate_offset = magic_offset - _BLOCK_HEADER.size, offset + _LENGTHS.size
            if _BLOCK_HEADER.unpack_from(data, block_offset)[0] != _ENTER_UNKNOWN_BLOCK:
                continue  # The text is a string or a name in the program.
            main_bytes, alternate_bytes = _LENGTHS.unpack_from(data, offset)
            offset, has_alternates = alternate_offset + alternate_bytes, True
            padding = _create_unknown_block(bytes(main_bytes + len(_MAGIC) + _LENGTHS.size))
            data[block_offset - main_bytes : offset] = data[alternate_offset:offset] + padding
        return data[:] if has_alternates else b""


def _create_unknown_block(contents: bytes) -> bytes:
    assert len(contents) % _WORD_BYTES == 0, "bitcode consists of whole words"
    return _BLOCK_HEADER.pack(_ENTER_UNKNOWN_BLOCK, len(contents) // _WORD_BYTES) + contents
