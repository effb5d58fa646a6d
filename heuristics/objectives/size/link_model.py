"""A model of the linker that predicts a project's linked size from the atoms of its objects.

An object keeps an inline function only while it uses it. The link then keeps one copy of each, and discards
whatever no exported symbol or entry point reaches. On Arm and RISC-V, the layout of the remaining atoms affects
the size too.
"""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from heuristics.llvm.elf import atoms as elf_atoms
from heuristics.llvm.elf.atoms import ANONYMOUS_PREFIX, CALL_PREFIX, SHARED_CODE_PREFIX, Atom, Atoms
from heuristics.llvm.linking.linker import NO_LINK_COMMAND, LinkResult
from heuristics.objectives.size.layout import Layout, ObjectLayout
from heuristics.objectives.size.reachability import IncrementalReachability, Node
from heuristics.support.graphs import find_reachable

AtomDiff = Mapping[str, Atom | None]
"""The atoms of one object that are added or changed, and None for each that is removed."""

_Liveness = Mapping[Hashable, bool]
_Nodes = dict[Hashable, Node | None]
_Copies = dict[Hashable, dict[int, Atom]]
"""For each symbol key, its atom in each object that defines it, by object index."""

# The size of a PLT entry and its GOT slot.
_STUB_BYTES = {"x86_64": 24, "aarch64": 24, "mipsel": 4, "mips": 4, "mips64el": 8, "mips64": 8}
_DEFAULT_STUB_BYTES = 20


def _apply_diff(atoms: Atoms, change: AtomDiff) -> Atoms:
    """Return `atoms` after `change`, in section order. An added atom with no known predecessor comes last."""
    added = {name: atom for name, atom in change.items() if atom and name not in atoms}
    successors = {atom.predecessor: name for name, atom in added.items() if atom.predecessor is not None}
    result: Atoms = {}
    for name in ("", *atoms):
        if atom := change.get(name, atoms.get(name)):
            result[name] = atom
        last = name
        while last in successors:
            last = successors.pop(last)
            result[last] = added[last]
    return result | added


def _find_prevailing(definitions: Mapping[int, Atom]) -> int:
    """Return the index of the object whose definition the linker selects: the first strong one, or else the first."""
    return min(definitions, key=lambda index: (definitions[index].linkage != "strong", index))


def _find_entry_points(atoms: Iterable[tuple[str, Atom]], surviving: Collection[str]) -> set[str]:
    """Return a minimal set of roots that reach all `surviving` symbols: entry points, and a linker script's `KEEP`s.

    A root may still be referenced: by dead code, or by its own handlers, as a table of interrupt vectors is.
    """
    references: dict[str, list[str]] = defaultdict(list)
    for name, atom in atoms:
        references[name] += atom.references

    def remove_reachable(names: Iterable[str]) -> list[str]:
        """Return `names` without those that an earlier name reaches."""
        roots: list[str] = []
        reached: set[str] = set()
        for name in names:
            if name not in reached:
                roots.append(name)
                reached.update(find_reachable([name], lambda key: () if key in reached else references.get(key, ())))
        return roots

    return set(remove_reachable(reversed(remove_reachable(sorted(references.keys() & surviving)))))


class LinkSizeModel:
    def __init__(
        self, objects: Sequence[Atoms], discardable: Sequence[Collection[str]], linked: LinkResult, target: str
    ) -> None:
        self.linked = linked
        self.discardable = discardable
        is_arm = target.startswith(("thumb", "arm"))
        self.omitted_index_bytes = 0 if is_arm or linked.has_unwind_index else elf_atoms.UNWIND_INDEX_ENTRY_BYTES
        self.stub_bytes = _STUB_BYTES.get(target, _DEFAULT_STUB_BYTES) if linked.is_dynamic else 0
        self.objects: list[Atoms] = [{} for _ in objects]
        self.object_graphs = [IncrementalReachability() for _ in objects]
        self.graph = IncrementalReachability()
        self.copies: _Copies = defaultdict(dict)
        self.sizes: dict[Hashable, int] = {}
        atoms = [item for object_atoms in objects for item in object_atoms.items()]
        # A version script may hide what the object exports. Only the real link shows that.
        self.baseline_names = {name for name, _ in atoms}
        direct = (item for item in atoms if linked.is_symbolic or not self._is_exported(*item))
        self.direct_callees = {name for name, atom in direct if atom.linkage != "local"}
        """The global functions that are called without a PLT entry."""
        self.entry_points = _find_entry_points(atoms, linked.defined_symbols)
        # Start files call main, which no object records.
        self.roots = linked.gc_roots | (
            {"main"} if "main" in linked.defined_symbols or not linked.defined_symbols else set()
        )
        self.layout: Layout | None = None
        self.commit(dict(enumerate(objects)))
        self.object_layouts: list[ObjectLayout] = []
        self.overhead = 0
        if linked.method != NO_LINK_COMMAND and (is_arm or target.startswith("riscv")):
            self.layout = Layout(linked, target)
            self.object_layouts = [self._build_layout(index, {}, {}, {}) for index in range(len(objects))]
            self.layout.calibrate(self.object_layouts, partial(self._has_stub, {}))
            self.overhead = self.layout.compute_overhead(self.object_layouts, partial(self._has_stub, {}))

    def compute_gain(self, changes: Mapping[int, AtomDiff]) -> int:
        """Return the bytes that the link would save by `changes`, which maps object indexes to their diffs."""
        nodes, sizes, copies = self._resolve_symbols(changes)
        liveness = self.graph.preview(nodes)
        gain = 0
        for key, is_live in liveness.items():
            old = self.sizes.get(key, self.stub_bytes if isinstance(key, str) and key.startswith(CALL_PREFIX) else 0)
            gain += old * (key in self.graph.live) - sizes.get(key, old) * is_live
        return gain + self.overhead - self._preview_layout(changes, liveness, copies)[1] if self.layout else gain

    def commit(self, changes: Mapping[int, AtomDiff]) -> None:
        """Apply `changes`, so that later gains are relative to them."""
        nodes, sizes, copies = self._resolve_symbols(changes)
        if self.layout:
            self.object_layouts, self.overhead = self._preview_layout(changes, self.graph.preview(nodes), copies)
        self.graph.commit(nodes)
        self.sizes.update(sizes)
        self.copies.update(copies)
        for index, change in changes.items():
            self.object_graphs[index].commit(self._build_object_nodes(index, change))
            self.objects[index] = _apply_diff(self.objects[index], change)

    def is_linked(self, index: int, name: str) -> bool:
        """Return whether the program contains the copy of the atom `name` that the object `index` defines."""
        key = self._get_key(index, name, self.objects[index].get(name))
        return key in self.graph.live and bool(self.copies.get(key)) and _find_prevailing(self.copies[key]) == index

    def _preview_layout(
        self, changes: Mapping[int, AtomDiff], liveness: _Liveness, copies: _Copies
    ) -> tuple[list[ObjectLayout], int]:
        """Return each object's layout and the program's overhead, as they would be after `changes`."""
        assert self.layout
        changed_keys = {key for key, is_live in liveness.items() if is_live != (key in self.graph.live)} | {*copies}
        definitions = (table.get(key) for key in changed_keys for table in (self.copies, copies))
        layouts = list(self.object_layouts)
        for index in {*changes, *map(_find_prevailing, filter(None, definitions))}:
            layouts[index] = self._build_layout(index, changes.get(index, {}), liveness, copies)
        return layouts, self.layout.compute_overhead(layouts, partial(self._has_stub, liveness))

    def _build_layout(self, index: int, change: AtomDiff, liveness: _Liveness, copies: _Copies) -> ObjectLayout:
        assert self.layout
        atoms = _apply_diff(self.objects[index], change)
        linked = {}
        for name, atom in atoms.items():
            key = self._get_key(index, name, atom)
            definitions = copies.get(key, self.copies.get(key))
            if definitions and liveness.get(key, key in self.graph.live) and _find_prevailing(definitions) == index:
                linked[name] = atom
        return self.layout.build_object(linked, lambda name: self._get_key(index, name, atoms.get(name)))

    def _has_stub(self, liveness: _Liveness, name: str) -> bool:
        return bool(self.stub_bytes) and liveness.get(CALL_PREFIX + name, CALL_PREFIX + name in self.graph.live)

    def _is_exported(self, name: str, atom: Atom) -> bool:
        """Return whether a shared library exports `name`. A version script may hide a symbol that is visible."""
        is_known = name in self.baseline_names
        return atom.is_exported and self.linked.is_shared and (name in self.linked.gc_roots or not is_known)

    def _get_linked_size(self, atom: Atom) -> int:
        size = atom.total_bytes
        if atom.unwind_bytes:
            size -= self.omitted_index_bytes if self.linked.has_unwind_tables else atom.unwind_bytes
        if atom.section and not self.linked.has_relaxation:
            size += elf_atoms.JAL_SAVING_BYTES * len(atom.section.relaxable_calls)
        return size

    def _build_object_nodes(self, index: int, change: AtomDiff) -> dict[str, Node | None]:
        def is_root(name: str, atom: Atom) -> bool:
            is_discardable = name in self.discardable[index] or name.startswith(SHARED_CODE_PREFIX)
            is_entry = atom.linkage == "local" and name in self.entry_points
            return atom.is_retained or is_entry or (atom.linkage in ("strong", "weak") and not is_discardable)

        return {name: atom and Node(is_root(name, atom), frozenset(atom.references)) for name, atom in change.items()}

    def _resolve_symbols(self, changes: Mapping[int, AtomDiff]) -> tuple[_Nodes, dict[Hashable, int], _Copies]:
        """Return the program's nodes that `changes` affect, their sizes, and the definitions of each afterwards."""
        objects = {index: ChainMap[str, Any](dict(change), self.objects[index]) for index, change in changes.items()}
        copies: _Copies = {}
        for index, change in changes.items():
            object_graph = self.object_graphs[index]
            for name, is_present in object_graph.preview(self._build_object_nodes(index, change)).items():
                old, new = self.objects[index].get(name), objects[index].get(name)
                if (old or new) and (name in change or is_present != (name in object_graph.live)):
                    key = self._get_key(index, name, new or old)
                    definitions = copies.setdefault(key, dict(self.copies.get(key, {})))
                    definitions.pop(index, None)
                    if new and is_present:
                        definitions[index] = new
        nodes: _Nodes = dict.fromkeys(copies)
        sizes = dict.fromkeys(copies, 0)
        for key, definitions in copies.items():
            if definitions:
                atom = definitions[index := _find_prevailing(definitions)]
                nodes[key] = self._build_program_node(index, key, atom, objects.get(index, self.objects[index]))
                sizes[key] = self._get_linked_size(atom)
        return nodes, sizes, copies

    def _build_program_node(self, index: int, key: Hashable, atom: Atom, object_atoms: AtomDiff) -> Node:
        name = key[1] if isinstance(key, tuple) else str(key)
        if self.linked.has_gc_sections:
            is_entry = name in self.entry_points or key in self.roots
            is_root = atom.is_retained or self._is_exported(name, atom) or is_entry
        else:
            # Sections that hold many functions are kept or discarded whole, as they were in the real link.
            is_surviving = name in self.linked.defined_symbols or not self.linked.defined_symbols
            is_root = atom.is_retained or (is_surviving and not name.startswith(ANONYMOUS_PREFIX))
        references: set[Hashable] = set()
        for target in atom.references:
            if not target.startswith(CALL_PREFIX):
                references.add(self._get_key(index, target, object_atoms.get(target)))
            elif callee := object_atoms.get(target.removeprefix(CALL_PREFIX)):
                is_interposable = (
                    self._is_exported(target.removeprefix(CALL_PREFIX), callee) and not self.linked.is_symbolic
                )
                references.update([target] if is_interposable else [])
            elif target.removeprefix(CALL_PREFIX) not in self.direct_callees:
                references.add(target)
        return Node(is_root, frozenset(references))

    def _get_key(self, index: int, name: str, atom: Atom | None) -> Hashable:
        return (index, name) if self.linked.method == NO_LINK_COMMAND or (atom and atom.linkage == "local") else name
