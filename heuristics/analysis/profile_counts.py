"""How often blocks ran according to a profile, recovered from entry counts and branch weights."""

from collections import defaultdict

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.frequency import estimate_edge_weights
from heuristics.llvm.binding.metadata import has_module_flag
from heuristics.llvm.binding.profile_metadata import get_entry_count
from heuristics.llvm.ir import Block, Function
from heuristics.support.graphs import search_depth_first

# The weight of an edge that was never taken. A loop that was left by `exit` or `longjmp` has only such exits.
_MIN_WEIGHT = 1e-4
_MIN_EXIT_PROBABILITY = 2.0**-44


@cached_analysis
def compute_block_counts(function: Function) -> dict[Block, float] | None:
    """Return the executions of each block of `function`, or None if it has no entry count."""
    if not has_module_flag(function, "ProfileSummary") or (entry_count := get_entry_count(function)) is None:
        return None
    if not entry_count:
        return dict.fromkeys(function.blocks, 0.0)
    return {block: entry_count * frequency for block, frequency in _solve_flow_equations(function).items()}


def _solve_flow_equations(function: Function) -> dict[Block, float]:
    """Return the executions of each block per call, by Gaussian elimination, which also solves irreducible loops.

    In postorder, a block's remaining successors are loop headers, so the equations stay sparse.
    """
    blocks = {block: block for block in function.blocks}  # These wrappers cache their successors.
    postorder, _ = search_depth_first([function.entry_block], lambda block: blocks[block].successors)
    incoming: dict[Block, dict[Block, float]] = {block: defaultdict(float) for block in postorder}
    successors: dict[Block, set[Block]] = {block: set(blocks[block].successors) for block in postorder}
    for block in map(blocks.__getitem__, postorder):
        weights = [max(weight, _MIN_WEIGHT) for weight in estimate_edge_weights(block)]
        total_weight = sum(weights)
        for successor, weight in zip(block.successors, weights, strict=True):
            incoming[successor][block] += weight / total_weight
    for block in postorder[:-1]:
        scale = 1 / max(1 - incoming[block].pop(block, 0), _MIN_EXIT_PROBABILITY)
        successors[block].discard(block)
        for predecessor in incoming[block]:
            incoming[block][predecessor] *= scale
            successors[predecessor].remove(block)
            successors[predecessor] |= successors[block]
        for successor in successors[block]:
            probability = incoming[successor].pop(block)
            for predecessor, factor in incoming[block].items():
                incoming[successor][predecessor] += factor * probability
    frequencies = dict.fromkeys(blocks, 0.0) | {function.entry_block: 1.0}
    for block in reversed(postorder[:-1]):
        frequencies[block] = sum(frequencies[predecessor] * factor for predecessor, factor in incoming[block].items())
    return frequencies
