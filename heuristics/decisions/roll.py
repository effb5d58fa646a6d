"""The kind `roll`: replaces repeated straight-line code with a loop."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heuristics.analysis.runtime_library import may_call_runtime_to_multiply
from heuristics.decisions.decision import MIDWAY, Decision
from heuristics.features.extractors import count_opcodes
from heuristics.features.profile import CodeCount, get_block_count
from heuristics.llvm.ir import Function, Instruction
from heuristics.support.schema import Features
from heuristics.transforms.costs import get_instruction_bytes
from heuristics.transforms.rolling.emitter import roll_loops
from heuristics.transforms.rolling.plan import LoopPlan
from heuristics.transforms.rolling.search import count_variable_operands, find_repetitions

# The estimated machine instructions of a loop, and of each variable operand.
_LOOP_COST, _CALLING_LOOP_COST, _RECURRENCE_COST, _INDUCTION_COST, _TABLE_COST = 4, 6, 0.5, 1.5, 3
_RELOCATION_BYTES = 24


class RollSite(NamedTuple):
    """A site of `roll`: consecutive copies of some instructions, which differ only in constants and in their inputs."""

    function: Function
    """The function that a yes changes."""
    name: str
    """Identifies the copies within `function`."""
    plan: LoopPlan
    """The loop that replaces them."""

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions of all copies."""
        return self.plan.instructions

    @property
    def location(self) -> str:
        """The source location of the first instruction as `file:line`, or "" without debug information."""
        return self.instructions[0].location


class Roll(Decision[RollSite]):
    """Keeps one copy, and computes the constants that differ from the loop's index or loads them from a table."""

    kind = "roll"
    before = MIDWAY

    def is_enabled(self) -> bool:
        return self.setup.level == "-Oz"

    def sites(self, function: Function) -> Iterator[RollSite]:
        self.accepted: list[LoopPlan] = []
        plans = [plan for block in function.blocks for plan in find_repetitions(block)]
        sites = (RollSite(function, f"repetition {number}", plan) for number, plan in enumerate(plans, 1))
        yield from filter(self._may_roll, sites)
        roll_loops(self.accepted)  # Until now, the features have needed the original instructions.

    def _may_roll(self, site: RollSite) -> bool:
        """Return whether the loop needs no table, relocation or runtime routine that the program may lack."""
        function, setup = site.function, self.setup
        operands = count_variable_operands(site.plan, function.data_layout.pointer_bits)
        # Code that runs while flash is unreadable relies on -fno-jump-tables, which forbids LLVM's lookup tables too.
        if operands.table_count and function.get_attribute("no-jump-tables") == "true":
            return False
        is_freestanding = setup.is_bare_metal or function.has_attribute("no-builtins")
        has_dynamic_loader = setup.relocation == "pic" and not is_freestanding
        if operands.address_count and setup.relocation != "static" and not has_dynamic_loader:
            return False
        return not any(may_call_runtime_to_multiply(function, setup, *factor) for factor in operands.factors)

    def apply(self, site: RollSite) -> None:
        self.accepted.append(site.plan)

    def worth_asking(self, site: RollSite) -> bool:
        return self.priority(site) > 0

    def priority(self, site: RollSite) -> float:
        return self.features(site)["estimated_saving"]

    def count_executions(self, site: RollSite) -> Sequence[CodeCount]:
        return [CodeCount(get_block_count(site.function, site.instructions[0].block), len(site.instructions))]

    def features(self, site: RollSite) -> Features:
        iterations = site.plan.iterations
        body = count_opcodes("loop", [step.instruction for step in iterations[0]])
        operands = count_variable_operands(site.plan, site.function.data_layout.pointer_bits)
        overhead = (
            (_CALLING_LOOP_COST if body["loop_calls"] else _LOOP_COST)
            + _RECURRENCE_COST * operands.recurrence_count
            + _INDUCTION_COST * operands.induction_count
            + _TABLE_COST * operands.table_count
        )
        saved_bytes = ((len(iterations) - 1) * body["loop_weight"] - overhead) * get_instruction_bytes(self.setup)
        # No size counts dynamic relocations, but the user's file has them.
        relocation_bytes = _RELOCATION_BYTES * operands.address_count * (self.setup.relocation != "static")
        return body | {
            "estimated_saving": saved_bytes - operands.table_bytes - relocation_bytes,
            "loop_trip_count": len(iterations),
            "loop_carried_values": operands.recurrence_count,
            "loop_counters": operands.induction_count,
            "loop_tables": operands.table_count,
            "table_bytes": operands.table_bytes,
            "function_instructions": len(site.function.instructions),
        }
