"""The pool of shared machine code. All its fragments form one function, so that they need only one unwind entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from heuristics.llvm.assembly.frames import Frame, estimate_transition_bytes
from heuristics.llvm.assembly.instructions import (
    NEAR_BRANCH_BYTES,
    SHORT_JUMP_BYTES,
    MachineInstruction,
    adjusts_frame_temporarily,
)
from heuristics.transforms.assembly.legality import RETURN

_TEMPORARY_ADJUSTMENT_BYTES = 6


class Step(NamedTuple):
    """An instruction of a fragment."""

    text: str
    frame: Frame | None
    size: int

    @property
    def total_bytes(self) -> int:
        """The bytes of its code, and of the unwind table within it."""
        return self.size + _TEMPORARY_ADJUSTMENT_BYTES * adjusts_frame_temporarily(self.text, self.frame)


@dataclass(slots=True)
class _Node:
    predecessors: dict[Step, _Node] = field(default_factory=dict)
    label: str = ""


class FragmentPool:
    """A trie of fragments by their last instructions, so that a common suffix is stored once.

    `entry_frame` is None if the code that uses the pool has no call frame information.
    """

    def __init__(self, name: str, entry_frame: Frame | None) -> None:
        self.name, self.entry_frame = name, entry_frame
        self._root = _Node()
        self._label_count = 0

    def estimate_added_bytes(self, steps: Sequence[Step]) -> int:
        """Return by how much the code and the unwind table would grow if the fragment `steps` were added."""
        node, new_count = self._root, len(steps)
        while new_count and steps[new_count - 1] in node.predecessors:
            node, new_count = node.predecessors[steps[new_count - 1]], new_count - 1
        if not new_count:
            return 0
        frames = [self.entry_frame, *(step.frame for step in steps[: new_count + 1])]
        suffix_bytes = sum(step.size for step in steps[new_count:])
        jump_bytes = min(SHORT_JUMP_BYTES, suffix_bytes) if node.predecessors else 0
        step_bytes = sum(step.total_bytes for step in steps[:new_count])
        return step_bytes + jump_bytes + sum(map(estimate_transition_bytes, frames, frames[1:], strict=False))

    def add_fragment(self, steps: Sequence[Step]) -> str:
        """Return the label of the fragment `steps`, whose last instruction does not fall through."""
        node = self._root
        for step in reversed(steps):
            node = node.predecessors.setdefault(step, _Node())
        return self._get_label(node)

    def list_instructions(self) -> list[MachineInstruction]:
        # Fragments that stay in the entry frame come first, since they need no directives between them.
        pairs = sorted(self._root.predecessors.items(), key=lambda pair: pair[0].frame != self.entry_frame)
        placed_steps = [placed for pair in pairs for placed in self._lay_out(*pair)]
        return [MachineInstruction(*step, [f"{node.label}:"] if node.label else []) for step, node in placed_steps]

    def _lay_out(self, step: Step, node: _Node) -> Iterator[tuple[Step, _Node]]:
        """Yield `step` after its oldest predecessor, which falls through. The others jump to it, or repeat it."""
        for position, pair in enumerate(reversed(node.predecessors.items()), 1):
            yield from self._lay_out(*pair)
            if position < len(node.predecessors):
                jump = (
                    step
                    if step.text == RETURN
                    else Step(f"jmp\t{self._get_label(node)}", step.frame, NEAR_BRANCH_BYTES)
                )
                yield jump, _Node()
        yield step, node

    def _get_label(self, node: _Node) -> str:
        if not node.label:
            self._label_count += 1
            node.label = f".L{self.name}.{self._label_count}"
        return node.label
