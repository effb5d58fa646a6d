"""Lets consecutive functions share one section and one unwind entry, which describes each instruction as before.

An entry of `.eh_frame` with its row in `.eh_frame_hdr` takes about 27 bytes before it describes anything.
"""

import re
from collections.abc import Iterable
from itertools import batched
from statistics import mode

from heuristics.llvm.assembly.listing import FRAME_END, FRAME_START, FunctionText, format_section_directive

# An unwinder interprets an entry from its start, so this bounds the work per frame.
_MAX_FUNCTIONS_PER_ENTRY = 16
# Not `adjust_cfa_offset`: the assembler makes it absolute from an offset that `restore_state` does not reset.
_STATE_CHANGE = re.compile(r"\t\.cfi_(?:def_cfa|offset|restore |same_value)")
_OTHER_DIRECTIVE = re.compile(
    rf"(?!{_STATE_CHANGE.pattern})\t\.cfi_(?!startproc\n|sections|remember_state|restore_state)"
)


def share_unwind_entries(functions: Iterable[FunctionText]) -> None:
    """Join those of `functions`, which are in the order of their listing, that have no exception table."""
    candidates = list(filter(_has_plain_entry, functions))
    # The assembler nests open entries, so those of different prefixes cannot be interleaved.
    prefix = mode(function.section_prefix for function in candidates) if candidates else ""
    members = (function for function in candidates if function.section_prefix == prefix)
    for group in batched(members, _MAX_FUNCTIONS_PER_ENTRY, strict=False):
        for function in group:
            start = FRAME_START if function is group[0] else ""
            end = FRAME_END if function is group[-1] else ""
            if not end and _STATE_CHANGE.search(function.body):
                start, end = f"{start}\t.cfi_remember_state\n", "\t.cfi_restore_state\n"
            function.section_directive = format_section_directive(prefix + group[0].name)
            function.body = function.body.replace(FRAME_START, start)
            function.trailer = function.trailer.replace(FRAME_END, end)


def _has_plain_entry(function: FunctionText) -> bool:
    body = function.body
    is_balanced = body.count(".cfi_remember_state") == body.count(".cfi_restore_state")
    return FRAME_START in body and FRAME_END in function.trailer and is_balanced and not _OTHER_DIRECTIVE.search(body)
