"""Align two instruction sequences by their longest common subsequence, so that matched nodes are emitted once."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

lazy from rapidfuzz.distance import LCSseq

from heuristics.transforms.costs import Costs
from heuristics.transforms.numbering import NumberingTable, exact, is_commutative
from heuristics.transforms.similarity.instruction_sequence import InstructionNode, Nodes, Operand
from heuristics.transforms.similarity.linearized_module import LinearizedModule
from heuristics.transforms.similarity.merge_plan import (
    AlignedNodes,
    Alignment,
    MergePlan,
    differs_between_members,
    drop_none,
)

type Matches = dict[InstructionNode, InstructionNode]
type PlanFactory[P] = Callable[[Alignment], P]

_MAX_PRUNING_ROUNDS = 2


def align_sequences[P: MergePlan](
    left: Nodes, right: Nodes, index: LinearizedModule, table: NumberingTable, create_plan: PlanFactory[P]
) -> P:
    """Match as many nodes of `left` and `right` as possible, then drop the unprofitable matches."""
    matches = _find_matches(left, right, table, index.get_numbering_table(exact))
    for _ in range(_MAX_PRUNING_ROUNDS):
        plan = _build_plan(left, right, matches, table, create_plan)
        if not (unprofitable := set(_find_unprofitable_nodes(plan, index.costs))):
            return plan
        matches = {node: partner for node, partner in matches.items() if node not in unprofitable}
    return _build_plan(left, right, matches, table, create_plan)


def _find_matches(left: Nodes, right: Nodes, table: NumberingTable, exact_table: NumberingTable) -> Matches:
    members = [[node for node in nodes if node.emits_code or node.opcode == "alloca"] for nodes in (left, right)]
    # Each node becomes two symbols, so that a match with equal constants scores twice as much as one without.
    numbers = (zip(table(nodes), exact_table(nodes), strict=True) for nodes in members)
    strings = [[symbol for pair in pairs for symbol in (2 * pair[0], 2 * pair[1] + 1)] for pairs in numbers]
    matches = {}
    for block in LCSseq.editops(*strings).as_matching_blocks():
        for offset in range(block.a % 2, block.size, 2):
            matches[members[0][(block.a + offset) // 2]] = members[1][(block.b + offset) // 2]

    def is_legal(node: InstructionNode, partner: InstructionNode) -> bool:
        """A lifetime marker must refer to its alloca directly, so matched markers need matched allocas."""
        allocas = (node.operands[-1], partner.operands[-1]) if node.is_lifetime_marker and node.operands else None
        return not allocas or allocas[1] in (allocas[0], matches.get(allocas[0]))  # type: ignore[arg-type]

    return {node: partner for node, partner in matches.items() if is_legal(node, partner)}


def _build_plan[P: MergePlan](
    left: Nodes, right: Nodes, matches: Matches, table: NumberingTable, create_plan: PlanFactory[P]
) -> P:
    rows: list[AlignedNodes] = []
    right_nodes = iter(right)
    for node in left:
        if partner := matches.get(node):
            while (unmatched := next(right_nodes)) is not partner:
                rows.append((None, unmatched))
        rows.append((node, partner))
    rows += [(None, unmatched) for unmatched in right_nodes]
    commuted_nodes = table.commuted_nodes.intersection((*left, *right))
    plan = create_plan(Alignment((left, right), rows, commuted_nodes))
    _coalesce_slots(plan, matches)
    for node, partner in matches.items():
        if is_commutative(node):
            original_score = _score_operand_match(plan, (node, partner))
            commuted_nodes ^= {partner}  # `plan` holds the same set.
            if _score_operand_match(plan, (node, partner)) <= original_score:
                commuted_nodes ^= {partner}
    return plan


def _score_operand_match(plan: MergePlan, row: AlignedNodes) -> int:
    """Score 2 for each operand of `row` with equal sources, and 1 if both or neither of its sources are slots."""
    columns = plan.get_operand_sources(row)
    return sum(2 if left == right else isinstance(left, int) == isinstance(right, int) for left, right in columns)


def _coalesce_slots(plan: MergePlan, matches: Matches) -> None:
    """Give one slot to two unmatched values that are the same operand of matched nodes, which saves a select."""
    unmatched = plan.slot_by_node[0].keys() - matches.keys(), plan.slot_by_node[1].keys() - matches.values()
    affinities = Counter(pair for row in matches.items() for pair in zip(*map(plan.get_operands, row), strict=True))
    while affinities:
        pairs, affinities = affinities.most_common(), Counter()
        for (left, right), _ in pairs:
            if not (isinstance(left, InstructionNode) and isinstance(right, InstructionNode)):
                continue
            if left in unmatched[0] and right in unmatched[1] and _may_coalesce(left, right, matches):
                unmatched[0].remove(left)
                unmatched[1].remove(right)
                plan.slot_by_node[1][right] = plan.slot_by_node[0][left]
                affinities.update(_pair_incoming_values(left, right, matches))


def _may_coalesce(left: InstructionNode, right: InstructionNode, matches: Matches) -> bool:
    opcodes = {left.opcode, right.opcode}
    if opcodes == {"landingpad"}:  # A matched invoke assigns the slots of both landing pads, whichever member executes.
        pad_pairs = [[node.successors[1].block for node in row] for row in matches.items() if row[0].opcode == "invoke"]
        is_paired = all((left_pad == left.block) == (right_pad == right.block) for left_pad, right_pad in pad_pairs)
        return is_paired and left.signature == right.signature
    return opcodes.isdisjoint(("alloca", "landingpad")) and left.instruction.type_ref == right.instruction.type_ref


def _pair_incoming_values(left: InstructionNode, right: InstructionNode, matches: Matches) -> list[tuple[Operand, ...]]:
    """Return the pairs of values that the phis `left` and `right` receive from matched terminators."""
    return [
        (left.get_incoming_value(terminator), right.get_incoming_value(partner))
        for terminator in left.incoming_terminators
        if (partner := matches.get(terminator)) and partner in right.incoming_terminators
    ]


def _find_unprofitable_nodes(plan: MergePlan, costs: Costs) -> Iterator[InstructionNode]:
    """Yield the left nodes of the matched rows whose selects, arguments and branches cost more than they save."""
    parameters = set(plan.parameters)

    def estimate_benefit(row: AlignedNodes) -> float:
        columns = filter(differs_between_members, plan.get_operand_sources(row))
        overhead = sum(costs.move / plan.use_counts[key] if key in parameters else costs.select for key in columns)
        return costs.get_instruction_cost(drop_none(row)[0]) - overhead

    for is_matched, row_indices in groupby(plan.edges, lambda index: None not in plan.rows[index]):
        if is_matched:
            benefits = {index: estimate_benefit(plan.rows[index]) for index in row_indices}
            divergence_count = sum(edge.is_divergent for index in benefits for edge in plan.edges[index])
            # Trim the unprofitable rows at both ends of the run.
            profitable = [index for index, benefit in benefits.items() if benefit >= 0]
            retained = [index for index in benefits if profitable and profitable[0] <= index <= profitable[-1]]
            if sum(benefits[index] for index in retained) < divergence_count * (costs.branch + costs.jump):
                retained = []
            if divergence_count:
                yield from (drop_none(plan.rows[index])[0] for index in benefits.keys() - retained)
