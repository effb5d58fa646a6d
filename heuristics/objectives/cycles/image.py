"""The functions of a linked Thumb image, and the calls in its code."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from heuristics.llvm.elf import reader
from heuristics.llvm.elf.patching import get_source_name
from heuristics.llvm.elf.reader import Elf, Symbol

type OwnFunctions = Mapping[tuple[str, int], str]
"""For the name and size of each function symbol of a project, the name of its function, which aliases share."""

LIBRARY = ""
"""The function that stands for all code outside the project: the C library, libgcc, the runtime and the driver."""
LIBRARY_PREFIX = "library "
"""Precedes the name of a callee that is part of `LIBRARY`."""
INDIRECT_CALLEE = "indirect callee"
_PADDING_BYTES = 8
_BX_LR = 0x4770


def find_own_functions(objects: Iterable[bytes]) -> dict[tuple[str, int], str]:
    """Return the `OwnFunctions` that `objects` define, named as their atoms are."""
    functions: dict[tuple[str, int], str] = {}
    for elf in map(Elf, objects):
        aliases = defaultdict(list)
        for symbol in list_code_symbols(elf):
            aliases[symbol.section_index, symbol.value].append(symbol)
        for (index, _), symbols in aliases.items():
            names = [get_source_name(symbol.name) for symbol in symbols]
            _, _, name = max((elf.sections[index].name.endswith(name), len(name), name) for name in names)
            functions |= {(symbol.name, symbol.size): name for symbol in symbols}
    return functions


def list_code_symbols(elf: Elf) -> list[Symbol]:
    symbols = (symbol for symbol in elf.symbols if symbol.is_function_or_object)
    return [symbol for symbol in symbols if elf.sections[symbol.section_index].flags & reader.SHF_EXECINSTR]


class Image:
    """The code of a program. An index counts the halfwords from its lowest address, `base`."""

    def __init__(self, elf: Elf, own_functions: OwnFunctions) -> None:
        sections = [section for section in elf.sections if section.flags & reader.SHF_EXECINSTR]
        self.base = min(section.address for section in sections)
        self.end = max(section.address + section.size for section in sections)
        code = bytearray(self.end - self.base + _PADDING_BYTES)
        for section in sections:
            offset = section.address - self.base
            code[offset : offset + section.size] = elf.get_contents(section)
        self.halfwords = np.frombuffer(code, "<u2", len(code) // 2).astype(np.int64)
        self.function_ids = np.zeros_like(self.halfwords)
        """For each index, the position of its function in `function_names`."""
        self.entry_names: dict[int, str] = {}
        ids = {LIBRARY: 0}
        for symbol in list_code_symbols(elf):
            index = (symbol.value - self.base) // 2
            if name := own_functions.get((symbol.name, symbol.size)):
                self.function_ids[index : index + symbol.size // 2] = ids.setdefault(name, len(ids))
                self.entry_names[index] = name
            else:
                self.entry_names.setdefault(index, LIBRARY_PREFIX + symbol.name)
        self.function_names = list(ids)

    def find_address_ranges(self, names: Collection[str] | None) -> list[range]:
        """Return the addresses of the functions `names`. None selects the whole address space."""
        if names is None:
            return [range(1 << 32)]
        is_selected = np.array([name in names for name in self.function_names])[self.function_ids]
        bounds = self.base + 2 * np.flatnonzero(np.diff(is_selected, prepend=False, append=False))
        return [range(start, stop) for start, stop in bounds.reshape(-1, 2).tolist()]

    def decode_call(self, index: int) -> tuple[str | None, bool]:
        """Return the function that the instruction at `index` calls or jumps to, if any, and whether it sets lr."""
        first, second = self.halfwords[index : index + 2].tolist()
        if first & 0xFF00 == 0x4700 and first != _BX_LR:
            return INDIRECT_CALLEE, bool(first & 0x80)
        if first & 0xF800 != 0xF000 or not second & 0x8000:
            return None, False
        sign, j1, j2, is_link = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, bool(second & 0x4000)
        if second & 0x1000:  # bl, b.w
            upper = -sign << 12 | (1 ^ j1 ^ sign) << 11 | (1 ^ j2 ^ sign) << 10 | first & 0x3FF
        else:  # b.w with a condition
            upper = -sign << 8 | j2 << 7 | j1 << 6 | first & 0x3F
        target = index + 2 + (upper << 11 | second & 0x7FF)
        is_within_function = target in self.entry_names and self.function_ids[target] == self.function_ids[index]
        return None if is_within_function and not is_link else self.entry_names.get(target), is_link
