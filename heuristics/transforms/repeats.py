"""Find the maximal repeats of an integer sequence with a suffix array. This module is independent of LLVM."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple


class Repeat(NamedTuple):
    """A subsequence that occurs more than once.

    Parameters
    ----------
    length : int
        The number of elements in each occurrence.
    starts : sequence of int
        The index of each occurrence, in ascending order. Occurrences may overlap.
    """

    length: int
    starts: Sequence[int]


type RepeatFinder = Callable[[Sequence[int], int], Iterable[Repeat]]

# A run of one number repeats at every length, and enumerating them all would take quadratic time.
_MAX_OCCURRENCE_COUNT = 500
_MAX_REPEAT_LENGTH = 1000


def find_repeats(numbers: Sequence[int], shortest: int = 2) -> Iterator[Repeat]:
    """Yield every maximal repeat: one that would lose an occurrence if it were extended at either end.

    Parameters
    ----------
    numbers : sequence of int
        The sequence to search.
    shortest : int
        The minimum length of a repeat.

    Yields
    ------
    Repeat
        Each repeat with at most 500 occurrences. Lengths are capped at 1000.

    Examples
    --------
    >>> list(find_repeats([1, 2, 3, 9, 1, 2, 3, 8, 2, 3]))
    [Repeat(length=2, starts=[1, 5, 8]), Repeat(length=3, starts=[0, 4])]
    """
    suffix_array, lcp = _build_suffix_array(numbers)
    open_intervals = [(0, 0)]
    for rank, length in enumerate(lcp):
        first_rank = rank
        while open_intervals[-1][0] > length:
            interval_length, first_rank = open_intervals.pop()
            if interval_length >= shortest and rank - first_rank < _MAX_OCCURRENCE_COUNT:
                starts = suffix_array[first_rank : rank + 1]
                if len({numbers[start - 1] if start else None for start in starts}) > 1:
                    yield Repeat(interval_length, sorted(starts))
        if open_intervals[-1][0] < length:
            open_intervals.append((length, first_rank))


def _build_suffix_array(numbers: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the suffix array of `numbers`, and each suffix's longest common prefix (LCP) length with the next.

    No repeat contains a unique number, so suffixes are truncated there. They are then short enough to sort as strings,
    which for most files is faster than importing a library.
    """
    counts = Counter(numbers).most_common()
    alphabet = {number: chr(rank) for rank, (number, count) in enumerate(counts, 1) if count > 1}
    suffixes, start = {}, 0
    for segment in "".join([alphabet.get(number, "\0") for number in numbers]).split("\0"):
        suffixes.update({start + index: segment[index : index + _MAX_REPEAT_LENGTH] for index in range(len(segment))})
        start += len(segment) + 1
    suffix_array = sorted(suffixes, key=suffixes.__getitem__)
    next_suffixes = dict(zip(suffix_array, map(suffixes.__getitem__, suffix_array[1:]), strict=False))
    lcp, length = {}, 0
    for start, suffix in suffixes.items():  # Kasai's algorithm: the LCP decreases by at most 1 per suffix.
        next_suffix = next_suffixes.get(start, "")
        length = length - 1 if length and next_suffix.startswith(suffix[: length - 1]) else 0
        max_length = min(len(suffix), len(next_suffix))
        while length < max_length and suffix[length] == next_suffix[length]:
            length += 1
        lcp[start] = length
    return suffix_array, [lcp[start] for start in suffix_array]


def apart(starts: Iterable[int], length: int) -> list[int]:
    """Select non-overlapping occurrences greedily, from left to right.

    Parameters
    ----------
    starts : iterable of int
        The index of each occurrence, in ascending order.
    length : int
        The length of each occurrence.

    Returns
    -------
    list of int
        The starts of the selected occurrences.
    """
    disjoint_starts: list[int] = []
    for start in starts:
        if not disjoint_starts or start >= disjoint_starts[-1] + length:
            disjoint_starts.append(start)
    return disjoint_starts
