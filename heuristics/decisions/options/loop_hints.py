"""Attaches a vectorisation or alignment hint to an innermost loop."""

from collections.abc import Iterable

from heuristics.decisions.decision import Decision, LoopSite, encode_option
from heuristics.decisions.options.table import Alternative, find_safe_alternatives, get_alternatives
from heuristics.features.extractors import extract_loop_features
from heuristics.llvm.ir import Function
from heuristics.support.schema import Features

_PRAGMA_HINTS = ("llvm.loop.vectorize", "llvm.loop.interleave", "llvm.loop.align")


class LoopHintOption(Decision[LoopSite]):
    kind = "passes"
    before = "loop-vectorize"

    def is_enabled(self) -> bool:
        return self.setup.has_profile or bool(get_alternatives("loops", self.setup))

    def sites(self, function: Function) -> Iterable[LoopSite]:
        for loop in function.loops:
            if loop.inner_loops or any(hint.startswith(_PRAGMA_HINTS) for hint in loop.hints):
                continue
            # With a width above 1, LLVM may reassociate floating-point arithmetic, which changes results.
            has_floats = any(value.type_kind in ("float", "vector") for value in loop.instructions)
            for name, option, entry in find_safe_alternatives("loops", self.setup, [function]):
                if not (entry.get("reassociates") and has_floats):
                    yield LoopSite(loop, tuple(entry["hint"]), option, prefix=f"{name} of ")

    def worth_asking(self, site: LoopSite) -> bool:
        _, _, entry = self._find_alternative(site)
        return not entry.get("needs_vectoriser") or bool(site.loop.induction_variables and not site.loop.calls)

    def features(self, site: LoopSite) -> Features:
        name, option, _ = self._find_alternative(site)
        return extract_loop_features(site.loop) | encode_option(name, option)

    def priority(self, site: LoopSite) -> float:
        return site.loop.depth

    def apply(self, site: LoopSite) -> None:
        site.add_hint(*site.hint)

    def _find_alternative(self, site: LoopSite) -> Alternative:
        alternatives = get_alternatives("loops", self.setup, is_for_size=False)
        return next(item for item in alternatives if tuple(item[2]["hint"]) == site.hint)
