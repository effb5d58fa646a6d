"""The kind `speculate`: executes conditional instructions unconditionally."""

from collections.abc import Iterable, Sequence

from heuristics.decisions.decision import FIRST, Decision
from heuristics.features.extractors import count_opcodes, extract_function_features
from heuristics.features.profile import CodeCount, count_blocks
from heuristics.llvm.ir import Function
from heuristics.support.schema import Features
from heuristics.transforms.speculation import InstructionCostFunction, Speculation, find_speculations, opcode_costs


class Speculate(Decision[Speculation]):
    """Hoists a conditional block's cheap instructions above its branch.

    Later passes may fold the branch, or sink the instructions again. Only branches within both limits are considered,
    so `Always(Speculate(...))` is the hand-written rule.

    Parameters
    ----------
    max_cost : int
        The maximum total cost of the hoisted instructions.
    max_left : int
        The maximum number of instructions that remain in the block, including its terminator.
    costs : callable
        Returns the cost of an instruction.
    before : str
        The stage at which the sites are queried.
    """

    kind = "speculate"

    def __init__(
        self, max_cost: int = 7, max_left: int = 5, costs: InstructionCostFunction = opcode_costs, before: str = FIRST
    ) -> None:
        self.max_cost = max_cost
        self.max_left = max_left
        self.costs = costs
        self.before = before

    def sites(self, function: Function) -> Iterable[Speculation]:
        return find_speculations(function)

    def worth_asking(self, site: Speculation) -> bool:
        return site.remaining_count <= self.max_left and self._compute_cost(site) <= self.max_cost

    def features(self, site: Speculation) -> Features:
        hoisted = set(site.hoisted)
        join_block = site.arm.successors[0]
        return {
            **count_opcodes("arm", site.arm.instructions),
            **extract_function_features(site.function, "function"),
            "hoisted_instructions": len(hoisted),
            "hoisted_cost": self._compute_cost(site),
            "hoisted_addresses": sum(instruction.opcode == "getelementptr" for instruction in hoisted),
            "hoisted_values": sum(not hoisted.issuperset(instruction.users) for instruction in hoisted),
            "left_behind": site.remaining_count,
            "is_diamond": site.is_diamond,
            "join_phis": join_block.opcode_counts["phi"],
            "join_predecessors": join_block.use_count,
            "loop_depth": sum(site.arm in loop.block_set for loop in site.function.loops),
        }

    def count_executions(self, site: Speculation) -> Sequence[CodeCount]:
        return count_blocks(site.function, [site.branch.block, site.arm])

    def priority(self, site: Speculation) -> float:
        return -site.remaining_count - self._compute_cost(site) / 10

    def apply(self, site: Speculation) -> None:
        site.apply()

    def _compute_cost(self, site: Speculation) -> int:
        return sum(map(self.costs, site.hoisted))
