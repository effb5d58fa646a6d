"""The uses and contents of constant global variables, and the creation of variables that replace them."""

import re
from collections.abc import Sequence

from heuristics.llvm.binding.builder import create_poison
from heuristics.llvm.binding.capi import api, collect_refs, create_pointer_array
from heuristics.llvm.binding.constants import get_bit_width
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.enumerations import ARRAY_TYPE, STRUCT_TYPE
from heuristics.llvm.ir import Function, Global, Instruction, Value

_NO_UNSIGNED_SIGNED_WRAP = 2  # LLVMGEPFlagNUSW, which `inbounds` implies.
_PLAIN_SUFFIX = re.compile(r"(, align \d+)?(, !dbg !\d+)*")


def get_live_users(value: Value) -> list[Value]:
    """Return the instructions and constants that use `value`, except constants that nothing uses."""
    users = map(Value, dict.fromkeys(map(api.GetUser, collect_refs(api.GetFirstUse(value.ref), api.GetNextUse))))
    return [
        user for user in users if api.IsAInstruction(user.ref) or api.IsAGlobalValue(user.ref) or get_live_users(user)
    ]


def get_parameter_function(parameter: Value) -> Function:
    return Function(api.GetParamParent(parameter.ref))


def has_operand_bundles(call: Instruction) -> bool:
    return bool(api.GetNumOperandBundles(call.ref))


def may_wrap(gep: Value) -> bool:
    """Return whether the arithmetic of the `getelementptr` `gep` is allowed to overflow."""
    return not api.GEPGetNoWrapFlags(gep.ref) & _NO_UNSIGNED_SIGNED_WRAP


def is_undefined(value: Value) -> bool:
    """Return whether `value` is `undef` or `poison`."""
    return bool(api.IsUndef(value.ref))


def is_generic_pointer(value: Value) -> bool:
    """Return whether `value` is a pointer in address space 0."""
    return value.type_kind == "pointer" and not api.GetPointerAddressSpace(value.type_ref)


def get_lanes(load: Instruction) -> tuple[int, range]:
    """Return the type and the byte offsets of the scalars that `load` reads, or no offset if it reads anything else."""
    is_vector = load.type_kind == "vector"
    type_ref = api.GetElementType(load.type_ref) if is_vector else load.type_ref
    if not (bit_width := get_bit_width(create_poison(type_ref))):
        return type_ref, range(0)
    size = load.function.data_layout.get_size(type_ref) or 0
    lane_count = api.GetVectorSize(load.type_ref) * (bit_width == 8 * size) if is_vector else 1
    return type_ref, range(0, lane_count * size, size)


def is_local_constant(variable: Global) -> bool:
    """Return whether only this module can refer to `variable`, and every thread reads its initializer there."""
    ref = variable.ref
    return (
        variable.is_local
        and not variable.is_writable
        and is_generic_pointer(variable)
        and not (api.IsThreadLocal(ref) or api.IsExternallyInitialized(ref))
    )


def has_default_properties(variable: Global) -> bool:
    """Return whether `variable` has no section, comdat, code model, attribute or metadata other than `!dbg`."""
    # The C API cannot read some of these, such as the attribute that `#pragma clang section` sets.
    return bool(_PLAIN_SUFFIX.fullmatch(str(variable).rpartition(str(get_initializer(variable)))[2]))


def get_initializer(variable: Global) -> Value:
    return Value(api.GetInitializer(variable.ref))


def get_size(variable: Global) -> int:
    """Return the size of the defined `variable` in bytes."""
    return DataLayout(variable.ref).get_size(get_initializer(variable).type_ref) or 0


def get_alignment(value: Value) -> int:
    """Return the alignment of the variable or load `value` in bytes, or 0 if none is set."""
    return int(api.GetAlignment(value.ref))


def read_scalars(variable: Global) -> dict[int, int]:
    """Return the `ref` of each scalar in the initializer of `variable`, by its offset in bytes."""
    layout, scalars = DataLayout(variable.ref), {}
    worklist = [(0, api.GetInitializer(variable.ref))]
    while worklist:
        start, constant = worklist.pop()
        offsets: Sequence[int]
        if (kind := api.GetTypeKind(type_ref := api.TypeOf(constant))) == ARRAY_TYPE:
            stride = layout.get_size(api.GetElementType(type_ref)) or 0
            offsets = range(0, stride * api.GetArrayLength2(type_ref), stride or 1)
        elif kind == STRUCT_TYPE:
            indexes = range(api.CountStructElementTypes(type_ref))
            offsets = [api.OffsetOfElement(layout.ref, type_ref, index) for index in indexes]
        else:
            scalars[start] = constant
            continue
        worklist += ((start + offset, api.GetAggregateElement(constant, index)) for index, offset in enumerate(offsets))
    return scalars


def add_record_array(sibling: Global, field_types: Sequence[int], record_count: int, alignment: int) -> Global:
    """Add an unnamed, private constant array of structures to the module of `sibling`."""
    record_type = api.StructTypeInContext(sibling.context, create_pointer_array(field_types), len(field_types), False)
    variable = Global(api.AddGlobal(api.GetGlobalParent(sibling.ref), api.ArrayType2(record_type, record_count), b""))
    variable.linkage = "private"
    api.SetGlobalConstant(variable.ref, True)
    api.SetAlignment(variable.ref, alignment)
    return variable


def set_records(variable: Global, records: Sequence[Sequence[Value]]) -> None:
    """Initialize `variable`, which comes from `add_record_array`. Elements beyond `records` are zero."""
    array_type, context = api.GlobalGetValueType(variable.ref), variable.context
    record_type = api.GetElementType(array_type)
    refs = [
        api.ConstStructInContext(context, create_pointer_array([field.ref for field in record]), len(record), False)
        for record in records
    ]
    refs += [api.ConstNull(record_type)] * (api.GetArrayLength2(array_type) - len(refs))
    api.SetInitializer(variable.ref, api.ConstArray2(record_type, create_pointer_array(refs), len(refs)))


def replace_variables(variables: Sequence[Global], replacement: Global) -> None:
    """Delete `variables`, which no instruction may use, and give `replacement` the name and linkage of the first."""
    name, replacement.linkage = api.GetValueName(variables[0].ref), variables[0].linkage
    for variable in variables:
        api.ReplaceAllUsesWith(variable.ref, api.GetPoison(variable.type_ref))
        api.DeleteGlobal(variable.ref)
    api.SetValueName(replacement.ref, name)


def has_fixed_address(value: Value) -> bool:
    """Return whether `value` is a local function or variable, with one address for all threads."""
    return (
        value.kind in ("function", "variable")
        and Global(value.ref).is_local
        and not (value.kind == "variable" and api.IsThreadLocal(value.ref))
    )
