"""Compressed rows of features. A search holds a row for every decision of every file, and reads few at a time."""

import math
import zlib
from array import array
from collections.abc import Sequence
from itertools import batched, chain
from typing import NamedTuple

from heuristics.support.schema import Features

_ROWS_PER_BLOCK = 16
_SEPARATOR = "\0"


class CompressedFeatureTable(NamedTuple):
    names: str
    """The column names, joined by `_SEPARATOR`, which takes a quarter of the memory of a tuple."""
    blocks: tuple[bytes, ...]

    @classmethod
    def from_rows(cls, rows: Sequence[Features]) -> CompressedFeatureTable:
        empty_row = dict.fromkeys(chain.from_iterable(rows), math.nan)
        packed_rows = (array("d", (empty_row | row).values()).tobytes() for row in rows)
        blocks = (zlib.compress(b"".join(batch), 1) for batch in batched(packed_rows, _ROWS_PER_BLOCK, strict=False))
        return cls(_SEPARATOR.join(empty_row), tuple(blocks))

    def get_row(self, index: int) -> Features:
        names = self.names.split(_SEPARATOR)
        block_index, row_offset = divmod(index, _ROWS_PER_BLOCK)
        values = array("d", zlib.decompress(self.blocks[block_index]))[row_offset * len(names) :]
        return {name: value for name, value in zip(names, values, strict=False) if not math.isnan(value)}
