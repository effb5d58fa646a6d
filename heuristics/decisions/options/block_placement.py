"""Keeps basic blocks in source order. LLVM's static branch probabilities can lead to long jumps."""

from collections.abc import Iterable

from heuristics.decisions.options.table import FunctionOption, FunctionOptionDecision
from heuristics.llvm.binding.metadata import set_branch_weights
from heuristics.llvm.ir import Function

_MIN_BLOCKS = 5
_NEXT_BLOCK_WEIGHT = 50


class SourceBlockPlacement(FunctionOptionDecision):
    """Sets branch weights that make each block's fall-through successor the most likely."""

    def is_enabled(self) -> bool:
        return self.setup.optimises_for_size or self.setup.has_profile

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        # The weights of a profile are replaced only where speed does not matter, and after their last other use.
        if self.context.profile_summary and not function.has_attribute("minsize"):
            return ()
        return [FunctionOption(function, "block-order", "keep", {})] if len(function.blocks) >= _MIN_BLOCKS else ()

    def priority(self, site: FunctionOption) -> float:
        return len(site.function.blocks)

    def apply(self, site: FunctionOption) -> None:
        blocks = site.function.blocks
        for block, next_block in zip(blocks, [*blocks[1:], None], strict=True):
            if block.terminator.opcode in ("br", "switch") and block.successors[1:]:
                weights = [_NEXT_BLOCK_WEIGHT if successor == next_block else 1 for successor in block.successors]
                set_branch_weights(block.terminator, weights)
