"""Python callbacks from inside LLVM's pass pipeline.

The stock pass `annotation-remarks` reports every `!annotation` tag in a function to the diagnostic handler,
synchronously. With a tag that identifies the function, each instance of that pass is a hook. A hook may change
only attributes and metadata, since LLVM caches analyses of the function.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from heuristics.llvm.binding import metadata
from heuristics.llvm.binding.capi import api, collect_refs
from heuristics.llvm.binding.enumerations import OPCODES
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pipeline import FunctionSegment
from heuristics.llvm.ir import Function

Hook = Callable[[Function], None]
PipelineStep = str | Hook

_HOOK_PASS = "annotation-remarks"
_TAG_IDS = itertools.count()
_TAG_PREFIX = "heuristics."
_HOOK_REMARK = re.compile(r" instructions with heuristics\.(\d+)$")
_INLINE_REMARK = re.compile(
    r"'(.*)' (inlined|not inlined|is not inlined) into '(.*?)'(?:.*?cost=(-?\d+), threshold=(-?\d+))?"
)


class InlineRemark(NamedTuple):
    """The inliner's decision for one call. `cost` and `threshold` are None if the decision was mandatory."""

    caller: str
    callee: str
    is_inlined: bool
    cost: int | None
    threshold: int | None


def run_with_hooks(
    module: Module,
    segment: FunctionSegment,
    steps: Sequence[PipelineStep],
    functions: Sequence[Function],
    remarks: list[InlineRemark] | None = None,
) -> None:
    """Run `segment` on `module` with `steps` as its function passes.

    The hooks among `steps` are called in order each time the pipeline visits one of `functions`. The inliner's
    decisions are appended to `remarks`, if it is given.
    """
    hooks = [step for step in steps if not isinstance(step, str)]
    dispatcher = _HookDispatcher(module, hooks, functions) if hooks and functions else None
    passes = [step if isinstance(step, str) else _HOOK_PASS for step in steps if dispatcher or isinstance(step, str)]
    if dispatcher:
        passes.insert(0, _HOOK_PASS)

    def on_remark(text: str) -> None:
        if _TAG_PREFIX in text and (match := _HOOK_REMARK.search(text)):
            if dispatcher:
                dispatcher.dispatch_hook(int(match[1]))
        elif remarks is not None and (match := _INLINE_REMARK.search(text)):
            cost, threshold = (None, None) if match[4] is None else (int(match[4]), int(match[5]))
            remarks.append(InlineRemark(match[3], match[1], match[2] == "inlined", cost, threshold))

    module.on_remark = on_remark if dispatcher or remarks is not None else None
    try:
        module.run_passes(segment.head + ",".join(passes) + segment.tail)
    finally:
        module.on_remark = None
    if dispatcher:
        dispatcher.remove_tags()


class _HookDispatcher:
    """Tracks each function's position among the hooks, since a remark does not identify the pass that emitted it.

    Between visits only a function's returns are tagged, as those are never copied into a caller. During a visit
    every terminator is tagged, so that no pass can delete the last tag.
    """

    def __init__(self, module: Module, hooks: list[Hook], functions: Sequence[Function]) -> None:
        self.module = module
        self.hooks = hooks
        self.annotation_kind_id = metadata.get_kind_id(module.context, "annotation")
        # Functions are identified by name, since a pass that changes a function's parameters replaces the function.
        self.function_name_by_tag: dict[int, str] = {}
        self.next_step_by_tag: dict[int, int] = {}
        for function in functions:
            self._tag_for_next_visit(function)

    def dispatch_hook(self, tag_id: int) -> None:
        function = tag_id in self.function_name_by_tag and self.module.get_function(self.function_name_by_tag[tag_id])
        if not function:
            return
        step_index = self.next_step_by_tag.get(tag_id, 0)
        if step_index:
            # Any other function in `next_step_by_tag` never returns, and one of its tags was inlined into this one.
            self.next_step_by_tag.clear()
            self.hooks[step_index - 1](function)
        else:
            self._set_tags(_get_terminators(function.ref), tag_id)
        if step_index < len(self.hooks):
            self.next_step_by_tag[tag_id] = step_index + 1
        else:  # Passes have copied this tag to other instructions, which may be inlined, so it cannot be reused.
            del self.function_name_by_tag[tag_id]
            self._tag_for_next_visit(function)

    def _tag_for_next_visit(self, function: Function) -> None:
        tag_id = next(_TAG_IDS)
        self.function_name_by_tag[tag_id] = function.name
        terminators = _get_terminators(function.ref)
        self._set_tags(terminators, None)
        returns = [ref for ref in terminators if OPCODES[api.GetInstructionOpcode(ref)] == "ret"]
        self._set_tags(returns or terminators, tag_id)

    def _set_tags(self, instructions: list[int], tag_id: int | None) -> None:
        node = None if tag_id is None else metadata.create_node(self.module.context, f"{_TAG_PREFIX}{tag_id}")
        for ref in instructions:
            api.SetMetadata(ref, self.annotation_kind_id, node)

    def remove_tags(self) -> None:
        for name in self.function_name_by_tag.values():
            if function := self.module.get_function(name):
                self._set_tags(_get_terminators(function.ref), None)


def _get_terminators(function: int) -> list[int]:
    return list(map(api.GetBasicBlockTerminator, collect_refs(api.GetFirstBasicBlock(function), api.GetNextBasicBlock)))
