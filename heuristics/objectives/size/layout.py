"""The bytes of an Arm or RISC-V link that depend on the order and the addresses of its atoms.

These are alignment padding, `.ARM.exidx` entries that are merged with an equal predecessor, and RISC-V calls that
relaxation compresses. None belongs to one atom, so they are computed for the whole program, as lld computes them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain

from heuristics.llvm.elf.atoms import TEXT_SECTION, Atom
from heuristics.llvm.linking.linker import LinkResult
from heuristics.objectives.size.relaxation import CallSites, Relaxation

_EXIDX_ENTRY_BYTES = 8
_WORD_BYTES = 4


class ObjectLayout:
    """One object's contribution to each output section."""

    def __init__(self, atoms: Mapping[str, Atom], has_function_sections: bool, calls: CallSites | None) -> None:
        """Collect the extents of `atoms`, which are the object's linked atoms in section order."""
        self.calls = calls
        self.extents: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
        """By output section: the size, alignment and merge pool of each input section. A pool's size here is 0."""
        self.pool_sizes: Counter[str] = Counter()
        self.padding = 0
        self.unwind_entries: list[tuple[int | None, int]] = []
        """For each function, the second word of its `.ARM.exidx` entries, and their size."""
        self.unwind_bytes = 0
        self.function_names: list[str] = []
        for name, atom in atoms.items():
            if not (section := atom.section):
                continue
            if section.merge_group:
                if section.merge_group not in self.pool_sizes:
                    self.extents[section.output_section].append((0, section.alignment, section.merge_group))
                padding = -atom.total_bytes % section.alignment
                self.pool_sizes[section.merge_group] += atom.total_bytes + padding
                self.padding += padding
            else:
                self.extents[section.output_section].append(
                    (atom.total_bytes - atom.unwind_bytes, section.alignment, "")
                )
            if section.output_section == TEXT_SECTION:
                self.function_names.append(name)
                self.unwind_entries.append((section.exidx_entry, atom.unwind_bytes or _EXIDX_ENTRY_BYTES))
                self.unwind_bytes += atom.unwind_bytes
        if not has_function_sections and (code := self.extents[TEXT_SECTION]):
            code[0] = (code[0][0], max(alignment for _, alignment, _ in code), "")


class Layout:
    """Computes the overhead of a program: its linked size minus the total size of its atoms."""

    def __init__(self, linked: LinkResult, target: str) -> None:
        self.linked = linked
        self.has_exidx = linked.has_unwind_tables and not target.startswith("riscv")
        self.relaxation = (
            Relaxation(linked.symbol_addresses) if target.startswith("riscv") and linked.has_relaxation else None
        )
        self.code_start = 0
        self.end_alignment = 1

    def build_object(self, atoms: Mapping[str, Atom], get_key: Callable[[str], Hashable]) -> ObjectLayout:
        """Return the layout of an object's `atoms`. `get_key` maps a symbol name to its identity in the program."""
        calls = self.relaxation.collect_calls(atoms, get_key) if self.relaxation else None
        return ObjectLayout(atoms, self.linked.has_function_sections, calls)

    def calibrate(self, objects: Sequence[ObjectLayout], has_stub: Callable[[str], bool]) -> None:
        """Locate `objects`, from which the real link was made, among its start files and libraries."""
        addresses = self.linked.symbol_addresses
        names = chain.from_iterable(layout.function_names for layout in objects)
        self.code_start = next((addresses[name] & ~1 for name in names if name in addresses), 0)  # Bit 0 marks Thumb.
        code_end = self._lay_out_code(objects, has_stub)[0]
        if self.relaxation:
            self.relaxation.baseline_end = code_end
        for section in self.linked.code_sections:
            if section.address <= self.code_start and code_end < section.address + section.size:
                # Library code or data follows, and its alignment absorbs small changes.
                self.end_alignment = min(section.alignment, _WORD_BYTES) or 1

    def compute_overhead(self, objects: Sequence[ObjectLayout], has_stub: Callable[[str], bool]) -> int:
        """Return the overhead of `objects` in bytes. `has_stub` tells whether calls to a symbol go through the PLT."""
        code_end, overhead = self._lay_out_code(objects, has_stub)
        overhead += -code_end % self.end_alignment + sum(layout.padding for layout in objects)
        pool_sizes = sum((layout.pool_sizes for layout in objects), Counter[str]())
        for output in {output for layout in objects for output in layout.extents} - {TEXT_SECTION}:
            extents = chain.from_iterable(layout.extents.get(output, ()) for layout in objects)
            # A merge pool is located at its first input section.
            merged = (
                (pool_sizes.pop(pool) if pool else size, alignment)
                for size, alignment, pool in extents
                if not pool or pool in pool_sizes
            )
            overhead += _assign_addresses(merged, 0)[1]
        if self.has_exidx:
            overhead += self._measure_exidx(objects) - sum(layout.unwind_bytes for layout in objects)
        return overhead

    def _lay_out_code(self, objects: Sequence[ObjectLayout], has_stub: Callable[[str], bool]) -> tuple[int, int]:
        """Return the end address of the objects' code, and its overhead."""
        extents = [extent[:2] for layout in objects for extent in layout.extents.get(TEXT_SECTION, ())]
        growth: list[int] = []
        if self.relaxation and extents:
            calls = [layout.calls for layout in objects if layout.calls]
            growth = self.relaxation.relax_calls(calls, self.code_start, has_stub)
            extents = [(size + change, alignment) for (size, alignment), change in zip(extents, growth, strict=True)]
        end, padding = _assign_addresses(extents, self.code_start)
        return end, padding + sum(growth)

    def _measure_exidx(self, objects: Sequence[ObjectLayout]) -> int:
        """Return the linked size of `.ARM.exidx`.

        GNU ld drops each entry that equals its predecessor. lld drops an input section only if all its entries
        do.
        """
        groups: Iterable[Sequence[tuple[int | None, int]]] = (layout.unwind_entries for layout in objects)
        if self.linked.has_function_sections or not self.linked.is_lld:
            groups = ((entry,) for entry in chain.from_iterable(groups))
        total, previous = 0, None
        for group in filter(None, groups):
            if previous is None or any(entry != previous for entry, _ in group):
                total += sum(size for _, size in group)
            previous = group[-1][0]
        return total


def _assign_addresses(extents: Iterable[tuple[int, int]], address: int) -> tuple[int, int]:
    """Lay out the (size, alignment) pairs `extents` from `address`. Return the end address and the padding bytes."""
    padding = 0
    for size, alignment in extents:
        gap = -address % alignment
        padding += gap
        address += gap + size
    return address, padding
