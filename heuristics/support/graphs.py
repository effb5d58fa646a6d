"""Graph algorithms: reachability, depth-first search, dominators and strongly connected components."""

from collections.abc import Callable, Hashable, Iterable
from functools import reduce

type Successors[T] = Callable[[T], Iterable[T]]


def find_reachable[T: Hashable](roots: Iterable[T], successors: Successors[T]) -> set[T]:
    """Return the nodes that are reachable from `roots`, including `roots`."""
    visited, worklist = set(), list(roots)
    while worklist:
        if (node := worklist.pop()) not in visited:
            visited.add(node)
            worklist += successors(node)
    return visited


def search_depth_first[T: Hashable](roots: Iterable[T], successors: Successors[T]) -> tuple[list[T], dict[T, list[T]]]:
    """Return the nodes that are reachable from `roots`, in postorder, and the reachable predecessors of each.

    Roots and successors are visited in the order given.

    >>> search_depth_first("a", {"a": "bc", "b": "c", "c": ""}.__getitem__)
    (['c', 'b', 'a'], {'a': [], 'b': ['a'], 'c': ['b', 'a']})
    """
    postorder: list[T] = []
    predecessors: dict[T, list[T]] = {}
    for root in roots:
        stack = [] if root in predecessors else [(root, iter(successors(root)))]
        predecessors.setdefault(root, [])
        while stack:
            node, targets = stack[-1]
            for target in targets:
                is_new = target not in predecessors
                predecessors.setdefault(target, []).append(node)
                if is_new:
                    stack.append((target, iter(successors(target))))
                    break
            else:
                postorder.append(stack.pop()[0])
    return postorder, predecessors


def build_dominator_tree[T: Hashable](entry: T, successors: Successors[T]) -> dict[T, list[T]]:
    """Map each node that is reachable from `entry` to those that it immediately dominates (Cooper, Harvey, Kennedy).

    >>> build_dominator_tree("a", {"a": "bc", "b": "d", "c": "de", "d": "", "e": ""}.__getitem__)
    {'a': ['c', 'b', 'd'], 'c': ['e'], 'e': [], 'b': [], 'd': []}
    """
    postorder, predecessors = search_depth_first([entry], successors)
    rpo_index = {node: index for index, node in enumerate(reversed(postorder))}
    idom = {entry: entry}

    def find_common_dominator(left: T, right: T) -> T:
        while left != right:
            left, right = (idom[left], right) if rpo_index[left] > rpo_index[right] else (left, idom[right])
        return left

    previous_idom: dict[T, T] = {}
    while previous_idom != idom:
        previous_idom = dict(idom)
        for node in list(rpo_index)[1:]:
            idom[node] = reduce(find_common_dominator, filter(idom.__contains__, predecessors[node]))
    tree: dict[T, list[T]] = {node: [] for node in rpo_index}
    for node in list(rpo_index)[1:]:
        tree[idom[node]].append(node)
    return tree


def find_cycles[T: Hashable](roots: Iterable[T], successors: Successors[T]) -> list[set[T]]:
    """Return the strongly connected components that have a cycle and are reachable from `roots` (Kosaraju).

    >>> [sorted(members) for members in find_cycles("a", {"a": "b", "b": "ac", "c": ""}.__getitem__)]
    [['a', 'b']]
    """
    postorder, predecessors = search_depth_first(roots, successors)
    components: list[set[T]] = []
    assigned: set[T] = set()
    for node in reversed(postorder):
        if node not in assigned:
            members = find_reachable([node], lambda member: set(predecessors[member]) - assigned)
            components += [members] if members.intersection(predecessors[node]) else []
            assigned.update(members)
    return components
