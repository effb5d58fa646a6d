"""Creation of functions, and access to their attributes, linkage and comdats."""

from collections import Counter
from collections.abc import Sequence

from heuristics.llvm.binding.calls import EXTENSION_ATTRIBUTES, get_abi_attributes
from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.enumerations import FASTCC, GLOBAL_UNNAMED_ADDR, HIDDEN_VISIBILITY
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import FUNCTION_INDEX, Function, Value, get_attribute_kind

_BEHAVIOUR_ATTRIBUTES = ("nounwind", "willreturn", "mustprogress", "nofree", "nosync")
PRESERVED_ATTRIBUTES = (*_BEHAVIOUR_ATTRIBUTES, "cold", "hot", "inlinehint", "noinline")
"""Function attributes that hold for shared code if they hold for every function that it came from."""
DROPPED_ATTRIBUTES = ("memory", "norecurse", "noreturn", "speculatable", "allocsize", "allockind")

_PRESERVED_PARAMETER_ATTRIBUTES = ("zeroext", "signext", "noundef", "nonnull", "dereferenceable", "align")
_DROPPED_PARAMETER_ATTRIBUTES = """dereferenceable_or_null range nofpclass captures nocapture readonly writeonly
    readnone noalias returned writable dead_on_unwind dead_on_return initializes nofree sret
    allocalign allocptr""".split()  # noqa: SIM905


def create_function(
    module: Module, name: str, parameters: Sequence[int], results: Sequence[int], origins: Sequence[Function]
) -> Function:
    """Create an internal `fastcc` function with the function attributes that all `origins` share.

    `parameters` and `results` are type references. Several results are returned as a struct.
    """
    result = results[0] if results else api.VoidTypeInContext(module.context)
    if len(results) > 1:
        result = api.StructTypeInContext(module.context, create_pointer_array(results), len(results), False)
    signature = api.FunctionType(result, create_pointer_array(parameters), len(parameters), False)
    function = Function(api.AddFunction(module.ref, name.encode(), signature))
    function.linkage = "internal"
    function.set_calling_convention(FASTCC)
    api.SetUnnamedAddress(function.ref, GLOBAL_UNNAMED_ADDR)
    common_attributes = set.intersection(*(set(origin.get_attributes(FUNCTION_INDEX)) for origin in origins))
    for attribute in filter(common_attributes.__contains__, origins[0].get_attributes(FUNCTION_INDEX)):
        api.AddAttributeAtIndex(function.ref, FUNCTION_INDEX, attribute)
    for attribute_name in DROPPED_ATTRIBUTES:
        function.remove_attribute(attribute_name)
    return function


def get_personality(function: Function) -> Value | None:
    return Value(api.GetPersonalityFn(function.ref)) if api.HasPersonalityFn(function.ref) else None


def set_personality(function: Function, personality: Value) -> None:
    api.SetPersonalityFn(function.ref, personality.ref)


def inherit_attributes(function: Function, index: int, origins: Sequence[tuple[Function, int]]) -> None:
    """Give the parameter or result `index` of `function` the attributes that all `origins` share.

    Each origin is a function and an attribute index in it.
    """
    for kind in map(get_attribute_kind, _PRESERVED_PARAMETER_ATTRIBUTES):
        first, *others = (api.GetEnumAttributeAtIndex(origin.ref, position, kind) for origin, position in origins)
        if first and all(other == first for other in others):
            api.AddAttributeAtIndex(function.ref, index, first)


def has_only_known_attributes(function: Function) -> bool:
    """Return whether every parameter and result attribute of `function` is known here. Others may affect the ABI."""
    known_kinds = set(map(get_attribute_kind, (*_PRESERVED_PARAMETER_ATTRIBUTES, *_DROPPED_PARAMETER_ATTRIBUTES)))
    attributes = (ref for index in range(len(function.parameters) + 1) for ref in function.get_attributes(index))
    return all(not api.IsStringAttribute(ref) and api.GetEnumAttributeKind(ref) in known_kinds for ref in attributes)


def get_passing_attributes(function: Function) -> list[tuple[int, str]]:
    """List the (index, name) of each parameter and result attribute on which `function` and its callers must agree."""
    return get_abi_attributes(function, (*EXTENSION_ATTRIBUTES, "sret"))


def has_unnamed_addr(function: Function) -> bool:
    """Return whether the address of `function` is insignificant, so that it may equal another function's."""
    return bool(api.GetUnnamedAddress(function.ref) == GLOBAL_UNNAMED_ADDR)


def increase_alignment(function: Function, other: Function) -> None:
    """Raise the alignment of `function` to at least that of `other`."""
    api.SetAlignment(function.ref, max(api.GetAlignment(function.ref), api.GetAlignment(other.ref)))


def find_comdat_sharing_functions(module: Module) -> set[Function]:
    """Return the functions that share a comdat with another global, and so are kept or discarded with it."""
    member_counts = Counter(
        api.GetComdat(value.ref) for value in (*module.get_defined_functions(), *module.get_defined_variables())
    )
    del member_counts[None]
    return {function for function in module.get_defined_functions() if member_counts[api.GetComdat(function.ref)] > 1}


def make_linkonce_odr(module: Module, function: Function, name: str) -> None:
    """Rename `function` to `name` and make it hidden and `linkonce_odr`, so that the linker keeps one copy."""
    api.SetValueName(function.ref, name.encode())
    function.linkage = "linkonce_odr"
    api.SetVisibility(function.ref, HIDDEN_VISIBILITY)
    api.SetComdat(function.ref, api.GetOrInsertComdat(module.ref, name.encode()))


def delete_function(function: Function) -> None:
    api.DeleteFunction(function.ref)
