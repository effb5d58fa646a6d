"""The effect of a move on an object, and the two ways to measure it by compiling the whole file."""

from collections.abc import Sequence
from typing import NamedTuple

from heuristics.compiling.code_generation import generate_object
from heuristics.compiling.policy import Replay, toggled
from heuristics.compiling.recipe import Recipe
from heuristics.execution.blob_store import Blob
from heuristics.llvm.elf.atoms import Atom, diff_atoms
from heuristics.measurement.compaction import read_generated_atoms
from heuristics.measurement.tracing import DecisionRecord
from heuristics.measurement.trial import Trial, run_trial

type Flips = Sequence[DecisionRecord]
"""The decisions that one move inverts together."""
WHOLE_FILE = frozenset([""])
ESTIMATE_METHOD = "estimate"
"""The method of a change that is too imprecise to become a branch point."""


class Change(NamedTuple):
    changed_atoms: dict[str, Atom | None]
    """The atoms that differ, by name. None for an atom that was deleted."""
    affected_names: frozenset[str]
    """The names of the functions that the move can affect. Changes with no name in common are additive."""
    method: str
    """How the change was measured: "exact", "slice", "back end" or `ESTIMATE_METHOD`."""
    failure: str = ""
    trial: Trial | None = None
    """The trial that measured the change, or None unless the whole pipeline ran."""


def measure_by_full_compile(recipe: Recipe, prepared: Blob, base_trial: Trial, moves: Sequence[Flips]) -> list[Change]:
    """Measure each of `moves` against `base_trial` with a whole compile."""
    changes = []
    for flips in moves:
        trial = run_trial(recipe, prepared, Replay(toggled(base_trial.yeses, (flip.site for flip in flips))))
        diff = diff_atoms(base_trial.atoms, trial.atoms)
        touched = frozenset(name for flip in flips for name in flip.touched_functions)
        stripped_trial = trial._replace(atoms={}, linkonce_names=frozenset(), data=b"", sectioned_data=b"")
        changes.append(Change(diff, touched | diff.keys() if touched else WHOLE_FILE, "exact", trial=stripped_trial))
    return changes


def measure_by_codegen(recipe: Recipe, prepared: Blob, base_trial: Trial, moves: Sequence[Flips]) -> list[Change]:
    """Measure `moves`, which change only back-end options, against `base_trial` by repeating code generation."""
    assert base_trial.snapshot
    sectioned_recipe = recipe._replace(setup=recipe.setup.with_function_sections)
    changes = []
    for flips in moves:
        yeses = toggled(base_trial.yeses, (flip.site for flip in flips))
        code = generate_object(sectioned_recipe, bytes(base_trial.snapshot.optimised_bitcode), yeses)
        atoms = read_generated_atoms(code, yeses, with_contents=recipe.reads_contents)
        changes.append(Change(diff_atoms(base_trial.atoms, atoms), WHOLE_FILE, "back end"))
    return changes
