"""Function merging: move the members' common code to a new function, and make each member a thunk that calls it.

Every symbol therefore keeps its name, address, linkage and calling convention, unless it is provably unused.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from heuristics.llvm.binding import function_utils, rewriter
from heuristics.llvm.binding.builder import Builder, create_boolean, create_poison
from heuristics.llvm.ir import Function, Global, Value
from heuristics.support.cache import compute_sha256
from heuristics.transforms.numbering import Numbering, by_value, exact
from heuristics.transforms.similarity.candidate import Candidate, build_merge_plan, find_candidate_groups
from heuristics.transforms.similarity.emitter import CLEANUP_PIPELINE, MergedCodeEmitter
from heuristics.transforms.similarity.instruction_sequence import Body, LeafOperand
from heuristics.transforms.similarity.legality import Mobility, may_become_thunk
from heuristics.transforms.similarity.linearized_module import LinearizedModule, enable_link_time_deduplication
from heuristics.transforms.similarity.merge_plan import (
    AlignedNodes,
    MergePlan,
    OperandSources,
    drop_none,
    get_operand_type,
)
from heuristics.transforms.source_locations import attach_shared_subprogram

_MIN_INSTRUCTION_COUNT, _MAX_INSTRUCTION_COUNT = 4, 4000
_MAX_PARAMETER_COUNT = 12
# These function attributes determine which registers carry arguments.
_ABI_ATTRIBUTES = ("target-features", "min-legal-vector-width", "prefer-vector-width")


def _format_label(partner_names: Iterable[str]) -> str:
    return "with " + " and ".join(partner_names)


def _parse_label(label: str) -> list[str]:
    return label.removeprefix("with ").split(" and ")


def _get_parameter_indices(column: OperandSources) -> list[int]:
    return drop_none([source.parameter_index for source in column if isinstance(source, LeafOperand)])


class _FunctionMergePlan(MergePlan):
    @cached_property
    def parameters(self) -> list[OperandSources]:
        """The parameters in the members' original order where possible, so that thunks need few moves."""
        return sorted(super().parameters, key=lambda column: (*_get_parameter_indices(column), _MAX_PARAMETER_COUNT)[0])


class MergeCandidate(Candidate):
    def __init__(self, index: LinearizedModule, bodies: Sequence[Body], plan: MergePlan) -> None:
        super().__init__(index, bodies)
        self.plan = plan
        self.members = [body.function for body in bodies]
        self.label = _format_label(member.name for member in self.members[1:])

    @cached_property
    def option(self) -> str:  # type: ignore[override]
        if not self.plan.is_isomorphic:
            return "aligned"
        return "family" if any(self._extra_argument_counts.values()) else "identical"

    @cached_property
    def return_types(self) -> list[int]:
        """The distinct return types of the members."""
        return list(dict.fromkeys(drop_none([body.return_type for body in self.bodies])))

    @cached_property
    def has_member_signature(self) -> bool:
        original_parameters = list(zip(*(body.parameters for body in self.bodies), strict=False))
        signatures = {
            (member.function_type, member.calling_convention, *function_utils.get_passing_attributes(member))
            for member in self.members
        }
        return (
            len(signatures) == 1 and self.plan.parameters == original_parameters and not self.plan.needs_member_selector
        )

    def should_redirect_callers(self, member: Function) -> bool:
        """Return whether the callers of `member` will call the merged function directly, so that it can be deleted."""
        calls = member.users
        return (
            self._is_discardable(member)
            and len(calls) == member.use_count
            and all(rewriter.is_plain_call_to(call, member) for call in calls)
            and all(_has_same_abi(call.function, member) for call in calls)
            and self._estimate_redirection_cost(member) <= self._estimate_thunk_cost(member)
        )

    def is_replaceable(self, member: Function) -> bool:
        """Return whether the merged function's address may replace the address of `member`."""
        referrers = map(Global, member.referrer_refs)
        return (
            self.has_member_signature
            and self._is_discardable(member)
            and function_utils.has_unnamed_addr(member)
            and not self.linearized_module.printed_module.has_cfi_type_checks
            and not any(referrer.kind == "alias" or referrer.name.startswith("llvm.") for referrer in referrers)
        )

    @cached_property
    def thunk_members(self) -> list[Function]:
        return [
            member
            for member in self.members
            if not (self.should_redirect_callers(member) or self.is_replaceable(member))
        ]

    @cached_property
    def benefit(self) -> float:
        costs = self.linearized_module.costs
        overhead = sum(
            self._estimate_thunk_cost(member)
            if member in self.thunk_members
            else self._estimate_redirection_cost(member)
            for member in self.members
        )
        overhead += costs.move * 2 * max(self._extra_argument_counts.values())
        frame_benefit = costs.get_function_overhead(self.bodies[0]) * (len(self.members) - 1)
        return self.plan.estimate_benefit(costs) + frame_benefit - overhead

    @cached_property
    def modified_function_names(self) -> frozenset[str]:
        referrers = (
            Global(ref) for member in filter(self._is_discardable, self.members) for ref in member.referrer_refs
        )
        return frozenset(symbol.name for symbol in (*self.members, *referrers) if symbol.kind == "function")

    @cached_property
    def _extra_argument_counts(self) -> dict[Function, int]:
        counts = Counter(index for column in self.plan.parameters for index, source in enumerate(column) if source)
        bodies = enumerate(self.bodies)
        return {
            body.function: counts[index] + self.plan.needs_member_selector - len(body.parameters)
            for index, body in bodies
        }

    def _is_discardable(self, member: Function) -> bool:
        """Return whether the definition of `member` cannot be interposed, and may be deleted once it is unused."""
        return (
            member.is_local or member.linkage == "linkonce_odr"
        ) and member not in self.linearized_module.comdat_members

    def _estimate_redirection_cost(self, member: Function) -> float:
        return member.use_count * self._extra_argument_counts[member] * self.linearized_module.costs.move

    def _estimate_thunk_cost(self, member: Function) -> float:
        costs, body = self.linearized_module.costs, self.bodies[self.members.index(member)]
        return costs.get_function_overhead(body) + costs.jump + self._extra_argument_counts[member] * costs.move


class FunctionMerging(NamedTuple):
    numbering: Numbering = by_value
    identical_only: bool = False

    def find_candidates(self, index: LinearizedModule) -> Iterator[MergeCandidate]:
        include_pairs = index.include_expensive_candidates and not self.identical_only
        min_count = _MIN_INSTRUCTION_COUNT * (4 if self.identical_only else 1)
        names = sorted(index.functions) if include_pairs else _find_opcode_duplicates(index, min_count)
        numbering = exact if self.identical_only else self.numbering
        groups = find_candidate_groups(_get_mergeable_bodies(index, names), index, numbering, include_pairs)
        return filter(None, (self._create_candidate(index, group) for group in groups))

    def find_by_label(self, index: LinearizedModule, function: str, label: str, option: str) -> MergeCandidate | None:
        names = [function, *_parse_label(label)]
        bodies = _get_mergeable_bodies(index, dict.fromkeys(names))
        return self._create_candidate(index, bodies) if len(bodies) == len(names) else None

    def apply_candidates(self, index: LinearizedModule, merges: Sequence[MergeCandidate]) -> None:
        # Compute these first, because they depend on the unmodified callers.
        redirected_members = [
            member for merge in merges for member in merge.members if merge.should_redirect_callers(member)
        ]
        replacements = {member: merge for merge in merges for member in merge.members if merge.is_replaceable(member)}
        new_functions = {merge: _emit_merged_function(merge) for merge in merges}
        for merge, function in new_functions.items():
            for member_index in range(len(merge.members)):
                _emit_thunk(merge, member_index, function)
        for function in new_functions.values():
            index.module.run_passes(CLEANUP_PIPELINE, function)
        for member, merge in replacements.items():
            function = new_functions[merge]
            if function_utils.get_passing_attributes(member) == function_utils.get_passing_attributes(function):
                function_utils.increase_alignment(function, member)
                rewriter.replace_all_uses(member, function)
        for member in redirected_members:
            for call in member.users:
                if rewriter.is_plain_call_to(call, member) and call.function != member:
                    call.set_attribute("alwaysinline")
        index.module.run_passes("always-inline")
        for member in dict.fromkeys([*redirected_members, *replacements]):
            if not member.is_used:
                function_utils.delete_function(member)
        enable_link_time_deduplication(index.module, [new_functions[merge] for merge in merges if merge.is_cross_file])

    def _create_candidate(self, index: LinearizedModule, bodies: Sequence[Body]) -> MergeCandidate | None:
        personalities = {function_utils.get_personality(body.function) for body in bodies} - {None}
        if len(personalities) > 1 or len({body.attributes for body in bodies}) > 1:
            return None
        parameters = list(zip_longest(*(body.parameters for body in bodies)))
        plan = build_merge_plan(bodies, index, self.numbering, lambda aligned: _FunctionMergePlan(aligned, parameters))
        return MergeCandidate(index, bodies, plan) if plan and len(plan.parameters) <= _MAX_PARAMETER_COUNT else None


def _find_opcode_duplicates(index: LinearizedModule, min_instruction_count: int) -> list[str]:
    """Return the names of the functions whose type and opcodes are not unique. This avoids printing most modules."""
    buckets = defaultdict(list)
    for name, function in sorted(index.functions.items()):
        if len(function.instructions) >= min_instruction_count:
            buckets[function.function_type, *(instruction.opcode for instruction in function.instructions)].append(name)
    return [name for names in buckets.values() if len(names) > 1 for name in names]


def _get_mergeable_bodies(index: LinearizedModule, names: Iterable[str]) -> list[Body]:
    return [
        body
        for body in index.get_bodies(names)
        if _MIN_INSTRUCTION_COUNT <= len(body.nodes) <= _MAX_INSTRUCTION_COUNT
        and all(node.mobility != Mobility.NOWHERE for node in body.nodes)
        and may_become_thunk(body.function)
    ]


def _has_same_abi(caller: Function, callee: Function) -> bool:
    return all(caller.get_attribute(name) == callee.get_attribute(name) for name in _ABI_ATTRIBUTES)


class _MergedFunctionEmitter(MergedCodeEmitter):
    return_types: Sequence[int]

    def emit_return(self, row: AlignedNodes) -> None:
        """Return one value per type in `return_types`: the executing member's result, and poison for the others."""
        values = {type_ref: create_poison(type_ref) for type_ref in self.return_types}
        for result in drop_none(row)[0].instruction.operands:
            columns = self.plan.get_operand_sources(row)
            values[result.type_ref] = self.emit_operand(columns[0], result.type_ref) if columns else result
        self.builder.ret(list(values.values()))


def _emit_merged_function(merge: MergeCandidate) -> Function:
    module, plan, members = merge.linearized_module.module, merge.plan, merge.members
    types = [
        *map(get_operand_type, plan.parameters),
        *[create_boolean(module.context, True).type_ref] * plan.needs_member_selector,
    ]
    name = "merged." + compute_sha256(" ".join(member.name for member in members).encode())[:12]
    function = function_utils.create_function(module, name, types, merge.return_types, members)
    if merge.has_member_signature:
        function.set_calling_convention(members[0].calling_convention)
    for personality in filter(None, map(function_utils.get_personality, members)):
        function_utils.set_personality(function, personality)
    # LLVM's attribute index is 0 for the result, and starts at 1 for the parameters.
    if len(merge.return_types) == 1 and all(body.return_type for body in merge.bodies):
        function_utils.inherit_attributes(function, 0, [(member, 0) for member in members])
    for attribute_index, column in enumerate(plan.parameters, 1):
        if len(indices := [index + 1 for index in _get_parameter_indices(column)]) == len(members):
            function_utils.inherit_attributes(function, attribute_index, list(zip(members, indices, strict=True)))
    locations = attach_shared_subprogram(function, members, is_cross_file=merge.is_cross_file)
    with Builder(function) as builder:
        builder.position_at(builder.append_block())
        emitter = _MergedFunctionEmitter(merge, builder, locations, emit_exit=lambda _: builder.unreachable())
        emitter.return_types = merge.return_types
        member_selector = function.parameters[-1] if plan.needs_member_selector else None
        emitter.emit_body(function.parameters[: len(plan.parameters)], member_selector)
    emitter.counts.annotate_function(function)
    return function


def _emit_thunk(merge: MergeCandidate, member_index: int, callee: Function) -> None:
    member, body, plan = merge.members[member_index], merge.bodies[member_index], merge.plan
    arguments: list[Value] = [
        leaf.value if isinstance(leaf := column[member_index], LeafOperand) else create_poison(get_operand_type(column))
        for column in plan.parameters
    ]
    arguments += [create_boolean(member.context, member_index == 0)] * plan.needs_member_selector
    rewriter.erase_body(member)
    with Builder(member) as builder:
        builder.position_at(builder.append_block())
        rewriter.make_tail_call(call := builder.call(callee, arguments))
        if body.return_type:
            builder.ret(
                [builder.extract_results(call, len(merge.return_types))[merge.return_types.index(body.return_type)]]
            )
        elif any(node.opcode == "ret" for node in body.nodes):
            builder.ret([])
        else:
            builder.unreachable()
