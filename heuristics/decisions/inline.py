"""The kind `inline`: forces or forbids the inlining of calls."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.dataflow import is_alloca
from heuristics.analysis.folding.estimate import ConstantArguments, estimate_inlining
from heuristics.decisions.decision import INLINER, Decision, Site
from heuristics.features.extractors import average_features, extract_function_features
from heuristics.features.profile import CodeCount, compute_count_per_growth, get_block_count
from heuristics.features.speed import extract_call_speed_features, extract_callee_speed_features, scale_logarithmically
from heuristics.llvm.binding.hooks import InlineRemark
from heuristics.llvm.ir import Function, Instruction
from heuristics.support.schema import Features

# Unlike `alwaysinline`, a cost leaves all legality checks to the inliner. Under a profile, LLVM divides a call's saved
# cycles by its cost, so the cost that forbids must be huge.
_COST_ATTRIBUTE = "function-inline-cost"
FORBID_OPTION = "forbid"
_COST_BY_OPTION = {"force": "-100000", FORBID_OPTION: "1000000000"}
_ALL_CALLS = "all calls"
_MAX_COPIED_INSTRUCTIONS, _MAX_GROWTH_INSTRUCTIONS, _MAX_MOVED_INSTRUCTIONS = 150, 1500, 2000
_FRAME_AND_UNWIND_WEIGHT = 10
_INSTRUCTIONS_PER_CALL = 16  # About as many executed instructions depend on whether a call is inlined.
# A function with more calls to one callee is generated code, and is slow to compile once per call.
_MAX_CALLS_PER_CALLER = 32
_MAX_EVALUATED_INSTRUCTIONS = 20_000  # The callee's instructions times its distinct tuples of constant arguments.
# LLVM optimises a body again in each caller that it moves into, which along a chain of calls takes quadratic time. Once
# a module has forced this many instructions, a body whose average instruction has moved that often moves no further.
_UNLIMITED_FORCED_INSTRUCTIONS, _MAX_MOVES_PER_INSTRUCTION = 20_000, 3


def _format_site_name(ordinal: int, callee_name: str) -> str:
    return f"call {ordinal} to {callee_name}"


def _parse_call_ordinal(site_name: str) -> int:
    return int(site_name.split()[1])


class Callee:
    """A function that has just been simplified, and the direct calls to it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.calls = [user for user in dict.fromkeys(function.users) if user.callee == function]
        self.calls_by_caller: dict[Function, list[Instruction]] = defaultdict(list)
        for call in self.calls:
            self.calls_by_caller[call.function].append(call)
        self.analysis_cache: dict[object, Any] = {}

    @cached_property
    def features(self) -> Features:
        function, instructions = self.function, self.function.instructions
        return extract_function_features(function, "callee") | {
            "callee_loops": len(function.loops),
            "callee_stack_bytes": sum(alloca.allocated_bytes for alloca in instructions if alloca.opcode == "alloca"),
            "callee_returns_value": any(ret.operands for ret in instructions if ret.opcode == "ret"),
            "callee_unused_parameters": sum(not parameter.is_used for parameter in function.parameters),
            "callee_other_uses": function.use_count - len(self.calls),
            "callee_callers": len(self.calls_by_caller),
            **{f"callee_{name}": function.has_attribute(name) for name in ("inlinehint", "nounwind", "noreturn")},
        }

    @cached_property
    def constant_arguments(self) -> dict[Instruction, ConstantArguments]:
        """For each call, the constants that it passes to used parameters. Empty if they are too slow to propagate."""
        formals = [(index, formal) for index, formal in enumerate(self.function.parameters) if formal.is_used]
        by_call = {
            call: tuple((formal, call.operands[index]) for index, formal in formals if call.operands[index].is_constant)
            for call in self.calls
            if call.function_type == self.function.function_type
        }
        instruction_count = len({*by_call.values()}) * len(self.function.instructions)
        return by_call if instruction_count <= _MAX_EVALUATED_INSTRUCTIONS else {}

    @cached_analysis
    def extract_call_features(self, call: Instruction) -> Features:
        pairs = list(zip(self.function.parameters, call.arguments, strict=False))
        stack_parameters = [formal for formal, actual in pairs if is_alloca(actual)]
        estimate, users = estimate_inlining(self.function, self.constant_arguments.get(call, ())), call.users
        return {
            "constant_arguments": sum(argument.is_constant for _, argument in pairs),
            "stack_arguments": len(stack_parameters),
            "stack_argument_uses": sum(parameter.use_count for parameter in stack_parameters),
            "forwarded_arguments": sum(argument.kind == "argument" for _, argument in pairs),
            **estimate.features,
            "counted_loops": estimate.counted_loops,
            "result_uses": len(users),
            "result_is_tested": any(user.opcode in ("icmp", "br", "switch") for user in users),
            "is_invoke": call.opcode == "invoke",
            "is_tail_call": bool((successor := call.next) and successor.opcode == "ret"),
            "ends_in_unreachable": call.block.terminator.opcode == "unreachable",
        }


class InlineSite(NamedTuple):
    """A site of `inline`: one call, or all calls to one callee."""

    callee: Callee
    """The callee. `callee.function` is its simplified `Function`, and `callee.calls` lists every direct call to it."""
    calls: Sequence[Instruction]
    """The calls that a yes applies to."""
    function: Function
    """The caller for one call, and the callee for all calls."""
    name: str
    """`all calls`, or the call's ordinal among its caller's calls to the callee, as in `call 2 to f`."""
    option: str
    """`force` or `forbid`."""

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions of the callee."""
        return self.callee.function.instructions

    @property
    def location(self) -> str:
        """The source location of the call, or of the callee for all calls. It is "" without debug information."""
        return (self.function if self.name == _ALL_CALLS else self.calls[0]).location

    @property
    def frees_callee(self) -> bool:
        """Whether the callee is deleted once `calls` are inlined."""
        return self.callee.function.is_discardable and len(self.calls) == self.callee.features["callee_uses"]

    @property
    def growth(self) -> float:
        """The estimated number of machine instructions that inlining adds."""
        weight, parameter_count = self.callee.features["callee_weight"], self.callee.features["callee_parameters"]
        removed_weight = self.frees_callee * (weight + _FRAME_AND_UNWIND_WEIGHT)
        return len(self.calls) * (weight - parameter_count - 1) - removed_weight

    @property
    def folded_growth(self) -> float:
        """`growth`, less the instructions that the constant arguments of `calls` remove."""
        rows = map(self.callee.extract_call_features, self.calls)
        return self.growth - sum(row["folded_instructions"] + row["unreached_instructions"] for row in rows)


def _has_objectsize_check(function: Function) -> bool:
    """Return whether `function` has a check, as from `_FORTIFY_SOURCE`, that only works once it is inlined."""
    callees = (instruction.callee for instruction in function.instructions if instruction.opcode == "call")
    return any(callee and callee.name.startswith("llvm.objectsize") for callee in callees)


class Inline(Decision[InlineSite]):
    """Forces inlining, or else forbids it: first for all calls to a callee together, and then for each call."""

    kind = "inline"
    before = INLINER

    def __init__(self) -> None:
        self.simplified_names: set[str] = set()
        # A caller is unchanged until the inliner visits it, so these caches stay valid while they are needed.
        self.caller_features: dict[str, Features] = {}
        self.call_features: dict[str, dict[Instruction, Features]] = {}
        self.call_counts: dict[str, dict[Instruction, float]] = {}
        self.ref_indices: dict[str, dict[int, int]] = {}
        self.forced_instruction_count = 0
        self.move_counts: dict[str, int] = defaultdict(int)
        """For each function, how often forced inlining has moved one of the instructions that it now holds."""

    def sites(self, function: Function) -> Iterable[InlineSite]:
        self.simplified_names.add(function.name)
        if any(map(function.has_attribute, ("noinline", "alwaysinline"))) or function.linkage in ("weak", "linkonce"):
            return
        if not (callee := Callee(function)).calls:
            return
        options = ["force"] if _has_objectsize_check(function) else list(_COST_BY_OPTION)
        yield from (InlineSite(callee, callee.calls, function, _ALL_CALLS, option) for option in options)
        if function.has_attribute(_COST_ATTRIBUTE):
            return
        for caller, calls in sorted(callee.calls_by_caller.items(), key=lambda item: item[0].name):
            for ordinal, call in enumerate(self._sort_calls(caller, calls), 1):
                name = _format_site_name(ordinal, function.name)
                yield from (InlineSite(callee, [call], caller, name, option) for option in options)

    def _sort_calls(self, caller: Function, calls: list[Instruction]) -> list[Instruction]:
        if len(calls) == 1:
            return calls
        indices = self.ref_indices.get(caller.name, {})
        if any(call.ref not in indices for call in calls):
            indices = self.ref_indices[caller.name] = {value.ref: i for i, value in enumerate(caller.instructions)}
        return sorted(calls, key=lambda call: indices[call.ref])

    def worth_asking(self, site: InlineSite) -> bool:
        if site.name == _ALL_CALLS:
            if len(site.calls) < 2:
                return False
        elif (
            site.function.name in self.simplified_names
            or len(site.callee.calls_by_caller[site.function]) > _MAX_CALLS_PER_CALLER
        ):
            return False
        callee = site.callee.features
        size = callee["callee_instructions"]
        if callee["callee_weight"] <= callee["callee_parameters"] + 1 and size <= 5:
            return False  # The callee is no larger than a call, so LLVM already inlines it.
        if site.option == "forbid":
            return True
        is_limited = self.forced_instruction_count > _UNLIMITED_FORCED_INSTRUCTIONS
        if is_limited and self.move_counts[site.callee.function.name] > _MAX_MOVES_PER_INSTRUCTION * size:
            return False
        if site.frees_callee and len(site.calls) == 1:
            return size <= _MAX_MOVED_INSTRUCTIONS
        return size <= _MAX_COPIED_INSTRUCTIONS and size * len(site.calls) <= _MAX_GROWTH_INSTRUCTIONS

    def features(self, site: InlineSite) -> Features:
        """Compute the features of `site`. Those of a call and its caller are averaged over `site.calls`."""
        rows = [site.callee.extract_call_features(call) | self._get_caller_features(call) for call in site.calls]
        means = average_features(rows)
        callee, count, growth = site.callee.features, len(site.calls), site.growth
        folded_growth = site.folded_growth
        return {
            **(self._extract_speed_features(site, folded_growth) if self.context.needs_speed_features else {}),
            "is_force": site.option == "force",
            "calls": count,
            "other_calls": callee["callee_uses"] - count,
            "frees_callee": site.frees_callee,
            "growth": growth,
            "growth_per_call": growth / count,
            "folded_growth": folded_growth,
            "expected_saving": -folded_growth if site.option == "force" else folded_growth,
            "callee_net_weight": callee["callee_weight"] - callee["callee_parameters"],
            "callee_share": callee["callee_weight"] / max(means["caller_weight"], 1),
            **callee,
            **means,
        }

    def _extract_speed_features(self, site: InlineSite, growth: float) -> Features:
        module, rows = self.context.module, []
        for call in site.calls:
            if (caller := call.function).name not in self.call_features or call not in self.call_features[caller.name]:
                self.call_features[caller.name] = extract_call_speed_features(module, caller)
            rows.append(self.call_features[caller.name][call])
        frequencies = [row["site_frequency"] for row in rows]
        features = {
            **average_features(rows),
            **extract_callee_speed_features(site.callee.function, module),
            "max_site_frequency": max(frequencies),
            "frequency_per_growth": scale_logarithmically(sum(2**value for value in frequencies) / max(growth, 1)),
        }
        # Forbidding is the opposite of forcing, so with these signs the labels of each also teach the other.
        sign, callee = 1 if site.option == "force" else -1, site.callee.features
        return features | {
            "signed_growth": sign * math.copysign(math.log2(1 + abs(growth)), growth),
            "signed_calls": sign * math.log2(len(site.calls)),
            "signed_frequency": sign * min(max(features["relative_frequency"], -8), 4),
            "signed_callee_time": sign * features["callee_executed_instructions"],
            "signed_is_leaf": sign * (not callee["callee_calls"]),
            "signed_has_loops": sign * bool(callee["callee_loops"]),
        }

    @staticmethod
    def derive_profile_features(features: Features) -> Features:
        sign, growth = 1 if features["is_force"] else -1, features["folded_growth"]
        count_per_growth = compute_count_per_growth(features["profile_density"], growth / features["calls"])
        return {
            "signed_count_per_growth": sign * count_per_growth * (growth > 0),
            "signed_shrinks": sign * (growth <= 0),
        }

    def count_executions(self, site: InlineSite) -> Sequence[CodeCount]:
        return [CodeCount(self._get_call_count(call), _INSTRUCTIONS_PER_CALL) for call in site.calls]

    def _get_call_count(self, call: Instruction) -> float:
        if call not in self.call_counts.get((caller := call.function).name, ()):
            self.call_counts[caller.name] = {other: get_block_count(caller, other.block) for other in caller.calls}
        return self.call_counts[caller.name][call]

    def _get_caller_features(self, call: Instruction) -> Features:
        if (caller := call.function).name not in self.caller_features:
            self.caller_features[caller.name] = extract_function_features(caller, "caller")
        return self.caller_features[caller.name]

    def priority(self, site: InlineSite) -> float:
        return -site.growth if site.option == "force" else min(site.growth, 50) - 5

    def apply(self, site: InlineSite) -> None:
        target = site.function if site.name == _ALL_CALLS else site.calls[0]
        target.set_attribute(_COST_ATTRIBUTE, _COST_BY_OPTION[site.option])
        size = len(site.instructions)
        for call in site.calls if site.option == "force" else ():
            self.forced_instruction_count += size
            self.move_counts[call.function.name] += self.move_counts[site.callee.function.name] + size

    def touches(self, site: InlineSite) -> Iterable[str]:
        return {call.function.name for call in site.calls}

    def is_redundant(self, site: Site, remarks: Sequence[InlineRemark]) -> bool:
        if site.name != _ALL_CALLS:
            ordinal = _parse_call_ordinal(site.name)
            remarks = [remark for remark in remarks if remark.caller == site.function]
            remarks = remarks[ordinal - 1 : ordinal] or remarks
        return all(remark.cost is None or remark.is_inlined == (site.option == "force") for remark in remarks)
