"""The machine code that a flip changes, and which flips can share a run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from heuristics.llvm.elf.atoms import ANONYMOUS_PREFIX, Atoms
from heuristics.llvm.elf.contents import Contents
from heuristics.measurement.full_compile import Change
from heuristics.objectives.state import Move, Unit


@dataclass(frozen=True)
class Patch:
    """The atoms that one flip replaces or adds. Flips that give the same code have equal patches."""

    contents: frozenset[tuple[Unit, str, Contents]]
    replaced_names: frozenset[str] = field(compare=False)
    scope: frozenset[str] = field(compare=False)
    """The functions whose cycles it is expected to change."""


@dataclass
class _Group:
    patches: list[Patch] = field(default_factory=list)
    scope: set[str] = field(default_factory=set)
    contents: dict[tuple[Unit, str], Contents] = field(default_factory=dict)

    def is_independent_of(self, patch: Patch) -> bool:
        return self.scope.isdisjoint(patch.scope) and all(
            self.contents.get((unit, name), contents) == contents for unit, name, contents in patch.contents
        )

    def add_patch(self, patch: Patch) -> None:
        self.patches.append(patch)
        self.scope |= patch.scope
        self.contents |= {(unit, name): contents for unit, name, contents in patch.contents}


def create_patch(changes: Mapping[Move, Change]) -> Patch | None:
    """Return the patch for the `changes` of one flip, or None if they change more than a patch can replace."""
    contents, replaced_names, scope = set(), set(), set()
    for move, change in changes.items():
        atoms, old_targets, new_targets = move.unit.current.atoms, set[str](), set[str]()
        for name, atom in change.changed_atoms.items():
            old_contents = atoms[name].contents if name in atoms else None
            if not atom or atom.contents == old_contents:
                continue
            if not atom.contents or (old_contents and not old_contents.is_code and not _is_jump_table(name, atoms)):
                return None
            contents.add((move.unit, name, atom.contents))
            new_targets.update(reference.target for reference in atom.contents.references)
            if atom.contents.is_code:
                scope.add(name)
            if old_contents and old_contents.is_code:
                replaced_names.add(name)
                old_targets.update(reference.target for reference in old_contents.references)
        if any(name.startswith(ANONYMOUS_PREFIX) for name in new_targets - atoms.keys() - change.changed_atoms.keys()):
            return None
        callees = {site.host for site in move.sites} | (old_targets - new_targets)
        scope.update(name for name in callees & atoms.keys() if atoms[name].code_bytes)
    return Patch(frozenset(contents), frozenset(replaced_names), frozenset(scope))


def _is_jump_table(name: str, atoms: Atoms) -> bool:
    """Return whether the atom `name` is anonymous data that refers to one function, which alone refers to it."""
    referrers = tuple(referrer for referrer, atom in atoms.items() if name in atom.references)
    return name.startswith(ANONYMOUS_PREFIX) and len(referrers) == 1 and atoms[name].references == referrers


def group_patches(patches: Iterable[Patch]) -> list[list[Patch]]:
    """Put each of `patches` in the first group of which it is independent, those with the largest scopes first."""
    groups: list[_Group] = []
    for patch in sorted(patches, key=lambda patch: -len(patch.scope)):
        if not (group := next((group for group in groups if group.is_independent_of(patch)), None)):
            groups.append(group := _Group())
        group.add_patch(patch)
    return [group.patches for group in groups]
