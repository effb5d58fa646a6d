"""The check that joining the modules of ThinLTO binds no reference to another symbol than lld would.

Linking IR renames a `static` symbol that clashes, but it does not see the symbols that assembly code defines or uses.
The objects that lld generated show those.
"""

from collections import defaultdict
from collections.abc import Sequence

from heuristics.errors import CompileError
from heuristics.llvm.binding import module_linking
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.elf.reader import Elf


def check_symbol_clashes(setup: Setup, modules: Sequence[bytes], objects: Sequence[bytes]) -> None:
    """Raise `CompileError` if a name that cannot be changed has different meanings in `objects`.

    Each of `objects` is generated from one of `modules`. This loads libLLVM.
    """
    # The index of the object for a local symbol. For any other, the version that a reference selects, or "".
    scopes: dict[str, set[int | str]] = defaultdict(set)
    retained_names: set[str] = set()
    assembly_names: set[str] = set()
    for index, (bitcode, object_file) in enumerate(zip(modules, objects, strict=True)):
        with Module(setup, bitcode) as module:
            defined_names = {value.name for value in module_linking.list_definitions(module)}
            ir_names = {value.name for value in (*module.get_used_declarations(), *module.get_all_variables())}
            ir_names |= defined_names
            if (names := module_linking.find_retained_names(module)) and _has_assembly(module):
                retained_names |= names
        for symbol in Elf(object_file).symbols:
            if symbol.is_local and not symbol.section_index:
                continue
            name, _, version = (symbol.name, "", "") if symbol.section_index else symbol.name.partition("@")
            scopes[name].add(index if symbol.is_local else version)
            if symbol.name not in (defined_names if symbol.section_index else ir_names):
                assembly_names.add(name)
    # The back end's own labels are local in every object. The assembler refuses any other that is defined twice.
    fixed_names = retained_names | {name for name in assembly_names if any(isinstance(s, str) for s in scopes[name])}
    if clashes := [name for name in fixed_names if len(scopes[name]) > 1]:
        raise CompileError(f"assembly code may refer to {min(clashes)}, which ThinLTO inputs bind differently")


def _has_assembly(module: Module) -> bool:
    functions = module.get_defined_functions()
    return bool(module_linking.get_module_assembly(module)) or any(f.has_inline_assembly for f in functions)
