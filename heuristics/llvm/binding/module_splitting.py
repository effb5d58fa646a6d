"""Splitting a module into parts, for separate code generation. `join_objects` joins the results.

Part 0 has the variables and the file-scope assembly. Each other part has only functions, and their aliases.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from heuristics.llvm.binding.calls import is_address_taken
from heuristics.llvm.binding.capi import api, collect_refs
from heuristics.llvm.binding.codegen import delete_bodies_except, replace_with_declaration
from heuristics.llvm.binding.enumerations import HIDDEN_VISIBILITY
from heuristics.llvm.binding.inline_assembly import get_inline_assembly, parse_symbol_names
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.module_linking import get_module_assembly, list_definitions, retain_globals
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.ir import Global, Value

_USED_LISTS = ("llvm.used", "llvm.compiler.used")
# What one piece of inline assembly can define for the others, or change about a symbol.
_NON_LOCAL_ASSEMBLY = re.compile(rb"\.(?:symver|weak|weakref|macro|set|thumb_set|equ|equiv|eqv|req)\b|\.L\w+:")
_DSO_LOCAL_NAME = re.compile(r'^(?:@("[^"]*"|\S+) =|define)(?: \w+)? dso_local (?(1)|[^@]*@("[^"]*"|[^(]+))', re.M)


def find_movable_names(module: Module) -> set[str]:
    """Return the functions of `module` that mean the same in any part."""
    if module.setup.target.startswith("mips"):  # The relocation for a symbol depends on whether the symbol is local.
        return set()
    functions = module.get_defined_functions()
    inline_assembly = {function: get_inline_assembly(function) for function in functions}
    assembly = get_module_assembly(module) + b"\n".join(filter(_NON_LOCAL_ASSEMBLY.search, inline_assembly.values()))
    # A directive affects the definition of a symbol, and the references to it, only within its own object.
    # Likewise, only the object that defines a preemptible symbol can bind it locally.
    names = parse_symbol_names(assembly)
    names |= _find_locally_bound_names(module) if "-fPIC" in module.setup.flags else set()
    values = (*_list_all_definitions(module), *module.get_used_declarations(), *module.get_all_variables())
    pinned_refs = {function.ref for function in functions if assembly and inline_assembly[function]}
    for value in (value for value in values if value.name in names):
        pinned_refs |= {_get_base_object(value).ref, *value.referrer_refs}
    for function in functions:  # The table of a computed `goto` refers to blocks, which have no symbols.
        referrer_refs = {ref for block in function.blocks for ref in Global(block.ref).referrer_refs} - {function.ref}
        pinned_refs |= {function.ref, *referrer_refs} if referrer_refs else set()
    pinned_refs.update(_iter_constructor_key_refs(module))
    # Of two section groups with one name, the linker discards the second.
    comdat_sizes = Counter(api.GetComdat(value.ref) for value in (*functions, *module.get_defined_variables()))
    comdat_sizes[None] = 0
    return {f.name for f in functions if f.ref not in pinned_refs and comdat_sizes[api.GetComdat(f.ref)] <= 1} - {""}


def extract_part(module: Module, part_by_function: Mapping[str, int], index: int) -> None:
    """Reduce `module` to its part `index`. `part_by_function` names movable functions; all others are in part 0."""
    definitions = _list_all_definitions(module)
    parts = {value.ref: part_by_function.get(_get_base_object(value).name, 0) for value in definitions}
    for number, value in enumerate(definitions):
        if not api.GetValueName(value.ref):
            api.SetValueName(value.ref, f".unnamed.{number}".encode())
        if value.linkage == "private" and any(parts[ref] != parts[value.ref] for ref in value.referrer_refs):
            value.linkage = "internal"  # Another part needs its symbol.
    kept_refs = {ref for ref, part in parts.items() if part == index}
    address_taken = [f for f in module.get_defined_functions() if f.ref in kept_refs and is_address_taken(f)]
    # Unused declarations stay too: debug information and the call graph's profile refer to them.
    retained = [value for value in definitions if value.ref in kept_refs or value.linkage != "private"]
    anchor = retain_globals(module, [value for value in retained if value.linkage != "appending"], "heuristics.anchor")
    dropped = [value for value in definitions if value.ref not in kept_refs]
    local_objects = [value for value in dropped if value.is_local and value.kind in ("function", "variable")]
    for value in dropped:
        if value.kind == "variable":
            _drop_variable_definition(value)
        elif value.kind != "function":
            replace_with_declaration(module, value)
    delete_bodies_except(module, kept_refs)
    for value in local_objects:
        api.SetVisibility(value.ref, HIDDEN_VISIBILITY)
    module.run_passes("globaldce")  # Only this pass can delete an alias.
    api.DeleteGlobal(anchor.ref)
    if address_taken:  # A local function gets a landing pad for indirect calls only if its module takes its address.
        retain_globals(module, address_taken, "heuristics.addresses")
    if index:
        api.SetModuleInlineAsm2(module.ref, b"", 0)


def _drop_variable_definition(variable: Global) -> None:
    if variable.linkage == "appending":
        if variable.name not in _USED_LISTS:
            api.DeleteGlobal(variable.ref)
        return
    api.SetComdat(variable.ref, None)
    # The back end can fold a load from a string or a table of numbers.
    if variable.is_local and not variable.is_writable and not api.GetNumOperands(api.GetInitializer(variable.ref)):
        variable.linkage = "available_externally"
    else:
        api.SetInitializer(variable.ref, None)
        variable.linkage = "external"


def _list_all_definitions(module: Module) -> list[Global]:
    ifunc_refs = collect_refs(api.GetFirstGlobalIFunc(module.ref), api.GetNextGlobalIFunc)
    return [*list_definitions(module), *map(Global, ifunc_refs)]


def _get_base_object(value: Value) -> Global:
    """Return the function or variable that the global `value` is, aliases, or has as its resolver."""
    while value.kind not in ("function", "variable") and api.GetNumOperands(value.ref):
        value = Value(api.GetOperand(value.ref, 0))
    return Global(value.ref)


def _iter_constructor_key_refs(module: Module) -> Iterator[int]:
    """Yield the key of each constructor and destructor. An object that does not define the key omits the entry."""
    for table in filter(None, map(module.get_variable, ("llvm.global_ctors", "llvm.global_dtors"))):
        entries = api.GetInitializer(table.ref)
        for index in range(api.GetNumOperands(entries)):
            yield _get_base_object(Value(api.GetAggregateElement(api.GetOperand(entries, index), 2))).ref


def _find_locally_bound_names(module: Module) -> set[str]:
    """Return the definitions that have default visibility and are `dso_local`, which the C API cannot read."""
    names = (match[1] or match[2] for match in _DSO_LOCAL_NAME.finditer(PrintedModule(module).text))
    return {_unescape_name(name) for name in names}


def _unescape_name(name: str) -> str:
    data = re.sub(rb"\\(\w\w)", lambda match: bytes.fromhex(match[1].decode()), name.strip('"').encode())
    return data.decode(errors="backslashreplace")
