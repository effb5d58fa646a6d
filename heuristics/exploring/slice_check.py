"""Check the slice labels of user-defined decisions against full compiles.

A slice contains only the functions that a decision reports in `touches` and their dependents, and is not verified. So
its label is wrong if `apply` reads or changes another function, or produces invalid IR.
"""

import random
from collections.abc import Sequence

from heuristics.decisions.registry import RegisteredDecision
from heuristics.exploring.explorer import Explorer
from heuristics.measurement.full_compile import Change
from heuristics.objectives.size.batching import measure_in_batches
from heuristics.objectives.state import Move
from heuristics.support.log import warn

_SLICE_SAMPLE_SIZE = 64
_FULL_COMPILES_PER_STRATUM = 8


def check_slice_labels(explorer: Explorer, kinds: Sequence[RegisteredDecision]) -> None:
    """Add to each unit's `exact_kinds` the user-defined `kinds` whose sampled labels differ from a full compile's."""
    failed_kinds = set()
    for kind in dict.fromkeys(kind.decision.kind for kind in kinds if kind.is_user_defined):
        sliced = _measure_sample(explorer, kind)
        exact = measure_in_batches(explorer.scheduler, list(sliced), explorer.scheduler.budget, is_exact=True)
        labels = ((_get_label(explorer, move, sliced[move]), _get_label(explorer, move, exact[move])) for move in exact)
        if mismatch_count := sum(fast_label != exact_label for fast_label, exact_label in labels):
            failed_kinds.add(kind)
            warn(
                f"{mismatch_count} of {len(exact)} sampled fast labels of {kind!r} differ from whole compiles, "
                "so its flips are measured by whole compiles"
            )
    for unit in explorer.units:
        unit.exact_kinds = frozenset(failed_kinds)


def _measure_sample(explorer: Explorer, kind: str) -> dict[Move, Change]:
    """Return the slice results of a sample of the moves of `kind`. It depends only on the current trials.

    Moves that change no code are sampled separately: they are often the majority, and an incomplete `touches` puts a
    move among them.
    """
    moves = [move for flip in explorer.flips() if flip.site.kind == kind for move in flip.moves]
    moves = [move for move in moves if move.unit.current.snapshot and not move.needs_whole_file]
    # Drawing from `explorer.random` would change the strategy's choices.
    sample = random.Random(0).sample(moves, min(len(moves), _SLICE_SAMPLE_SIZE))
    changes = measure_in_batches(explorer.scheduler, sample, explorer.scheduler.budget, allow_estimates=True)
    sliced = [move for move in sample if move in changes and changes[move].method == "slice"]
    strata = (
        [move for move in sliced if bool(changes[move].changed_atoms) == is_changed] for is_changed in (True, False)
    )
    return {move: changes[move] for stratum in strata for move in stratum[:_FULL_COMPILES_PER_STRATUM]}


def _get_label(explorer: Explorer, move: Move, change: Change) -> int | None:
    """Return the linked bytes that `change` saves, or None if its compile failed."""
    program = explorer.programs[move.unit.project]
    return None if change.failure else program.compute_saved_bytes({move.unit: change.changed_atoms})
