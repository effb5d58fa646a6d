"""The change in size of each file and each function, measured in objects before the link."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from heuristics.llvm.elf.reader import SHF_EXECINSTR, Elf
from heuristics.views.sizes_table import SizesTable

_FILE_COLUMNS = [f"{size}_{part}" for size in ("code", "total") for part in ("before", "after", "change")]


class ObjectPair(NamedTuple):
    project: str
    file: str
    before: bytes
    """The object of plain clang."""
    after: bytes
    yes_count: int


def build_file_table(pairs: Iterable[ObjectPair]) -> SizesTable:
    """Return a row for each of `pairs`, the largest saving first."""
    rows = []
    for pair in pairs:
        sizes = zip(Elf(pair.before).size, Elf(pair.after).size, strict=True)
        values = (value for before, after in sizes for value in (before, after, after - before))
        rows.append((pair.project, pair.file, *values, pair.yes_count))
    table = SizesTable(rows, columns=["project", "file", *_FILE_COLUMNS, "yeses"])
    return table.sort_values(["total_change", "project", "file"], ignore_index=True)


def build_function_table(pairs: Iterable[ObjectPair]) -> SizesTable:
    """Return a row for each function in `pairs`, the largest saving first. An absent function has 0 bytes."""
    columns = ["project", "file", "function", *_FILE_COLUMNS[:3]]
    table = SizesTable([row for pair in pairs for row in _list_function_rows(pair)], columns=columns)
    return table.sort_values(["code_change", *columns[:3]], ignore_index=True)


def _list_function_rows(pair: ObjectPair) -> Iterator[tuple[Any, ...]]:
    before, after = _read_function_sizes(pair.before), _read_function_sizes(pair.after)
    for name in {*before, *after}:
        yield pair.project, pair.file, name, before[name], after[name], after[name] - before[name]


def _read_function_sizes(object_file: bytes) -> Counter[str]:
    """Return the size of each function's symbol. Aliases count once, under the first name in sorted order."""
    elf = Elf(object_file)
    symbols_by_address = {
        (symbol.section_index, symbol.value): symbol
        for symbol in sorted(elf.symbols, reverse=True)
        if symbol.size and elf.sections[symbol.section_index].flags & SHF_EXECINSTR
    }
    return Counter({symbol.name: symbol.size for symbol in symbols_by_address.values()})
