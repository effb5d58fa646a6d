"""Find pairs of similar integer sequences with MinHash, in time about linear in the number of sequences."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

lazy from rapidfuzz.distance import LCSseq

_SKETCH_SIZE = 16
_WINDOW_RADIUS = 6
_MAX_COMPARISON_COUNT = 8
_MIN_SIMILARITY = 0.35  # The length of the longest common subsequence, divided by that of the longer sequence.


def find_similar_pairs(sequences: Sequence[Sequence[int]], partner_count: int) -> list[tuple[int, int]]:
    """Pair each of `sequences` with its `partner_count` most similar ones. Return sorted, distinct pairs of indices.

    A sequence's sketch is the smallest hashes of its bigrams. Within the bucket of one hash, only sequences of nearly
    the same length are compared, so that a frequent hash costs no more than a rare one.
    """
    buckets = defaultdict(list)
    for index in sorted(range(len(sequences)), key=lambda index: len(sequences[index])):
        for bigram_hash in heapq.nsmallest(_SKETCH_SIZE, set(map(hash, pairwise(sequences[index])))):
            buckets[bigram_hash].append(index)
    collision_counts: dict[int, Counter[int]] = defaultdict(Counter)
    for bucket in buckets.values():
        for rank, index in enumerate(bucket):
            start, end = max(rank - _WINDOW_RADIUS, 0), rank + 1 + _WINDOW_RADIUS
            collision_counts[index].update(bucket[start:rank] + bucket[rank + 1 : end])
    pairs: set[tuple[int, int]] = set()
    for index, counts in collision_counts.items():
        scores = [
            (LCSseq.normalized_similarity(sequences[index], sequences[other], score_cutoff=_MIN_SIMILARITY), other)
            for other, _ in counts.most_common(_MAX_COMPARISON_COUNT)
        ]
        partners = (partner for score, partner in heapq.nlargest(partner_count, scores) if score)
        pairs.update((min(index, partner), max(index, partner)) for partner in partners)
    return sorted(pairs)
