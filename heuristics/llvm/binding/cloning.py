"""Cloning and hoisting of instructions, without the flags, attributes and metadata that may not hold afterwards."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import and_

from heuristics.llvm.binding import debug_info, rewriter
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.enumerations import NO_INFINITIES, NO_NANS
from heuristics.llvm.binding.metadata import get_metadata, set_metadata
from heuristics.llvm.ir import Instruction, get_attribute_kind

# Each flag's keywords in printed IR, its setter, and the opcodes that can have it.
_FLAG_TABLE = (
    ("nsw", "SetNSW", ("add", "sub", "mul", "shl", "trunc")),
    ("nuw", "SetNUW", ("add", "sub", "mul", "shl", "trunc")),
    ("exact", "SetExact", ("lshr", "ashr", "udiv", "sdiv")),
    ("nneg", "SetNNeg", ("zext", "uitofp")),
    ("disjoint", "SetIsDisjoint", ("or",)),
    ("samesign", "SetICmpSameSign", ("icmp",)),
    ("inbounds nusw nuw", "GEPSetNoWrapFlags", ("getelementptr",)),
    ("tail", "SetTailCallKind", ("call",)),
)
VALUE_ATTRIBUTES = ("noundef", "nonnull", "range", "nofpclass", "align", "dereferenceable", "dereferenceable_or_null")
INTERSECTED_METADATA = (*VALUE_ATTRIBUTES, "tbaa", "tbaa.struct", "prof", "callees")
"""Metadata that a clone keeps only if it is equal on all of the originals."""
_HOOK_TAG_KIND = "annotation"  # They remain on invokes that become calls, and a search has more hooks than a replay.
_SCOPED_METADATA = ("alias.scope", "noalias", "llvm.loop", "llvm.access.group")
DROPPED_METADATA = (*_SCOPED_METADATA, "DIAssignID", "heapallocsite", "srcloc", _HOOK_TAG_KIND)
"""Metadata that a clone never keeps, since it describes one location in one function."""


@cache
def get_removable_flags(opcode: str) -> list[str]:
    """Return the keywords of the flags that this libLLVM can clear on an instruction with `opcode`."""
    return [keyword for keywords, _ in _get_flag_setters(opcode) for keyword in keywords.split()]


def _get_flag_setters(opcode: str) -> list[tuple[str, str]]:
    """Return the keywords and setter of each flag of `opcode`. Older versions of libLLVM lack some setters."""
    return [(text, setter) for text, setter, opcodes in _FLAG_TABLE if opcode in opcodes and hasattr(api, setter)]


def clone_with_common_flags(originals: Sequence[Instruction]) -> Instruction:
    """Return a detached clone of `originals[0]` with only the flags, attributes and metadata that all share."""
    clone, refs = Instruction(api.InstructionClone(originals[0].ref)), [original.ref for original in originals]
    for name in DROPPED_METADATA:
        set_metadata(clone, name, None)
    if len(refs) == 1:
        return clone
    for _, setter in _get_flag_setters(clone.opcode):
        getattr(api, setter)(clone.ref, reduce(and_, map(getattr(api, setter.replace("Set", "Get")), refs)))
    for name in INTERSECTED_METADATA:
        if (node := get_metadata(clone, name)) and any(get_metadata(original, name) != node for original in originals):
            set_metadata(clone, name, None)
    for index in range(clone.argument_count + 1 if clone.opcode in ("call", "invoke") else 0):
        for kind in map(get_attribute_kind, VALUE_ATTRIBUTES):
            attribute = api.GetCallSiteEnumAttribute(clone.ref, index, kind)
            if attribute and any(api.GetCallSiteEnumAttribute(ref, index, kind) != attribute for ref in refs):
                api.RemoveCallSiteEnumAttribute(clone.ref, index, kind)
    return clone


def has_finite_math_flags(instruction: Instruction) -> bool:
    """Return whether `instruction` has `nnan` or `ninf`. The C API can set these flags, but cannot clear them."""
    ref = instruction.ref
    return bool(api.CanValueUseFastMathFlags(ref) and api.GetFastMathFlags(ref) & (NO_NANS | NO_INFINITIES))


def hoist_instruction(instruction: Instruction, before: Instruction) -> None:
    """Move `instruction` in front of `before`, and drop the flags, attributes and metadata that constrain its values.

    They may have held only under the condition of its original block.
    """
    for _, setter in _get_flag_setters(instruction.opcode):
        getattr(api, setter)(instruction.ref, 0)
    for name in VALUE_ATTRIBUTES:
        set_metadata(instruction, name, None)
        if instruction.opcode == "call":
            for index in range(instruction.argument_count + 1):
                api.RemoveCallSiteEnumAttribute(instruction.ref, index, get_attribute_kind(name))
    with Builder(before.function) as builder:
        builder.position_at(before)
        rewriter.move_instructions(builder, [instruction])
    debug_info.set_inline_stack(instruction, [])
