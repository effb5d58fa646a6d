"""The kind `merge`: function merging and branch fusion."""

from heuristics.decisions.code_sharing import CodeSharingDecision
from heuristics.decisions.decision import LAST, START
from heuristics.support.schema import Features
from heuristics.transforms.branch_fusion import BranchFusion, FusionCandidate
from heuristics.transforms.costs import CostModel, target_bytes
from heuristics.transforms.function_merging import FunctionMerging, MergeCandidate
from heuristics.transforms.numbering import Numbering, by_value

_DROPPABLE_HINTS = {"llvm.loop.mustprogress"}


class Merge(CodeSharingDecision[MergeCandidate]):
    """Merges similar functions into one body.

    Parameters
    ----------
    numbering : callable
        Determines which instructions are equivalent.
    costs : callable
        Returns the cost model for a compile's setup.
    before : str
        At `START`, only identical functions merge. At `LAST`, any two can, and the result can merge again.
    max_loss_ratio : float
        The largest estimated loss at which a candidate is considered, as a fraction of its size.
    """

    kind = "merge"
    moves_code = True

    def __init__(
        self,
        numbering: Numbering = by_value,
        costs: CostModel = target_bytes,
        before: str = LAST,
        max_loss_ratio: float = 0.04,
    ) -> None:
        suffixes = [" (early)"] if before == START else ["", " (round 2)", " (round 3)"]
        super().__init__(FunctionMerging(numbering, identical_only=before == START), costs, suffixes, max_loss_ratio)
        self.before = before

    def worth_asking(self, site: MergeCandidate) -> bool:
        if self.before == START:  # Merging would drop these hints and attributes before the optimiser reads them.
            hints = {hint for member in site.members for loop in member.loops for hint in loop.hints}
            if hints - _DROPPABLE_HINTS or any(member.has_attribute("noinline") for member in site.members):
                return False
        return super().worth_asking(site)

    def features(self, site: MergeCandidate) -> Features:
        return super().features(site) | {
            "is_early": self.before == START,
            "thunks": len(site.thunk_members),
            "member_uses": sum(member.use_count for member in site.members),
            "results": len(site.return_types),
        }


class Fuse(CodeSharingDecision[FusionCandidate]):
    """Merges similar arms of one branch into one body.

    Parameters
    ----------
    numbering : callable
        Determines which instructions are equivalent.
    costs : callable
        Returns the cost model for a compile's setup.
    max_loss_ratio : float
        The largest estimated loss at which a candidate is considered, as a fraction of its size.
    """

    kind = "merge"

    def __init__(
        self, numbering: Numbering = by_value, costs: CostModel = target_bytes, max_loss_ratio: float = 0.04
    ) -> None:
        super().__init__(BranchFusion(numbering), costs, [" (fused)", " (fused, round 2)"], max_loss_ratio)

    def is_enabled(self) -> bool:
        return self.context.include_expensive_candidates
