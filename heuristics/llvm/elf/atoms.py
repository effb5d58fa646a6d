"""An object file as a graph of atoms, the units that the linker keeps or discards whole, and their references.

A function's atom includes its unwind entry. Its jump tables, exception table and constants are separate atoms
that it refers to. They are named by their contents, so that a constant has the same name in every compile.
"""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from heuristics.llvm.elf import reader
from heuristics.llvm.elf.contents import Contents, Reference
from heuristics.llvm.elf.reader import Elf, Section
from heuristics.llvm.elf.relocations import RELOCATION_SECTION_TYPES, Relocation, read_relocations

CALL_PREFIX = "call "
"""The prefix of a reference that is a call. In a shared library, calling an interposable function needs a PLT entry."""
ANONYMOUS_PREFIX = "= "
OUTLINED_PREFIX = "OUTLINED_FUNCTION_"
SHARED_CODE_PREFIX = "__heuristics_shared_"
"""The name prefix of merged or outlined code that several objects may define."""
TEXT_SECTION = ".text"
JAL_SAVING_BYTES = 4
"""The bytes that a RISC-V linker saves by relaxing `auipc` and `jalr` to `jal`."""
UNWIND_INDEX_ENTRY_BYTES = 8
"""The bytes of `.eh_frame_hdr` for each function."""

# By e_machine: x86-64, i386, AArch64, Arm, RISC-V and MIPS.
_CALL_RELOCATION_TYPES = {62: (4,), 3: (4,), 183: (282, 283), 40: (10, 28, 29, 30), 243: (18, 19), 8: (11,)}
_MIN_FDE_BYTES = 20
_R_RISCV_RELAX, _EF_RISCV_RVC = 51, 1
_EXIDX_CANTUNWIND, _EXIDX_INLINE = 1, 1 << 31
_OUTPUT_SECTION_PREFIX = re.compile(r"\.(?:data\.rel\.ro|ARM\.extab|\w+)|.*")


class InputSection(NamedTuple):
    """The properties besides its contents that determine an atom's linked size, on Arm and RISC-V."""

    output_section: str
    """Its output section in a default link. `TEXT_SECTION` for all code."""
    alignment: int
    merge_group: str = ""
    """For a mergeable constant, the group of constants that it is merged with."""
    exidx_entry: int | None = None
    """The second word of its `.ARM.exidx` entries, if the linker can merge them."""
    relaxable_calls: tuple[tuple[int, str, bool], ...] = ()
    """The offset and target of each RISC-V call, and whether it has a compressed form. Each is counted as a `jal`."""


class Atom(NamedTuple):
    code_bytes: int
    total_bytes: int
    linkage: str
    """The linkage: `local`, `weak` (the first definition prevails), `strong`, or `merged` for a mergeable constant."""
    is_exported: bool
    is_retained: bool
    """Whether the linker keeps it even if it is unreferenced, as it does `.init_array`."""
    references: tuple[str, ...]
    unwind_bytes: int = 0
    """The part of `total` that lies in `.eh_frame` and its index, or in `.ARM.exidx`."""
    section: InputSection | None = None
    predecessor: str | None = None
    """The name of the preceding atom in the object, or "" for the first. None unless a diff adds this atom."""
    contents: Contents | None = None
    """Its bytes and relocations, if they were requested. None for an alias."""


Atoms = dict[str, Atom]


def read_atoms(data: bytes, local_names: Collection[str] = (), *, with_contents: bool = False) -> Atoms:
    """Return the atoms of the object `data`, which must have a section for each function and variable.

    `local_names` are symbols that `data` does not define, but that are local in the whole translation unit.
    """
    return _AtomReader(Elf(data), local_names, with_contents).atoms


class _AtomReader:
    def __init__(self, elf: Elf, local_names: Collection[str], with_contents: bool) -> None:
        self.local_names = local_names
        self.with_contents = with_contents
        self.elf = elf
        self.atoms: Atoms = {}
        self.section_indexes: dict[str, int] = {}
        self.models_layout = elf.machine in (reader.EM_ARM, reader.EM_RISCV)
        self.relocations = {
            table.info: read_relocations(elf, table)
            for table in elf.sections
            if table.type in RELOCATION_SECTION_TYPES and elf.sections[table.info].flags & reader.SHF_ALLOC
        }
        self.section_symbols: dict[int, list[reader.Symbol]] = defaultdict(list)
        for symbol in elf.symbols:
            # A local constant that the linker may merge is identified by its contents, even if it has a name.
            is_named = symbol.is_function_or_object and not elf.sections[symbol.section_index].flags & reader.SHF_MERGE
            if symbol.section_index and (is_named or not symbol.is_local) and symbol.name[:2] != ".L":
                self.section_symbols[symbol.section_index].append(symbol)
        self.atom_names: dict[int, str] = {}
        self.unwind_bytes: dict[int, int] = defaultdict(int)
        self.unwind_entries: dict[int, int | None] = {}
        self.attached_bytes: dict[int, int] = defaultdict(int)
        self.attached_relocations: dict[int, list[tuple[Section, Relocation]]] = defaultdict(list)
        atom_sections = []
        for index, section in enumerate(elf.sections):
            if not section.flags & reader.SHF_ALLOC:
                continue
            if section.name == ".eh_frame":
                self._split_eh_frame(index, section)
            elif section.flags & reader.SHF_LINK_ORDER:
                self._attach_section(index, section)
            elif not section.flags & reader.SHF_MERGE or self.section_symbols[index]:
                atom_sections.append(index)
        self._name_anonymous_sections([index for index in atom_sections if not self.section_symbols[index]])
        for index in atom_sections:
            self._add_section(index)
        if self.models_layout:
            self.atoms = dict(sorted(self.atoms.items(), key=lambda item: self.section_indexes.get(item[0], 0)))

    def _attach_section(self, index: int, section: Section) -> None:
        """Count an SHF_LINK_ORDER section with the section that it describes."""
        self.attached_relocations[section.link] += [(section, entry) for entry in self.relocations.get(index, [])]
        if section.type != reader.SHT_UNWIND:
            self.attached_bytes[section.link] += section.counted_size.total
            return
        self.unwind_bytes[section.link] += section.size
        entries = {self.elf.read_word(section.offset + offset) for offset in range(4, section.size, 8)}
        entry = entries.pop() if len(entries) == 1 else 0
        self.unwind_entries[section.link] = entry if entry == _EXIDX_CANTUNWIND or entry & _EXIDX_INLINE else None

    def _split_eh_frame(self, index: int, section: Section) -> None:
        """Count each FDE of the `.eh_frame` `section` with the function that it describes."""
        relocations = sorted(self.relocations.get(index, []), key=lambda relocation: relocation.offset)[::-1]
        start, contents = 0, self.elf.get_contents(section)
        while start < section.size and (length := self.elf.read_word(section.offset + start)):
            end = start + 4 + length
            fde_relocs = []
            while relocations and relocations[-1].offset < end:
                fde_relocs.append(relocations.pop())
            if fde_relocs and self.elf.read_word(section.offset + start + 4):  # An FDE. The linker merges the CIEs.
                text_index = self.elf.symbols[fde_relocs[0].symbol_index].section_index
                # The last entry is padded further than the others, which must not count against its function.
                fde_bytes = max(_MIN_FDE_BYTES, -(-len(contents[start:end].rstrip(b"\0")) // 4) * 4)
                self.unwind_bytes[text_index] += fde_bytes + UNWIND_INDEX_ENTRY_BYTES
                self.attached_relocations[text_index] += [(section, relocation) for relocation in fde_relocs[1:]]
            start = end

    def _add_section(self, index: int) -> None:
        section, name = self.elf.sections[index], self._get_atom_name(index)
        if not section.size and not self.section_symbols[index]:
            return
        relocations = [(section, entry) for entry in self.relocations.get(index, [])] + self.attached_relocations[index]
        references = {reference for pair in relocations for reference in self._resolve_references(*pair)} - {name}
        calls = self._find_relaxable_calls(index) if self.elf.machine == reader.EM_RISCV else ()
        code, total = (size - JAL_SAVING_BYTES * len(calls) for size in section.counted_size)
        unwind_bytes = self.unwind_bytes[index]
        is_retained = section.is_constructor_table or bool(section.flags & reader.SHF_GNU_RETAIN)
        total_bytes = total + unwind_bytes + self.attached_bytes[index]
        atom = Atom(code, total_bytes, "local", False, is_retained, (*sorted(references),), unwind_bytes)
        if self.models_layout and total:
            entry = self.unwind_entries.get(index, _EXIDX_CANTUNWIND)
            atom = atom._replace(section=InputSection(_get_output_name(section), section.alignment, "", entry, calls))
        if self.with_contents:
            atom = atom._replace(contents=self._read_contents(index))
        self.atoms[name], self.section_indexes[name] = atom, index
        for symbol in self.section_symbols[index]:
            scope = "local" if symbol.is_local else "weak" if symbol.is_weak else "strong"
            base = atom if symbol.name == name else Atom(0, 0, "", False, False, (name,))
            self.atoms[symbol.name] = base._replace(
                linkage=scope, is_exported=symbol.has_default_visibility and not symbol.is_local
            )

    def _read_contents(self, index: int) -> Contents:
        section, references = self.elf.sections[index], []
        data = bytearray(section.size if section.type == reader.SHT_NOBITS else self.elf.get_contents(section))
        for relocation in self.relocations.get(index, []):
            symbol = self.elf.symbols[relocation.symbol_index]
            target_section = self.elf.sections[symbol.section_index]
            named_symbols = self.section_symbols[symbol.section_index]
            addend = relocation.addend
            target: tuple[str, int | None]
            if not symbol.is_local or not symbol.section_index or symbol in named_symbols:
                target = symbol.name, None
            elif target_section.flags & reader.SHF_MERGE and not named_symbols:
                target = self._resolve_references(section, relocation)[0], 0
                if not symbol.name:  # The addend is the constant's offset in its section.
                    data[relocation.offset : relocation.offset + 4] = bytes(4)
                    addend = addend and 0
            elif [named.value for named in named_symbols] == [symbol.value] == [0]:  # The section of one variable.
                target = named_symbols[0].name, None
            else:
                target = self._get_atom_name(symbol.section_index), symbol.value
            references.append(Reference(relocation.offset, relocation.type, target[0], target[1], addend))
        return Contents(bytes(data), tuple(references), section, index)

    def _find_relaxable_calls(self, index: int) -> tuple[tuple[int, str, bool], ...]:
        relocations = self.relocations.get(index, [])
        relaxable_offsets = {relocation.offset for relocation in relocations if relocation.type == _R_RISCV_RELAX}
        # `c.j` links no register, and `c.jal`, which only RV32 has, links ra.
        link_registers = () if not self.elf.flags & _EF_RISCV_RVC else (0,) if self.elf.is_64_bit else (0, 1)
        calls: list[tuple[int, str, bool]] = []
        for relocation in relocations:
            if relocation.type in _CALL_RELOCATION_TYPES[reader.EM_RISCV] and relocation.offset in relaxable_offsets:
                symbol = self.elf.symbols[relocation.symbol_index]
                target = (
                    self._get_atom_name(symbol.section_index)
                    if symbol.is_local and symbol.section_index
                    else symbol.name
                )
                register = self.elf.read_word(self.elf.sections[index].offset + relocation.offset + 4) >> 7 & 31
                calls.append((relocation.offset - JAL_SAVING_BYTES * len(calls), target, register in link_registers))
        return tuple(calls)

    def _name_anonymous_sections(self, indexes: list[int]) -> None:
        """Name the sections that define no symbol, as `-funique-section-names` would if they are not unique."""
        sections = self.elf.sections
        referrers: dict[int, set[int]] = {index: set() for index in indexes if sections[index].size}
        non_unique = {index for index in referrers if sections[index].name == _get_output_name(sections[index])}
        if non_unique:
            for referrer, symbols in list(self.section_symbols.items()):
                attached = (relocation for _, relocation in self.attached_relocations.get(referrer, []))
                for relocation in (*self.relocations.get(referrer, []), *attached) if symbols else ():
                    referrers.get(self.elf.symbols[relocation.symbol_index].section_index, set()).add(referrer)
        name_counts: Counter[str] = Counter()
        for index in indexes:
            section = sections[index]
            name, is_private = section.name, ".L" in section.name
            if index in non_unique and len(referrers[index]) == 1:
                name += f".{self._get_atom_name(*referrers[index])}"
            elif index in non_unique:
                is_private = len(referrers[index]) > 1
            if is_private and not section.flags & reader.SHF_WRITE and index not in self.relocations:
                name = _name_by_contents("table", self.elf.get_contents(section))
            else:
                name = ANONYMOUS_PREFIX + name
            self.atom_names[index] = f"{name} #{name_counts[name]}" if name_counts[name] else name
            name_counts[name] += 1

    def _get_atom_name(self, index: int) -> str:
        if index not in self.atom_names:
            section, symbols = self.elf.sections[index], self.section_symbols[index]
            # Aliases share a section, which is named after the function itself.
            matches = [symbol.name for symbol in symbols if section.name.endswith(symbol.name)]
            candidates = matches or [symbol.name for symbol in symbols] or [ANONYMOUS_PREFIX + section.name]
            self.atom_names[index] = max(candidates, key=lambda name: (len(name), name))
        return self.atom_names[index]

    def _resolve_references(self, source: Section, relocation: Relocation) -> tuple[str, ...]:
        """Return the names of the atoms that `relocation`, which applies to the section `source`, refers to."""
        symbol = self.elf.symbols[relocation.symbol_index]
        if not symbol.is_local:
            is_call = relocation.type in _CALL_RELOCATION_TYPES.get(self.elf.machine, ())
            may_need_stub = is_call and symbol.name not in self.local_names
            return (symbol.name, CALL_PREFIX + symbol.name) if may_need_stub else (symbol.name,)
        if not symbol.section_index:
            return ()
        section = self.elf.sections[symbol.section_index]
        if not section.flags & reader.SHF_MERGE or self.section_symbols[symbol.section_index]:
            return (self._get_atom_name(symbol.section_index),)
        offset = symbol.value if symbol.name else relocation.addend
        if offset is None:  # LLVM refers to a mergeable section itself only where the addend is a whole word.
            offset = self.elf.read_word(source.offset + relocation.offset)
        return (self._add_constant(symbol.section_index, offset),)

    def _add_constant(self, index: int, offset: int) -> str:
        section = self.elf.sections[index]
        start, width, is_string = section.offset + offset, section.entry_size, bool(section.flags & reader.SHF_STRINGS)
        end = start + width
        if is_string:
            end = self.elf.data.index(bytes(width), start) + width
            while (end - start) % width:  # The zero bytes straddle two characters.
                end = self.elf.data.index(bytes(width), end - width + 1) + width
        pool = f"{'string' if is_string else 'constant'} {width} {section.alignment}"
        name = _name_by_contents(pool, self.elf.data[start:end])
        layout = InputSection(_get_output_name(section), section.alignment, pool) if self.models_layout else None
        contents = Contents(self.elf.data[start:end], (), section, index, offset) if self.with_contents else None
        self.atoms[name] = Atom(0, end - start, "merged", False, False, (), section=layout, contents=contents)
        self.section_indexes[name] = index
        return name


def _get_output_name(section: Section) -> str:
    return TEXT_SECTION if section.flags & reader.SHF_EXECINSTR else _OUTPUT_SECTION_PREFIX.findall(section.name)[0]


def _name_by_contents(kind: str, contents: bytes) -> str:
    return f"{ANONYMOUS_PREFIX}{kind} {len(contents)} {zlib.crc32(contents):08x}"


def diff_atoms(before: Atoms, after: Atoms) -> dict[str, Atom | None]:
    """Return the atoms that `after` adds or changes, and None for each atom of `before` that it removes."""
    changed = {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}
    for predecessor, name in pairwise(["", *(name for name, atom in after.items() if atom.section)]):
        if name not in before:
            changed[name] = after[name]._replace(predecessor=predecessor)
    return changed
