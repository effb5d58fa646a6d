"""The selection of the most profitable regions within a repeat."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from heuristics.transforms.costs import Costs
from heuristics.transforms.numbering import NumberingTable
from heuristics.transforms.outlining.regions import (
    MAX_EXIT_COUNT,
    MAX_INPUT_COUNT,
    MAX_OUTPUT_COUNT,
    Region,
    estimate_benefit,
    may_end_at,
    may_start_at,
)
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, LeafOperand, Operand

_MAX_START_ATTEMPTS = 4
_MAX_SAMPLED_OCCURRENCES = 6

type _Occurrence = Sequence[_NodeSummary]


class RegionStart(NamedTuple):
    parent: Body
    start: int


class _NodeSummary:
    """What the scan reads of a node, which it visits many times. A distance is another node's index minus its own."""

    def __init__(self, body: Body, index: int, table: NumberingTable, costs: Costs) -> None:
        node = body.nodes[index]
        self.body, self.index = body, index
        self.cost = costs.get_instruction_cost(node)
        self.operands = node.operands[::-1] if node in table.commuted_nodes else node.operands
        self.operand_distances = [
            operand.index - index if type(operand) is InstructionNode else None for operand in self.operands
        ]
        self.predecessor_distances = sorted([source.index - index for source in node.predecessors])
        self.user_distances = sorted([user.index - index for user in node.users])
        self.successors, self.is_phi = node.successors, bool(node.incoming_terminators)
        self.falls_through = not node.is_terminator
        self.may_be_last = may_end_at(body, index + 1)


class RegionFinder:
    """Finds regions in the repeats of one module under the numbering of `table`."""

    def __init__(self, table: NumberingTable, costs: Costs) -> None:
        self.costs = costs
        self._summarize_node = cache(lambda body, index: _NodeSummary(body, index, table, costs))

    def find_best_regions(self, starts: Sequence[RegionStart], length: int) -> Iterator[tuple[float, Region]]:
        """Yield the best region, with its benefit, in each outlinable segment of a repeat of `length` nodes.

        The boundaries of a repeat are arbitrary, so several start offsets are tried in each segment.
        """
        occurrences = [
            [self._summarize_node(body, index) for index in range(start, start + length)] for body, start in starts
        ]
        distances = ([node.operand_distances for node in row] for row in zip(*occurrences, strict=True))
        has_equal_dataflow = [row.count(row[0]) == len(row) for row in distances]
        offset, (body, first_start) = 0, starts[0]
        while offset < length - 1:
            best_benefit, best_region, next_offset = 0.0, None, offset + 1
            shifts = (shift for shift in range(offset, length - 1) if may_start_at(body, first_start + shift))
            for shift in islice(shifts, _MAX_START_ATTEMPTS):
                benefit, region, scanned_length = self._grow_region(occurrences, has_equal_dataflow, shift)
                if benefit > best_benefit:
                    best_benefit, best_region = benefit, region
                next_offset = max(next_offset, shift + max(scanned_length, 1))
            if best_region:
                yield best_benefit, best_region
            offset = next_offset

    def _grow_region(
        self, occurrences: Sequence[_Occurrence], has_equal_dataflow: Sequence[bool], shift: int
    ) -> tuple[float, Region | None, int]:
        """Extend a region from the node at `shift`, retaining the `occurrences` whose dataflow is equal.

        Return the highest benefit, the region that has it, and the offset from `shift` at which the scan stopped.
        """
        costs, length = self.costs, len(has_equal_dataflow) - shift
        best_benefit, best_bounds = costs.get_min_outlining_benefit(occurrences[0][0].body), None
        live_ins: set[tuple[Operand, ...]] = set()
        exit_targets: set[int] = set()
        last_use_counts = [0] * (length + 1)
        size, live_out_count, max_pred_offset, offset = 0.0, 0, 0, 0
        for offset in range(length):
            position = shift + offset
            if not has_equal_dataflow[position]:
                occurrences = _filter_by_dataflow(occurrences, position, offset, length)
                if len(occurrences) < 2:
                    break
            node = occurrences[0][position]
            if offset and (sources := node.predecessor_distances):
                if offset + sources[0] < 0 or offset + sources[-1] >= length:
                    break
                max_pred_offset = max(max_pred_offset, offset + sources[-1])
            size += node.cost
            for index, distance in enumerate(node.operand_distances):
                if distance is None or not 0 <= offset + distance < length:
                    column = [nodes[position].operands[index] for nodes in occurrences[:_MAX_SAMPLED_OCCURRENCES]]
                    is_constant = type(first := column[0]) is LeafOperand and first.parameter_index is None
                    if not is_constant or column.count(first) < len(column):
                        live_ins.add((first, column[1]))
            if len(live_ins) > MAX_INPUT_COUNT:
                break
            if (users := node.user_distances) and (offset + users[0] < 0 or users[-1] > 0):
                live_out_count += 1
                last_use_counts[length if offset + users[0] < 0 else min(offset + users[-1], length)] += 1
            live_out_count -= last_use_counts[offset]
            start = node.index - offset
            if offset:
                exit_targets.discard(node.index)
            for target in node.successors:
                if not start < target.index <= node.index:
                    exit_targets.add(target.index)
            exit_count = len(exit_targets) + node.falls_through
            is_within_limits = exit_count <= MAX_EXIT_COUNT and live_out_count <= MAX_OUTPUT_COUNT
            if is_within_limits and max_pred_offset <= offset and node.may_be_last:
                benefit = estimate_benefit(costs, size, len(occurrences), len(live_ins), live_out_count, exit_count)
                if benefit > best_benefit:
                    best_benefit, best_bounds = benefit, (node.body, start, offset + 1)
        return best_benefit, best_bounds and Region(*best_bounds), offset


def _filter_by_dataflow(
    occurrences: Sequence[_Occurrence], position: int, offset: int, length: int
) -> Sequence[_Occurrence]:
    """Return the largest group of `occurrences` whose nodes at `position` have their operands at equal offsets.

    The node is at `offset` in a region of at most `length` nodes. All operands outside that region count as equal.
    """
    groups = defaultdict(list)
    for occurrence in occurrences:
        node = occurrence[position]
        limit = length - offset if node.is_phi else 0  # Only a phi can use a later node.
        key = [
            distance if distance is not None and -offset <= distance < limit else None
            for distance in node.operand_distances
        ]
        groups[*key].append(occurrence)
    return max(groups.values(), key=len)
