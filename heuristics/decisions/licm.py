"""The kind `licm`: disables loop-invariant code motion for a loop, or reverses it for some of its values."""

from collections.abc import Iterable

from heuristics.analysis.hoisted_values import HoistedGroup, find_hoisted_groups
from heuristics.decisions.decision import LAST, Decision, DecisionContext, LoopSite, encode_option
from heuristics.features.extractors import count_opcodes, extract_loop_features
from heuristics.features.sinking import extract_sinking_features
from heuristics.features.speed import extract_frequency_features, extract_loop_speed_features
from heuristics.llvm.ir import Function
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features
from heuristics.transforms.sinking import CLEANUP_PASSES, sink_value

_DISABLE_HINT = "llvm.licm.disable"


class SkipLicm(Decision[LoopSite]):
    """Keeps invariant code inside its loop. Hoisting lengthens live ranges, which can cost spills."""

    kind = "licm"
    before = "licm"

    def sites(self, function: Function) -> Iterable[LoopSite]:
        loops = (loop for loop in function.loops if loop.invariants and _DISABLE_HINT not in loop.hints)
        return (LoopSite(loop, (_DISABLE_HINT,)) for loop in loops)

    def features(self, site: LoopSite) -> Features:
        loop = site.loop
        body, invariants = set(loop.instructions), set(loop.invariants)
        operands = {operand for instruction in loop.instructions for operand in instruction.operands}
        addresses = [instruction for instruction in invariants if instruction.opcode == "getelementptr"]
        return {
            **extract_loop_features(loop),
            **(_extract_speed_features(self.context, loop) if self.context.needs_speed_features else {}),
            **count_opcodes("invariant", loop.invariants),
            "live_in": sum(operand.kind in ("instruction", "argument") for operand in operands - body),
            "hoisted_values": sum(not invariants.issuperset(instruction.users) for instruction in invariants),
            "constant_offsets": sum(all(index.is_constant for index in gep.operands[1:]) for gep in addresses),
            "invariants_in_header": len(invariants.intersection(loop.header.instructions)),
        }

    def priority(self, site: LoopSite) -> float:
        # Values that are live across a call compete for the few callee-saved registers.
        return len(site.loop.invariants) * (2 if site.loop.calls else 1)

    def apply(self, site: LoopSite) -> None:
        site.add_hint(*site.hint)


class SinkSite(LoopSite):
    """A site of `licm` with the option `sink`: values that a loop uses, and could recompute from the same inputs.

    Parameters
    ----------
    group : HoistedGroup
        The loop and the values.
    number : int
        The ordinal of `group` in its function, which identifies the site.
    """

    def __init__(self, group: HoistedGroup, number: int) -> None:
        super().__init__(group.loop, (_DISABLE_HINT,), "sink", prefix=f"invariant {number} of ")
        self.group = group


class SinkInvariants(Decision[SinkSite]):
    """Moves hoisted values back to their uses, after the last LICM of the optimiser, which ignores registers."""

    kind = "licm"
    before = LAST

    def is_enabled(self) -> bool:
        return self.context.needs_speed_features

    def sites(self, function: Function) -> Iterable[SinkSite]:
        # Users come before their inputs, so that an input that sinks too follows the copies.
        return reversed([SinkSite(group, number) for number, group in enumerate(find_hoisted_groups(function), 1)])

    def features(self, site: SinkSite) -> Features:
        return {
            **extract_loop_features(site.loop),
            **_extract_speed_features(self.context, site.loop),
            **extract_sinking_features(site.group),
            **encode_option("invariant", site.option),
        }

    def priority(self, site: SinkSite) -> float:
        return len(site.group.values) - len(site.group.extended_inputs)

    def apply(self, site: SinkSite) -> None:
        for value in reversed(site.group.values):
            sink_value(value)

    def get_cleanup_passes(self, function: str) -> str:
        return CLEANUP_PASSES


def _extract_speed_features(context: DecisionContext, loop: Loop) -> Features:
    return extract_loop_speed_features(loop) | extract_frequency_features(context.module, loop.function, loop.header)
