"""Emit the IR of a merge plan. Slots become allocas, which LLVM's `mem2reg` then promotes to SSA form."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from heuristics.llvm.binding import rewriter
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.cloning import clone_with_common_flags
from heuristics.llvm.ir import Block, Instruction, Value
from heuristics.transforms.similarity.candidate import Candidate
from heuristics.transforms.similarity.edge_counts import EdgeCounts
from heuristics.transforms.similarity.merge_plan import (
    AlignedNodes,
    Edge,
    ExitTarget,
    OperandSource,
    OperandSources,
    drop_none,
)
from heuristics.transforms.source_locations import SharedLocations

# `instcombine` is omitted, because it may not terminate on the phis of merged code.
CLEANUP_PIPELINE = (
    "unreachableblockelim,mem2reg,simplifycfg,early-cse,instsimplify,"
    "simplifycfg<hoist-common-insts;sink-common-insts>,adce,tailcallelim"
)


class MergedCodeEmitter:
    def __init__(
        self,
        candidate: Candidate,
        builder: Builder,
        locations: SharedLocations,
        emit_exit: Callable[[ExitTarget], None],
    ) -> None:
        """`emit_exit` terminates the current block of `builder` for an edge that leaves the merged code."""
        self.plan = candidate.plan
        self.counts = EdgeCounts(candidate.plan, candidate.bodies)
        self.builder = builder
        self.locations = locations
        self.emit_exit = emit_exit
        self.slot_addresses: dict[int, Value] = {}
        self.cloned_allocas: dict[int, Value] = {}
        self.row_blocks: dict[int, Block] = defaultdict(builder.append_block)
        self.edge_blocks: dict[Edge, Block] = {}
        self.pending_edges: list[Edge] = []

    def emit_body(self, parameters: Sequence[Value], member_selector: Value | None) -> None:
        """Emit the plan from the builder's current block. `member_selector` is true when the first member executes."""
        self.parameters = dict(zip(self.plan.parameters, parameters, strict=True))
        self.selector = member_selector
        rows, builder = self.plan.rows, self.builder
        for index, row in enumerate(rows):
            if drop_none(row)[0].opcode == "alloca":  # It must precede every branch to remain a static alloca.
                self.cloned_allocas[index] = self._clone_row(row)
        self._emit_edge(self.plan.entry_edge)
        # Consecutive rows share a block if the same members execute both.
        absence_masks = {index: [node is None for node in rows[index]] for index in self.plan.edges}
        is_block_open = False
        for index, next_index in pairwise([*absence_masks, -1]):
            if not is_block_open:
                builder.position_at(self.row_blocks[index])
            row = rows[index]
            if drop_none(row)[0].is_terminator:
                self._emit_terminator(index)
                is_block_open = False
                continue
            self._store_result(row, self._clone_row(row))
            if not (is_block_open := absence_masks[index] == absence_masks.get(next_index)):
                self._emit_edge(self.plan.edges[index][0])
        for edge in self.pending_edges:
            builder.position_at(self.edge_blocks[edge])
            self._emit_edge(edge)

    def load_slot(self, slot: int, type_ref: int) -> Value:
        return self.cloned_allocas.get(slot) or self.builder.load(self._get_slot_address(slot, type_ref))

    def emit_return(self, row: AlignedNodes) -> None:
        self._clone_row(row)

    def emit_operand(self, column: OperandSources, type_ref: int) -> Value:
        """Return the value of `column` for the executing member, with a `select` if the members differ."""
        if column in self.parameters:
            return self.parameters[column]
        sources = [(member, source) for member, source in enumerate(column) if source is not None]
        if len({source for _, source in sources}) == 1 and not self.plan.needs_parameter(sources[0][1]):
            return self._load_source(*sources[0], type_ref)
        values = [self._load_source(member, source, type_ref) for member, source in sources]
        if len(set(values)) == 1:
            return values[0]
        assert self.selector
        return self.builder.select(self.selector, *values)

    def _load_source(self, member: int, source: OperandSource, type_ref: int) -> Value:
        if isinstance(source, int):
            return self.load_slot(source, type_ref)
        if self.plan.needs_parameter(source):
            return next(value for column, value in self.parameters.items() if column[member] is source)
        return source.value

    def _emit_terminator(self, row_index: int) -> None:
        row, edges = self.plan.rows[row_index], self.plan.edges[row_index]
        if (opcode := drop_none(row)[0].opcode) == "ret":
            self.emit_return(row)
            return
        clone, successors = self._clone_row(row), list(map(self._get_edge_block, edges))
        self.counts.annotate_terminator(clone, row_index, len(edges))
        if opcode == "invoke":  # Its result is defined only on the normal edge.
            self.builder.position_at(normal_block := self.builder.append_block())
            self._store_result(row, clone)
            self.builder.branch(successors[0])
            successors[0] = normal_block
        for index, successor in enumerate(successors):
            rewriter.set_successor(clone, index, successor)

    def _clone_row(self, row: AlignedNodes) -> Instruction:
        first, originals = drop_none(row)[0], [node.instruction for node in row if node]
        clone = clone_with_common_flags(originals)
        indices = first.operand_indices[::-1] if first in self.plan.commuted_nodes else first.operand_indices
        for index, column in zip(indices, self.plan.get_operand_sources(row), strict=True):
            rewriter.set_operand(clone, index, self.emit_operand(column, first.instruction.operands[index].type_ref))
        self.builder.insert(clone)
        self.locations.assign_location(clone, originals)
        return clone

    def _store_result(self, row: AlignedNodes, value: Value) -> None:
        if value.type_kind != "void":
            for slot in {self.plan.slot_by_node[member][node]: None for member, node in enumerate(row) if node}:
                self.builder.store(value, self._get_slot_address(slot, value.type_ref))

    def _emit_edge(self, edge: Edge) -> None:
        if any(edge.landing_pads):
            self._store_result(edge.landing_pads, self._clone_row(edge.landing_pads))
        if edge.is_divergent:
            assert self.selector
            self.builder.cbranch(self.selector, *(self._get_edge_block(edge.restrict_to(member)) for member in (0, 1)))
            self.counts.annotate_divergence(self.builder.block.terminator, edge)
            return
        types, assignments = self.plan.slot_types, self.plan.get_slot_assignments(edge)
        # Phis are parallel copies: load every source before storing to any slot.
        values = {slot: self.emit_operand(column, types[slot]) for slot, column in assignments.items()}
        for slot, value in values.items():
            self.builder.store(value, self._get_slot_address(slot, types[slot]))
        if isinstance(destination := drop_none(edge.destinations)[0], ExitTarget):
            self.emit_exit(destination)
        else:
            self.builder.branch(self.row_blocks[destination])

    def _get_edge_block(self, edge: Edge) -> Block:
        if edge not in self.edge_blocks:
            self.edge_blocks[edge] = self.builder.append_block()
            self.pending_edges.append(edge)
        return self.edge_blocks[edge]

    def _get_slot_address(self, slot: int, type_ref: int) -> Value:
        if slot not in self.slot_addresses:
            self.slot_addresses[slot] = self.builder.alloca(type_ref)
        return self.slot_addresses[slot]
