"""RISC-V linker relaxation of calls, over a whole program.

An object holds each call as `auipc` and `jalr`. The linker makes it `jal` within 1 MiB, which is the form that
atoms count, and `c.jal` or `c.j` within 2 KiB. Each shortened call may bring others into range.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heuristics.llvm.elf.atoms import JAL_SAVING_BYTES, TEXT_SECTION, Atom

_JAL_RANGE, _COMPRESSED_RANGE, _COMPRESSED_SAVING = 1 << 20, 1 << 11, 2
_PLT_ALIGNMENT, _PLT_HEADER_BYTES, _PLT_ENTRY_BYTES = 16, 32, 16
_MAX_PASSES = 30  # lld's limit


class CallSites(NamedTuple):
    """The linked code of one object. Offsets are from its start, and symbols are indexes into `Relaxation.keys`."""

    sizes: list[int]
    definitions: NDArray[np.int64]
    """One row for each function or alias: symbol, offset."""
    calls: NDArray[np.int64]
    """One row for each call: target symbol, offset, and whether it has a compressed form."""


class Relaxation:
    def __init__(self, addresses: Mapping[str, int]) -> None:
        """Store `addresses`, the symbols of the real link in the order of its symbol table, and so of its PLT."""
        self.addresses = addresses
        self.ranks = {name: rank for rank, name in enumerate(addresses)}
        self.indexes: dict[Hashable, int] = {}
        self.keys: list[Hashable] = []
        self.baseline_end: int | None = None
        """Where the objects' code ended in the real link. Library code beyond it moves with that end."""

    def collect_calls(self, atoms: Mapping[str, Atom], get_key: Callable[[str], Hashable]) -> CallSites:
        sizes, offsets, calls, offset = [], {}, [], 0
        for name, atom in atoms.items():
            if atom.section and atom.section.output_section == TEXT_SECTION:
                offsets[name] = offset
                calls += [
                    (self._get_index(get_key(target)), offset + call_offset, is_compressible)
                    for call_offset, target, is_compressible in atom.section.relaxable_calls
                ]
                sizes.append(atom.code_bytes)
                offset += atom.code_bytes
        for name, atom in atoms.items():
            if not atom.section and atom.references and atom.references[0] in offsets:  # an alias
                offsets[name] = offsets[atom.references[0]]
        definitions = np.array([(self._get_index(get_key(name)), start) for name, start in offsets.items()], np.int64)
        return CallSites(sizes, definitions.reshape(-1, 2), np.array(calls, np.int64).reshape(-1, 3))

    def relax_calls(self, objects: Sequence[CallSites], start: int, has_stub: Callable[[str], bool]) -> list[int]:
        """Return the change in size of each code atom of `objects`, laid out from the address `start`."""
        bases = np.cumsum([start, *(sum(code.sizes) for code in objects)])
        symbols = np.full(len(self.keys), -1)
        for code, base in zip(objects, bases, strict=False):
            symbols[code.definitions[:, 0]] = code.definitions[:, 1] + base
        sites = np.concatenate([code.calls[:, 1] + base for code, base in zip(objects, bases, strict=False)])
        targets, _, is_compressible = np.concatenate([code.calls for code in objects]).T
        stub_offsets = self._compute_plt_offsets(targets, has_stub)
        external = np.zeros(len(self.keys), np.int64)
        for index in np.unique(targets[symbols[targets] < 0]):
            external[index] = self.addresses.get(str(self.keys[index]), start - 2 * _COMPRESSED_RANGE)
        calls_before = np.searchsorted(sites, symbols[targets])
        # shifts[n] is the displacement of the code that follows the first n calls.
        shifts = np.zeros(len(sites) + 1, np.int64)
        for _ in range(_MAX_PASSES):
            end = bases[-1] + shifts[-1]
            library_shift = 0 if self.baseline_end is None else end - self.baseline_end
            addresses = external[targets] + library_shift * (external[targets] > start)
            addresses = np.where(symbols[targets] < 0, addresses, symbols[targets] + shifts[calls_before])
            addresses = np.where(stub_offsets > 0, end + -end % _PLT_ALIGNMENT + stub_offsets, addresses)
            distances = addresses - sites - shifts[:-1]
            changes = JAL_SAVING_BYTES * ~_is_in_range(distances, _JAL_RANGE)
            changes -= _COMPRESSED_SAVING * is_compressible * _is_in_range(distances, _COMPRESSED_RANGE)
            previous, shifts = shifts, np.concatenate([[0], np.cumsum(changes)])
            if np.array_equal(previous, shifts):
                break
        boundaries = np.cumsum([start, *(size for code in objects for size in code.sizes)])
        return list(map(int, np.diff(shifts[np.searchsorted(sites, boundaries)])))

    def _compute_plt_offsets(self, targets: NDArray[np.int64], has_stub: Callable[[str], bool]) -> NDArray[np.int64]:
        """Return each target's offset in the PLT, or 0 if it is called directly."""
        keys = (self.keys[index] for index in np.unique(targets).tolist())
        names = [key for key in keys if isinstance(key, str) and has_stub(key)]
        names.sort(key=lambda name: (self.ranks.get(name, len(self.ranks)), name))
        offsets = np.zeros(len(self.keys), np.int64)
        offsets[[self.indexes[name] for name in names]] = _PLT_HEADER_BYTES + _PLT_ENTRY_BYTES * np.arange(len(names))
        return offsets[targets]

    def _get_index(self, key: Hashable) -> int:
        if key not in self.indexes:
            self.indexes[key] = len(self.keys)
            self.keys.append(key)
        return self.indexes[key]


def _is_in_range(distances: NDArray[np.int64], limit: int) -> NDArray[np.bool]:
    return (-limit <= distances) & (distances < limit)
