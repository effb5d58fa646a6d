"""The kind `rotate`: moves a loop's exit test from its header to its latch."""

from collections.abc import Iterable

from heuristics.decisions.decision import LAST, Decision, LoopSite
from heuristics.features.extractors import extract_loop_features
from heuristics.llvm.ir import Function, Value
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

# Under `minsize`, LLVM copies the header of no other loop than one with this hint. The vectoriser has already run.
_FORCING_HINT = ("llvm.loop.vectorize.enable", 1)
_PASSES = "loop(loop-rotate<{}header-duplication>),instsimplify,simplifycfg<no-speculate-blocks>"


class RotateLoop(Decision[LoopSite]):
    """Rotates one loop of a `minsize` function. That saves a jump, but copies the header unless the copy folds."""

    kind = "rotate"
    before = LAST

    def is_enabled(self) -> bool:
        return self.setup.level == "-Oz" or self.setup.has_profile

    def sites(self, function: Function) -> Iterable[LoopSite]:
        loops = function.loops if function.has_attribute("minsize") else ()
        return [LoopSite(loop, _FORCING_HINT) for loop in loops if _is_rotatable(loop)]

    def worth_asking(self, site: LoopSite) -> bool:
        return _folds_in_first_iteration(site.loop)

    def features(self, site: LoopSite) -> Features:
        loop = site.loop
        header_values = [value for value in loop.header.instructions if value.opcode == "phi"]
        inside = set(loop.instructions)
        return extract_loop_features(loop) | {
            "header_instructions": len(loop.header.instructions) - len(header_values),
            "header_live_out_values": sum(not inside.issuperset(value.users) for value in header_values),
            "latch_instructions": len(loop.latches[0].instructions),
            "latch_predecessors": loop.latches[0].use_count,
        }

    def apply(self, site: LoopSite) -> None:
        site.add_hint(*site.hint)

    def get_cleanup_passes(self, function: str) -> str:
        # Without a pipeline of its own for -Oz, LLVM tests `minsize` in the pass, and the parameter overrides the hint.
        return _PASSES.format("no-" if self.setup.toolchain.has_size_pipelines else "")


def _is_rotatable(loop: Loop) -> bool:
    """Return whether the header of `loop` exits and its only latch does not, and it has no vectorisation hint."""
    return (
        len(loop.latches) == 1
        and len(loop.latches[0].successors) == 1
        and loop.header.terminator.opcode == "br"
        and not loop.block_set.issuperset(loop.header.successors)
        and not any("vectorize" in hint for hint in loop.hints)
    )


def _folds_in_first_iteration(loop: Loop) -> bool:
    """Return whether the header of `loop` computes only constants when the loop is entered."""
    folded: set[Value] = set()
    for instruction in loop.header.instructions:
        if instruction.opcode == "phi":
            if all(value.is_constant for block, value in instruction.incoming if block not in loop.block_set):
                folded.add(instruction)
            continue
        are_known = (value.is_constant or value.kind == "block" or value in folded for value in instruction.operands)
        if instruction.opcode in ("load", "store", "call") or not all(are_known):
            return False
        folded.add(instruction)
    return True
