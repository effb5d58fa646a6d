"""The cycles of Thumb instructions on a Cortex-M core, from the tables in `data/cycles.toml`."""

import tomllib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heuristics.errors import HeuristicsError
from heuristics.support.package_data import DATA_DIRECTORY

type Integers = NDArray[np.int64]

_WIDE_PREFIX = 0xE800  # A halfword from this value up starts a 32-bit instruction.
_BRANCH_CLASSES = ("branch", "call", "load_pc", "multiple_with_pc")


class _Encoding(NamedTuple):
    instruction_class: str
    mask: int
    value: int
    field_masks: dict[str, int]


class _Instructions(NamedTuple):
    classes: NDArray[np.str_]
    cycles: Integers
    loaded_registers: Integers
    address_registers: Integers
    """For each instruction, a mask with a bit for each register, like `loaded_registers`."""


class Core(NamedTuple):
    """The entry of one core in `data/cycles.toml`, which documents the fields."""

    encodings: list[_Encoding]
    refill: int
    pipelines_loads: bool
    folds_if_then: bool
    cycles: dict[str, int]

    def time_blocks(self, halfwords: Integers, firsts: Sequence[int], lasts: Sequence[int]) -> Integers:
        """Return the cycles, without `refill`, of the blocks with the first and last instructions `firsts` and `lasts`.

        Those are indexes into the code `halfwords`, which ends with at least three halfwords of padding.
        """
        if not firsts:
            return np.zeros(0, np.int64)
        lengths = get_instruction_lengths(halfwords)
        length_list, indexes, block_starts = lengths.tolist(), list[int](), []
        for index, last in zip(firsts, lasts, strict=True):
            block_starts.append(len(indexes))
            while index <= last:
                indexes.append(index)
                index += length_list[index]
        unique_indexes, inverse = np.unique(indexes, return_inverse=True)
        current, following = (
            self._decode_words(halfwords[starts] << 16 | halfwords[starts + 1])
            for starts in (unique_indexes, unique_indexes + lengths[unique_indexes])
        )
        # The first instruction of a pair gets the discount, so it does not matter where the emulator ends a block.
        is_pipelined = (current.classes == "load") & np.isin(following.classes, ("load", "store_indexed"))
        is_pipelined &= current.loaded_registers & following.address_registers == 0
        is_folded = (following.classes == "if_then") & (lengths[unique_indexes] == 1)
        is_folded &= ~np.isin(current.classes, _BRANCH_CLASSES)
        cycles = current.cycles - (is_pipelined & self.pipelines_loads) - (is_folded & self.folds_if_then)
        return np.add.reduceat(cycles[inverse], block_starts)

    def _decode_words(self, words: Integers) -> _Instructions:
        """Decode `words`, each of which has the first halfword of an instruction in its upper 16 bits."""
        cycles, loaded, addressed = (np.zeros_like(words) for _ in range(3))
        encoding_indexes = np.full_like(words, -1)
        for index, encoding in enumerate(self.encodings):
            matches = np.flatnonzero((words & encoding.mask == encoding.value) & (encoding_indexes < 0))
            encoding_indexes[matches] = index
            cycles[matches] = self.cycles.get(encoding.instruction_class, 1)
            for letter, mask in encoding.field_masks.items():
                field = (words[matches] & mask) // (mask & -mask)
                if letter in "rw":
                    cycles[matches] += np.bitwise_count(field) if letter == "r" else field
                else:
                    (loaded if letter == "t" else addressed)[matches] |= 1 << field
        classes = np.array([encoding.instruction_class for encoding in self.encodings])
        return _Instructions(classes[encoding_indexes], cycles, loaded, addressed)


def get_instruction_lengths(first_halfwords: Integers) -> Integers:
    """Return the number of halfwords in each instruction that starts with one of `first_halfwords`."""
    return 1 + (first_halfwords >= _WIDE_PREFIX).astype(np.int64)


def load_core(cpu: str) -> Core:
    """Return the timings of the core that clang's `-mcpu` calls `cpu`."""
    tables = tomllib.loads((DATA_DIRECTORY / "cycles.toml").read_text())
    if cpu not in tables["cores"]:
        flags = f"--target=arm-none-eabi and -mcpu= one of {', '.join(tables['cores'])}"
        raise HeuristicsError(f"cycles cannot be counted for the CPU {cpu!r}: compile for x86-64, or with {flags}")
    encodings = [_parse_encoding(*entry) for entry in (*tables["encodings"], ("other", ""))]
    return Core(encodings, **tables["cores"][cpu])


def _parse_encoding(instruction_class: str, pattern: str) -> _Encoding:
    bits = pattern.replace(" ", "").ljust(32, "x")

    def select_bits(letters: str) -> int:
        return int("".join("1" if bit in letters else "0" for bit in bits), 2)

    field_masks = {letter: select_bits(letter) for letter in "tnmrw" if letter in bits}
    return _Encoding(instruction_class, select_bits("01"), select_bits("1"), field_masks)
