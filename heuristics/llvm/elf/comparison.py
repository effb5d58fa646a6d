"""Compares two objects by what a linker would load from them."""

import re
from collections import Counter

from heuristics.llvm.elf.reader import SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS, Elf
from heuristics.llvm.elf.relocations import RELOCATION_SECTION_TYPES, read_relocations

# The longest `nop` with which an assembler pads x86 code depends on the CPU that it tunes for.
_X86_NOP = re.compile(rb"\x66{0,6}(?:\x90|\x2e?\x0f\x1f(?:\0|\x40\0|\x44\0\0|\x80\0{4}|\x84\0{5}))")


def are_objects_equivalent(first: bytes, second: bytes) -> bool:
    """Return whether two objects have the same allocated sections, relocations and global symbols, in any order."""
    return _describe_object(Elf(first)) == _describe_object(Elf(second))


def _describe_object(file: Elf) -> Counter[tuple[object, ...]]:
    symbols = [(symbol._replace(section_index=0), file.sections[symbol.section_index].name) for symbol in file.symbols]
    relocations = {
        table.info: [
            (*row._replace(symbol_index=0), symbols[row.symbol_index]) for row in read_relocations(file, table)
        ]
        for table in file.sections
        if table.type in RELOCATION_SECTION_TYPES and file.sections[table.info].flags & SHF_ALLOC
    }
    items: Counter[tuple[object, ...]] = Counter(pair for pair in symbols if not pair[0].is_local)
    for index, section in enumerate(file.sections):
        if section.flags & SHF_ALLOC and section.size:
            contents = b"" if section.type == SHT_NOBITS else file.get_contents(section)
            if section.flags & SHF_EXECINSTR:
                contents = _X86_NOP.sub(lambda match: b"\x90" * len(match[0]), contents)
            items[section._replace(offset=0, link=0), contents, *relocations.get(index, ())] += 1
    return items
