"""Extracts the features that come from a profile. Most are relative to the whole program, and are base-2 logarithms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from heuristics.analysis.frequency import estimate_edge_weights
from heuristics.analysis.profile_counts import compute_block_counts
from heuristics.llvm.binding.profile_metadata import ProfileSummary, get_entry_count, has_stale_profile
from heuristics.llvm.ir import Block, Function
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

_MIN_LOGARITHM, _MAX_COUNT_PER_GROWTH = -24, 10


class CodeCount(NamedTuple):
    """A part of a site within one block."""

    executions: float
    instruction_count: int


def get_block_count(function: Function, block: Block) -> float:
    """Return the executions of `block` of `function`: 0 if the profile lacks `function`, and NaN if it is stale."""
    if (counts := compute_block_counts(function)) is not None:
        return counts[block]
    is_unknown = has_stale_profile(function) or any(map(function.has_attribute, ("noprofile", "skipprofile")))
    return math.nan if is_unknown else 0


def count_blocks(function: Function, blocks: Sequence[Block]) -> list[CodeCount]:
    return [CodeCount(get_block_count(function, block), len(block.instructions)) for block in blocks]


def extract_profile_features(summary: ProfileSummary, function: Function, parts: Sequence[CodeCount]) -> Features:
    """Extract the features of the code `parts`, which is a site in `function`. Stale code has none."""
    if not parts or any(math.isnan(part.executions) for part in parts):
        return {}
    total_count, counter_count = max(summary.total_count, 1), max(summary.counter_count, 1)
    counts = [min(round(part.executions), total_count) for part in parts]
    sizes, max_count = [part.instruction_count for part in parts], max(counts)
    work_share, size_share = math.sumprod(counts, sizes) / total_count, sum(sizes) / counter_count
    percentiles = (percent for percent, min_count in summary.cutoffs if max_count >= max(min_count, 1))
    return {
        "current_goal": 2 if function.has_attribute("minsize") else function.has_attribute("optsize"),
        "profile_count": max_count,
        "profile_entry_count": get_entry_count(function) or 0,
        "profile_relative_count": _compute_logarithm(max_count * counter_count / total_count),
        "profile_percentile": next(percentiles, 100),
        "profile_work_share": _compute_logarithm(work_share),
        "profile_size_share": _compute_logarithm(size_share),
        "profile_density": _compute_logarithm(work_share / size_share),
        "profile_coverage": round(math.sumprod(map(bool, counts), sizes) / sum(sizes), 3),
    }


def extract_trip_count(loop: Loop) -> Features:
    """Extract the average iterations of `loop` for each time that it is entered."""
    header_count = entry_count = get_block_count(loop.function, loop.header)
    for latch in loop.latches:
        weights = estimate_edge_weights(latch)
        probability = math.sumprod(weights, [block == loop.header for block in latch.successors]) / (sum(weights) or 1)
        entry_count -= get_block_count(loop.function, latch) * probability
    return {"profile_trip_count": _compute_logarithm(max(header_count / max(entry_count, 1), 1))}


def compute_count_per_growth(relative_count: float, growth: float) -> float:
    """Return log2 of a site's `relative_count`, which is a logarithm, for each of the `growth` added instructions."""
    return min(max(relative_count - math.log2(max(growth, 1)), -_MAX_COUNT_PER_GROWTH), _MAX_COUNT_PER_GROWTH)


def _compute_logarithm(value: float) -> float:
    return round(max(math.log2(value), _MIN_LOGARITHM), 2) if value else _MIN_LOGARITHM
