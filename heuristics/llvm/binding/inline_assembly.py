"""The text of inline assembly, and the symbols that it may refer to by name, which LLVM does not count as uses."""

import ctypes
import re

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.module_linking import get_module_assembly
from heuristics.llvm.ir import Function

_SYMBOL_NAME = re.compile(r"[\w.][\w.$]*")  # A leading `$` marks an immediate operand.


def get_inline_assembly(function: Function) -> bytes:
    """Return the text of all `asm` statements in `function`."""
    calls = (call for call in function.instructions if call.opcode in ("call", "invoke", "callbr"))
    statements = filter(api.IsAInlineAsm, (api.GetCalledValue(call.ref) for call in calls))
    return b"\n".join(api.GetInlineAsmAsmString(ref, ctypes.byref(ctypes.c_size_t())) for ref in statements)


def parse_symbol_names(assembly: bytes) -> set[str]:
    """Return each token of `assembly` that can be the name of a symbol."""
    return set(_SYMBOL_NAME.findall(assembly.decode(errors="backslashreplace")))


def find_assembly_names(module: Module) -> set[str]:
    """Return the names that the file-scope assembly and the `asm` statements of `module` may refer to."""
    functions = module.get_analysis(Module.get_defined_functions)
    return parse_symbol_names(b"\n".join([get_module_assembly(module), *map(get_inline_assembly, functions)]))
