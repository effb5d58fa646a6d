"""Inference of edge counts from the counts of some blocks, by conservation of flow."""

from collections.abc import Mapping

from heuristics.llvm.ir import Block, Function
from heuristics.support.graphs import search_depth_first

type Edge = tuple[Block, Block]


class FlowSolver:
    """Completes `lower_bounds`, which has the executions of some blocks of `function`. Most must be exact.

    The results are `block_counts` and `edge_counts`, for all that the entry block can reach.
    """

    def __init__(self, function: Function, lower_bounds: Mapping[Block, int]) -> None:
        blocks = {block: block for block in function.blocks}  # These wrappers cache their successors.
        postorder, _ = search_depth_first([function.entry_block], lambda block: blocks[block].successors)
        self.block_counts = dict(lower_bounds)
        self.edge_counts: dict[Edge, int] = {}
        self._outgoing = {
            block: [(block, successor) for successor in dict.fromkeys(blocks[block].successors)]
            for block in reversed(postorder)
        }
        self._incoming: dict[Block, list[Edge]] = {block: [] for block in postorder}
        for edges in self._outgoing.values():
            for edge in edges:
                self._incoming[edge[1]].append(edge)
        self._set_sole_edges()
        self._propagate_counts(postorder)
        for block in self._outgoing:
            self._guess_outgoing_edges(block)

    def _set_sole_edges(self) -> None:
        """Count each edge that is the only exit or entry of a block. If it is both, the larger bound holds."""
        for edges_by_block in (self._outgoing, self._incoming):
            for block, edges in edges_by_block.items():
                if len(edges) == 1 and block in self.block_counts:
                    self.edge_counts[edges[0]] = max(self.edge_counts.get(edges[0], 0), self.block_counts[block])

    def _propagate_counts(self, blocks: list[Block]) -> None:
        """Count every edge that follows from the others, starting at `blocks`."""
        pending = list(blocks)
        while pending:
            block = pending.pop()
            sides = [edges for edges in (self._incoming[block], self._outgoing[block]) if edges]
            for edges in sides:
                if block in self.block_counts or all(edge in self.edge_counts for edge in edges):
                    self.block_counts[block] = max(self.block_counts.get(block, 0), self._sum_known_counts(edges))
            for edges in sides if block in self.block_counts else ():
                unknown_edges = [edge for edge in edges if edge not in self.edge_counts]
                remainder = max(self.block_counts[block] - self._sum_known_counts(edges), 0)
                for edge in unknown_edges if len(unknown_edges) == 1 or not remainder else ():
                    self.edge_counts[edge] = remainder
                    pending += edge

    def _guess_outgoing_edges(self, block: Block) -> None:
        """Divide the rest of the count of `block` evenly, up to what each successor can take."""
        self.block_counts.setdefault(block, self._sum_known_counts(self._incoming[block]))
        edges = self._outgoing[block]
        while unknown_edges := [edge for edge in edges if edge not in self.edge_counts]:
            count = -(-(self.block_counts[block] - self._sum_known_counts(edges)) // len(unknown_edges))
            if (successor := unknown_edges[0][1]) in self.block_counts:
                count = min(count, self.block_counts[successor] - self._sum_known_counts(self._incoming[successor]))
            self.edge_counts[unknown_edges[0]] = max(count, 0)
            self._propagate_counts([block, successor])

    def _sum_known_counts(self, edges: list[Edge]) -> int:
        return sum(self.edge_counts.get(edge, 0) for edge in edges)
