"""Access to the debug metadata from which a backtrace is built: subprograms and locations."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.enumerations import (
    COMPOSITE_TYPE_NODE,
    NAME_OPERAND,
    NAMESPACE_NODE,
    SCOPE_OPERAND,
    SUBPROGRAM_NODE,
    UNIT_OPERAND,
)
from heuristics.llvm.binding.metadata import get_operands
from heuristics.llvm.ir import Function, Instruction, Value

_ARTIFICIAL, _ALL_CALLS_DESCRIBED = 1 << 6, 1 << 29  # DINode::DIFlags


class InlineFrame(NamedTuple):
    """One entry of an inline stack. `scope` is a subprogram or a lexical block."""

    scope: int
    line: int = 0
    column: int = 0


def get_subprogram(function: Function) -> int | None:
    return api.GetSubprogram(function.ref) or None


def set_subprogram(function: Function, subprogram: int) -> None:
    api.SetSubprogram(function.ref, subprogram)


def get_file(scope: int) -> int:
    return int(api.DIScopeGetFile(scope))


def get_entry_inline_stack(function: Function) -> list[InlineFrame]:
    """Return the inline stack at the declaration of `function`. It is empty without debug information."""
    subprogram = get_subprogram(function)
    return [InlineFrame(subprogram, api.GetDebugLocLine(function.ref))] if subprogram else []


def get_inline_stack(instruction: Instruction) -> list[InlineFrame]:
    """Return the inline stack of `instruction`, innermost frame first. It is empty if there is no location."""
    frames, location = [], api.InstructionGetDebugLoc(instruction.ref)
    while location:
        line, column = api.DILocationGetLine(location), api.DILocationGetColumn(location)
        frames.append(InlineFrame(api.DILocationGetScope(location), line, column))
        location = api.DILocationGetInlinedAt(location)
    return frames


def set_inline_stack(instruction: Instruction, frames: Sequence[InlineFrame]) -> None:
    """Replace the inline stack of `instruction`. Empty `frames` remove its location."""
    context, location = instruction.context, None
    for scope, line, column in reversed(frames):
        location = api.DIBuilderCreateDebugLocation(context, line, column, scope, location)
    api.InstructionSetDebugLoc(instruction.ref, location)


def find_subprogram(context: int, scope: int) -> int:
    """Return the subprogram that is or contains `scope`."""
    while api.GetMetadataKind(scope) != SUBPROGRAM_NODE:
        scope = api.ValueAsMetadata(_get_operand(context, scope, SCOPE_OPERAND))
    return scope


def get_source_name(function: Function) -> str:
    """Return the qualified source name of `function`, or its symbol name if it has no debug information."""
    context, scope, length = function.context, get_subprogram(function), ctypes.c_uint()
    names: list[str] = []
    while scope and (not names or api.GetMetadataKind(scope) in (COMPOSITE_TYPE_NODE, NAMESPACE_NODE)):
        name, parent = (_get_operand(context, scope, index) for index in (NAME_OPERAND, SCOPE_OPERAND))
        names.append(api.GetMDString(name, ctypes.byref(length)).decode(errors="replace") if name else "")
        scope = parent and api.ValueAsMetadata(parent)
    return "::".join(filter(None, reversed(names))) or function.name


def create_subprogram(name: str, template: Function) -> int:
    """Create an artificial subprogram in the compile unit and file of `template`, which needs debug information."""
    context, original, raw_name = template.context, api.GetSubprogram(template.ref), name.encode()
    file, flags = get_file(original), _ARTIFICIAL
    # A debugger needs this flag to reconstruct tail calls. clang sets it only where the DWARF version allows it.
    if "DIFlagAllCallsDescribed" in str(Value(api.MetadataAsValue(context, original))):
        flags |= _ALL_CALLS_DESCRIBED
    with _open_builder(template) as builder:
        signature = api.DIBuilderCreateSubroutineType(builder, file, None, 0, 0)
        subprogram = api.DIBuilderCreateFunction(
            builder, file, raw_name, len(raw_name), b"", 0, file, 0, signature, True, True, 0, flags, True
        )
    # The C API cannot attach a builder to an existing compile unit.
    unit = api.ValueAsMetadata(_get_operand(context, original, UNIT_OPERAND))
    api.ReplaceMDNodeOperandWith(api.MetadataAsValue(context, subprogram), UNIT_OPERAND, unit)
    return int(subprogram)


def create_file_scope(function: Function, scope: int, file: int) -> int:
    """Create a scope within `scope` whose line numbers refer to `file`, in the module of `function`."""
    with _open_builder(function) as builder:
        return int(api.DIBuilderCreateLexicalBlockFile(builder, scope, file, 0))


@contextmanager
def _open_builder(function: Function) -> Iterator[int]:
    builder = api.CreateDIBuilder(api.GetGlobalParent(function.ref))
    try:
        yield builder
    finally:
        api.DisposeDIBuilder(builder)


def _get_operand(context: int, node: int, index: int) -> int | None:
    return get_operands(api.MetadataAsValue(context, node))[index]
