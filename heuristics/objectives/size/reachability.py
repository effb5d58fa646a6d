"""Incremental reachability from a graph's roots, at a cost proportional to the size of each change."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple


class Node(NamedTuple):
    is_root: bool
    references: frozenset[Any]


_ABSENT = Node(False, frozenset())


class IncrementalReachability:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, Node] = {}
        self.live: set[Hashable] = set()
        self._use_counts: Counter[Hashable] = Counter()

    def preview(self, changes: Mapping[Any, Node | None]) -> dict[Any, bool]:
        """Return the liveness after `changes` of each node that they can affect. None in `changes` removes a node."""
        possibly_dead = self._find_possibly_dead(changes)
        region = possibly_dead | changes.keys()
        internal_uses = Counter(target for key in region & self.live for target in self._get_node(key).references)
        worklist = [key for key in possibly_dead if self._use_counts[key] > internal_uses[key]]
        worklist += [key for key, new in changes.items() if new and new.is_root]
        worklist += (changes.keys() & self.live) - possibly_dead
        liveness = dict.fromkeys(region, False)
        while worklist:
            key = worklist.pop()
            if not liveness.get(key, key in self.live):
                liveness[key] = True
                worklist += (changes.get(key, self._get_node(key)) or _ABSENT).references
        return liveness

    def commit(self, changes: Mapping[Any, Node | None]) -> None:
        """Apply `changes` to the graph, and update `live`."""
        liveness = self.preview(changes)
        for key in liveness.keys() & self.live:
            self._use_counts.subtract(self._get_node(key).references)
        self.nodes.update((key, node or _ABSENT) for key, node in changes.items())
        self.live.difference_update(liveness)
        for key in filter(liveness.get, liveness):
            self.live.add(key)
            self._use_counts.update(self._get_node(key).references)

    def _get_node(self, key: Hashable) -> Node:
        return self.nodes.get(key, _ABSENT)

    def _find_possibly_dead(self, changes: Mapping[Any, Node | None]) -> set[Hashable]:
        """Return the live nodes that may lose their last path from a root through `changes`."""
        worklist: list[Hashable] = []
        for key, new in changes.items():
            if key in self.live:
                old, new = self._get_node(key), new or _ABSENT
                worklist += old.references - new.references
                if old.is_root and not new.is_root:
                    worklist.append(key)
        possibly_dead = set()
        while worklist:
            key = worklist.pop()
            if key not in possibly_dead and not (changes.get(key, self._get_node(key)) or _ABSENT).is_root:
                possibly_dead.add(key)
                worklist += self._get_node(key).references
        return possibly_dead
