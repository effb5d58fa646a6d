"""The profile of shared code: each of its edges runs as often as those of the members that it replaces."""

from collections import defaultdict
from collections.abc import Sequence

from heuristics.analysis.frequency import estimate_edge_weights
from heuristics.analysis.profile_counts import compute_block_counts
from heuristics.llvm.binding.profile_metadata import set_branch_counts, set_entry_count
from heuristics.llvm.ir import Function, Instruction
from heuristics.transforms.similarity.instruction_sequence import Body
from heuristics.transforms.similarity.merge_plan import Edge, ExitTarget, MergePlan


class EdgeCounts:
    """How often each member takes each edge of `plan`. Create it before any of their `bodies` is rewritten."""

    def __init__(self, plan: MergePlan, bodies: Sequence[Body]) -> None:
        block_counts = [compute_block_counts(body.function) for body in bodies]
        self.is_known = None not in block_counts
        self._entry_count = 0.0
        self._by_edge: dict[tuple[Edge, int], float] = defaultdict(float)
        self._by_successor: dict[tuple[int, int], float] = defaultdict(float)
        for member, counts in enumerate(filter(None, block_counts) if self.is_known else ()):
            self._by_edge[plan.entry_edge, member] = counts[bodies[member].nodes[0].block]
            self._entry_count += self._by_edge[plan.entry_edge, member]
            for row_index, edges in plan.edges.items():
                if (node := plan.rows[row_index][member]) and edges:
                    weights = estimate_edge_weights(node.block) if node.is_terminator else [1]
                    for position, (edge, weight) in enumerate(zip(edges, weights, strict=True)):
                        count = counts[node.block] * weight / (sum(weights) or 1)
                        self._by_edge[edge, member] += count
                        self._by_successor[row_index, position] += count

    def annotate_function(self, function: Function) -> None:
        if self.is_known:
            set_entry_count(function, round(self._entry_count))

    def annotate_terminator(self, clone: Instruction, row_index: int, successor_count: int) -> None:
        set_branch_counts(clone, [self._by_successor[row_index, position] for position in range(successor_count)])

    def annotate_divergence(self, branch: Instruction, edge: Edge) -> None:
        """Weigh `branch`, which selects the destination of `edge` by member."""
        set_branch_counts(branch, [self._by_edge[edge, member] for member in (0, 1)])

    def annotate_exits(self, branch: Instruction, member: int) -> None:
        """Weigh `branch`, which follows the call of `member` to an outlined region with two exits."""
        counts = [0.0, 0.0]
        for (edge, edge_member), count in self._by_edge.items():
            if edge_member == member and isinstance(target := edge.destinations[member], ExitTarget):
                counts[target != ExitTarget(0)] += count
        set_branch_counts(branch, counts)
