"""Estimate the cycles of each function of an x86-64 program from callgrind's counts."""

from bisect import bisect_right
from collections import Counter, defaultdict

from heuristics.llvm.elf.reader import Elf
from heuristics.objectives.cycles.callgrind import Events, Trace
from heuristics.objectives.cycles.image import LIBRARY, LIBRARY_PREFIX, OwnFunctions, list_code_symbols
from heuristics.objectives.cycles.profile import Profile
from heuristics.support.cache import compute_sha256

# In the time of an average instruction. benchmarks/time_estimates.py compares this estimate with others.
TAKEN_BRANCH_COST, MISPREDICTION_COST = 2, 10


def estimate_cost(events: Events) -> int:
    return events.instructions + TAKEN_BRANCH_COST * events.taken_branches + MISPREDICTION_COST * events.mispredictions


def build_x86_profile(elf: Elf, own_functions: OwnFunctions, trace: Trace) -> Profile:
    """Return the profile of the run `trace` of the executable `elf`."""
    extents = {
        symbol.value: (symbol.value + symbol.size, name)
        for symbol in list_code_symbols(elf)
        if (name := own_functions.get((symbol.name, symbol.size)))
    }
    library_names = {symbol.value: symbol.name for symbol in list_code_symbols(elf)}
    starts = sorted(extents)

    def find_function(address: int) -> str:
        index = bisect_right(starts, address)
        end, name = extents[starts[index - 1]] if index else (address, LIBRARY)
        return name if address < end else LIBRARY

    function_cycles, library_cycles, entry_counts = Counter[str](), Counter[str](), Counter[str]()
    call_counts = defaultdict[str, Counter[str]](Counter)
    for address, events in trace.events.items():
        function_cycles[find_function(address)] += estimate_cost(events)
    for (address, target), call in trace.calls.items():
        caller, callee = find_function(address), find_function(target)
        if callee:
            entry_counts[callee] += call.count
        elif caller:
            library_cycles[caller] += estimate_cost(call.inclusive_events)
        if caller and callee != caller:
            call_counts[caller][callee or LIBRARY_PREFIX + library_names.get(target, "")] += call.count
    calls = {name: dict(counts) for name, counts in call_counts.items()}
    tables = dict(function_cycles), dict(library_cycles), dict(entry_counts), calls, trace.count_blocks()
    return Profile(*tables, compute_sha256(trace.output))
