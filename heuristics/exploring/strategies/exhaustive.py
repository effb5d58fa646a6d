"""The strategy `each`: flip every decision once, to produce labels."""

from collections import Counter
from itertools import batched

from heuristics.exploring.explorer import Explorer
from heuristics.exploring.strategies.ordering import rank_percentiles, take_within_iterations

_FLIPS_PER_BATCH = 20_000


def each(explorer: Explorer) -> None:
    percentiles = rank_percentiles(explorer)
    ranked = sorted(percentiles, key=lambda flip: -(1 + percentiles[flip]) * explorer.get_flip_weight(flip))
    flips, flip_count = list(take_within_iterations(explorer, ranked, Counter())), 0
    for batch in batched(flips, explorer.objective.flips_per_batch or _FLIPS_PER_BATCH, strict=False):
        flip_count += len(batch)
        explorer.scheduler.progress.set_iteration_target(flip_count, len(flips))
        explorer.label(batch)
