"""Sizes and offsets of types, according to a module's data layout."""

from typing import NamedTuple

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.enumerations import ARRAY_TYPE, SCALABLE_VECTOR_TYPE, STRUCT_TYPE, TARGET_TYPE


class GepOffset(NamedTuple):
    """The displacement of a `getelementptr`: `offset`, plus each index multiplied by its scale."""

    offset: int
    scales: tuple[int, ...]
    """Bytes per unit of each index. 0 for a constant index, which is included in `offset`."""


class DataLayout:
    def __init__(self, global_ref: int) -> None:
        self.ref = api.GetModuleDataLayout(api.GetGlobalParent(global_ref))

    @property
    def pointer_bits(self) -> int:
        return 8 * int(api.PointerSize(self.ref))

    def get_size(self, type_ref: int) -> int | None:
        """Return the size of `type_ref` in bytes, or None if it is not fixed. LLVM aborts if asked for such a size."""
        leaf = type_ref
        # A structure that holds one scalable vector holds nothing else.
        while (kind := api.GetTypeKind(leaf)) == ARRAY_TYPE or (
            kind == STRUCT_TYPE and api.CountStructElementTypes(leaf)
        ):
            leaf = api.GetElementType(leaf) if kind == ARRAY_TYPE else api.StructGetTypeAtIndex(leaf, 0)
        return None if kind in (SCALABLE_VECTOR_TYPE, TARGET_TYPE) else int(api.ABISizeOfType(self.ref, type_ref))

    def decompose_gep(self, gep: int, indexes: list[int | None]) -> GepOffset | None:
        """Return the displacement of the `getelementptr` `gep`, or None if it has no fixed strides.

        `indexes` holds the value of each constant index, and None for each other index.
        """
        offset, scales, indexed_type = 0, list[int](), api.GetGEPSourceElementType(gep)
        for index in indexes:
            if scales and api.GetTypeKind(indexed_type) == STRUCT_TYPE:
                if index is None:
                    return None
                offset += api.OffsetOfElement(self.ref, indexed_type, index)
                indexed_type, stride = api.StructGetTypeAtIndex(indexed_type, index), 0
            else:
                indexed_type = api.GetElementType(indexed_type) if scales else indexed_type
                if (element_size := self.get_size(indexed_type)) is None:
                    return None
                stride = element_size
            offset += stride * (index or 0)
            scales.append(stride if index is None else 0)
        return GepOffset(offset, tuple(scales))

    def get_element(self, constant: int, offset: int, type_ref: int) -> int | None:
        """Return the element of `constant` that begins at `offset` and has the type `type_ref`, if there is one."""
        while offset or api.TypeOf(constant) != type_ref:
            kind = api.GetTypeKind(aggregate_type := api.TypeOf(constant))
            if kind not in (STRUCT_TYPE, ARRAY_TYPE) or not 0 <= offset < (self.get_size(aggregate_type) or 0):
                return None
            if kind == STRUCT_TYPE:
                index = api.ElementAtOffset(self.ref, aggregate_type, offset)
                offset -= api.OffsetOfElement(self.ref, aggregate_type, index)
            else:
                index, offset = divmod(offset, self.get_size(api.GetElementType(aggregate_type)) or 1)
            if not (constant := api.GetAggregateElement(constant, index)):
                return None
        return constant
