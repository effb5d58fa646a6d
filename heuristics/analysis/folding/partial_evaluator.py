"""Partially evaluates a region with some values known, to find its residual instructions."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from heuristics.analysis.folding.expressions import Expression, ExpressionTable, SymbolicValue
from heuristics.analysis.folding.memory_state import MemoryState
from heuristics.llvm.binding.decoded_instruction import DecodedInstruction, get_switch_cases
from heuristics.llvm.ir import Block, Function
from heuristics.support.graphs import find_reachable, search_depth_first

_UNKNOWN = Expression(None)


class DecodedRegion:
    """A subset of a function's blocks, decoded once and held in reverse postorder."""

    def __init__(self, function: Function, entry: Block, blocks: Collection[Block]) -> None:
        layout, members = function.data_layout, {block: block for block in blocks if block != entry}
        self.expressions = ExpressionTable(layout)
        self.entry = entry
        postorder, _ = search_depth_first([entry], lambda block: filter(None, map(members.get, block.successors)))
        self.blocks = postorder[::-1]
        self.operations = {
            block.ref: [DecodedInstruction(value, layout) for value in block.instructions] for block in self.blocks
        }
        operations = [operation for decoded in self.operations.values() for operation in decoded]
        self.size = len(operations)
        phis = (operation for operation in operations if operation.mnemonic == "phi")
        self.phi_incoming = {phi: {block.ref: value for block, value in phi.instruction.incoming} for phi in phis}
        defined_refs = {operation.instruction.ref for operation in operations}
        live_ins = {value.ref: value for user in operations for value in user.operands if value.ref not in defined_refs}
        self.live_in_values = {ref: self.expressions.get_symbolic_value(value) for ref, value in live_ins.items()}
        indexes = {block.ref: index for index, block in enumerate(self.blocks)}
        edges = ((block.ref, target.ref) for block in self.blocks for target in block.successors)
        self.cycle_headers = {target for source, target in edges if 0 < indexes.get(target, 0) <= indexes[source]}


class Edge(NamedTuple):
    source: Block
    target: Block
    memory: MemoryState
    jump: Expression | None
    """The unconditional branch that the edge requires, if `source` has residual code and no other successor."""


class PartialEvaluator:
    """Accumulates the residual code of one or more evaluations of a region."""

    def __init__(self, region: DecodedRegion) -> None:
        self.region = region
        self.live_roots: list[SymbolicValue] = []
        self.values: dict[int, SymbolicValue] = {}
        """The value of each instruction in the latest evaluation, by `ref`."""
        self.folded_branch_count = self.folded_load_count = self.unreachable_count = 0
        """The numbers of folded branches, folded loads, and instructions in unreachable blocks."""

    def find_live_expressions(self) -> set[Expression]:
        reached = find_reachable(self.live_roots, lambda value: value.operands if isinstance(value, Expression) else ())
        return {value for value in reached if isinstance(value, Expression) and value.operation}

    def evaluate_region(self, known_values: dict[int, SymbolicValue], memory: MemoryState) -> list[Edge]:
        """Evaluate the region once, and return the edges that leave it or return to its entry.

        `known_values` holds values by `ref`, including those of all phis in the entry block.
        """
        region = self.region
        values = self.values = region.live_in_values | known_values
        in_edges: dict[int, list[Edge]] = defaultdict(list)
        exit_edges: list[Edge] = []
        header_phis: list[tuple[DecodedInstruction, Expression]] = []
        for block in region.blocks:
            edges, operations = in_edges[block.ref], region.operations[block.ref]
            is_header = block.ref in region.cycle_headers
            if block is not region.entry:
                if not edges:
                    self.unreachable_count += len(operations)
                    continue
                memory = MemoryState() if is_header else MemoryState.intersect([edge.memory for edge in edges])
                self.retain_jumps(edges, is_header)
            has_residual_code = False
            for operation in operations:
                if (ref := operation.instruction.ref) in known_values:
                    continue
                if operation.mnemonic != "phi":
                    # In an irreducible cycle, an operand may be defined in a block that was skipped.
                    operands = [values.get(operand.ref, _UNKNOWN) for operand in operation.operands]
                    value = values[ref] = self._execute(operation, operands, memory)
                elif is_header:
                    value = values[ref] = Expression(operation)
                    header_phis.append((operation, value))
                else:
                    value = values[ref] = self.evaluate_phi(operation, edges)
                if isinstance(value, Expression) and value.operation is operation:
                    has_residual_code |= operation.mnemonic not in ("br", "switch")
            for edge in self._get_edges(block, operations[-1], memory, has_residual_code):
                is_internal = edge.target.ref in region.operations and edge.target != region.entry
                (in_edges[edge.target.ref] if is_internal else exit_edges).append(edge)
                if edge.target.ref in region.cycle_headers:
                    self.retain_jumps([edge], True)
        for phi, node in header_phis:
            node.operands = self._get_incoming_values(phi, in_edges[phi.instruction.block.ref])
        return exit_edges

    def retain_jumps(self, edges: list[Edge], is_header: bool = False) -> None:
        """Mark the jumps of `edges` as live, unless their target merges into its only predecessor."""
        if is_header or len(edges) > 1:
            self.live_roots += [edge.jump for edge in edges if edge.jump]

    def evaluate_phi(self, phi: DecodedInstruction, edges: list[Edge]) -> SymbolicValue:
        values = self._get_incoming_values(phi, edges)
        return values[0] if len(values) == 1 else Expression(phi, values)

    def _get_incoming_values(self, phi: DecodedInstruction, edges: list[Edge]) -> list[SymbolicValue]:
        incoming = self.region.phi_incoming[phi]
        return list(dict.fromkeys(self.values.get(incoming[edge.source.ref].ref, _UNKNOWN) for edge in edges))

    def _execute(self, operation: DecodedInstruction, args: list[SymbolicValue], memory: MemoryState) -> SymbolicValue:
        name = operation.mnemonic
        if name == "load":
            if (constant := self.region.expressions.fold_constant_load(operation, args[0])) is None:
                return memory.load(operation, args[0])
            self.folded_load_count += 1
            return constant
        if name in ("br", "switch"):
            return Expression(operation, args)
        if name not in ("store", "effect", "marker"):
            return self.region.expressions.simplify_or_intern(operation, args)
        if name == "store":
            memory.store(operation, args[1], args[0])
        elif name == "effect":
            memory.invalidate()
        self.live_roots.append(node := Expression(operation, args))
        return node

    def _get_edges(self, block: Block, branch: DecodedInstruction, memory: MemoryState, has_code: bool) -> list[Edge]:
        node, targets = self.values[branch.instruction.ref], block.successors
        assert isinstance(node, Expression)
        if branch.mnemonic != "effect":
            if node.operands and isinstance(condition := node.operands[0], int):
                self.folded_branch_count += 1
                cases = (
                    get_switch_cases(branch.instruction, targets) if branch.mnemonic == "switch" else {0: targets[1]}
                )
                targets = [cases.get(condition, targets[0])]
            if len(targets) == 1:
                return [Edge(block, targets[0], memory, Expression(branch) if has_code else None)]
            self.live_roots.append(node)
        return [Edge(block, target, memory, None) for target in dict.fromkeys(targets)]
