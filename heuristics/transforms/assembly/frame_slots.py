"""Addresses a stack slot from the stack pointer where that needs an 8-bit displacement, and the frame pointer 32 bits.

Both registers keep their values, so only the distance between them must be known: the depth of the stack.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from heuristics.llvm.assembly.frames import FRAME_POINTER, SLOT_BYTES, STACK_POINTER
from heuristics.llvm.assembly.instructions import MachineInstruction, index_labels, is_constant_load, parse_direct_jump
from heuristics.support.graphs import find_reachable

_SHORT_OFFSETS = range(-128, 128)
_SLOT = re.compile(r"(?<=[\t *])(-\d+)\(%rbp(?=[,)])")
_FRAME_SETUP = f"movq\t{STACK_POINTER}, {FRAME_POINTER}"
_FRAME_RESTORE = f"popq\t{FRAME_POINTER}"
_ALLOCATION = re.compile(r"(add|sub)q\t\$(-?\d+), %rsp")
_PUSH, _POP = re.compile(r"pushq\t.*"), re.compile(r"popq\t%r(?!sp)\w+")
_STACK_POINTER_WRITE = re.compile(r"^\t?(?:push|pop(?!cnt)|leave|enter)|%[er]?spl?$", re.MULTILINE)


def rebase_frame_slots(instructions: Sequence[MachineInstruction]) -> dict[MachineInstruction, str]:
    """Return an equivalent text for those of one function's `instructions` whose slot is near the stack pointer."""
    slots = {
        index: offset
        for index, instruction in enumerate(instructions)
        if (match := _SLOT.search(instruction.text)) and (offset := int(match[1])) not in _SHORT_OFFSETS
    }
    return {
        instructions[index]: _SLOT.sub(f"{slots[index] + depth}({STACK_POINTER}", instructions[index].text)
        for index, depth in (_find_depths(instructions) if slots else {}).items()
        if index in slots and slots[index] + depth in _SHORT_OFFSETS
    }


def _find_depths(instructions: Sequence[MachineInstruction]) -> dict[int, int]:
    """Return the depth before each instruction on a path from the prologue to an epilogue. Nothing if two disagree.

    The text does not show that a callee pops its own arguments, or never returns. Either leaves too large a depth, so a
    path that is known to begin and end at depth 0 has neither.
    """
    successors = _list_successors(instructions)
    pending = [(i, 0) for i in successors if i - 1 not in successors and instructions[i - 1].text == _FRAME_SETUP]
    depths: dict[int, int] = {}
    predecessors = defaultdict(list)
    while pending:
        index, depth = pending.pop()
        if (change := _get_depth_change(instructions[index].text)) is None or depths.get(index, depth) != depth:
            return {}
        if index not in depths:
            depths[index] = depth
            for successor in successors[index]:
                predecessors[successor].append(index)
                pending.append((successor, depth + change))
    exits = [index for index in depths if instructions[index].text == _FRAME_RESTORE]
    if any(depths[index] for index in exits):
        return {}
    return {index: depths[index] for index in find_reachable(exits, predecessors.__getitem__)}


def _list_successors(instructions: Sequence[MachineInstruction]) -> dict[int, list[int]]:
    """Return the control flow graph of the instructions that have a frame pointer.

    Jump tables are not read: an indirect jump may lead to any instruction that has no other predecessor.
    """
    label_indexes = index_labels(instructions)
    indexes = dict.fromkeys(index for index, other in enumerate(instructions) if _has_frame_pointer(other))
    graph, dispatchers = {}, []
    for index in indexes:
        instruction = instructions[index]
        targets = [] if instruction.is_terminator or instruction.text == _FRAME_RESTORE else [index + 1]
        if (jump := parse_direct_jump(instruction.text)) and jump.destination in label_indexes:
            targets.append(label_indexes[jump.destination])
        elif "jmpq\t*" in instruction.text:
            dispatchers.append(index)
        graph[index] = [target for target in targets if target in indexes]
    unreached = indexes.keys() - set[int]().union(*graph.values())
    cases = sorted(index for index in unreached if instructions[index - 1].text != _FRAME_SETUP)
    return graph | dict.fromkeys(dispatchers, cases)


def _has_frame_pointer(instruction: MachineInstruction) -> bool:
    return instruction.frame is not None and instruction.frame.register == FRAME_POINTER


def _get_depth_change(text: str) -> int | None:
    """Return the bytes by which the instruction `text` lowers the stack pointer, or None if they are unknown."""
    if not _STACK_POINTER_WRITE.search(text) or is_constant_load(text):
        return 0
    if allocation := _ALLOCATION.fullmatch(text):
        return int(allocation[2]) * (1 if allocation[1] == "sub" else -1)
    return SLOT_BYTES if _PUSH.fullmatch(text) else -SLOT_BYTES if _POP.fullmatch(text) else None
