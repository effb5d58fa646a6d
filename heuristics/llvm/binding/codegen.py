"""In-process code generation for a subset of a module's functions, to measure their sizes.

These objects must never enter a user's link: the C API cannot pass clang's options for constructors, TLS or the
assembler.
"""

import ctypes
from collections.abc import Collection, Sequence

from heuristics.errors import CompileError
from heuristics.llvm.binding.capi import api, set_options, take_buffer, take_message
from heuristics.llvm.binding.enumerations import HIDDEN_VISIBILITY
from heuristics.llvm.binding.module import Module
from heuristics.llvm.elf.atoms import Atoms, read_atoms
from heuristics.llvm.ir import Global

_OBJECT_FILE = 1


def delete_bodies_except(module: Module, function_refs: Collection[int]) -> None:
    """Turn every function of `module` into a declaration, except those in `function_refs`."""
    _detach_aliases(module, function_refs)
    imported = [variable for variable in module.get_defined_variables() if variable.linkage == "available_externally"]
    for function in module.get_defined_functions():
        if function.ref not in function_refs:
            function.linkage = "available_externally"
            api.SetComdat(function.ref, None)
        elif function.linkage == "available_externally":
            imported.append(function)
    # The C API cannot delete a body, but this pass can.
    for value in imported:
        value.linkage = "linkonce_odr"
    module.run_passes("elim-avail-extern")
    for value in imported:
        value.linkage = "available_externally"


def _detach_aliases(module: Module, function_refs: Collection[int]) -> None:
    """Replace each alias of a function outside `function_refs` with a declaration, since an aliasee needs a body."""
    for alias in module.get_aliases():
        aliasee = api.AliasGetAliasee(alias.ref)
        if api.IsAFunction(aliasee) and aliasee not in function_refs and api.GetValueName(alias.ref):
            replace_with_declaration(module, alias)


def replace_with_declaration(module: Module, alias: Global) -> None:
    """Give the name and the uses of `alias`, which may be an ifunc, to a new declaration."""
    name, value_type = api.GetValueName(alias.ref), api.GlobalGetValueType(alias.ref)
    api.SetValueName(alias.ref, b"")
    if not api.TypeIsSized(value_type):
        declaration = api.AddFunction(module.ref, name, value_type)
    else:
        declaration = api.AddGlobal(module.ref, value_type, name)
        api.SetThreadLocalMode(declaration, api.GetThreadLocalMode(alias.ref))
    api.SetVisibility(declaration, HIDDEN_VISIBILITY if alias.is_local else api.GetVisibility(alias.ref))
    api.ReplaceAllUsesWith(alias.ref, declaration)
    alias.linkage = "private"


def measure_functions(
    module: Module, options: Sequence[str], local_names: Collection[str] = (), *, with_contents: bool = False
) -> Atoms:
    """Return the atoms of the functions of `module` and of the local data that they use, without the machine outliner.

    `local_names` are the symbols that are local in the whole translation unit. `module` is unusable afterwards,
    and the `-mllvm` `options` stay set.
    """
    set_options([*options, "-enable-machine-outliner=never"])
    functions = module.get_defined_functions()
    _detach_aliases(module, ())  # Otherwise the assembler resolves a call to an alias to its aliasee.
    emitted: list[Global] = [*functions]
    for name in local_names:  # Some targets address local symbols differently.
        if value := module.get_function(name) or module.get_variable(name):
            value.linkage = "internal"
    for variable in module.get_defined_variables():
        if not variable.is_used:
            api.DeleteGlobal(variable.ref)
        elif variable.is_local:
            emitted.append(variable)
        else:  # Not emitted, but its constants can still be folded.
            variable.linkage = "available_externally"
            api.SetComdat(variable.ref, None)
    # In the C API, only a comdat gives each global, and its jump tables, a separate section.
    for value in emitted:
        if not api.GetComdat(value.ref):
            api.SetComdat(value.ref, api.GetOrInsertComdat(module.ref, api.GetValueName(value.ref)))
    error, buffer = ctypes.c_void_p(), ctypes.c_void_p()
    outputs = ctypes.byref(error), ctypes.byref(buffer)
    if api.TargetMachineEmitToMemoryBuffer(module.target_machine, module.ref, _OBJECT_FILE, *outputs):
        raise CompileError(take_message(error.value or 0))
    data = take_buffer(buffer.value)
    module.raise_pending_error()
    return read_atoms(data, local_names, with_contents=with_contents)
