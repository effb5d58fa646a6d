"""Rank flips of different kinds on one scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from heuristics.exploring.explorer import Explorer
from heuristics.objectives.state import Flip, Unit

OPTION_KINDS = ("passes", "regalloc")
"""The kinds whose sites are named after an alternative, such as `gvn`, or else after a position, such as `load 2`."""


def get_flip_group(flip: Flip) -> tuple[str, str, bool, bool]:
    """Return a key that is equal for flips whose priorities are comparable."""
    site = flip.site
    # A function that was inlined away is slower to measure, and has less to gain.
    is_emitted = site.function in flip.unit.current.atoms
    alternative = site.name if site.kind in OPTION_KINDS and " " not in site.name else ""
    return site.kind, alternative + site.option, flip.is_revert, is_emitted


def rank_percentiles(explorer: Explorer) -> dict[Flip, float]:
    """Map each current flip to its percentile in its group, from 1 for the highest priority. The seed breaks ties."""
    groups, flips = defaultdict(list), explorer.flips()
    for flip in explorer.random.sample(flips, len(flips)):
        groups[get_flip_group(flip)].append(flip)
    for members in groups.values():
        members.sort(key=lambda flip: -flip.record.priority)
    return {flip: 1 - rank / len(members) for members in groups.values() for rank, flip in enumerate(members)}


def sort_by_score(scores: Mapping[Flip, float], threshold: float = 0) -> list[Flip]:
    """Return the flips whose score exceeds `threshold`, highest first."""
    return sorted((flip for flip in scores if scores[flip] > threshold), key=lambda flip: -scores[flip])


def take_within_iterations(explorer: Explorer, flips: Iterable[Flip], flip_counts: Counter[Unit]) -> Iterator[Flip]:
    """Yield the flips that keep every unit within the iteration limit, and add them to `flip_counts`."""
    scheduler = explorer.scheduler
    iteration_total = (scheduler.max_iterations or 0) * sum(bool(unit.decisions) for unit in explorer.units)
    for flip in flips:
        if all(scheduler.check_iteration_limit(flip_counts[move.unit]) for move in flip.moves):
            flip_counts.update(move.unit for move in flip.moves)
            if iteration_total:
                scheduler.progress.set_iteration_target(flip_counts.total(), iteration_total)
            yield flip
