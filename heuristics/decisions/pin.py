"""The kind `pin`: passes one pointer parameter of a function with local linkage in a callee-saved register."""

from collections.abc import Iterable
from functools import cached_property

from heuristics.analysis.parameter_pinning import COSTS_BY_TARGET, PinningPlan
from heuristics.analysis.tail_calls import may_be_in_tail_call_chain
from heuristics.decisions.decision import LAST, Decision
from heuristics.decisions.options.calling_convention import has_private_convention
from heuristics.decisions.options.table import FunctionOption
from heuristics.features.extractors import extract_codegen_features
from heuristics.llvm.binding.calls import is_must_tail
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pinned_parameters import list_pinnable_indexes, pin_parameter
from heuristics.llvm.ir import Function
from heuristics.support.schema import Features


def _get_index(site: FunctionOption) -> int:
    """Return the index of the parameter of `site`, whose option is its ordinal."""
    return int(site.option) - 1


class Pin(Decision[FunctionOption]):
    """Keeps a pointer that functions forward, such as `this`, in one register, so that none copies or saves it."""

    kind, before = "pin", LAST
    rewrites_code = False

    def __init__(self) -> None:
        self.pinned_indexes: dict[Function, int] = {}

    def is_enabled(self) -> bool:
        return self.setup.target in COSTS_BY_TARGET and (self.setup.optimises_for_size or self.setup.has_profile)

    @cached_property
    def _candidates(self) -> dict[Function, list[int]]:
        functions = self.context.module.get_analysis(Module.get_defined_functions)
        pairs = ((f, self._list_indexes(f)) for f in functions)
        return {function: indexes for function, indexes in pairs if indexes and not may_be_in_tail_call_chain(function)}

    @cached_property
    def _plan(self) -> PinningPlan:
        functions = self.context.module.get_analysis(Module.get_defined_functions)
        return PinningPlan(functions, self._candidates, COSTS_BY_TARGET[self.setup.target])

    def _list_indexes(self, function: Function) -> list[int]:
        if not has_private_convention(function, self.context.module):
            return []
        if any(map(is_must_tail, (*function.users, *function.calls))):
            return []
        return list_pinnable_indexes(function)

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        yield from (FunctionOption(function, "parameter", str(index + 1), {}) for index in self._list_indexes(function))
        # A replay needs no plan. Later estimates assume the answer that was given.
        if "_plan" in vars(self) and function in self._candidates:
            self._plan.set_index(function, self.pinned_indexes.get(function))

    def worth_asking(self, site: FunctionOption) -> bool:
        if site.function not in self._candidates:
            return False
        saving, index = self._plan.find_best_index(site.function)
        return index == _get_index(site) and saving > 0

    def features(self, site: FunctionOption) -> Features:
        features = extract_codegen_features(site.function)
        if site.function not in self._candidates:
            return features
        value, plan = site.function.parameters[_get_index(site)], self._plan
        counts = plan.count_pinned_arguments(site.function)
        pinned_callers = [call for call in site.function.users if call.function in plan.indexes]
        forwarding_count = sum(
            call.arguments[_get_index(site)] == call.function.parameters[plan.indexes[call.function]]
            for call in pinned_callers
        )
        return features | {
            "estimated_saving": plan.estimate_saving(site.function, _get_index(site)),
            "pinned_forwarding_calls": counts[value],
            "pinned_other_calls": counts.total() - counts[value],
            "pinned_forwarding_callers": forwarding_count,
            "pinned_other_callers": len(pinned_callers) - forwarding_count,
            "other_pointer_uses": value.use_count - counts[value],
        }

    def priority(self, site: FunctionOption) -> float:
        is_planned = site.function in self._candidates
        return self._plan.estimate_saving(site.function, _get_index(site)) if is_planned else 0

    def apply(self, site: FunctionOption) -> None:
        pin_parameter(site.function, _get_index(site))
        self.pinned_indexes[site.function] = _get_index(site)

    def touches(self, site: FunctionOption) -> Iterable[str]:
        return {site.function.name, *(call.function.name for call in site.function.users)}
