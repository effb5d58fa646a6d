"""Plan how several instruction sequences, the members, become one.

Only one member executes at a time. So an instruction that all members have is emitted once, an instruction of a single
member is guarded by a boolean member selector, and values of one type in different members may share a slot (a virtual
register). Members are identified by their index.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from heuristics.llvm.ir import Value
from heuristics.transforms.costs import Costs
from heuristics.transforms.similarity.instruction_sequence import InstructionNode, LeafOperand, Nodes, Operand

type AlignedNodes = tuple[InstructionNode | None, ...]
"""One position of the alignment: equivalent nodes of all members, or a node of a single member."""
type OperandSource = int | Operand
"""A slot number, or a value that is defined outside the member."""
type OperandSources = tuple[OperandSource | None, ...]
"""One operand of a row: its source in each member."""
type PhiCopies = tuple[tuple[int, OperandSource], ...]
"""The slots that a member's phis assign on an edge, each with its source."""

_ARGUMENT_REGISTER_COUNT = 6


class ExitTarget(NamedTuple):
    """A destination outside the merged code."""

    key: Hashable


FALLTHROUGH = ExitTarget("fallthrough")
"""The remainder of the block in which a member ends."""


class Alignment(NamedTuple):
    """`members` lists each member's nodes, entry first. Every node is in one of `rows`, in the same order."""

    members: Sequence[Nodes]
    rows: Sequence[AlignedNodes]
    commuted_nodes: Collection[InstructionNode]


class Edge(NamedTuple):
    """A control-flow edge. Each field has one entry per member, which is empty if that member does not take it."""

    destinations: tuple[int | ExitTarget | None, ...]
    landing_pads: AlignedNodes
    copies: tuple[PhiCopies, ...]

    def restrict_to(self, member: int) -> Edge:
        return Edge(
            tuple(target if index == member else None for index, target in enumerate(self.destinations)),
            (None,) * len(self.copies),
            tuple(copies if index == member else () for index, copies in enumerate(self.copies)),
        )

    @property
    def is_divergent(self) -> bool:
        return len(set(self.destinations) - {None}) > 1


def drop_none[T](cells: Sequence[T | None]) -> list[T]:
    return [cell for cell in cells if cell is not None]


def differs_between_members(column: OperandSources) -> bool:
    return len(set(drop_none(column))) > 1


class MergePlan:
    def __init__(self, alignment: Alignment, required_parameters: Sequence[OperandSources] = ()) -> None:
        """The values in `required_parameters` become parameters even if they are unused."""
        self.members, self.rows, self.commuted_nodes = alignment
        self.required_parameters = required_parameters
        self.row_indices = [
            {node: index for index, row in enumerate(self.rows) if (node := row[member])}
            for member in range(len(self.members))
        ]
        self.slot_by_node = [dict(indices) for indices in self.row_indices]
        """The slot of each node, per member. It is the node's row index unless the aligner coalesces two slots."""
        self.node_indices = [{node: position for position, node in enumerate(nodes)} for nodes in self.members]

    def get_operands(self, node: InstructionNode) -> Sequence[Operand]:
        return node.operands[::-1] if node in self.commuted_nodes else node.operands

    def get_source(self, member: int, operand: Operand) -> OperandSource:
        return self.slot_by_node[member].get(operand, operand) if isinstance(operand, InstructionNode) else operand

    def get_operand_sources(self, row: AlignedNodes) -> list[OperandSources]:
        absent = [None] * len(drop_none(row)[0].operands)
        sources = [
            [self.get_source(member, operand) for operand in self.get_operands(node)] if node else absent
            for member, node in enumerate(row)
        ]
        return list(zip(*sources, strict=True))

    def get_exit_key(self, member: int, terminator: InstructionNode, successor_index: int) -> ExitTarget:
        return ExitTarget(terminator.successors[successor_index])

    def get_phis(self, member: int, leader: InstructionNode) -> Iterator[InstructionNode]:
        return (node for node in self._get_block_prefix(member, leader) if node.opcode == "phi")

    def get_phi_slot(self, member: int, phi: InstructionNode) -> int:
        return self.slot_by_node[member][phi]

    @cached_property
    def entry_edge(self) -> Edge:
        return self._create_fallthrough_edge([0] * len(self.members))

    @cached_property
    def edges(self) -> dict[int, list[Edge]]:
        """The outgoing edges of each executed row: one per successor of a terminator, otherwise one fall-through."""
        edges = {}
        for row_index, row in enumerate(self.rows):
            if (first := drop_none(row)[0]).is_terminator:
                edges[row_index] = [self._create_branch_edge(row, index) for index in range(len(first.successors))]
            elif first.emits_code:
                positions = [self.node_indices[member][node] + 1 if node else None for member, node in enumerate(row)]
                edges[row_index] = [self._create_fallthrough_edge(positions)]
        return edges

    def get_slot_assignments(self, edge: Edge) -> dict[int, OperandSources]:
        """Return the new value of each slot that the non-divergent `edge` assigns."""
        member_copies = list(map(dict, edge.copies))
        return {
            slot: tuple(
                None if destination is None else copies.get(slot, slot if slot in slots else None)
                for destination, copies, slots in zip(edge.destinations, member_copies, self._used_slots, strict=True)
            )
            for slot in {slot: None for copies in member_copies for slot in copies}
        }

    @cached_property
    def use_counts(self) -> Counter[OperandSources]:
        counts = Counter(
            column for row_index in self.edges for column in self.get_operand_sources(self.rows[row_index])
        )
        for edge in dict.fromkeys(edge for edges in self.edges.values() for edge in edges if any(edge.copies)):
            for uniform_edge in map(edge.restrict_to, range(len(self.members))) if edge.is_divergent else [edge]:
                counts.update(self.get_slot_assignments(uniform_edge).values())
        return counts

    def needs_parameter(self, source: OperandSource) -> bool:
        """Return whether the merged code can read `source` only through a parameter."""
        return isinstance(source, InstructionNode) or (
            isinstance(source, LeafOperand) and source.parameter_index is not None
        )

    @cached_property
    def parameters(self) -> list[OperandSources]:
        """The arguments of each member. With two members, a varying column is a select if no register is free."""
        external_columns = [
            column
            for column, _ in self.use_counts.most_common()
            if None not in column and not any(isinstance(source, int) for source in column)
        ]
        sources = (pair for column in (*self.required_parameters, *self.use_counts) for pair in enumerate(column))
        unassigned = {(member, source): None for member, source in sources if source and self.needs_parameter(source)}
        columns: list[OperandSources] = []
        for column in external_columns:
            if all(pair in unassigned for pair in enumerate(column)):
                columns.append(column)
                for pair in enumerate(column):
                    del unassigned[pair]  # type: ignore[arg-type]
        for column in external_columns:
            if column not in columns and (len(set(column)) > 1 or self.needs_parameter(drop_none(column)[0])):
                remaining = {(member, source): None for member, source in unassigned if source != column[member]}
                register_count = len(columns) + max(Counter(member for member, _ in remaining).values(), default=0)
                if len(self.members) > 2 or self.is_isomorphic or register_count < _ARGUMENT_REGISTER_COUNT:
                    columns.append(column)
                    unassigned = remaining
        return columns + _pack_parameters(list(unassigned), len(self.members))

    def get_arguments(self, member: int) -> list[Value]:
        """Return the values that `member` passes, for a plan in which every member needs every parameter."""
        return [source.value for column in self.parameters if not isinstance(source := column[member], int | None)]

    @cached_property
    def is_isomorphic(self) -> bool:
        """Whether the members differ only in their arguments."""
        return (
            all(None not in self.rows[row_index] for row_index in self.edges)
            and not any(edge.is_divergent for edges in self.edges.values() for edge in edges)
            and not any(differs_between_members(column) and int in map(type, column) for column in self.use_counts)
        )

    @cached_property
    def select_count(self) -> int:
        return sum(
            self.use_counts[column]
            for column in self.use_counts.keys() - self.parameters
            if differs_between_members(column)
        )

    @cached_property
    def divergence_count(self) -> int:
        return len({edge for edges in ([self.entry_edge], *self.edges.values()) for edge in edges if edge.is_divergent})

    @property
    def needs_member_selector(self) -> bool:
        return bool(self.select_count or self.divergence_count)

    def estimate_benefit(self, costs: Costs) -> float:
        """Return the members' size minus the merged code's size, excluding the calls or jumps that reach it."""
        shared_size = sum(costs.get_instruction_cost(row[0]) for row in self.rows if row[0] and None not in row)
        branch_cost = self.divergence_count * (costs.branch + costs.jump)
        return shared_size * (len(self.members) - 1) - self.select_count * costs.select - branch_cost

    @cached_property
    def slot_types(self) -> dict[int, int]:
        phis = ((node, slot) for slots in self.slot_by_node for node, slot in slots.items() if node.opcode == "phi")
        return {slot: phi.instruction.type_ref for phi, slot in phis}

    @cached_property
    def _used_slots(self) -> list[set[int]]:
        return [set(slots.values()) for slots in self.slot_by_node]

    def _get_block_prefix(self, member: int, leader: InstructionNode) -> Iterator[InstructionNode]:
        """Yield the nodes from `leader` up to the first executed one, if the block of `leader` is inside `member`."""
        nodes, position = self.members[member], self.node_indices[member].get(leader, 0)
        while 0 < position < len(nodes) and not nodes[position].emits_code:
            yield nodes[position]
            position += 1

    def _find_next_row(self, member: int, position: int) -> int | ExitTarget:
        nodes = self.members[member]
        while position < len(nodes) and not nodes[position].emits_code:
            position += 1
        return self.row_indices[member][nodes[position]] if position < len(nodes) else FALLTHROUGH

    def _create_fallthrough_edge(self, positions: Sequence[int | None]) -> Edge:
        rows = (None if start is None else self._find_next_row(member, start) for member, start in enumerate(positions))
        return Edge(tuple(rows), (None,) * len(positions), ((),) * len(positions))

    def _create_branch_edge(self, row: AlignedNodes, index: int) -> Edge:
        absent = (None, None, ())
        targets = (self._resolve_successor(member, node, index) if node else absent for member, node in enumerate(row))
        return Edge(*zip(*targets, strict=True))

    def _resolve_successor(
        self, member: int, terminator: InstructionNode, index: int
    ) -> tuple[int | ExitTarget, InstructionNode | None, PhiCopies]:
        """Return the destination, the landing pad and the phi copies of the successor `index` of `terminator`."""
        leader = terminator.successors[index]
        position = self.node_indices[member].get(leader)  # Index 0 is the entry, so a branch to it leaves the member.
        incoming = ((phi, phi.get_incoming_value(terminator)) for phi in self.get_phis(member, leader))
        return (
            self._find_next_row(member, position) if position else self.get_exit_key(member, terminator, index),
            next((node for node in self._get_block_prefix(member, leader) if node.opcode == "landingpad"), None),
            tuple((self.get_phi_slot(member, phi), self.get_source(member, value)) for phi, value in incoming),
        )


def get_operand_type(column: Sequence[OperandSource | None]) -> int:
    return next(source.value.type_ref for source in column if not isinstance(source, int | None))


def _pack_parameters(sources: Sequence[tuple[int, OperandSource]], member_count: int) -> list[OperandSources]:
    """Pack `sources`, each of which only one member needs, into the fewest parameters."""
    columns: list[list[OperandSource | None]] = []
    for member, source in sources:
        free_columns = (column for column in columns if column[member] is None)
        column = next((free for free in free_columns if get_operand_type(free) == get_operand_type([source])), None)
        if column is None:
            column = [None] * member_count
            columns.append(column)
        column[member] = source
    return list(map(tuple, columns))
