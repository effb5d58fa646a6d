"""The kind `outline`: extracts repeated regions into functions."""

from heuristics.decisions.code_sharing import CodeSharingDecision
from heuristics.support.schema import Features
from heuristics.transforms.costs import CostModel, target_bytes
from heuristics.transforms.outlining.candidate import OutlineCandidate
from heuristics.transforms.outlining.search import Outlining


class Outline(CodeSharingDecision[OutlineCandidate]):
    """Replaces repeated regions with calls to one new function.

    Parameters
    ----------
    outliner : Outlining, optional
        The outliner, whose numberings, repeat finder and extractor can be replaced.
    costs : callable
        Returns the cost model for a compile's setup.
    max_loss_ratio : float
        The largest estimated loss at which a candidate is considered, as a fraction of its size.
    """

    kind = "outline"
    moves_code = True

    def __init__(
        self, outliner: Outlining | None = None, costs: CostModel = target_bytes, max_loss_ratio: float = 0.3
    ) -> None:
        super().__init__(outliner or Outlining(), costs, ["", " (round 2)"], max_loss_ratio)

    def features(self, site: OutlineCandidate) -> Features:
        return super().features(site) | {"results": len(site.live_out_offsets), "exits": site.exits}
