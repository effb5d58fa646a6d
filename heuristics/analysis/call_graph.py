"""The calls and references of an optimised module, as plain data that outlives the module."""

from collections.abc import Collection
from typing import NamedTuple

from heuristics.analysis.runtime_library import find_runtime_division_widths
from heuristics.analysis.tail_calls import describe_tail_call_constraints, find_tail_positions, is_library_leaf
from heuristics.llvm.binding import calls
from heuristics.llvm.binding.metadata import get_global_metadata
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function, Global
from heuristics.support.graphs import find_cycles

INDIRECT_PREFIX = "*"
"""The prefix of an indirect call's callee. The rest is its type."""
RESOLVED_METADATA = "heuristics.resolved"
"""Marks a declaration whose symbol the link is known to resolve."""
_TARGETS_WITHOUT_TAIL_CALLS = ("mips", "thumbv6m")
_DONTCALL_ATTRIBUTES = ("dontcall-error", "dontcall-warn")


class CallEdge(NamedTuple):
    callee: str
    is_tail_position: bool = False
    tail_call_constraints: str | None = None
    """What may prevent tail call optimisation, from `describe_tail_call_constraints`, or None if it is impossible."""


class CallGraphNode(NamedTuple):
    calls: tuple[CallEdge, ...]
    """The function's calls, except those to library functions that never call back."""
    escaping_signature: str = ""
    """The function's type if other files or function pointers can reach the function, or else an empty string."""
    is_interposable: bool = False
    is_excluded: bool = False
    """Whether the user chose its section, or otherwise excluded it from the decisions."""


class CallCycle(NamedTuple):
    members: frozenset[str]
    call_count: int


class CallGraph(NamedTuple):
    nodes: dict[str, CallGraphNode]
    undefined_symbols: dict[str, tuple[str, ...]]
    """For each symbol that another file must define, the globals that refer to it.

    On bare metal, `<64-bit division>` and the like stand for the runtime routines that the back end will call.
    """
    dontcall_callees: tuple[str, ...]
    """The undefined functions whose calls the back end reports as errors or warnings."""
    cycles: list[CallCycle]
    """The cycles of direct calls before merging and outlining."""
    resolved_symbols: frozenset[str]
    """The declarations that have `RESOLVED_METADATA`."""


def find_call_cycles(module: Module) -> list[CallCycle]:
    """Return each cycle of direct calls in `module`."""

    def get_callers(function: Function) -> list[Function]:
        return [user.function for user in function.users if user.callee == function]

    cycles = find_cycles(module.get_analysis(Module.get_defined_functions), get_callers)
    callers_by_cycle = (
        [caller for member in members for caller in get_callers(member) if caller in members] for members in cycles
    )
    return [CallCycle(frozenset(caller.name for caller in callers), len(callers)) for callers in callers_by_cycle]


def build_call_graph(module: Module, excluded: Collection[str], cycles: list[CallCycle]) -> CallGraph:
    """Build the call graph of the optimised `module`. `excluded` names the functions that get no decisions."""
    functions = module.get_analysis(Module.get_defined_functions)
    declarations = [function for function in module.get_used_declarations() if not function.is_intrinsic]
    variables = [variable for variable in module.get_all_variables() if not variable.is_defined]
    undefined_symbols = {
        value.name: tuple(sorted(Global(referrer).name for referrer in referrers))
        for value in (*declarations, *variables)
        if (referrers := value.referrer_refs)
    }
    # The remainder of an unrolled loop divides by the loop's step, also where the source has no division.
    for function in functions if module.setup.is_bare_metal else ():
        for width in find_runtime_division_widths(function, module.setup.target):
            symbol = f"<{width}-bit division>"
            undefined_symbols[symbol] = (*undefined_symbols.get(symbol, ()), function.name)
    dontcall_names = (callee.name for callee in declarations if any(map(callee.has_attribute, _DONTCALL_ATTRIBUTES)))
    library_leaves = set(filter(is_library_leaf, declarations))
    nodes = {function.name: _build_node(function, module.setup, library_leaves, excluded) for function in functions}
    resolved = (value.name for value in (*declarations, *variables) if get_global_metadata(value, RESOLVED_METADATA))
    return CallGraph(nodes, undefined_symbols, tuple(dontcall_names), cycles, frozenset(resolved))


def _build_node(function: Function, setup: Setup, leaves: set[Function], excluded: Collection[str]) -> CallGraphNode:
    tail_positions = {position.call: position for position in find_tail_positions(function)}
    allows_tail_calls = not setup.triple.startswith(_TARGETS_WITHOUT_TAIL_CALLS)
    allows_tail_calls = allows_tail_calls and function.get_attribute("disable-tail-calls") != "true"
    edges = []
    for call in function.calls:
        called = calls.get_called_value(call)
        if call.callee in leaves or called.kind == "other":  # Inline assembly
            continue
        is_direct = called.kind in ("function", "alias")
        callee = Global(called.ref).name if is_direct else INDIRECT_PREFIX + calls.get_signature(call)
        position = tail_positions.get(call)
        if position and allows_tail_calls and calls.is_marked_tail(call):
            edges.append(CallEdge(callee, True, describe_tail_call_constraints(function, position, setup.target)))
        else:
            edges.append(CallEdge(callee, bool(position)))
    entry_signature = function.signature if not function.is_local or calls.is_address_taken(function) else ""
    is_interposable = function.linkage in ("weak", "linkonce")
    return CallGraphNode(tuple(edges), entry_signature, is_interposable, function.name in excluded)
