"""Replaces repeated sequences of machine instructions by a call or a jump to a shared fragment.

A sequence that ends in a return or a jump is reached by a jump. Any other is called. If it ends in a call, the fragment
jumps to that callee, which thus sees the stack and the return address that it had before.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from heuristics.llvm.assembly.frames import estimate_transition_bytes
from heuristics.llvm.assembly.instructions import NEAR_BRANCH_BYTES, MachineInstruction, replace_instructions
from heuristics.transforms.assembly import legality
from heuristics.transforms.assembly.fragments import FragmentPool, Step
from heuristics.transforms.assembly.frequency import BRANCH_COST_BYTES

_MAX_LENGTH = 40
_ROUND_COUNT = 2  # The second finds the sequences that end in a call to a fragment.


class _Candidate(NamedTuple):
    steps: tuple[Step, ...]
    """The fragment."""
    is_called: bool
    length: int
    """The number of instructions in an occurrence."""
    stops: list[int]
    """For each occurrence, the index after its last instruction, in ascending order."""


def outline_repeats(functions: Sequence[list[MachineInstruction]], pool: FragmentPool) -> None:
    """Move the repeats of `functions` to `pool`, greedily by the bytes of code and unwind table that they save."""
    may_call = [not legality.may_use_red_zone(instructions) for instructions in functions]
    for _ in range(_ROUND_COUNT):
        replacements = _RepeatFinder(functions, may_call, pool).select_replacements()
        for instructions in functions:
            for index in reversed(range(len(instructions))):
                if replacement := replacements.get(instructions[index]):
                    replace_instructions(instructions, index, *replacement, NEAR_BRANCH_BYTES)


class _RepeatFinder:
    def __init__(
        self, functions: Sequence[list[MachineInstruction]], may_call: Sequence[bool], pool: FragmentPool
    ) -> None:
        self.pool = pool
        self.instructions = [instruction for instructions in functions for instruction in instructions]
        self.may_call = [flag for flag, instructions in zip(may_call, functions, strict=True) for _ in instructions]
        frames = [instruction.frame for instruction in self.instructions]
        self.transition_bytes = [estimate_transition_bytes(*pair) for pair in pairwise([*frames, pool.entry_frame])]
        sizes = (Step(other.text, other.frame, other.size).total_bytes for other in self.instructions)
        self.offsets = [0, *accumulate(map(sum, zip(sizes, self.transition_bytes, strict=True)))]
        self.is_replaced = bytearray(len(frames))

    def select_replacements(self) -> dict[MachineInstruction, tuple[int, str]]:
        """Add fragments to the pool. Return each occurrence's length and new text, by its first instruction."""
        candidates = list(self._find_candidates())
        queue = [(-gain, index) for index, other in enumerate(candidates) if (gain := self._evaluate(other)[0]) > 0]
        heapq.heapify(queue)
        replacements = {}
        while queue:
            negated_old_gain, index = heapq.heappop(queue)
            steps, is_called, length, _ = candidates[index]
            gain, stops = self._evaluate(candidates[index])
            if gain >= -negated_old_gain:
                text = f"{'callq' if is_called else 'jmp'}\t{self.pool.add_fragment(steps)}"
                for stop in stops:
                    self.is_replaced[stop - length : stop] = b"\1" * length
                    replacements[self.instructions[stop - length]] = length, text
            elif gain > 0:
                heapq.heappush(queue, (-gain, index))
        return replacements

    def _evaluate(self, candidate: _Candidate) -> tuple[float, list[int]]:
        """Return the bytes that `candidate` saves, and the stops of those occurrences that overlap no other."""
        stops: list[int] = []
        saved_bytes, branch_count = 0.0, 1 + len(candidate.steps) - candidate.length
        for stop in candidate.stops:
            start = stop - candidate.length
            cost = NEAR_BRANCH_BYTES + branch_count * BRANCH_COST_BYTES * self.instructions[start].frequency
            gain = self.offsets[stop] - self.transition_bytes[stop - 1] - self.offsets[start] - cost
            if gain > 0 and 1 not in self.is_replaced[start:stop] and not (stops and start < stops[-1]):
                stops.append(stop)
                saved_bytes += gain
        return saved_bytes and saved_bytes - self.pool.estimate_added_bytes(candidate.steps), stops

    def _find_candidates(self) -> Iterator[_Candidate]:
        """Yield each sequence that occurs more than once, by extending shorter ones backwards."""
        movable = [legality.is_movable(instruction.text) for instruction in self.instructions]
        jump_steps = [self._create_jump_step(index) if flag else None for index, flag in enumerate(movable)]
        call_steps = [
            self._create_call_step(index) if flag and not self.transition_bytes[index] else None
            for index, flag in enumerate(movable)
        ]
        pending = self._list_endings(call_steps)
        while pending:
            steps, is_called, length, stops = candidate = pending.pop()
            yield candidate
            extensions, table = defaultdict(list), call_steps if is_called else jump_steps
            for stop in stops if length < _MAX_LENGTH else ():
                if not self.instructions[stop - length].is_boundary and (step := table[stop - length - 1]):
                    extensions[step].append(stop)
            repeats = ((step, group) for step, group in extensions.items() if len(group) > 1)
            pending += [_Candidate((step, *steps), is_called, length + 1, group) for step, group in repeats]

    def _list_endings(self, call_steps: Sequence[Step | None]) -> list[_Candidate]:
        """Return the candidates of one instruction."""
        stops: dict[tuple[tuple[Step, ...], bool], list[int]] = defaultdict(list)
        return_step = Step(legality.RETURN, self.pool.entry_frame, 1)
        for index, instruction in enumerate(self.instructions):
            if step := call_steps[index]:
                stops[(step, return_step), True].append(index + 1)
            elif legality.is_movable_exit(instruction.text):
                stops[(self._create_jump_step(index),), False].append(index + 1)
            elif legality.is_movable_call(instruction.text) and (step := self._create_call_step(index)):
                stops[(step._replace(text=legality.convert_call_to_jump(step.text)),), True].append(index + 1)
        return [_Candidate(*key, 1, group) for key, group in stops.items() if len(group) > 1]

    def _create_jump_step(self, index: int) -> Step:
        instruction = self.instructions[index]
        return Step(
            instruction.text, instruction.frame and instruction.frame.without_popped_registers, instruction.size
        )

    def _create_call_step(self, index: int) -> Step | None:
        instruction = self.instructions[index]
        if not self.may_call[index] or not (adapted := legality.adapt_to_return_address(instruction.text)):
            return None
        return Step(adapted[0], self.pool.entry_frame, instruction.size + adapted[1])
