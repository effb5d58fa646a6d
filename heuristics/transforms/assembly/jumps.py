"""Shortens a long jump by redirecting it to a nearby jump with the same destination: its relay.

Offsets are estimates, and only decide what is worth doing. The assembler chooses each encoding.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from heuristics.llvm.assembly.instructions import (
    NEAR_BRANCH_BYTES,
    SHORT_JUMP_BYTES,
    MachineInstruction,
    index_labels,
    parse_direct_jump,
)
from heuristics.transforms.assembly.frequency import BRANCH_COST_BYTES

_UNCONDITIONAL = "jmp"
_SHORT_RANGE_BYTES = 128


class _Relay(NamedTuple):
    position: int
    """The index of an existing jump, or of the instruction before which a new one is inserted."""
    instruction: MachineInstruction
    added_bytes: int


def chain_jumps(instructions: list[MachineInstruction], labels: Iterator[str]) -> None:
    """Shorten the long jumps of one function. `labels` supplies unused names."""
    # Each round brings more destinations within range. Existing relays cost nothing, so they come first.
    for inserts_relays in (False, True, True):
        _JumpChainer(instructions, labels, inserts_relays=inserts_relays).run()


class _JumpChainer:
    def __init__(self, instructions: list[MachineInstruction], labels: Iterator[str], *, inserts_relays: bool) -> None:
        self.instructions, self.new_labels, self.inserts_relays = instructions, labels, inserts_relays
        self.jumps = {i: jump for i, other in enumerate(instructions) if (jump := parse_direct_jump(other.text))}
        self.label_indexes = index_labels(instructions)
        self.long_indexes: set[int] = set()
        self._relax_jumps()
        self.inserted_relays: dict[int, MachineInstruction] = {}

    def run(self) -> None:
        indexes_by_destination = defaultdict(list)
        for index, jump in self.jumps.items():
            indexes_by_destination[jump.destination].append(index)
        for indexes in indexes_by_destination.values():
            self._chain_group(indexes)
        for index in sorted(self.inserted_relays, reverse=True):
            self.instructions.insert(index, self.inserted_relays[index])

    def _relax_jumps(self) -> None:
        """Find `long_indexes` and `offsets` as an assembler does, by lengthening jumps until all are within range."""
        while True:
            sizes = (
                SHORT_JUMP_BYTES if index in self.jumps and index not in self.long_indexes else instruction.size
                for index, instruction in enumerate(self.instructions)
            )
            self.offsets = [0, *accumulate(sizes)]
            old_count = len(self.long_indexes)
            self.long_indexes.update(
                index for index, jump in self.jumps.items() if not self._reaches_label(index, jump.destination)
            )
            if len(self.long_indexes) == old_count:
                return

    def _reaches(self, jump_index: int, target_index: int, margin_bytes: int = 0) -> bool:
        # A jump that becomes short moves the later instructions, but not itself.
        end = self.offsets[jump_index + 1] if target_index > jump_index else self.offsets[jump_index] + SHORT_JUMP_BYTES
        return margin_bytes - _SHORT_RANGE_BYTES <= self.offsets[target_index] - end < _SHORT_RANGE_BYTES - margin_bytes

    def _reaches_label(self, jump_index: int, label: str, margin_bytes: int = 0) -> bool:
        return label in self.label_indexes and self._reaches(jump_index, self.label_indexes[label], margin_bytes)

    def _list_neighbours(self, index: int) -> range:
        bounds = (self.offsets[index] + sign * (_SHORT_RANGE_BYTES + 2 * NEAR_BRANCH_BYTES) for sign in (-1, 1))
        return range(*(bisect_left(self.offsets, bound, hi=len(self.instructions)) for bound in bounds))

    def _chain_group(self, indexes: list[int]) -> None:
        """Shorten the jumps at `indexes`, which have one destination. A relay is never redirected later: no cycle."""
        pending = self.long_indexes.intersection(indexes)
        for index in indexes:
            if pending and index not in self.long_indexes:
                self._use_relay(_Relay(index, self.instructions[index], 0), pending)
        for index in indexes:
            if index in pending:
                relay = max(self._list_relays(index, pending), key=lambda other: self._compute_gain(other, pending))
                if self._compute_gain(relay, pending) > 0:
                    self._use_relay(relay, pending)

    def _list_relays(self, index: int, pending: set[int]) -> Iterator[_Relay]:
        """Yield the jump at `index` itself, the `pending` jumps near it, and the new jumps that could go near it."""
        destination, frame = self.jumps[index].destination, self.instructions[index].frame
        for other in self._list_neighbours(index):
            instruction = self.instructions[other]
            if other in pending:
                yield _Relay(other, instruction, 0)
            is_free = (
                self.inserts_relays and other + 1 not in self.inserted_relays and other + 1 < len(self.instructions)
            )
            if is_free and instruction.is_terminator and instruction.frame == frame:
                is_short = self._reaches_label(other, destination, NEAR_BRANCH_BYTES)
                jump = MachineInstruction(f"{_UNCONDITIONAL}\t{destination}", frame, NEAR_BRANCH_BYTES)
                jump.frequency = self.instructions[index].frequency
                yield _Relay(other + 1, jump, SHORT_JUMP_BYTES if is_short else NEAR_BRANCH_BYTES)

    def _list_users(self, relay: _Relay, pending: set[int]) -> list[int]:
        """Return the `pending` jumps that can go through `relay`. A jump leaves the flags, so its condition holds."""
        mnemonic = relay.instruction.text.partition("\t")[0]
        return [
            index
            for index in sorted(pending.intersection(self._list_neighbours(relay.position)))
            if self.instructions[index] is not relay.instruction
            and self._compute_user_gain(index) > 0
            and mnemonic in (_UNCONDITIONAL, self.jumps[index].mnemonic)
            and self.instructions[index].frame == relay.instruction.frame
            and self._reaches(index, relay.position, relay.added_bytes)
        ]

    def _compute_gain(self, relay: _Relay, pending: set[int]) -> float:
        return sum(map(self._compute_user_gain, self._list_users(relay, pending))) - relay.added_bytes

    def _compute_user_gain(self, index: int) -> float:
        jump, target_index = self.instructions[index], self.label_indexes.get(self.jumps[index].destination, index)
        frequency = min(jump.frequency, self.instructions[target_index].frequency)
        return jump.size - SHORT_JUMP_BYTES - BRANCH_COST_BYTES * frequency

    def _use_relay(self, first_relay: _Relay, pending: set[int]) -> None:
        """Redirect the users of `first_relay`, each of which then is a relay too, and remove all from `pending`."""
        if first_relay.added_bytes:
            self.inserted_relays[first_relay.position] = first_relay.instruction
        else:
            pending.discard(first_relay.position)
        relays = [first_relay]
        for relay in relays:
            if users := self._list_users(relay, pending):
                relay.instruction.preceding_lines.append(f"{(label := next(self.new_labels))}:")
                for index in users:
                    self.instructions[index].text = f"{self.jumps[index].mnemonic}\t{label}"
                pending.difference_update(users)
                relays += [_Relay(index, self.instructions[index], 0) for index in users]
