"""Joining modules, and the properties of a module that the link depends on."""

import ctypes
import os
import struct
from collections.abc import Iterable, Sequence
from itertools import pairwise

from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.metadata import get_operands
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Global, Value

COMPILER_USED = "llvm.compiler.used"
_MODULE_FLAGS = b"llvm.module.flags"
_MAGIC, _MODULE_BLOCK, _STRTAB_BLOCK = b"BC\xc0\xde", 8, 23


def get_source_file_name(module: Module) -> str:
    return os.fsdecode(api.GetSourceFileName(module.ref, ctypes.byref(ctypes.c_size_t())))


def link_modules(module: Module, bitcodes: Iterable[bytes], ignored_flag: str) -> None:
    """Append each of `bitcodes` to `module`. Local symbols whose names clash get a numeric suffix.

    The modules may disagree on the module flag `ignored_flag`, which becomes 0.
    """
    _clear_flag(module.ref, ignored_flag)
    for bitcode in bitcodes:
        _clear_flag(source := module.load_into_context(bitcode), ignored_flag)
        api.LinkModules2(module.ref, source)
        module.raise_pending_error()


def _clear_flag(module_ref: int, name: str) -> None:
    flags = create_pointer_array([None] * api.GetNamedMetadataNumOperands(module_ref, _MODULE_FLAGS))
    api.GetNamedMetadataOperands(module_ref, _MODULE_FLAGS, flags)
    for flag in filter(None, flags):
        _, key, value = get_operands(flag)
        if api.GetMDString(key, ctypes.byref(ctypes.c_uint())) == name.encode():
            api.ReplaceMDNodeOperandWith(flag, 2, api.ValueAsMetadata(api.ConstInt(api.TypeOf(value), 0, 0)))


def split_bitcode_file(data: bytes) -> list[bytes]:
    """Return a file for each module in `data`. -fsplit-lto-unit writes two, and the C API reads only one."""
    blocks, offset = [], len(_MAGIC)
    while offset + 8 <= len(data):  # A top-level block starts with a word that has its id, and its length in words.
        header, word_count = struct.unpack_from("<II", data, offset)
        blocks.append((header >> 2 & 0xFF, data[offset : (offset := offset + 8 + 4 * word_count)]))
    string_table = b"".join(block for block_id, block in blocks if block_id == _STRTAB_BLOCK)
    pairs = pairwise(blocks)
    return [_MAGIC + first + second + string_table for (_, first), (kind, second) in pairs if kind == _MODULE_BLOCK]


def list_definitions(module: Module) -> list[Global]:
    """Return the functions, variables and aliases that `module` defines."""
    return [*module.get_defined_functions(), *module.get_defined_variables(), *module.get_aliases()]


def find_retained_names(module: Module) -> set[str]:
    """Return the globals with the attribute `used`, which assembly code may refer to by name."""
    lists = filter(None, map(module.get_variable, ("llvm.used", COMPILER_USED)))
    arrays = [api.GetInitializer(variable.ref) for variable in lists]
    return {Global(api.GetOperand(array, i)).name for array in arrays for i in range(api.GetNumOperands(array))}


def retain_globals(module: Module, values: Sequence[Global], name: str = COMPILER_USED) -> Global:
    """Add and return the array `name` of `values`, which keeps them alive. `module` must have none of that name."""
    array = api.ConstArray2(values[0].type_ref, create_pointer_array([value.ref for value in values]), len(values))
    variable = Global(api.AddGlobal(module.ref, api.TypeOf(array), name.encode()))
    variable.linkage = "appending"
    api.SetInitializer(variable.ref, array)
    api.SetSection(variable.ref, b"llvm.metadata")
    return variable


def internalize(value: Global) -> None:
    value.linkage = "internal"
    if value.kind != "alias":
        api.SetComdat(value.ref, None)


def rename_global(value: Global, name: str) -> None:
    api.SetValueName(value.ref, name.encode())


def get_module_assembly(module: Module) -> bytes:
    """Return the file-scope assembly of `module`."""
    return bytes(api.GetModuleInlineAsm(module.ref, ctypes.byref(ctypes.c_size_t())) or b"")


def get_integer_flag(module: Module, name: str) -> int | None:
    """Return the value of the module flag `name`, or None if `module` has no such flag."""
    if not (flag := api.GetModuleFlag(module.ref, name.encode(), len(name))):
        return None
    return Value(get_operands(api.MetadataAsValue(module.context, flag))[0] or 0).constant_int
