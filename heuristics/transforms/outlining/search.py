"""Find the repeated regions of a module."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.transforms.extraction import extract
from heuristics.transforms.numbering import Numbering, by_value, exact, get_numbering_id
from heuristics.transforms.outlining.candidate import (
    OutlineCandidate,
    format_region_label,
    hash_endpoints,
    parse_region_length,
)
from heuristics.transforms.outlining.region_growth import RegionFinder, RegionStart
from heuristics.transforms.outlining.regions import Region, estimate_benefit
from heuristics.transforms.repeats import RepeatFinder, apart, find_repeats
from heuristics.transforms.similarity.instruction_sequence import InstructionNode
from heuristics.transforms.similarity.legality import Mobility
from heuristics.transforms.similarity.linearized_module import LinearizedModule

_MIN_REPEAT_LENGTH = 3
# The number of nodes to scan in the repeats of one numbering: per node of the module, and at least.
_SCAN_BUDGET_PER_NODE, _MIN_SCAN_BUDGET = 2, 40_000
_MAX_OVERLAP_COUNT = 3
_SEPARATOR = "\0"


class Outlining(NamedTuple):
    """The replaceable stages of outlining. The cost model is a parameter of `Outline`.

    Parameters
    ----------
    numberings : sequence of callable
        Each defines which instructions are equivalent. Repeats are searched for once per numbering.
    find_repeats : callable
        Takes a sequence of integers and a minimum length, and returns an iterable of `Repeat`.
    extract : callable
        Takes the `LinearizedModule` and the accepted candidates, and rewrites the module.
    """

    numberings: Sequence[Numbering] = (exact, by_value)
    find_repeats: RepeatFinder = find_repeats
    extract: Callable[[LinearizedModule, Sequence[OutlineCandidate]], None] = extract

    def find_candidates(self, index: LinearizedModule) -> Iterator[OutlineCandidate]:
        """Yield the candidates of the module in `index`, in descending order of estimated benefit."""
        encodings = [_encode_module(index, numbering) for numbering in self.numberings]
        regions = [
            (*best, encoded) for encoded in encodings for best in encoded.find_profitable_regions(self.find_repeats)
        ]
        # Many repeats differ only slightly, and each candidate costs a measurement, so overlap is limited.
        overlaps: Counter[InstructionNode] = Counter()
        yielded_nodes = set()
        for _, region, encoded in sorted(regions, key=lambda entry: -entry[0]):
            is_saturated = sum(overlaps[node] >= _MAX_OVERLAP_COUNT for node in region.nodes) >= len(region.nodes) / 2
            if not is_saturated and (candidate := encoded.create_candidate(region)):
                overlaps.update(nodes := tuple(candidate.claimed_instructions))
                if nodes not in yielded_nodes and candidate.is_within_limits:
                    yielded_nodes.add(nodes)
                    yield candidate

    def find_by_label(self, index: LinearizedModule, function: str, label: str, option: str) -> OutlineCandidate | None:
        """Return the candidate that has `label` in `function` under the numbering `option`, or None."""
        length = parse_region_length(label)
        for numbering in self.numberings:
            for body in index.get_bodies([function]) if length and get_numbering_id(numbering) == option else ():
                encoded = _encode_module(index, numbering)
                for start in range(len(body.nodes) - length + 1):
                    if label.endswith(hash_endpoints(body.nodes[start], body.nodes[start + length - 1])):
                        region = Region(body, start, length)
                        if encoded.may_outline(region) and format_region_label(region, encoded.table) == label:
                            return encoded.create_candidate(region)
        return None

    def apply_candidates(self, index: LinearizedModule, candidates: Sequence[OutlineCandidate]) -> None:
        """Outline all `candidates` from the module in `index`."""
        self.extract(index, candidates)


class _EncodedModule:
    """A module as a string of one character per node. Immovable nodes and function ends are `_SEPARATOR`."""

    def __init__(self, index: LinearizedModule, numbering: Numbering) -> None:
        self.linearized_module = index
        self.table = index.get_numbering_table(numbering)
        bodies = index.get_bodies()
        self.region_starts = [RegionStart(body, start) for body in bodies for start in range(len(body.nodes) + 1)]
        self.offset_by_body = {body: offset for offset, (body, start) in enumerate(self.region_starts) if not start}
        self.nodes: list[InstructionNode | None] = [node for body in bodies for node in (*body.nodes, None)]
        self.characters = "".join(
            chr(self.table.get_number(node) + 1) if node and node.mobility == Mobility.ANYWHERE else _SEPARATOR
            for node in self.nodes
        )

    def may_outline(self, region: Region) -> bool:
        return _SEPARATOR not in self._get_substring(region) and region.is_legal

    def find_profitable_regions(self, find_repeats: RepeatFinder) -> Iterator[tuple[float, Region]]:
        """Scan the repeats with the highest benefit per node first, until the scan budget is exhausted."""
        costs = self.linearized_module.costs
        prefix_sizes = [0, *accumulate(costs.get_instruction_cost(node) if node else 0 for node in self.nodes)]
        # Each separator gets a unique number, so that no repeat contains one.
        separator_base = len(self.table.numbers) + 1
        numbers = [ord(character) or separator_base + offset for offset, character in enumerate(self.characters)]
        repeats = []
        for length, overlapping_starts in find_repeats(numbers, _MIN_REPEAT_LENGTH):
            starts = apart(overlapping_starts, length)
            size = prefix_sizes[starts[0] + length] - prefix_sizes[starts[0]]
            max_benefit = estimate_benefit(costs, size, len(starts), inputs=1, outputs=0, exits=1)
            if len(starts) > 1 and max_benefit > costs.get_min_outlining_benefit(self.region_starts[starts[0]].parent):
                repeats.append((max_benefit / (length * len(starts)), length, starts))
        node_budget = max(_SCAN_BUDGET_PER_NODE * len(self.nodes), _MIN_SCAN_BUDGET)
        finder = RegionFinder(self.table, costs)
        for _, length, starts in sorted(repeats, reverse=True):
            if (node_budget := node_budget - length * len(starts)) < 0:
                return
            yield from finder.find_best_regions([self.region_starts[start] for start in starts], length)

    def create_candidate(self, prototype: Region) -> OutlineCandidate | None:
        """Collect the disjoint regions with the numbers and dataflow of `prototype`. Return None for fewer than two."""
        if not self.may_outline(prototype):
            return None
        substring, signature = self._get_substring(prototype), prototype.compute_signature(self.table)
        regions, offset = [], 0
        while (offset := self.characters.find(substring, offset)) >= 0:
            region = Region(*self.region_starts[offset], len(substring))
            if region.is_legal and region.compute_signature(self.table) == signature:
                regions.append(region)
                offset += len(substring) - 1
            offset += 1
        return OutlineCandidate(self.linearized_module, regions, self.table) if len(regions) > 1 else None

    def _get_substring(self, region: Region) -> str:
        offset = self.offset_by_body[region.parent]
        return self.characters[offset + region.start : offset + region.end]


@cached_analysis
def _encode_module(index: LinearizedModule, numbering: Numbering) -> _EncodedModule:
    return _EncodedModule(index, numbering)
