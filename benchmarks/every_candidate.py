"""A plugin that makes `merge` and `outline` offer every legal candidate, by setting the cost of sharing to zero."""

import math

from heuristics.decisions.decision import Decision
from heuristics.decisions.registry import register, select_decisions
from heuristics.transforms.costs import Costs

for kind in select_decisions("merge,outline"):
    kind.decision.max_loss_ratio = math.inf
    kind.decision.costs = lambda setup: Costs(
        lambda instruction: 1, call=0, move=0, jump=0, branch=0, select=0, prologue_epilogue=0
    )
    # Even under a model, whose single compile would omit the expensive candidates.
    type(kind.decision).bind_context = lambda self, context: Decision.bind_context(
        self, context._replace(include_expensive_candidates=True)
    )
    register(kind.decision)
KINDS = select_decisions("merge,outline")
