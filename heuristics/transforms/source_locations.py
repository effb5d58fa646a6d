"""Source locations for shared code.

DWARF gives an instruction one inline stack, but a shared instruction has one per member. The stacks are concatenated,
and end in an artificial frame whose name lists the functions that share the code:

    #0 parse_header at parser.c:3
    #1 parse_body at parser.c:4
    #2 <shared by parse_header | parse_body>
    #3 main at parser.c:8

The artificial frame has a line if all members agree on it.
"""

from collections.abc import Sequence
from functools import cache, partial

from heuristics.llvm.binding import debug_info
from heuristics.llvm.binding.debug_info import InlineFrame
from heuristics.llvm.ir import Function, Instruction

_PREFIX, _SEPARATOR, _SUFFIX = "<shared by ", " | ", ">"
_OTHER_FILES_MARKER = "..."
_MAX_STACK_COUNT = 16


class SharedLocations:
    """Assigns locations to the instructions that are copied into `function`."""

    def __init__(self, function: Function, subprogram: int | None, caller_frames: Sequence[InlineFrame] = ()) -> None:
        """`subprogram` is that of the artificial frame, and `caller_frames` are the frames outside it."""
        self.subprogram = subprogram
        self.caller_frames = caller_frames
        self.find_subprogram = cache(partial(debug_info.find_subprogram, function.context))
        self.create_file_scope = cache(partial(debug_info.create_file_scope, function))

    def assign_location(self, copy: Instruction, originals: Sequence[Instruction]) -> None:
        """Give `copy` a location that describes all of `originals`."""
        if not self.subprogram:
            debug_info.set_inline_stack(copy, [])
            return
        stacks = self._get_distinct_stacks(originals)
        # The verifier requires a location on every call that could be inlined.
        if not stacks and copy.opcode not in ("call", "invoke"):
            frames = []
        elif len(stacks) == 1 and self.caller_frames:
            frames = stacks[0]
        else:
            shared_frame = self._create_shared_frame(self.subprogram, stacks)
            # llvm-symbolizer names the outermost frame by its symbol, so the list of names needs an inner frame too.
            frames = _concatenate_stacks(stacks) if 0 < len(stacks) <= _MAX_STACK_COUNT else [shared_frame]
            frames += [shared_frame, *self.caller_frames]
        debug_info.set_inline_stack(copy, frames)

    def _get_distinct_stacks(self, originals: Sequence[Instruction]) -> list[list[InlineFrame]]:
        """Return one inline stack for each sequence of functions and lines, or none if no original has one."""
        stacks = [debug_info.get_inline_stack(original) for original in originals]
        distinct: dict[tuple[tuple[int, int], ...], list[InlineFrame]] = {}
        for original, stack in zip(originals, stacks, strict=True) if any(stacks) else ():
            if frames := stack or [
                InlineFrame(entry.scope) for entry in debug_info.get_entry_inline_stack(original.function)
            ]:
                distinct.setdefault(tuple((self.find_subprogram(frame.scope), frame.line) for frame in frames), frames)
        return list(distinct.values())

    def _create_shared_frame(self, subprogram: int, stacks: Sequence[Sequence[InlineFrame]]) -> InlineFrame:
        lines = {(debug_info.get_file(stack[0].scope), stack[0].line) for stack in stacks}
        if len(lines) != 1:
            return InlineFrame(subprogram)
        file, line = lines.pop()
        return InlineFrame(self.create_file_scope(subprogram, file), line)


def attach_shared_subprogram(
    function: Function, origins: Sequence[Function], *, is_cross_file: bool
) -> SharedLocations:
    """Give a new `function` a subprogram that names `origins`, if any of them has debug information.

    If `is_cross_file`, the linker may also use `function` for functions of other files, whose names are unknown.
    """
    if subprogram := _create_subprogram(origins, [_OTHER_FILES_MARKER] * is_cross_file):
        debug_info.set_subprogram(function, subprogram)
    return SharedLocations(function, subprogram)


def create_fused_locations(branch: Instruction) -> SharedLocations:
    """Describe the fused arms of `branch` as shared code that is inlined at `branch`."""
    caller_frames = debug_info.get_inline_stack(branch) or debug_info.get_entry_inline_stack(branch.function)
    return SharedLocations(branch.function, _create_subprogram([branch.function], []), caller_frames)


def _create_subprogram(origins: Sequence[Function], extra_names: Sequence[str]) -> int | None:
    if not (template := next(filter(debug_info.get_subprogram, origins), None)):
        return None
    names = dict.fromkeys([*(name for origin in origins for name in _get_member_names(origin)), *extra_names])
    sorted_names = sorted(names, key=lambda name: name == _OTHER_FILES_MARKER)
    return debug_info.create_subprogram(_PREFIX + _SEPARATOR.join(sorted_names) + _SUFFIX, template)


def _get_member_names(function: Function) -> list[str]:
    """Return the source name of `function`, or the names that it lists if an earlier round created it."""
    name = debug_info.get_source_name(function)
    return name.removeprefix(_PREFIX).removesuffix(_SUFFIX).split(_SEPARATOR) if name.startswith(_PREFIX) else [name]


def _concatenate_stacks(stacks: Sequence[Sequence[InlineFrame]]) -> list[InlineFrame]:
    """Only the first stack keeps its columns: each distinct outer location costs a DWARF entry per inner frame."""
    return [*stacks[0], *(InlineFrame(frame.scope, frame.line) for stack in stacks[1:] for frame in stack)]
