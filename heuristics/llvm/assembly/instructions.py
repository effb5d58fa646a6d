"""The body of an x86-64 function in AT&T syntax, as a list of instructions."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from heuristics.llvm.assembly.frames import SLOT_BYTES, STACK_POINTER, Frame, apply_directive, format_transition
from heuristics.llvm.assembly.listing import FRAME_START

NEAR_BRANCH_BYTES, SHORT_JUMP_BYTES = 5, 2
_LINE_TABLE_DIRECTIVES = ("\t.loc\t", "\t.file\t")
_OPAQUE_DIRECTIVES = tuple(
    f"\t.{name}" for name in ("p2align", "type\t", "cfi_personality", "cfi_lsda", "cfi_sections")
)
_CONSTANT_LOAD = re.compile(r"pushq\t\$-?\d+\n\tpopq\t%r\w+")
_DIRECT_JUMP = re.compile(r"(j(?!.cxz)\w+)\t([^*\n]+)")
_PREFIXES = re.compile(r"(?:(?:data16|rex64|lock|rep|repne|cs|ds|notrack|xacquire|xrelease)\b\s*)+")


@dataclass(slots=True, eq=False)
class MachineInstruction:
    text: str
    """The mnemonic, a tab and the operands. A separate prefix, or a constant load, makes it several lines."""
    frame: Frame | None
    """The state before the instruction runs. None if its function has no call frame information."""
    size: int = 0
    """The bytes of its encoding. For a jump, those of the long form."""
    preceding_lines: list[str] = field(default_factory=list)
    """The labels and the directives, other than those for `frame`."""
    is_boundary: bool = False
    """Whether the instruction is aligned, or more than debug information refers to its address."""
    frequency: float = 0.0
    """An estimate of its executions for each call of its function."""

    @property
    def is_terminator(self) -> bool:
        """Whether the next instruction is never reached from this one."""
        return self.text.startswith(("jmp\t", "jmpq\t", "notrack\t\tjmpq\t", "retq", "ud2"))


class Jump(NamedTuple):
    mnemonic: str
    destination: str


def parse_direct_jump(text: str) -> Jump | None:
    return Jump(*match.groups()) if (match := _DIRECT_JUMP.fullmatch(text)) else None


def index_labels(instructions: Iterable[MachineInstruction]) -> dict[str, int]:
    """Map each label to the index of the instruction that it precedes."""
    lines = ((index, line) for index, instruction in enumerate(instructions) for line in instruction.preceding_lines)
    return {line[:-1]: index for index, line in lines if line[-1] == ":"}


def is_constant_load(text: str) -> bool:
    """Return whether `text` pushes a constant and pops it, which is shorter than a `mov`."""
    return bool(_CONSTANT_LOAD.fullmatch(text))


def adjusts_frame_temporarily(text: str, frame: Frame | None) -> bool:
    return frame is not None and frame.register == STACK_POINTER and is_constant_load(text)


def parse_instructions(body: str, debug_labels: Collection[str]) -> tuple[list[MachineInstruction], list[str]]:
    """Return the instructions of `body` and the lines after them. There are none if it has an unknown directive."""
    frame = Frame() if FRAME_START in body else None
    instructions: list[MachineInstruction] = []
    lines: list[str] = []
    is_boundary = True
    for line in filter(None, body.split("\n")):
        if line[:-1] in debug_labels or line.startswith(_LINE_TABLE_DIRECTIVES):
            lines.append(line)
        elif line[0] != "\t" or line.startswith((*_OPAQUE_DIRECTIVES, FRAME_START.rstrip())):
            lines.append(line)
            is_boundary = True
        elif line.startswith("\t."):
            if not (instructions and frame and (frame := apply_directive(frame, line))):
                return [], []
        else:
            if not is_boundary and _are_inseparable(instructions[-1].text, line):
                instructions[-1].text += f"\n{line}"
                instructions[-1].preceding_lines += lines
            else:
                instructions.append(MachineInstruction(line[1:], frame, 0, lines, is_boundary))
            lines, is_boundary = [], False
    return instructions, lines


def _are_inseparable(text: str, next_line: str) -> bool:
    return bool(_PREFIXES.fullmatch(text)) or is_constant_load(f"{text}\n{next_line}")


def format_instructions(instructions: Iterable[MachineInstruction], trailing_lines: Iterable[str] = ()) -> str:
    """Return the body of a function. Its directives for call frame information are derived from the instructions."""
    lines: list[str] = []
    frame: Frame | None = Frame()
    for instruction in instructions:
        lines += [*format_transition(frame, instruction.frame), *instruction.preceding_lines]
        frame, text = instruction.frame, instruction.text
        if frame and adjusts_frame_temporarily(text, frame):
            (push, pop), pushed = text.split("\n"), frame._replace(offset=frame.offset + SLOT_BYTES)
            text = "\n".join([push, *format_transition(frame, pushed), pop, *format_transition(pushed, frame)])
        lines.append(f"\t{text}")
    return "\n".join([*lines, *trailing_lines, ""])


def replace_instructions(instructions: list[MachineInstruction], start: int, count: int, text: str, size: int) -> None:
    """Replace `count` of `instructions` from `start` on by `text`, which gets all their labels and source lines."""
    first, *others = instructions[start : start + count]
    first.text, first.size = text, size
    first.preceding_lines += [line for instruction in others for line in instruction.preceding_lines]
    del instructions[start + 1 : start + count]
