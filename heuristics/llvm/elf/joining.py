"""Joining objects that were generated from parts of one module, as if they had been generated together."""

import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from heuristics.llvm.elf import reader
from heuristics.llvm.elf.reader import Elf, Section
from heuristics.llvm.toolchain import run_tool

_SHT_NULL, _SHT_GROUP, _SHT_LLVM_ADDRSIG = 0, 17, 0x6FFF4C03


def join_objects(lld: str, objects: Sequence[bytes]) -> bytes:
    """Return one object with the sections of `objects`, each of which may refer to the local symbols of another."""
    files = [Elf(data) for data in objects]
    # Sections stay apart, for --gc-sections. But lld indexes only one of an object's debug sections of each name.
    debug_names = sorted({s.name for file in files for s in file.sections if s.name.startswith(".debug_")})
    rules = "".join(f"{name} 0 : {{ INPUT_SECTION_FLAGS(!SHF_GROUP) *({name}) }}\n" for name in debug_names)
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        paths = [Path(directory, f"{index}.o") for index in range(len(objects))]
        for path, data in zip(paths, objects, strict=True):
            path.write_bytes(data)
        (script := Path(directory, "join.ld")).write_text(f"SECTIONS {{\n{rules}}}\n")
        options = ["-r", "--unique", "--discard-none", "--threads=1", f"--script={script}", "-o", "-"]
        file = Elf(run_tool([lld, *options, *map(str, paths)], is_link=True).stdout)
    significant_names = {name for part in files for name in _read_significant_names(part)}
    return file.replace_sections(dict(_bind_local_symbols(file, significant_names)))


def _bind_local_symbols(file: Elf, significant_names: set[str]) -> Iterator[tuple[int, tuple[Section, bytes]]]:
    """Yield the sections that change when each undefined symbol gives way to the local symbol of the same name.

    A relocatable link also invalidates the table of symbols whose address matters, without which `--icf=safe` folds
    nothing. It is rebuilt from `significant_names`.
    """
    symbols = file.symbols
    local_indexes = {
        symbol.name: index for index, symbol in enumerate(symbols) if symbol.is_local and symbol.section_index
    }
    targets = [i if s.is_local or s.section_index else local_indexes.get(s.name, i) for i, s in enumerate(symbols)]
    retained = [index for index, target in enumerate(targets) if target == index]
    positions = {index: position for position, index in enumerate(retained)}
    new_indexes = [positions[target] for target in targets]
    symbol_table = next(index for index, section in enumerate(file.sections) if section.type == reader.SHT_SYMTAB)
    significant = _encode_uleb(positions[i] for i in retained if _get_symbol_name(file, i) in significant_names)
    tables_by_target: dict[int, list[Section]] = defaultdict(list)
    for section in file.sections:
        if section.type in (reader.SHT_REL, reader.SHT_RELA):
            tables_by_target[section.info].append(section)
    for index, section in enumerate(file.sections):
        contents, size = file.get_contents(section), section.entry_size
        if section.type in (reader.SHT_SYMTAB, reader.SHT_SYMTAB_SHNDX):
            yield index, (section, b"".join(contents[row * size : (row + 1) * size] for row in retained))
        elif section.type in (reader.SHT_REL, reader.SHT_RELA):
            # A section may have only one table, and a joined debug section has one from each object.
            if section is (tables := tables_by_target[section.info])[0]:
                contents = b"".join(map(file.get_contents, tables))
                yield index, (section, _renumber_relocations(file, contents, size, new_indexes))
            else:
                yield index, (section._replace(type=_SHT_NULL), b"")
        elif section.type == _SHT_GROUP:
            yield index, (section._replace(info=new_indexes[section.info]), contents)
        elif section.type == _SHT_LLVM_ADDRSIG:
            yield index, (section._replace(link=symbol_table), significant)


def _renumber_relocations(file: Elf, table: bytes, entry_size: int, new_indexes: Sequence[int]) -> bytes:
    word, shift = (
        (struct.Struct(file.byte_order + "Q"), 32) if file.is_64_bit else (struct.Struct(file.byte_order + "I"), 8)
    )
    result = bytearray(table)
    for offset in range(word.size, len(table), entry_size):  # `r_info` is the second word.
        index, relocation_type = divmod(word.unpack_from(table, offset)[0], 1 << shift)
        word.pack_into(result, offset, new_indexes[index] << shift | relocation_type)
    return bytes(result)


def _read_significant_names(file: Elf) -> Iterator[str]:
    index = shift = 0
    for byte in b"".join(file.get_contents(section) for section in file.sections if section.type == _SHT_LLVM_ADDRSIG):
        index, shift = index | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield _get_symbol_name(file, index)
            index = shift = 0


def _get_symbol_name(file: Elf, index: int) -> str:
    """Return the name of the symbol at `index`, or of its section if it has none, as for a private global."""
    symbol = file.symbols[index]
    return symbol.name or file.sections[symbol.section_index].name


def _encode_uleb(numbers: Iterable[int]) -> bytes:
    result = bytearray()
    for number in numbers:
        while number >= 0x80:
            result.append(number & 0x7F | 0x80)
            number >>= 7
        result.append(number)
    return bytes(result)
