"""Skips, replaces or adds a pass for one function, or changes one of its back-end attributes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from heuristics.analysis.runtime_library import may_call_runtime_for_size
from heuristics.analysis.tail_calls import tail_calls_only_leaves
from heuristics.decisions.decision import FIRST, LAST, MIDWAY
from heuristics.decisions.options.table import FunctionOption, FunctionOptionDecision, find_safe_alternatives
from heuristics.features.extractors import extract_codegen_features
from heuristics.llvm.ir import Function
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup

_TABLE_BY_STAGE = {FIRST: "simplification", MIDWAY: "late", LAST: "attributes"}
_MIN_INSTRUCTIONS, _MAX_THUNK_INSTRUCTIONS = 12, 3


class FunctionPassOption(FunctionOptionDecision):
    """The alternatives of one stage. Each edits the text of some passes, or sets an attribute."""

    def __init__(self, before: str) -> None:
        self.before = before
        self.edits: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        if function.has_attribute("presplitcoroutine"):  # Its clones would inherit the pass mask.
            return
        # If merging has replaced the body with a thunk, a replayed site must not give the thunk a frame.
        if self.before == LAST and len(function.instructions) <= _MAX_THUNK_INSTRUCTIONS:
            return
        for name, option, entry in find_safe_alternatives(_TABLE_BY_STAGE[self.before], self.setup, [function]):
            if _is_applicable(function, entry):
                yield FunctionOption(function, name, option, entry)

    def worth_asking(self, site: FunctionOption) -> bool:
        if len(site.function.instructions) < _MIN_INSTRUCTIONS:
            return False
        if site.entry.get("drops_tail_calls") and not tail_calls_only_leaves(site.function):
            return False
        features, minimums = extract_codegen_features(site.function), site.entry.get("min_features", {})
        return all(features[f"function_{name}"] >= minimum for name, minimum in minimums.items())

    def priority(self, site: FunctionOption) -> float:
        return extract_codegen_features(site.function)["function_instructions"]

    def apply(self, site: FunctionOption) -> None:
        if "attribute" in site.entry:
            site.function.set_attribute(*site.entry["attribute"])
            if "also_sets" in site.entry:
                site.function.set_attribute(site.entry["also_sets"])
        elif "removes" in site.entry:
            site.function.remove_attribute(site.entry["removes"])
        else:
            self.edits[site.function.name].append((site.entry["pattern"], site.entry.get("replacement", "")))

    def replace_pass(self, function: str, step: str) -> str:
        for pattern, replacement in self.edits[function]:
            step = re.sub(pattern, replacement, step) if step else step
        return step


class RunCleanupPass(FunctionPassOption):
    """Runs an additional pass before code generation, after merging or outlining, or at a link on any function."""

    rewrites_code = True

    def __init__(self) -> None:
        super().__init__(LAST)
        self.passes: dict[str, list[str]] = defaultdict(list)

    def is_enabled(self) -> bool:
        return self.context.include_expensive_candidates or isinstance(self.setup, LinkTimeSetup)

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        return (FunctionOption(function, *entry) for entry in find_safe_alternatives("cleanup", self.setup, [function]))

    def worth_asking(self, site: FunctionOption) -> bool:
        is_rewritten = site.function.name in self.context.rewritten_functions
        applies_to_all = isinstance(self.setup, LinkTimeSetup) and site.entry.get("all_at_link", False)
        return (is_rewritten or applies_to_all) and super().worth_asking(site)

    def apply(self, site: FunctionOption) -> None:
        self.passes[site.function.name].append(site.entry["passes"])

    def get_cleanup_passes(self, function: str) -> str:
        return ",".join(self.passes[function])


def _is_applicable(function: Function, entry: dict[str, Any]) -> bool:
    if "attribute" not in entry:
        return "removes" not in entry or function.has_attribute(entry["removes"])
    if entry.get("unless_feature") in (function.get_attribute("target-features") or "").split(","):
        return False
    if entry.get("prefers_calls") and may_call_runtime_for_size(function):
        return False
    name, value = entry["attribute"]
    old_value = function.get_attribute(name) or ("" if function.has_attribute(name) else None)
    # Inline assembly may use a register that the attribute reserves.
    return old_value != value and entry.get("replaces", old_value) == old_value and not function.has_inline_assembly
