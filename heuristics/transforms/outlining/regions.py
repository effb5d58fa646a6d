"""Single-entry regions that a call can replace."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from heuristics.transforms.costs import Costs
from heuristics.transforms.numbering import NumberingTable
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, Operand
from heuristics.transforms.similarity.linearized_module import compute_dataflow_signature

MAX_INPUT_COUNT, MAX_OUTPUT_COUNT, MAX_EXIT_COUNT = 8, 3, 2


class ExitEdge(NamedTuple):
    """An edge that leaves a region: the first node of its target block, and each phi there with its incoming value."""

    target: InstructionNode
    incoming: tuple[tuple[InstructionNode, Operand], ...]


class Region:
    """Consecutive nodes of the function `parent`. A region may start and end in the middle of a block."""

    def __init__(self, parent: Body, start: int, length: int) -> None:
        self.parent = parent
        self.start, self.end = start, start + length
        self.nodes = parent.nodes[start : self.end]

    @cached_property
    def exit_edges(self) -> list[ExitEdge | None]:
        """The distinct exits. None is the fall-through to the remainder of the last block."""
        branches = ((node, target) for node in self.nodes for target in node.successors)
        edges = (self._create_edge(*branch) for branch in branches if not self.start < branch[1].index < self.end)
        return [*dict.fromkeys(edges), *([] if self.nodes[-1].is_terminator else [None])]

    def get_exit_index(self, terminator: InstructionNode, successor_index: int) -> int:
        return self.exit_edges.index(self._create_edge(terminator, terminator.successors[successor_index]))

    def compute_signature(self, table: NumberingTable) -> Hashable:
        return compute_dataflow_signature(self.nodes, table, self.get_exit_index)

    @cached_property
    def live_out_offsets(self) -> set[int]:
        live_outs = (node for node in self.nodes if any(not self.start <= user.index < self.end for user in node.users))
        return {node.index - self.start for node in live_outs}

    @property
    def is_legal(self) -> bool:
        return (
            may_start_at(self.parent, self.start)
            and may_end_at(self.parent, self.end)
            and all(self.start <= source.index < self.end for node in self.nodes[1:] for source in node.predecessors)
            and len(self.exit_edges) <= MAX_EXIT_COUNT
        )

    def _create_edge(self, terminator: InstructionNode, target: InstructionNode) -> ExitEdge:
        phis = self.parent.get_phis(target)
        return ExitEdge(target, tuple((phi, phi.get_incoming_value(terminator)) for phi in phis))


def may_start_at(body: Body, start: int) -> bool:
    return body.nodes[start].opcode != "phi" and not (start and body.nodes[start - 1].is_constant_gep)


def may_end_at(body: Body, end: int) -> bool:
    last = body.nodes[end - 1]
    return last.is_terminator or not (last.is_constant_gep or body.nodes[end].opcode == "phi")


def estimate_benefit(costs: Costs, size: float, count: int, inputs: int, outputs: int, exits: int) -> float:
    """Return the benefit of outlining `count` regions of `size` each, excluding the new function's overhead.

    `inputs`, `outputs` and `exits` are the numbers of live-ins, live-outs and exit edges of one region.
    """
    call_cost = costs.call + costs.move * (inputs + 1.5 * outputs) + costs.branch * max(exits - 1, 0)
    return size * (count - 1) - count * call_cost - costs.move * (inputs + outputs + 2 * max(exits - 1, 0))
