"""The attribute `swiftself`, with which any convention passes a pointer in r13 on x86-64 and in x20 on AArch64."""

from heuristics.llvm.binding.calls import get_abi_attributes
from heuristics.llvm.binding.capi import api
from heuristics.llvm.ir import Function, get_attribute_kind

PINNING_ATTRIBUTE = "swiftself"
_CONFLICTING_ATTRIBUTES = ("sret", "byval", "byref", "returned")


def list_pinnable_indexes(function: Function) -> list[int]:
    """Return the indexes of the used pointer parameters of `function` that have no other rule for their passing."""
    if get_pinned_index(function) is not None:
        return []
    special_indexes = {index - 1 for index, _ in get_abi_attributes(function, _CONFLICTING_ATTRIBUTES)}
    return [
        index
        for index, parameter in enumerate(function.parameters)
        if parameter.type_kind == "pointer" and parameter.is_used and index not in special_indexes
    ]


def get_pinned_index(function: Function) -> int | None:
    return next((index - 1 for index, _ in get_abi_attributes(function, [PINNING_ATTRIBUTE])), None)


def pin_parameter(function: Function, index: int) -> None:
    """Pin parameter `index` of `function`, also in every direct call to it."""
    attribute = api.CreateEnumAttribute(function.context, get_attribute_kind(PINNING_ATTRIBUTE), 0)
    api.AddAttributeAtIndex(function.ref, index + 1, attribute)
    for call in function.users:
        if call.callee == function:
            api.AddCallSiteAttribute(call.ref, index + 1, attribute)
