"""Estimates the instructions that fold when a loop is fully unrolled, or a call with constant arguments is inlined."""

from typing import NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.folding.expressions import Expression, ExpressionTable, SymbolicValue
from heuristics.analysis.folding.memory_state import MemoryState
from heuristics.analysis.folding.partial_evaluator import DecodedRegion, Edge, PartialEvaluator
from heuristics.llvm.ir import Function, Instruction, Value
from heuristics.llvm.loops import Loop
from heuristics.support.graphs import find_reachable
from heuristics.support.schema import Features

type ConstantArguments = tuple[tuple[Value, Value], ...]
"""Pairs of a parameter and its constant value."""
type _LiveOut = tuple[Value, Value | None]

_MAX_ITERATIONS, _MAX_INSTRUCTIONS = 32, 2000


class FoldEstimate(NamedTuple):
    """Instruction counts before and after constant folding."""

    size_before: int = 0
    """The number of instructions in all copies of a loop's body, or in a callee."""
    size_after: int = 0
    folded_branch_count: int = 0
    """The number of branches whose condition becomes constant."""
    folded_load_count: int = 0
    """The number of loads from constant globals that fold."""
    unreachable_count: int = 0
    """The number of instructions in blocks that become unreachable."""
    counted_loops: int = 0
    """The number of loops of a callee whose trip count becomes a constant."""

    @property
    def removed_count(self) -> int:
        return self.size_before - self.size_after

    @property
    def percent_removed(self) -> float:
        return 100 * self.removed_count / self.size_before if self.size_before else 0

    @property
    def features(self) -> Features:
        return {
            "folded_instructions": self.removed_count,
            "folded_percent": self.percent_removed,
            "folded_branches": self.folded_branch_count,
            "folded_loads": self.folded_load_count,
            "unreached_instructions": self.unreachable_count,
        }


@cached_analysis
def estimate_full_unroll(loop: Loop) -> FoldEstimate | None:
    """Estimate what folds when `loop` is fully unrolled. Return None if it is too large or has no known trip count."""
    size = len(loop.instructions)
    if loop.max_trip_count is None or loop.backedge_taken_count is None or size > _MAX_INSTRUCTIONS // 2:
        return None
    region = DecodedRegion(loop.function, loop.header, loop.blocks)
    evaluator, memory = PartialEvaluator(region), MemoryState()
    phis = [operation for operation in region.operations[loop.header.ref] if operation.mnemonic == "phi"]
    known_values = {phi.instruction.ref: _get_initial_value(loop, phi.instruction, region.expressions) for phi in phis}
    live_outs = _find_live_outs(loop)
    max_iterations = min(_MAX_ITERATIONS, _MAX_INSTRUCTIONS // size)
    # An unrotated loop executes its header once more, only to exit.
    iteration_count = loop.backedge_taken_count + 1 if loop.max_trip_count <= max_iterations else max_iterations
    scale = 1.0
    for iteration in range(1, iteration_count + 1):
        unreachable_count = evaluator.unreachable_count
        edges = evaluator.evaluate_region(known_values, memory)
        back_edges = [edge for edge in edges if edge.target == loop.header]
        _mark_live_outs(evaluator, live_outs, [edge for edge in edges if edge.target != loop.header])
        if iteration > loop.max_trip_count:
            evaluator.unreachable_count = unreachable_count
        if not back_edges:
            evaluator.unreachable_count += size * max(loop.max_trip_count - iteration, 0)
            break
        evaluator.retain_jumps(back_edges)
        known_values = {phi.instruction.ref: evaluator.evaluate_phi(phi, back_edges) for phi in phis}
        memory = MemoryState.intersect([edge.memory for edge in back_edges])
    else:
        evaluator.live_roots += known_values.values()
        scale = max(loop.max_trip_count / iteration_count, 1)
    before = max(loop.max_trip_count, 1) * size
    counts = (
        len(evaluator.find_live_expressions()),
        evaluator.folded_branch_count,
        evaluator.folded_load_count,
        evaluator.unreachable_count,
    )
    return FoldEstimate(before, *(min(round(scale * count), before) for count in counts))


def _get_initial_value(loop: Loop, phi: Instruction, expressions: ExpressionTable) -> SymbolicValue:
    values = {expressions.get_symbolic_value(value) for block, value in phi.incoming if block not in loop.block_set}
    return values.pop() if len(values) == 1 else Expression(None)


def _find_live_outs(loop: Loop) -> set[_LiveOut]:
    """Return the values used outside `loop`, each with the exiting block that a phi takes it from, or else None."""
    body, live_outs = set(loop.instructions), set[_LiveOut]()
    for value in loop.instructions:
        for user in set(value.users) - body:
            sources = [block for block, source in user.incoming if source == value] if user.opcode == "phi" else [None]
            live_outs.update((value, block if block in loop.block_set else None) for block in sources)
    return live_outs


def _mark_live_outs(evaluator: PartialEvaluator, live_outs: set[_LiveOut], exits: list[Edge]) -> None:
    sources = {None, *(edge.source for edge in exits)} if exits else set()
    refs = (value.ref for value, source in live_outs if source in sources)
    evaluator.live_roots += [evaluator.values[ref] for ref in refs if ref in evaluator.values]


@cached_analysis
def estimate_inlining(callee: Function, constants: ConstantArguments) -> FoldEstimate:
    """Estimate what folds in `callee` because of the arguments in `constants`."""
    size = len(callee.instructions)
    if not constants or size > _MAX_INSTRUCTIONS:
        return FoldEstimate(size, size)
    # What also folds without constant arguments is not attributed to this call.
    counts = zip(_count_folded(callee, constants), _count_folded(callee, ()), strict=True)
    removed_count, *other_counts = (max(count - baseline, 0) for count, baseline in counts)
    return FoldEstimate(size, size - removed_count, *other_counts)


@cached_analysis
def _decode_function(function: Function) -> DecodedRegion:
    return DecodedRegion(function, function.blocks[0], function.blocks)


@cached_analysis
def _count_folded(callee: Function, constants: ConstantArguments) -> tuple[int, ...]:
    evaluator = PartialEvaluator(region := _decode_function(callee))
    known_values = {parameter.ref: region.expressions.get_symbolic_value(value) for parameter, value in constants}
    evaluator.evaluate_region(known_values, MemoryState())
    counted_loops = sum(_has_constant_trip_count(loop, evaluator) for loop in callee.loops)
    removed_count = region.size - len(evaluator.find_live_expressions())
    return (
        removed_count,
        evaluator.folded_branch_count,
        evaluator.folded_load_count,
        evaluator.unreachable_count,
        counted_loops,
    )


def _has_constant_trip_count(loop: Loop, evaluator: PartialEvaluator) -> bool:
    """Return whether an exit condition of `loop` depends only on constants and on recurrences with constant starts."""
    branches = (evaluator.values.get(block.terminator.ref) for block in loop.guaranteed_exiting_blocks)
    residual_branches = (branch for branch in branches if isinstance(branch, Expression) and branch.operation)
    conditions = (branch.operands[0] for branch in residual_branches if branch.operands)
    return any(isinstance(value, Expression) and _depends_only_on_constants(loop, value) for value in conditions)


def _depends_only_on_constants(loop: Loop, condition: SymbolicValue) -> bool:
    def is_internal(node: Expression) -> bool:
        if not node.operation or node.operation.mnemonic in ("load", "effect"):
            return False
        block = node.operation.instruction.block
        return (
            block == loop.header if node.operation.mnemonic == "phi" else bool(node.offset) or block in loop.block_set
        )

    values = find_reachable([condition], lambda x: x.operands if isinstance(x, Expression) and is_internal(x) else ())
    nodes = [value for value in values if isinstance(value, Expression)]
    unknowns = [node for node in nodes if not is_internal(node) and not node.is_constant]
    # The bounds may be a constant distance from one unknown base, as in `for (p = a; p < a + 4; p++)`.
    bases = (node for node in nodes if node.base is node and node not in unknowns)
    base_opcodes = sorted(node.operation.mnemonic if node.operation else "" for node in bases)
    return not unknowns or (len(unknowns) == 1 and len(nodes) == len(values) and base_opcodes == ["icmp", "phi"])
