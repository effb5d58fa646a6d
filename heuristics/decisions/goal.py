"""The kind `goal`: under a profile, optimises one function as -Oz, -Os or -O2 would, whatever the file's level."""

from collections.abc import Iterable
from enum import IntEnum

from heuristics.analysis.hardening import find_hardening
from heuristics.analysis.runtime_library import may_call_runtime_for_size
from heuristics.decisions.decision import FIRST, MIDWAY, Decision, encode_option
from heuristics.decisions.options.table import FunctionOption
from heuristics.features.extractors import extract_codegen_features
from heuristics.llvm.binding.profile_metadata import get_entry_count
from heuristics.llvm.ir import Function
from heuristics.support.schema import Features


class Goal(IntEnum):
    """What a function is optimised for. The value is its number of `_SIZE_ATTRIBUTES`."""

    SPEED = 0
    SIZE = 1
    MINIMUM = 2


_SIZE_ATTRIBUTES = ("optsize", "minsize")
_STOCK_GOAL_ATTRIBUTE = "heuristics-stock-goal"
"""On a function whose goal was changed, the goal that it had. It is removed once the optimiser has finished."""
_OUTLINER_TARGETS = ("aarch64", "thumb", "arm", "riscv32", "riscv64")
# Outlined functions do not inherit these.
_WEAKENED_BY_OUTLINING = frozenset(("speculation-barriers", "straight-line-speculation", "register-zeroing"))
# Most passes obey the attributes. These are the other differences between the levels' pipelines.
_ROTATE_LOOPS, _VECTORISE_LOOPS = (
    ("<no-header-duplication", "<header-duplication"),
    (";vectorize-forced-only", ";no-vectorize-forced-only"),
)
_MAX_DENSITY = 8
_MAX_ABSORBED_INSTRUCTIONS = 100  # In a larger callee, the goal matters more than the call and the frame.
_SPEED_PASSES = "libcalls-shrinkwrap,pgo-memop-opt"


def _get_option_goal(site: FunctionOption) -> Goal:
    return Goal[site.option.upper()]


def get_goal(function: Function) -> Goal:
    return Goal.MINIMUM if function.has_attribute("minsize") else Goal(function.has_attribute("optsize"))


def needs_own_goal(callee: Function, caller: Function, *, is_cold: bool) -> bool:
    """Return whether `callee` would lose more under the goal of `caller` than a call costs, which `is_cold` or not."""
    goal, caller_goal = get_goal(callee), get_goal(caller)
    is_large = len(callee.instructions) > _MAX_ABSORBED_INSTRUCTIONS
    if goal < caller_goal:
        return bool(callee.loops) and (is_cold or is_large)
    return goal > caller_goal and is_cold and is_large


def _set_goal(function: Function, goal: Goal) -> None:
    for index, name in enumerate(_SIZE_ATTRIBUTES):
        (function.set_attribute if index < goal else function.remove_attribute)(name)


class OptimisationGoal(Decision[FunctionOption]):
    """Chooses each function's goal. It runs again after the inliner, which can move a hot loop into a cold caller."""

    kind = "goal"

    def __init__(self, before: str = FIRST) -> None:
        self.before = before
        self.changed_goals: dict[str, Goal] = {}

    def is_enabled(self) -> bool:
        return bool(self.context.profile_summary)

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        # The clones of a coroutine would inherit the pass mask.
        if function.has_attribute("presplitcoroutine") or self._has_source_goal(function):
            return []
        name = "goal" if self.before == FIRST else "goal after inlining"
        return [
            FunctionOption(function, name, goal.name.lower(), {})
            for goal in reversed(Goal)
            if goal != get_goal(function)
        ]

    def _has_source_goal(self, function: Function) -> bool:
        """Return whether an attribute in the source overrides the profile: `minsize`, or `hot` where it never ran."""
        if function.has_attribute(_STOCK_GOAL_ATTRIBUTE):
            return False
        if function.has_attribute("minsize"):
            return self.setup.level != "-Oz"
        return self.before == FIRST and function.has_attribute("hot") and get_entry_count(function) == 0

    def get_later_options(self, site: FunctionOption) -> Iterable[FunctionOption]:
        return [other for other in self.sites(site.function) if _get_option_goal(other) < _get_option_goal(site)]

    def features(self, site: FunctionOption) -> Features:
        return {
            **extract_codegen_features(site.function),
            **encode_option(self.kind, site.option),
            "is_after_inlining": self.before == MIDWAY,
        }

    @staticmethod
    def derive_profile_features(features: Features) -> Features:
        """Return differences between the two goals, so that a linear classifier ranks all three consistently."""
        derived: Features = {}
        density = min(max(features["profile_density"], -_MAX_DENSITY), _MAX_DENSITY)
        loop_share = features["function_instructions_in_loops"] / max(features["function_instructions"], 1)
        for goal in (Goal.MINIMUM, Goal.SPEED):
            name = goal.name.lower()
            change = features.get(f"option_goal_{name}", 0) - (features["current_goal"] == goal)
            derived |= {f"{name}_change": change, f"{name}_change_density": change * density}
            derived[f"{name}_change_loop_share"] = change * min(loop_share, 1)
        return derived

    def priority(self, site: FunctionOption) -> float:
        return len(site.function.instructions)

    def apply(self, site: FunctionOption) -> None:
        function = site.function
        if not function.has_attribute(_STOCK_GOAL_ATTRIBUTE):
            function.set_attribute(_STOCK_GOAL_ATTRIBUTE, get_goal(function).name)
        if _get_option_goal(site) == Goal.MINIMUM and self._must_not_outline(function):
            function.set_attribute("nooutline")
        _set_goal(function, _get_option_goal(site))

    def _must_not_outline(self, function: Function) -> bool:
        """Return whether the machine outliner, which `minsize` enables, could move or weaken `function`."""
        return self.setup.target in _OUTLINER_TARGETS and (
            function.name in self.context.unshareable_functions
            or not _WEAKENED_BY_OUTLINING.isdisjoint(find_hardening(function, self.setup))
        )

    def list_varied_functions(self) -> Iterable[str]:
        self.changed_goals = {function.name: get_goal(function) for function in self._list_changed_functions()}
        return self.changed_goals

    def _list_changed_functions(self) -> list[Function]:
        functions = self.context.module.get_defined_functions()
        return [function for function in functions if function.has_attribute(_STOCK_GOAL_ATTRIBUTE)]

    def replace_pass(self, function: str, step: str) -> str:
        goal = self.changed_goals[function]
        for minimum_text, other_text in (_ROTATE_LOOPS, _VECTORISE_LOOPS):
            if goal == Goal.MINIMUM:
                step = step.replace(other_text, minimum_text)
            elif self.setup.level == "-Oz":  # At other levels, only the user's flags turn these off.
                step = step.replace(minimum_text, other_text)
        lacks_speed_passes = goal == Goal.SPEED and self.before == FIRST and self.setup.optimises_for_size
        return f"{_SPEED_PASSES},{step}" if lacks_speed_passes and step == "tailcallelim" else step

    def finish_passes(self) -> None:
        if self.before != MIDWAY:
            return
        may_lack_runtime = self.setup.is_bare_metal or self.setup.job.has_flag("-ffreestanding")
        for function in self._list_changed_functions():
            stock_goal = Goal[function.get_attribute(_STOCK_GOAL_ATTRIBUTE) or ""]
            function.remove_attribute(_STOCK_GOAL_ATTRIBUTE)
            if (
                may_lack_runtime
                and get_goal(function) > stock_goal
                and may_call_runtime_for_size(function, self.setup.target)
            ):
                _set_goal(function, stock_goal)
