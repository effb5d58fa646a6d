"""Decides whether one copy of an instruction can stand for several, if their operands become variables."""

import ctypes
import re

from heuristics.llvm.binding.calls import get_abi_attributes, get_calling_convention
from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.cloning import (
    DROPPED_METADATA,
    INTERSECTED_METADATA,
    VALUE_ATTRIBUTES,
    get_removable_flags,
)
from heuristics.llvm.binding.enumerations import TAIL
from heuristics.llvm.binding.metadata import get_kind_id
from heuristics.llvm.ir import FUNCTION_INDEX, Instruction, get_attribute_kind

# These have no state besides their operands, their types, and what `describe_operation` adds.
_OPCODES = frozenset(
    """add fadd sub fsub mul fmul udiv sdiv fdiv urem srem shl lshr ashr and or xor fneg trunc zext sext fptoui fptosi
    uitofp sitofp fptrunc fpext ptrtoint inttoptr bitcast icmp fcmp select extractelement insertelement freeze load
    store getelementptr call""".split()  # noqa: SIM905
)
_INTRINSICS = re.compile(r"llvm\.(mem(cpy|move|set)|[su](min|max)|abs|bswap|fsh[lr]|fabs|fmuladd|x86\.pclmulqdq)(\.|$)")
_POSITIONAL_ATTRIBUTES = ("returns_twice", "convergent", "noduplicate", "nomerge", "strictfp")
_MEMORY_ATTRIBUTES = ("byval", "byref", "inalloca", "preallocated", "swifterror")


def describe_operation(instruction: Instruction) -> tuple[object, ...] | None:
    """Return a key that is equal for instructions that `clone_with_common_flags` can merge, alignment aside.

    Return None for an instruction that must stay as it is.
    """
    ref, opcode = instruction.ref, instruction.opcode
    if opcode not in _OPCODES or _has_unknown_metadata(instruction):
        return None
    details: object = None
    if opcode in ("load", "store") and not instruction.is_simple_access:
        return None
    if opcode == "icmp" and not get_removable_flags(opcode):  # LLVM 20 has `samesign`, but no way to clear it.
        return None
    if opcode in ("icmp", "fcmp"):
        details = api.GetICmpPredicate(ref) if opcode == "icmp" else api.GetFCmpPredicate(ref)
    elif opcode == "getelementptr":
        details = api.GetGEPSourceElementType(ref)
    elif opcode == "call" and not (details := _describe_call(instruction)):
        return None
    fast_math_flags = api.CanValueUseFastMathFlags(ref) and api.GetFastMathFlags(ref)
    return opcode, details, fast_math_flags, *map(api.TypeOf, (ref, *instruction.operand_refs))


def set_common_alignment(clone: Instruction, originals: list[Instruction]) -> None:
    if clone.opcode in ("load", "store"):
        api.SetAlignment(clone.ref, min(api.GetAlignment(original.ref) for original in originals))


def _describe_call(call: Instruction) -> tuple[object, ...] | None:
    if not (callee := call.callee) or (callee.is_intrinsic and not _INTRINSICS.match(callee.name)):
        return None
    if api.GetTailCallKind(call.ref) > TAIL or api.GetNumOperandBundles(call.ref):
        return None
    for name in _POSITIONAL_ATTRIBUTES:
        if callee.has_attribute(name) or api.GetCallSiteEnumAttribute(
            call.ref, FUNCTION_INDEX, get_attribute_kind(name)
        ):
            return None
    if get_abi_attributes(call, _MEMORY_ATTRIBUTES) or any(
        map(callee.has_attribute, ("dontcall-warn", "dontcall-error"))
    ):
        return None
    attributes = (_get_fixed_attributes(call, index) for index in (FUNCTION_INDEX, *range(call.argument_count + 1)))
    return callee.ref, call.function_type, get_calling_convention(call), *attributes


def _get_fixed_attributes(call: Instruction, index: int) -> tuple[int | None, ...]:
    refs = create_pointer_array([None] * api.GetCallSiteAttributeCount(call.ref, index))
    api.GetCallSiteAttributes(call.ref, index, refs)
    removable_kinds = set(map(get_attribute_kind, VALUE_ATTRIBUTES))
    return tuple(
        ref for ref in refs if api.IsStringAttribute(ref) or api.GetEnumAttributeKind(ref) not in removable_kinds
    )


def _has_unknown_metadata(instruction: Instruction) -> bool:
    count = ctypes.c_size_t()
    entries = api.InstructionGetAllMetadataOtherThanDebugLoc(instruction.ref, ctypes.byref(count))
    kinds = [api.ValueMetadataEntriesGetKind(entries, index) for index in range(count.value)]
    api.DisposeValueMetadataEntries(entries)
    names, context = (*INTERSECTED_METADATA, *DROPPED_METADATA), instruction.context
    return not all(any(get_kind_id(context, name) == kind for name in names) for kind in kinds)
