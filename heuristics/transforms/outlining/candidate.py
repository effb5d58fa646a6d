"""An outlining candidate: the equivalent regions that calls to one new function would replace."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from heuristics.support.cache import compute_sha256
from heuristics.transforms.numbering import NumberingTable, get_numbering_id
from heuristics.transforms.outlining.regions import MAX_INPUT_COUNT, MAX_OUTPUT_COUNT, Region, estimate_benefit
from heuristics.transforms.similarity.candidate import Candidate
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, LeafOperand
from heuristics.transforms.similarity.linearized_module import LinearizedModule
from heuristics.transforms.similarity.merge_plan import Alignment, ExitTarget, MergePlan


class _OutliningPlan(MergePlan):
    def __init__(self, regions: Sequence[Region], table: NumberingTable) -> None:
        members = [region.nodes for region in regions]
        super().__init__(Alignment(members, list(zip(*members, strict=True)), table.commuted_nodes))
        self.regions = regions

    def get_exit_key(self, member: int, terminator: InstructionNode, successor_index: int) -> ExitTarget:
        return ExitTarget(self.regions[member].get_exit_index(terminator, successor_index))


class OutlineCandidate(Candidate):
    """Equivalent `regions` that one function can replace. `exits` is the number of exit edges of each."""

    def __init__(self, index: LinearizedModule, regions: Sequence[Region], table: NumberingTable) -> None:
        bodies = [Body(region.parent.function, region.nodes, region.parent.attributes) for region in regions]
        super().__init__(index, bodies)
        self.regions = regions
        self.table = table
        self.option = get_numbering_id(table.numbering)
        self.label = format_region_label(regions[0], table)
        self.exits = len(regions[0].exit_edges)

    @cached_property
    def plan(self) -> MergePlan:  # type: ignore[override]
        return _OutliningPlan(self.regions, self.table)

    @cached_property
    def live_out_offsets(self) -> list[int]:
        return sorted(set().union(*(region.live_out_offsets for region in self.regions)))

    @cached_property
    def benefit(self) -> float:
        costs, count, input_count = self.linearized_module.costs, len(self.regions), len(self.plan.parameters)
        benefit = estimate_benefit(costs, self.size / count, count, input_count, len(self.live_out_offsets), self.exits)
        return benefit - costs.get_function_overhead(self.bodies[0])

    @property
    def is_within_limits(self) -> bool:
        return len(self.plan.parameters) <= MAX_INPUT_COUNT + 2 and len(self.live_out_offsets) <= MAX_OUTPUT_COUNT + 1

    def remove_overlap(self, claimed: set[InstructionNode]) -> Self | None:
        regions = [region for region in self.regions if claimed.isdisjoint(region.nodes)]
        if len(regions) == len(self.regions):
            return self
        if len(regions) < 2:
            return None
        subset = type(self)(self.linearized_module, regions, self.table)
        subset.function, subset.modified_function_names = self.function, self.modified_function_names
        subset.label, subset.round_suffix = self.label, self.round_suffix
        return subset


def format_region_label(region: Region, table: NumberingTable) -> str:
    """Return the stored label of `region`: its length and content hash, which changes elsewhere do not affect."""
    nodes = region.nodes
    texts = [(node.text, [leaf.text for leaf in node.operands if isinstance(leaf, LeafOperand)]) for node in nodes]
    digest = compute_sha256(repr((texts, region.compute_signature(table))).encode())[:6]
    return f"{len(nodes)} steps {digest}{hash_endpoints(nodes[0], nodes[-1])}"


def parse_region_length(label: str) -> int:
    """Return the number of nodes that `label` states, or 0 if it is malformed."""
    return int(length) if (length := label.partition(" ")[0]).isdecimal() else 0


def hash_endpoints(first: InstructionNode, last: InstructionNode) -> str:
    """Return the last three digits of a label, which reject most regions without a full `format_region_label`."""
    return f"{zlib.crc32((first.text + last.text).encode()) % 0x1000:03x}"
