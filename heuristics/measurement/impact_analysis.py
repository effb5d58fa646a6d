"""Finds how far the effects of a flip can spread, and which functions must be optimised again to measure them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heuristics.compiling.stages import Stage
from heuristics.llvm.binding.hooks import InlineRemark
from heuristics.llvm.elf.atoms import Atoms
from heuristics.measurement.full_compile import Flips
from heuristics.measurement.snapshot import PipelineSnapshot
from heuristics.support.graphs import find_reachable

# The inliner subtracts this from the cost of the last call to a local function.
_LAST_CALL_BONUS = 15000
# A call that the inliner rejected by less than these costs may be inlined once its callee, or its context, changes.
_CALLEE_MARGIN, _CONTEXT_MARGIN = 10, 25
# With this few calls left, inlining one can make another the last.
_MAX_REMAINING_CALL_COUNT = 2


class SliceExtent(NamedTuple):
    affected_functions: frozenset[str]
    """The functions whose code can change. Flips with none in common are independent."""
    materialized_functions: frozenset[str]
    """`affected`, and the functions whose bodies determine their code."""
    context_functions: frozenset[str]
    """Functions that need only be present: they set the order in which LLVM visits the others, or what is legal."""


def get_resume_stage(flips: Flips) -> Stage:
    """Return the latest stage that has a stored input module and that none of `flips` precedes."""
    first_stage = min((flip.stage for flip in flips), default=Stage.FINISH)
    return next((stage for stage in (Stage.FINISH, Stage.LATE) if stage <= first_stage), Stage.SIMPLIFY)


class ImpactAnalysis:
    def __init__(self, snapshot: PipelineSnapshot, atoms: Atoms, discardable: frozenset[str]) -> None:
        self.deletable = discardable | snapshot.local_functions
        self.snapshot = snapshot
        self.atoms = atoms
        self.calls_to: dict[str, list[InlineRemark]] = defaultdict(list)
        self.calls_from: dict[str, list[InlineRemark]] = defaultdict(list)
        self.code_sharing_peers: dict[str, set[str]] = defaultdict(set)
        for group in snapshot.code_sharing_groups:
            for name in group:
                self.code_sharing_peers[name] |= group
        for call in snapshot.inline_remarks:
            self.calls_to[call.callee].append(call)
            self.calls_from[call.caller].append(call)

    def find_affected_functions(self, flips: Flips) -> frozenset[str]:
        """Return the functions whose code `flips` can change."""
        stage, touched = get_resume_stage(flips), (name for flip in flips for name in flip.touched_functions)
        if stage == Stage.FINISH:
            return frozenset(touched)
        if stage == Stage.LATE:
            return frozenset(find_reachable(touched, lambda name: self.code_sharing_peers.get(name, ())))
        hosts = (flip.site.host for flip in flips if flip.site.host not in flip.touched_functions)
        callers = (name for host in hosts for name in self._find_last_call_dependents(host))
        return frozenset(find_reachable([*touched, *callers], self._get_inlining_callers))

    def reaches_shared_code(self, flips: Flips) -> bool:
        """Return whether `flips` can change shared code from before the inliner, which no slice can measure."""
        if not self.code_sharing_peers or get_resume_stage(flips) != Stage.SIMPLIFY:
            return False
        return not self.code_sharing_peers.keys().isdisjoint(
            self.find_affected_functions(flips) | self._get_local_hosts(flips)
        )

    def compute_extent(self, flips: Flips) -> SliceExtent:
        affected = self.find_affected_functions(flips)
        if get_resume_stage(flips) != Stage.SIMPLIFY:
            return SliceExtent(affected, affected, self._find_callees_of_shared_code(flips, affected))
        hosts = {flip.site.host for flip in flips}
        changeable = affected | self._get_local_hosts(flips)
        roots = find_reachable(hosts, self._get_dead_callees) | changeable
        for name in affected | hosts:
            roots.update(call.callee for call in self.calls_from[name] if _is_near_threshold(call, _CONTEXT_MARGIN))
            references = getattr(self.atoms.get(name), "references", ())
            callees = (call.callee for call in self.calls_from[name])
            roots |= self.snapshot.unused_parameter_functions.intersection((*callees, *references))
        for name in roots & self.snapshot.changed_signature_functions:
            roots |= self.get_users(name)
        materialized = frozenset(find_reachable(roots, self._get_inlining_dependencies))
        bonus_callees = {call.callee for name in affected for call in self.calls_from[name] if _was_last_call(call)}
        bonus_callees.update(filter(self._has_few_calls_left, hosts))
        callers = [name for callee in bonus_callees if len(users := self.get_users(callee)) > 1 for name in users]
        return SliceExtent(changeable, materialized, frozenset(find_reachable(callers, self.get_users)))

    def get_users(self, name: str) -> frozenset[str]:
        """Return the functions that refer to `name` at any time during inlining."""
        callers = (call.caller for call in self.calls_to[name])
        return self.snapshot.function_names.intersection((*self.snapshot.referrers.get(name, ()), *callers))

    def _get_local_hosts(self, flips: Flips) -> frozenset[str]:
        """Return the hosts with local linkage. Changing calls to one can change it too: a parameter may become dead."""
        return self.snapshot.local_functions.intersection(flip.site.host for flip in flips)

    def _find_callees_of_shared_code(self, flips: Flips, affected: frozenset[str]) -> frozenset[str]:
        """Return the callees of `affected`, whose bodies decide whether shared code may take them as parameters."""
        shares_code = any(flip.shares_code for flip in flips) or not self.code_sharing_peers.keys().isdisjoint(affected)
        if not shares_code or get_resume_stage(flips) == Stage.FINISH:
            return frozenset()
        references = (target for name in affected & self.atoms.keys() for target in self.atoms[name].references)
        return frozenset(self.snapshot.post_inline_fingerprints.keys() & references) - affected

    def _has_few_calls_left(self, callee: str) -> bool:
        is_local = callee in self.snapshot.local_functions
        return is_local and sum(not call.is_inlined for call in self.calls_to[callee]) <= _MAX_REMAINING_CALL_COUNT

    def _find_last_call_dependents(self, callee: str) -> Iterator[str]:
        """Yield the functions that can change if another call to `callee` becomes the last, and gets the bonus."""
        calls = self.calls_to[callee] if callee in self.snapshot.local_functions else []
        if self._has_few_calls_left(callee):
            yield from (call.caller for call in calls if not call.is_inlined or _was_last_call(call))
        # Without the body of `callee`, its last caller may be small enough to inline.
        for last_call in filter(_was_last_call, calls):
            margin = _CALLEE_MARGIN + _LAST_CALL_BONUS + (last_call.cost or 0)
            yield from (call.caller for call in self.calls_to[last_call.caller] if _is_near_threshold(call, margin))

    def _get_dead_callees(self, name: str) -> Iterator[str]:
        """Return the callees that the object lacks, and that a copy of the body of `name` would make live."""
        callees = (call.callee for call in self.calls_from[name] if not call.is_inlined)
        return (
            callee
            for callee in callees
            if callee in self.deletable and callee not in self.snapshot.post_inline_fingerprints
        )

    def _get_inlining_callers(self, name: str) -> Iterator[str]:
        return (
            call.caller for call in self.calls_to[name] if call.is_inlined or _is_near_threshold(call, _CALLEE_MARGIN)
        )

    def _get_inlining_dependencies(self, name: str) -> Iterator[str]:
        for call in self.calls_from[name]:
            if call.is_inlined:
                yield call.callee
            if _was_last_call(call):  # It was the last call only because all the others had been removed.
                yield from self.get_users(call.callee)


def _is_near_threshold(call: InlineRemark, margin: int) -> bool:
    cost, threshold = call.cost, call.threshold
    return cost is not None and threshold is not None and cost - threshold <= margin + threshold // 4


def _was_last_call(call: InlineRemark) -> bool:
    return call.is_inlined and call.cost is not None and -2 * _LAST_CALL_BONUS < call.cost < -1000
