"""Making one module of those that lld's LTO generated code from."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from heuristics.analysis.runtime_library import is_library_name
from heuristics.compiling.local_names import FILE_ATTRIBUTE, LocalName, find_defining_files, rename_local_functions
from heuristics.compiling.symbol_clashes import check_symbol_clashes
from heuristics.llvm.binding import module_linking
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.profile_metadata import has_profile
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.input_files import read_input_bitcode
from heuristics.llvm.linking.reference_link import ReferenceLink, Resolution
from heuristics.transforms.assembly import OWN_SECTION_ATTRIBUTE

_SPLIT_FLAG = "EnableSplitLTOUnit"
_CLASH_SUFFIX = re.compile(r"\.\d+$")
_SYMBOL_DECLARATIONS = re.compile(rb"(?:\s*\.globl\s+\w+)*\s*")  # The C++ library's headers have these.
# LLVM exchanges these for each other, which bypasses a program's own allocator or its wrapper of `printf`.
_STATEFUL_LIBRARY_NAME = re.compile(r"[cm]alloc|realloc|f?i?printf|f?put(?:s|c|char)|fwrite")
# What full LTO does across the modules that ThinLTO kept apart, and that the second pipeline lacks.
_JOINING_PASSES = "globaldce,ipsccp<no-func-spec>,globalopt,constmerge,deadargelim,globaldce"


class JoinedModule(NamedTuple):
    bitcode: bytes
    function_names: list[str]
    level: str
    """The optimisation level that the attributes of most functions show."""
    code_model: int | None
    has_assembly: bool
    """Whether the module of full LTO has file-scope assembly."""
    is_split: bool
    """Whether the inputs were compiled with -fsplit-lto-unit."""
    local_names: list[LocalName]
    has_profile: bool


def join_modules(
    setup: Setup,
    reference: ReferenceLink,
    unoptimised: bytes,
    stored_names: Mapping[str, str] | None,
    *,
    orders_sections: bool,
) -> JoinedModule:
    """Return the whole program of `reference`. This loads libLLVM, so call it in a child process.

    Unless `stored_names` is None, `static` functions are renamed as by `rename_local_functions`. That needs the module
    of full LTO before optimisation, as `unoptimised`. `orders_sections` is true under a script or an ordering file.
    """
    retained_names = _find_retained_names(setup, reference.input_names)
    movable_names = set() if orders_sections else {symbol.name for symbol in Elf(reference.image).symbols}
    modules = [_mark_globals(setup, module, retained_names, movable_names) for module in reference.modules]
    if stored_names is not None:
        modules = [_record_files(setup, module, unoptimised, reference.resolutions) for module in modules]
    bitcode, *thin_modules = modules
    with Module(setup, (thin_modules or [bitcode])[-1], lazily=True) as module:
        is_split = bool(module_linking.get_integer_flag(module, _SPLIT_FLAG))
    replaced_names = sorted(filter(_STATEFUL_LIBRARY_NAME.fullmatch, reference.overridden_names))
    is_rewritten = bool(thin_modules or replaced_names) or stored_names is not None
    with Module(setup, bitcode, lazily=not is_rewritten) as module:
        has_assembly = not _SYMBOL_DECLARATIONS.fullmatch(module_linking.get_module_assembly(module))
        if thin_modules:
            check_symbol_clashes(setup, modules, reference.objects)
            module_linking.link_modules(module, thin_modules, ignored_flag=_SPLIT_FLAG)
            _internalize_invisible_symbols(module, reference.resolutions)
            module.run_passes(_JOINING_PASSES)
        local_names = (
            [] if stored_names is None else rename_local_functions(module, reference.resolutions, stored_names)
        )
        _disable_builtins(module, replaced_names)
        if is_rewritten:
            bitcode = module.write_bitcode()
        functions = module.get_defined_functions()
        levels = Counter(
            "-Oz" if function.has_attribute("minsize") else "-Os" if function.has_attribute("optsize") else "-O2"
            for function in functions
            if not function.has_attribute("cold")  # clang optimises these for size at every level.
        )
        names, level = [function.name for function in functions], max(levels, key=levels.__getitem__, default="-Oz")
        code_model = module_linking.get_integer_flag(module, "Code Model")
        return JoinedModule(bitcode, names, level, code_model, has_assembly, is_split, local_names, has_profile(module))


def _find_retained_names(setup: Setup, input_names: Sequence[str]) -> set[str]:
    names: set[str] = set()
    for bitcode in map(read_input_bitcode, input_names):
        if module_linking.COMPILER_USED.encode() in bitcode:
            for part in module_linking.split_bitcode_file(bitcode):
                with Module(setup, part, lazily=True) as module:
                    names |= module_linking.find_retained_names(module)
    return names


def _mark_globals(setup: Setup, bitcode: bytes, names: Collection[str], movable_names: Collection[str]) -> bytes:
    """Mark the functions that are not among `movable_names`, and add the list of globals with the attribute `used`.

    LLVM leaves that list out of the bitcode that it embeds. `names` are those of the inputs' lists. A local that
    survived without a use was added to the list by a pass.
    """
    with Module(setup, bitcode) as module:
        functions = (function for function in module.get_defined_functions() if function.linkage != "private")
        marked = [function for function in functions if function.name not in movable_names]
        for function in marked:
            function.set_attribute(OWN_SECTION_ATTRIBUTE)
        retained = [
            value
            for value in module_linking.list_definitions(module)
            if value.name in names
            or (value.is_local and (not value.is_used or _CLASH_SUFFIX.sub("", value.name) in names))
        ]
        if retained:
            module_linking.retain_globals(module, retained)
        return module.write_bitcode() if retained or marked else bitcode


def _record_files(setup: Setup, bitcode: bytes, unoptimised: bytes, resolutions: Mapping[str, Resolution]) -> bytes:
    """Set `FILE_ATTRIBUTE` on each function. A module of ThinLTO is one file, and has its name."""
    files = {}
    if unoptimised:
        with Module(setup, unoptimised) as module:
            files = find_defining_files(module, resolutions)
    with Module(setup, bitcode) as module:
        source_name = module_linking.get_source_file_name(module)
        for function in module.get_defined_functions():
            function.set_attribute(FILE_ATTRIBUTE, ascii(files.get(function.name, source_name))[1:-1])
        return module.write_bitcode()


def _disable_builtins(module: Module, names: Collection[str]) -> None:
    """Stop LLVM from turning calls to the library functions `names` into calls to others, or the reverse."""
    for function in module.get_defined_functions():
        for name in names:
            function.set_attribute(f"no-builtin-{name}")


def _internalize_invisible_symbols(module: Module, resolutions: Mapping[str, Resolution]) -> None:
    """Make the symbols local that ThinLTO left global only for the sake of other modules."""
    retained_names, assembly = module_linking.find_retained_names(module), module_linking.get_module_assembly(module)
    for value in module_linking.list_definitions(module):
        resolution = resolutions.get(value.name)
        is_invisible = not resolution.is_visible if resolution else ".llvm." in value.name
        # The back end can add calls to the runtime library.
        is_runtime_symbol = value.name.startswith(("__", "_Unwind_")) or is_library_name(value.name)
        if is_invisible and not (is_runtime_symbol or value.name in retained_names or value.name.encode() in assembly):
            module_linking.internalize(value)
