"""Makes the epilogues of functions with a frame pointer independent of the frame's size, so that they can be shared."""

import re
from itertools import takewhile

from heuristics.llvm.assembly.frames import FRAME_POINTER, SLOT_BYTES
from heuristics.llvm.assembly.instructions import MachineInstruction, replace_instructions

_DEALLOCATION = re.compile(r"addq\t\$\d+, %rsp|subq\t\$-128, %rsp")
_RESTORE = re.compile(r"popq\t%r(?:bx|bp|1[2-5])")
_MAX_RESTORE_COUNT, _LEA_BYTES = 6, 4


def normalise_epilogues(instructions: list[MachineInstruction]) -> None:
    """Compute the stack pointer from the frame pointer, where the frame information proves what its value is."""
    for index, instruction in reversed(list(enumerate(instructions))):
        frame = instruction.frame
        if not (frame and frame.register == FRAME_POINTER and _DEALLOCATION.fullmatch(instruction.text)):
            continue
        pops = list(takewhile(_is_restore, instructions[index + 1 : index + 1 + _MAX_RESTORE_COUNT]))
        if not pops or pops[-1].text != f"popq\t{FRAME_POINTER}" or (FRAME_POINTER, -frame.offset) not in frame.saved:
            continue
        if offset := SLOT_BYTES * (len(pops) - 1):
            replace_instructions(instructions, index, 1, f"leaq\t{-offset}({FRAME_POINTER}), %rsp", _LEA_BYTES)
        else:
            replace_instructions(instructions, index, 2, "leave", 1)


def _is_restore(instruction: MachineInstruction) -> bool:
    return bool(_RESTORE.fullmatch(instruction.text)) and not instruction.is_boundary
