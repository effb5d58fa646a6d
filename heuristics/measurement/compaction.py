"""The atoms of an object whose machine code is compacted, which moves code and unwind entries between functions.

Each function is counted without that, as a slice generates it. One more atom holds the saving, as a negative size.
"""

from collections.abc import Collection

from heuristics.compiling.code_generation import GeneratedCode
from heuristics.decisions.compact import list_rewrites
from heuristics.decisions.decision import Site
from heuristics.llvm.elf.atoms import ANONYMOUS_PREFIX, UNWIND_INDEX_ENTRY_BYTES, Atom, Atoms, read_atoms
from heuristics.transforms.assembly import UNWIND_ENTRIES

_SAVING_NAME = f"{ANONYMOUS_PREFIX}compaction"
_SHARED_ENTRY_SAVING_BYTES = 15 + UNWIND_INDEX_ENTRY_BYTES  # The mean, for a function without an exception table.


def read_generated_atoms(code: GeneratedCode, yeses: Collection[Site], *, with_contents: bool) -> Atoms:
    """Return the atoms of `code`, which was generated under `yeses` with a section for each function."""
    atoms = read_atoms(code.data, with_contents=with_contents)
    if not code.get_uncompacted:
        return atoms
    functions = discount_unwind_entries(read_atoms(code.get_uncompacted(), with_contents=with_contents), yeses)
    change = sum(atom.total_bytes for atom in atoms.values()) - sum(atom.total_bytes for atom in functions.values())
    return functions | {_SAVING_NAME: Atom(0, change, "local", is_exported=False, is_retained=True, references=())}


def discount_unwind_entries(atoms: Atoms, yeses: Collection[Site]) -> Atoms:
    """Return `atoms` less what each function saves if `yeses` share unwind entries, so that a new one costs less."""
    if UNWIND_ENTRIES not in list_rewrites(yeses):
        return atoms
    return atoms | {
        name: atom._replace(total_bytes=atom.total_bytes - _SHARED_ENTRY_SAVING_BYTES)
        for name, atom in atoms.items()
        if atom.code_bytes and atom.unwind_bytes and not any("except_table" in other for other in atom.references)
    }
