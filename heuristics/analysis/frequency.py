"""Static estimates of how often blocks and functions execute, within a function and across the call graph."""

from collections import defaultdict
from typing import NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.llvm.binding.calls import is_address_taken
from heuristics.llvm.binding.metadata import get_branch_weights
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Block, Function
from heuristics.llvm.loops import Loop
from heuristics.support.graphs import search_depth_first

_DEFAULT_TRIP_COUNT, _MAX_TRIP_COUNT = 8, 64
_UNREACHABLE_WEIGHT, _EQUALITY_WEIGHT, _ERROR_TEST_WEIGHT = 0.001, 0.5, 0.25
"""The weights of unlikely edges, where an ordinary edge has 1."""
_MAX_FREQUENCY = 2.0**40


class FunctionFrequency(NamedTuple):
    entry_count: float
    """The executions of the function if each function that other files or pointers can reach is called once."""
    loop_depth: int
    """The most loops around any chain of direct calls to the function."""
    instruction_count: float
    """The instructions that one call executes, without those of its callees."""


class ModuleFrequencies(NamedTuple):
    functions: dict[str, FunctionFrequency]
    executed_instructions: float
    static_instructions: int


@cached_analysis
def estimate_block_frequencies(function: Function) -> dict[Block, float]:
    """Estimate the executions of each block per call. A loop's exits share the frequency with which it is entered."""
    blocks = {block: block for block in function.blocks}  # These wrappers cache their successors.
    postorder, _ = search_depth_first([function.entry_block], lambda block: blocks[block].successors)
    loops_by_header = {loop.header: loop for loop in function.loops}
    exited_loops = {
        (block, successor): loop
        for loop in sorted(function.loops, key=lambda loop: len(loop.blocks))  # The outermost loop is written last.
        for block in loop.exiting_blocks
        for successor in block.successors
        if successor not in loop.block_set
    }
    exit_weights: dict[Loop, float] = defaultdict(float)
    for (_, successor), loop in exited_loops.items():
        exit_weights[loop] += _get_target_weight(successor)
    incoming: dict[Block, float] = defaultdict(float, {function.entry_block: 1.0})
    frequencies = dict.fromkeys(blocks, 0.0)
    for block in map(blocks.__getitem__, reversed(postorder)):
        header_of = loops_by_header.get(block)
        frequencies[block] = incoming[block] * (_estimate_trip_count(header_of) if header_of else 1)
        inner_edges = []
        for successor, weight in zip(block.successors, estimate_edge_weights(block), strict=True):
            if (block, successor) in exited_loops:
                loop = exited_loops[block, successor]
                entry_count = frequencies[loop.header] / _estimate_trip_count(loop)
                incoming[successor] += entry_count * _get_target_weight(successor) / exit_weights[loop]
            else:
                inner_edges.append((successor, weight))
        total_weight = sum(weight for _, weight in inner_edges) or 1
        for successor, weight in inner_edges:
            incoming[successor] += frequencies[block] * weight / total_weight
    return frequencies


@cached_analysis
def get_loop_depths(function: Function) -> dict[Block, int]:
    depths = dict.fromkeys(function.blocks, 0)
    for loop in function.loops:
        for block in loop.blocks:
            depths[block] += 1
    return depths


def estimate_module_frequencies(module: Module) -> ModuleFrequencies:
    """Propagate block frequencies from callers to callees. Recursive calls are ignored."""
    functions = {function: function for function in module.get_defined_functions()}
    calls = {function: [call for call in function.calls if call.callee in functions] for function in functions}
    postorder, _ = search_depth_first(functions, lambda caller: [call.callee or caller for call in calls[caller]])
    entry_counts: dict[Function | None, float] = defaultdict(float)
    depths: dict[Function | None, int] = defaultdict(int)
    results = {}
    for function in map(functions.__getitem__, reversed(postorder)):
        has_unknown_callers = not function.is_discardable or is_address_taken(function)
        entry_count = min(entry_counts[function] + has_unknown_callers, _MAX_FREQUENCY)
        frequencies = estimate_block_frequencies(function)
        instruction_count = sum(frequency * len(block.instructions) for block, frequency in frequencies.items())
        results[function.name] = FunctionFrequency(entry_count, depths[function], instruction_count)
        for call in calls[function]:
            entry_counts[call.callee] += entry_count * frequencies[block := call.block]
            depth = results[function.name].loop_depth + get_loop_depths(function)[block]
            depths[call.callee] = max(depths[call.callee], depth)
    executed_count = sum(result.entry_count * result.instruction_count for result in results.values())
    return ModuleFrequencies(results, executed_count, sum(len(function.instructions) for function in functions))


def _estimate_trip_count(loop: Loop) -> int:
    return min(loop.max_trip_count or _DEFAULT_TRIP_COUNT, _MAX_TRIP_COUNT)


def _get_target_weight(block: Block) -> float:
    return _UNREACHABLE_WEIGHT if block.terminator.opcode in ("unreachable", "resume") else 1


def estimate_edge_weights(block: Block) -> list[float]:
    """Return the relative probability of each successor: from `!prof`, or else from the kind of comparison."""
    if len(block.successors) < 2:
        return [1.0] * len(block.successors)
    terminator = block.terminator
    if len(annotated_weights := get_branch_weights(terminator)) == len(block.successors):
        return list(map(float, annotated_weights))
    weights = list(map(_get_target_weight, block.successors))
    if terminator.opcode == "invoke":
        weights[1] = _UNREACHABLE_WEIGHT
    elif terminator.opcode == "br" and (test := terminator.operands[0].instruction) and test.opcode == "icmp":
        right = test.operands[1]
        if test.predicate in ("eq", "ne"):
            is_null_test = right.type_kind == "pointer" and right.is_constant
            weights[test.predicate == "ne"] *= _ERROR_TEST_WEIGHT if is_null_test else _EQUALITY_WEIGHT
        elif (test.predicate, right.constant_int) in (("slt", 0), ("slt", 1), ("sgt", 0), ("sgt", -1)):
            weights[test.predicate == "sgt"] *= _ERROR_TEST_WEIGHT
    return weights
