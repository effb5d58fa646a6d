"""Turn the stream of a run's blocks into the cycles and the calls of each function."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from heuristics.errors import CompileError
from heuristics.objectives.cycles.emulator import Blocks
from heuristics.objectives.cycles.image import LIBRARY, Image
from heuristics.objectives.cycles.timing import Core, Integers, get_instruction_lengths


class Profile(NamedTuple):
    """The logged part of one run. Static functions with the same name count as one function."""

    function_cycles: dict[str, int]
    """The cycles in each executed function of the project, and in `LIBRARY`."""
    library_cycles: dict[str, int]
    """The cycles in `LIBRARY`, by the function of the project that called it."""
    entry_counts: dict[str, int]
    """How often each function of the project was entered."""
    call_counts: dict[str, dict[str, int]]
    """For each function of the project, how often it called each other function."""
    block_counts: dict[int, int]
    """How often the block at each address ran."""
    output_digest: str

    @property
    def total_cycles(self) -> int:
        return sum(self.function_cycles.values())

    @property
    def own_cycles(self) -> int:
        return self.total_cycles - self.function_cycles.get(LIBRARY, 0)


class Profiler:
    """Accumulates the blocks of one run of `image`. It raises `CompileError` after `max_block_count` of them."""

    def __init__(self, image: Image, core: Core, max_block_count: int) -> None:
        self._image, self._core, self._max_block_count, self._block_count = image, core, max_block_count, 0
        self._last_indexes, self._end_indexes = np.zeros((2, len(image.halfwords)), np.int64)
        self._is_entry = np.zeros(len(image.halfwords), bool)
        self._is_entry[list(image.entry_names)] = True
        self._execution_counts = Counter[int]()
        """By a key that packs the ID of a caller, the index of a block, and whether the block branched."""
        self._entry_counts = np.zeros(len(image.function_names), np.int64)
        self._pending_indexes = np.zeros(0, np.int64)
        """The last block so far. Only the next shows whether it branched."""
        self._function_id = self._caller_id = 0

    def add_blocks(self, blocks: Blocks) -> None:
        image = self._image
        self._block_count += len(blocks.addresses)
        if self._block_count > self._max_block_count:
            raise CompileError(f"it did not finish in {self._max_block_count} blocks")
        extents = np.array(list(blocks.last_addresses.items()), np.int64).reshape(-1, 2)
        if ((extents < image.base) | (extents >= image.end)).any():
            raise CompileError("it executed code outside its executable sections")
        firsts, lasts = (extents.T - image.base) // 2
        self._last_indexes[firsts] = lasts
        self._end_indexes[firsts] = lasts + get_instruction_lengths(image.halfwords[lasts])
        indexes = np.concatenate([self._pending_indexes, (blocks.addresses - image.base) >> 1])
        self._count_executions(indexes[:-1], indexes[1:] != self._end_indexes[indexes[:-1]])
        self._pending_indexes = indexes[-1:]

    def build_profile(self, output_digest: str) -> Profile:
        image, names = self._image, self._image.function_names
        self._count_executions(self._pending_indexes, np.ones(len(self._pending_indexes), np.int64))
        keys = np.array(list(self._execution_counts), np.int64)
        indexes = keys >> 1 & 0xFFFFFFFF
        lasts, ends = self._last_indexes[indexes], self._end_indexes[indexes]
        block_cycles = self._core.time_blocks(image.halfwords, indexes.tolist(), lasts.tolist())
        # A branch to the next function looks like none, and so does a call to a function that is not logged.
        has_branched = (keys & 1).astype(bool) | self._is_entry[ends] & (image.function_ids[indexes] > 0)
        function_cycles, library_cycles, block_counts = Counter[str](), Counter[str](), Counter[int]()
        entry_counts = Counter(dict(zip(names[1:], self._entry_counts[1:].tolist(), strict=True)))
        call_counts = defaultdict[str, Counter[str]](Counter)
        columns = indexes, lasts, image.function_ids[indexes], keys >> 33, block_cycles, has_branched
        rows = zip(self._execution_counts.values(), *(column.tolist() for column in columns), strict=True)
        for count, index, last, function_id, caller_id, cycles, is_taken in rows:
            name, (callee, is_link) = names[function_id], image.decode_call(last)
            cycles = count * (cycles + self._core.refill * (is_taken or is_link))
            function_cycles[name] += cycles
            block_counts[image.base + 2 * index] += count
            if caller_id:
                library_cycles[names[caller_id]] += cycles
            if function_id and callee == name:
                entry_counts[name] += count
            elif function_id and callee and (is_taken or is_link):
                call_counts[name][callee] += count
        calls = {name: dict(counts) for name, counts in call_counts.items()}
        tables = dict(function_cycles), dict(library_cycles), dict(+entry_counts), calls, dict(block_counts)
        return Profile(*tables, output_digest)

    def _count_executions(self, indexes: Integers, has_branched: Integers) -> None:
        """Count the consecutive blocks `indexes`. One in the library is charged to the function that called it."""
        if not len(indexes):
            return
        function_ids = self._image.function_ids[indexes]
        previous_ids = np.concatenate([[self._function_id], function_ids[:-1]])
        transfers = np.flatnonzero(function_ids != previous_ids)
        is_call = self._is_entry[indexes[transfers]]
        self._entry_counts += np.bincount(function_ids[transfers[is_call]], minlength=len(self._entry_counts))
        caller_ids = np.append(self._caller_id, previous_ids[transfers] * (is_call & (function_ids[transfers] == 0)))
        block_caller_ids = np.repeat(caller_ids, np.diff(transfers, prepend=0, append=len(indexes)))
        keys, counts = np.unique(block_caller_ids << 33 | indexes << 1 | has_branched, return_counts=True)
        self._execution_counts.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
        self._function_id, self._caller_id = int(function_ids[-1]), int(caller_ids[-1])
