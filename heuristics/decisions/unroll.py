"""The kind `unroll`: forces or disables the unrolling of a loop."""

import math
from collections.abc import Iterable

from heuristics.analysis.dataflow import is_alloca
from heuristics.analysis.folding.estimate import FoldEstimate, estimate_full_unroll
from heuristics.decisions.decision import CHAIN_POSITION_FEATURE, Decision, LoopSite
from heuristics.features.extractors import extract_loop_features
from heuristics.features.profile import compute_count_per_growth
from heuristics.features.speed import extract_frequency_features, extract_loop_speed_features
from heuristics.llvm.ir import Function
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features
from heuristics.transforms.loop_copying import COUNT_HINT, DISABLE_HINT, KEEP_EXITS_HINT, PEEL_HINT, copy_marked_loops

# LLVM does not limit forced unrolling, which can then take minutes.
_MAX_UNROLLED_INSTRUCTIONS = 600
_MAX_PARTIALLY_UNROLLED_INSTRUCTIONS, _MAX_LATE_UNROLLED_INSTRUCTIONS, _MAX_COPIED_INSTRUCTIONS = 48, 128, 48
_MAX_INSTRUCTIONS_BEFORE_FOLDING = 5000
_UNROLL_FACTORS = (2, 4, 8)
_FULL_HINT, _NEVER_HINT = ("llvm.loop.unroll.full",), (DISABLE_HINT,)
_LATE_PREFIX = "remaining "


class Unroll(Decision[LoopSite]):
    """One chain per loop: unroll fully, never unroll, and at -Oz, unroll by 2, 4 or 8."""

    kind = "unroll"
    before = "loop-unroll-full"

    def sites(self, function: Function) -> Iterable[LoopSite]:
        for loop in filter(_has_no_unroll_hint, function.loops):
            yield from self.list_options(loop)

    def list_options(self, loop: Loop) -> list[LoopSite]:
        partial_sites = _list_partial_unroll_sites(loop) if self.setup.optimises_for_size else []
        return [*_list_full_unroll_sites(loop), LoopSite(loop, _NEVER_HINT, "never"), *partial_sites]

    def get_later_options(self, site: LoopSite) -> Iterable[LoopSite]:
        return self.list_options(site.loop)[self._get_chain_position(site) + 1 :]

    def _get_chain_position(self, site: LoopSite) -> int:
        return next(
            (index for index, other in enumerate(self.list_options(site.loop)) if other.option == site.option), 0
        )

    def worth_asking(self, site: LoopSite) -> bool:
        if site.option == "full":
            return True
        if site.option == "never":  # This pass unrolls only loops with a known trip count.
            return site.loop.backedge_taken_count is not None
        is_small = site.copies * len(site.loop.instructions) <= _MAX_PARTIALLY_UNROLLED_INSTRUCTIONS
        return is_small and self.setup.level == "-Oz"  # At -Os, `UnrollLate` offers these factors.

    def features(self, site: LoopSite) -> Features:
        loop = site.loop
        estimate = estimate_full_unroll(loop) or FoldEstimate()
        is_estimated = site.option == "full" and estimate.size_before
        bases = [gep.operands[0] for gep in loop.instructions if gep.opcode == "getelementptr"]
        features = extract_loop_features(loop) | {
            "is_full": site.option == "full",
            "is_never": site.option == "never",
            "copies": site.copies,
            "unrolled_instructions": estimate.size_after if is_estimated else site.copies * len(loop.instructions),
            **estimate.features,
            "indexes_into_stack": sum(map(is_alloca, bases)),
            "indexes_into_globals": sum(base.is_constant for base in bases),
        }
        if not self.context.needs_speed_features:
            return features
        features |= extract_loop_speed_features(loop)
        is_partial, trip_count = site.hint[0] == COUNT_HINT, features["loop_constant_trip_count"]
        return features | {
            **extract_frequency_features(self.context.module, loop.function, loop.header),
            CHAIN_POSITION_FEATURE: self._get_chain_position(site),
            "is_late": site.name.startswith(_LATE_PREFIX),
            "is_peel": site.hint[0] == PEEL_HINT,
            "keeps_exits": site.hint[0] == KEEP_EXITS_HINT
            or (is_partial and not features["loop_has_computable_trips"]),
            "needs_remainder": is_partial and features["loop_has_computable_trips"] and math.isnan(trip_count),
        }

    @staticmethod
    def derive_profile_features(features: Features) -> Features:
        growth = features["unrolled_instructions"] - features["loop_instructions"] * (not features["is_never"])
        return {"count_per_growth": compute_count_per_growth(features["profile_relative_count"], growth)}

    def priority(self, site: LoopSite) -> float:
        return (1 if site.option.startswith("x") else 100) / (max(site.copies, 1) * len(site.loop.instructions))

    def apply(self, site: LoopSite) -> None:
        site.add_hint(*site.hint)


class UnrollLate(Unroll):
    """Except at -Oz, a second chain per loop that remains after all inlining.

    It can be left rolled. An innermost loop can also be unrolled by a factor, with a remainder or with an exit test in
    each copy, or unrolled fully, or peeled.

    An earlier factor would prevent LLVM from unrolling the loop fully once inlining makes its trip count constant.
    """

    before = "loop-unroll"

    def __init__(self) -> None:
        self.marked_function_names: set[str] = set()

    @property
    def _unrolls_outer_loops(self) -> bool:
        """Whether LLVM's tuning for the target unrolls loops that contain loops, as it does for Cortex-M."""
        return self.setup.target == "thumb"

    def is_enabled(self) -> bool:
        return self.setup.level != "-Oz"

    def list_options(self, loop: Loop) -> list[LoopSite]:
        partial_sites = _list_partial_unroll_sites(loop, _LATE_PREFIX)
        sites = [LoopSite(loop, _NEVER_HINT, "never", prefix=_LATE_PREFIX), *partial_sites]
        sites += [] if loop.inner_loops else _list_full_unroll_sites(loop, _LATE_PREFIX)
        if loop.max_trip_count is None and partial_sites:
            factors = [site.copies for site in partial_sites[:2]]
            sites += [LoopSite(loop, (KEEP_EXITS_HINT, n), f"x{n}-exits", n, _LATE_PREFIX) for n in factors]
            sites += (
                []
                if self.is_optimised_for_size(loop.function)
                else [LoopSite(loop, (PEEL_HINT,), "peel", 2, _LATE_PREFIX)]
            )
        return sites

    def worth_asking(self, site: LoopSite) -> bool:
        size = site.copies * len(site.loop.instructions)
        if site.hint[0] == KEEP_EXITS_HINT:  # Without a computable trip count, a plain factor keeps the exits too.
            return size <= _MAX_COPIED_INSTRUCTIONS and bool(
                extract_loop_features(site.loop)["loop_has_computable_trips"]
            )
        if site.option == "never":  # LLVM unrolls no loop at this point under -Os.
            is_unrolled = self._unrolls_outer_loops or not site.loop.inner_loops
            return is_unrolled and not self.is_optimised_for_size(site.function)
        return size <= (_MAX_COPIED_INSTRUCTIONS if site.option == "peel" else _MAX_LATE_UNROLLED_INSTRUCTIONS)

    def apply(self, site: LoopSite) -> None:
        super().apply(site)
        # Otherwise LLVM spends the instructions that a smaller inner loop saves on copies of the loop around it.
        for outer in filter(_has_no_unroll_hint, site.function.loops if self._unrolls_outer_loops else ()):
            if site.header in outer.block_set:
                outer.add_hint(DISABLE_HINT)
        if site.hint[0] in (KEEP_EXITS_HINT, PEEL_HINT):
            site.add_hint(DISABLE_HINT)
            self.marked_function_names.add(site.function.name)

    def finish_passes(self) -> None:
        for function in filter(None, map(self.context.module.get_function, sorted(self.marked_function_names))):
            copy_marked_loops(self.context.module, function)


class UnrollWhatFolds(Unroll):
    """Unrolls a loop fully if enough of it is estimated to fold.

    Only loops within both limits are considered, so `Always(UnrollWhatFolds(...))` is the hand-written rule.

    Parameters
    ----------
    least_removed : float
        The minimum percentage of the unrolled instructions that must fold.
    most_instructions : int
        The maximum number of instructions that may remain.
    """

    def __init__(self, least_removed: float = 50, most_instructions: int = 100) -> None:
        self.least_removed = least_removed
        self.most_instructions = most_instructions

    def list_options(self, loop: Loop) -> list[LoopSite]:
        return [] if loop.max_trip_count is None else [LoopSite(loop, _FULL_HINT, "full", loop.max_trip_count)]

    def worth_asking(self, site: LoopSite) -> bool:
        return self._estimate_loop_nest(site.loop) is not None

    def _estimate_loop_nest(self, loop: Loop) -> FoldEstimate | None:
        """Return the sizes of `loop` if it is within the limits. Inner loops within them are unrolled in every copy."""
        if not (estimate := estimate_full_unroll(loop)) or estimate.percent_removed < self.least_removed:
            return None
        before, after = estimate.size_before, estimate.size_after
        for inner in loop.inner_loops:
            if inner.depth == loop.depth + 1 and (nested := self._estimate_loop_nest(inner)):
                before += (loop.max_trip_count or 0) * max(nested.size_before - len(inner.instructions), 0)
                after += (loop.max_trip_count or 0) * max(nested.size_after - len(inner.instructions), 0)
        is_within_limits = after <= self.most_instructions and before <= _MAX_INSTRUCTIONS_BEFORE_FOLDING
        return FoldEstimate(before, after) if is_within_limits else None


def _list_full_unroll_sites(loop: Loop, prefix: str = "") -> list[LoopSite]:
    trip_count = loop.max_trip_count
    if trip_count is None or trip_count * len(loop.instructions) > _MAX_UNROLLED_INSTRUCTIONS:
        return []
    return [LoopSite(loop, _FULL_HINT, "full", trip_count, prefix)]


def _list_partial_unroll_sites(loop: Loop, prefix: str = "") -> list[LoopSite]:
    max_factor = _MAX_UNROLLED_INSTRUCTIONS // len(loop.instructions) if not loop.inner_loops else 0
    max_factor = min(max_factor, loop.max_trip_count - 1) if loop.max_trip_count else max_factor
    factors = (factor for factor in _UNROLL_FACTORS if factor <= max_factor)
    return [LoopSite(loop, (COUNT_HINT, factor), f"x{factor}", factor, prefix) for factor in factors]


def _has_no_unroll_hint(loop: Loop) -> bool:
    """Return whether `loop` has no hint from a pragma, or from a decision in a callee that was inlined."""
    return not any(hint.startswith(("llvm.loop.unroll", "llvm.loop.vectorize")) for hint in loop.hints)
