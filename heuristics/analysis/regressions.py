"""Compares a compile with stock LLVM's, for the properties that LLVM's IR does not promise but programs rely on.

Whether an accepted decision breaks one depends on all the passes that follow it, so it is checked on the result.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from heuristics.analysis.call_graph import INDIRECT_PREFIX, CallEdge, CallGraph
from heuristics.analysis.runtime_library import is_library_name
from heuristics.support.graphs import find_cycles, find_reachable

# The C and C++ libraries define these, also where their headers give a body for inlining.
_STANDARD_LIBRARY_SYMBOL = re.compile(
    r"_Z(N?K?S[tabsiod]|T[VTIS]N?S[tiod]|d[la]Pv|n[wa][jm])|__cxa_|__gxx_personality|_Unwind_|(mem|b)cmp$"
)


def is_standard_symbol(name: str) -> bool:
    return bool(_STANDARD_LIBRARY_SYMBOL.match(name))


class _TailCallAnalysis:
    def __init__(self, graph: CallGraph, stock: CallGraph) -> None:
        """Analyze the tail calls of `graph`: the calls that are compiled as jumps.

        A call with constraints counts as one if `stock` has a call with the same constraints and callee.
        """
        self.graph, self.nodes = graph, graph.nodes
        self.stock_calls = {call for node in stock.nodes.values() for call in node.calls if call.tail_call_constraints}
        self._tail_callees = {
            name: [call.callee for call in node.calls if self.is_tail_call(call)] for name, node in self.nodes.items()
        }

    def is_tail_call(self, call: CallEdge) -> bool:
        return call.tail_call_constraints == "" or call in self.stock_calls

    def get_calls(self, name: str) -> tuple[CallEdge, ...]:
        return self.nodes[name].calls if name in self.nodes else ()

    def get_callees(self, name: str) -> list[str]:
        return [call.callee for call in self.get_calls(name)]

    def get_tail_callees(self, name: str) -> list[str]:
        return self._tail_callees.get(name, [])

    def count_tail_calls(self, entry: str) -> Counter[str]:
        """Count, by callee, the jumps in the functions that run at the stack depth of `entry`."""
        members = find_reachable([entry], self.get_tail_callees)
        return Counter(chain.from_iterable(map(self.get_tail_callees, members)))

    @cached_property
    def tail_callers(self) -> dict[str, list[str]]:
        """The functions that jump to each callee."""
        callers = defaultdict(list)
        for name in self.nodes:
            for callee in self.get_tail_callees(name):
                callers[callee].append(name)
        return callers

    @cached_property
    def escaping_callees(self) -> set[str]:
        """The callees from which a chain of jumps can leave the module or enter a cycle."""
        callers = self.tail_callers
        external_callees = {name for name in callers if name not in self.nodes or self.nodes[name].is_interposable}
        return find_reachable(external_callees | self.tail_cycle_members, lambda name: callers.get(name, ()))

    @cached_property
    def tail_cycle_members(self) -> set[str]:
        """The functions on a cycle of jumps."""
        return {name for members in find_cycles(self.nodes, self.get_tail_callees) for name in members}

    @cached_property
    def tail_position_cycles(self) -> list[tuple[set[str], int]]:
        """Each cycle of calls in tail position, with the count of its calls that are not jumps."""
        edges = {name: [call for call in node.calls if call.is_tail_position] for name, node in self.nodes.items()}
        cycles = []
        for members in find_cycles(self.nodes, lambda name: [call.callee for call in edges.get(name, ())]):
            inner_calls = (call for name in members for call in edges[name] if call.callee in members)
            cycles.append((members, sum(not self.is_tail_call(call) for call in inner_calls)))
        return cycles


def find_regressions(stock: CallGraph, result: CallGraph, *, has_c_library: bool = False) -> set[str]:
    """Return the names of the functions in which `result` lacks a property that `stock` has.

    A new reference to one of `result.resolved_symbols` is no regression. With `has_c_library`, nor is a new call to a
    function that LLVM knows from that library.
    """
    baseline, candidate = _TailCallAnalysis(stock, stock), _TailCallAnalysis(result, stock)
    return {
        *_find_lost_tail_calls(baseline, candidate),
        *_find_new_recursion(baseline, candidate),
        *_find_changed_references(stock, result, has_c_library),
        *_find_section_escapes(stock, result),
    }


def _find_lost_tail_calls(baseline: _TailCallAnalysis, candidate: _TailCallAnalysis) -> Iterator[str]:
    """Yield the functions involved in a tail call that `baseline` has, `candidate` lacks, and a cycle may contain.

    A tail call can be part of a cycle if control can enter its chain from outside, and the chain leads outside.
    """
    new_functions = candidate.nodes.keys() - baseline.nodes.keys()
    # Counting from every entry of a long chain takes quadratic time, and only a chain through one of these can differ.
    changed_names = (
        name
        for name in baseline.nodes
        if Counter(baseline.get_tail_callees(name)) - Counter(candidate.get_tail_callees(name))
    )
    for entry in find_reachable(changed_names, lambda name: baseline.tail_callers.get(name, ())):
        node = baseline.nodes[entry]
        if not (signature := node.escaping_signature) and entry not in baseline.tail_cycle_members:
            continue
        expected = {
            name: count for name, count in baseline.count_tail_calls(entry).items() if name in baseline.escaping_callees
        }
        # Merging may have put a new function in the place of one whose address does not matter.
        replacements = (
            name for name in new_functions if signature and candidate.nodes[name].escaping_signature == signature
        )
        for name in () if not expected else [entry] if entry in candidate.nodes else replacements:
            counts = candidate.count_tail_calls(name)
            if not (lost_callees := {callee for callee, count in expected.items() if counts[callee] < count}):
                continue
            # One may have been inlined. `expected` has its jumps once, which is too few if several jumps led to it.
            repeated_callees = [callee for callee in lost_callees if expected[callee] > 1]
            lost_callees |= find_reachable(repeated_callees, baseline.get_tail_callees)
            # A jump may also have been folded away, or merged with another. It is lost only if a real call remains.
            for caller in find_reachable([name], candidate.get_callees):
                if _reaches_with_deeper_stack(candidate, name, caller, lost_callees):
                    yield from (entry, caller, *find_reachable([entry], baseline.get_tail_callees))


def _reaches_with_deeper_stack(analysis: _TailCallAnalysis, entry: str, caller: str, callees: set[str]) -> bool:
    """Return whether `caller` can reach one of `callees` with more on the stack than `entry` started with."""
    # Inlining can make an indirect call direct, so that its callee has another name.
    has_indirect = any(callee.startswith(INDIRECT_PREFIX) for callee in callees)
    calls = analysis.get_calls(caller)
    matching = [call for call in calls if call.callee in callees or (has_indirect and call.is_tail_position)]
    if not matching or not all(map(analysis.is_tail_call, matching)):
        return bool(matching)
    members = find_reachable([entry], analysis.get_tail_callees)
    nested = (call.callee for name in members for call in analysis.get_calls(name) if not analysis.is_tail_call(call))
    return any(call.callee in callees for call in matching) and caller in find_reachable(nested, analysis.get_callees)


def _find_new_recursion(baseline: _TailCallAnalysis, candidate: _TailCallAnalysis) -> Iterator[str]:
    """Yield the functions with more recursive calls than in `baseline`, where LLVM may have turned them into loops."""
    for members, count in candidate.tail_position_cycles:
        is_new = members.isdisjoint(baseline.nodes)  # Merging may have replaced all members of a cycle.
        counterparts = (cycle for cycle in baseline.tail_position_cycles if cycle[0] & members or is_new)
        if count > sum(stock_count for _, stock_count in counterparts):
            yield from members
    # With an accumulator, as in `return 1 + count(next)`, the call is not even in tail position.
    for names, count in candidate.graph.cycles:
        if count > sum(cycle.call_count for cycle in baseline.graph.cycles if cycle.members & names):
            yield from names


def _find_changed_references(stock: CallGraph, result: CallGraph, has_c_library: bool) -> Iterator[str]:
    """Yield the new undefined symbols and their users, and the functions that lost a call to a `dontcall` function.

    A symbol that stock LLVM optimises away need not exist, as with C's `inline` or a link-time assertion.
    """
    for symbol in (
        result.undefined_symbols.keys() - stock.undefined_symbols.keys() - stock.nodes.keys() - result.resolved_symbols
    ):
        if not is_standard_symbol(symbol) and not (has_c_library and is_library_name(symbol)):
            yield from (symbol, *result.undefined_symbols[symbol])
    for symbol in set(stock.dontcall_callees) - result.undefined_symbols.keys():
        yield from stock.undefined_symbols[symbol]


def _find_section_escapes(stock: CallGraph, result: CallGraph) -> Iterator[str]:
    """Yield each excluded function that has new callees, and those callees, which may lie outside its section."""
    for name, node in result.nodes.items():
        if node.is_excluded and name in stock.nodes:
            stock_callees = {call.callee for call in stock.nodes[name].calls}
            if new_callees := {call.callee for call in node.calls if call.callee in result.nodes} - stock_callees:
                yield from (name, *new_callees)
