"""A static estimate of how often each machine instruction runs, which keeps new calls and jumps out of busy loops."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from heuristics.llvm.assembly.instructions import MachineInstruction, index_labels, parse_direct_jump
from heuristics.support.graphs import find_cycles, search_depth_first

BRANCH_COST_BYTES = 1
"""The bytes that a new taken branch must save, for each time that it runs in one call of its function."""
_TRIP_COUNT, _MAX_LOOP_DEPTH = 8, 6
type _Graph = Mapping[int, Sequence[int]]


def estimate_frequencies(instructions: Sequence[MachineInstruction]) -> None:
    """Set the `frequency` of each of `instructions`. All branches within a loop count as equally likely."""
    starts, graph = _build_graph(instructions)
    frequencies: dict[int, float] = defaultdict(float)
    _propagate(graph, 0, 1.0, frequencies, 0)
    for start, stop in pairwise([*starts, len(instructions)]):
        for instruction in instructions[start:stop]:
            instruction.frequency = frequencies[start]


def _build_graph(instructions: Sequence[MachineInstruction]) -> tuple[list[int], _Graph]:
    """Return the index of each basic block's first instruction, and the successors of each such index."""
    label_indexes = index_labels(instructions)
    starts = [
        index
        for index, instruction in enumerate(instructions)
        if instruction.is_boundary or instructions[index - 1].text[0] == "j" or instructions[index - 1].is_terminator
    ]
    graph, dispatchers = {}, []
    for start, stop in pairwise([*starts, len(instructions)]):
        last = instructions[stop - 1]
        graph[start] = [] if last.is_terminator or stop == len(instructions) else [stop]
        if (jump := parse_direct_jump(last.text)) and jump.destination in label_indexes:
            graph[start].append(label_indexes[jump.destination])
        elif "jmpq\t*" in last.text:
            dispatchers.append(start)
    # Jump tables are not read: a block without a predecessor is taken for a case of the last dispatch before it.
    for start in sorted(graph.keys() - {0}.union(*graph.values())) if dispatchers else ():
        graph[dispatchers[max(bisect_left(dispatchers, start) - 1, 0)]].append(start)
    return starts, graph


def _propagate(graph: _Graph, entry: int, count: float, frequencies: dict[int, float], depth: int) -> None:
    """Distribute `count` executions of `entry` over `graph`, in which an edge to `entry` ends an iteration."""

    def list_successors(block: int) -> list[int]:
        return [successor for successor in graph[block] if successor != entry]

    loops = {block: members for members in find_cycles([entry], list_successors) for block in members}
    incoming, visited = defaultdict(float, {entry: count}), set()
    for block in reversed(search_depth_first([entry], list_successors)[0]):
        if block in visited:
            continue
        visited |= (members := loops.get(block, {block}))
        frequencies[block] = total = sum(incoming[member] for member in members)
        if block in loops and depth < _MAX_LOOP_DEPTH:
            body = {member: [other for other in graph[member] if other in members] for member in members}
            _propagate(body, block, _TRIP_COUNT * total, frequencies, depth + 1)
        exits = [other for member in members for other in graph[member] if other not in members]
        for successor in exits:
            incoming[successor] += total / len(exits)
