"""Modules in which LLVM's early inlining has not happened yet, so that a model can decide it.

No decision can undo inlining, and LLVM does much of it before the first one: in lld, and under a profile in the
pre-inliner and the compiles. Such a module is attached to clang's own as its alternate. Clang's remains the reference
of the checks, and the start if they fail.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from heuristics.analysis.call_graph import RESOLVED_METADATA, build_call_graph, find_call_cycles
from heuristics.analysis.constant_time import find_idioms
from heuristics.analysis.regressions import find_regressions, is_standard_symbol
from heuristics.analysis.runtime_library import is_library_name
from heuristics.compiling.build import compute_compile_timeout
from heuristics.compiling.count_transfer import transfer_counts
from heuristics.compiling.profile_annotation import list_pre_inliner_options
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.restrictions import find_restrictions
from heuristics.compiling.whole_program import WholeProgram, load_whole_program
from heuristics.errors import ClangFailedError, CompileError
from heuristics.llvm.binding.calls import get_called_value, is_optimisation_barrier
from heuristics.llvm.binding.capi import set_options
from heuristics.llvm.binding.metadata import create_node, set_global_metadata
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pipeline import split_pipeline
from heuristics.llvm.binding.source_options import emulate_source_options
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.pass_pipeline import PROFILE_USE_PASS
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.ir import Function
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.linking.input_files import read_input_bitcode
from heuristics.llvm.linking.linker_script import has_linker_script
from heuristics.llvm.linking.lld_command import LldCommand
from heuristics.support.isolation import run_isolated
from heuristics.transforms.value_barriers import can_insert_value_barriers, insert_value_barriers

_THRESHOLD_NAMES = ("inline", "inlinehint", "hot-callsite")
_NO_COST_BENEFIT_ANALYSIS = "-inline-enable-cost-benefit-analysis=false"
MINIMAL_INLINING_OPTIONS = (_NO_COST_BENEFIT_ANALYSIS, *(f"-{name}-threshold=5" for name in _THRESHOLD_NAMES))
"""LLVM's options under which it inlines as at -Oz, whatever the profile and the level."""
_NO_INLINING_OPTIONS = (_NO_COST_BENEFIT_ANALYSIS, *(f"-{name}-threshold=-1000000" for name in _THRESHOLD_NAMES))
"""Those under which it does not even move a function into its only caller, where it would lose its own goal."""
_FAST_CODE_GENERATION = "--lto-CGO0"
_CALLER_TESTS = ("llvm.is.constant", "llvm.objectsize")
_PRE_INLINER = re.compile(rf",(cgscc\(.*,{PROFILE_USE_PASS}),")


def undo_pre_inlining(recipe: Recipe, bitcode: bytes) -> bytes:
    """Return the front end's `bitcode` as `apply_profile` would, except that the pre-inliner has changed nothing.

    Its constant-time idioms are behind value barriers. The result is empty if a function must stay as clang optimises
    it, or if the profile is stale. This forks.
    """
    result: bytes = run_isolated(partial(_annotate, recipe, bitcode), compute_compile_timeout(bitcode)).unwrap()
    return result


def _annotate(recipe: Recipe, bitcode: bytes) -> bytes:
    setup = recipe.setup
    with Module(setup, bitcode) as module:
        module.restore_name_suffix_counter()
        has_idioms = bool(find_idioms(module))
        if _needs_stock_inlining(module, recipe) or (has_idioms and not can_insert_value_barriers(setup, bitcode)):
            return b""
        if not setup.has_ir_profile:
            insert_value_barriers(module)
            return module.write_bitcode() if has_idioms else bitcode
        emulate_source_options(module)
        # Under -disable-preinline, only the pass that reads the profile would run on the copy.
        if len(parts := _PRE_INLINER.split(split_pipeline(setup.pipeline).early)) == 1:
            return b""
        first_passes, profile_passes, last_passes = parts
        set_options(list_pre_inliner_options(setup))

        def hide_masks() -> None:
            insert_value_barriers(module)
            module.run_passes(first_passes)

        if has_idioms:  # The first passes would dissolve the idioms, and the profile fits only code without barriers.
            transfer_counts(module, f"{first_passes},{profile_passes}", hide_masks)
        else:
            module.run_passes(first_passes)
            transfer_counts(module, profile_passes)
        module.run_passes(last_passes)
        return b"" if module.warnings else module.write_bitcode()


def _needs_stock_inlining(module: Module, recipe: Recipe) -> bool:
    """Return whether `module` has a function that no decision may change, or that tests what its callers pass."""
    has_excluded_function = any(map(recipe.is_excluded, module.get_defined_functions()))
    tests = (callee for callee in module.get_used_declarations() if callee.name.startswith(_CALLER_TESTS))
    testers = {call.function for callee in tests for call in callee.users}
    return (
        has_excluded_function
        or bool(find_restrictions(module, recipe).protected_functions)
        or any(
            function.is_used and not function.has_attribute("alwaysinline") and not is_standard_symbol(function.name)
            for function in testers
        )
    )


def can_replace_lto_module(setup: Setup, stock_bitcode: bytes, bitcode: bytes) -> bool:
    """Return whether `bitcode` has no regression against `stock_bitcode`, the output of clang's LTO compile.

    The link cannot check this, since it never sees clang's module. This forks.
    """
    work = partial(_compare_lto_modules, setup, stock_bitcode, bitcode)
    result: bool = run_isolated(work, compute_compile_timeout(stock_bitcode + bitcode)).unwrap()
    return result


def _compare_lto_modules(setup: Setup, stock_bitcode: bytes, bitcode: bytes) -> bool:
    with Module(setup, stock_bitcode) as module:
        stock_graph = build_call_graph(module, (), find_call_cycles(module))
    with Module(setup, bitcode) as module:
        graph = build_call_graph(module, (), find_call_cycles(module))
        return not (
            graph.dontcall_callees
            or find_regressions(stock_graph, graph, has_c_library=not setup.is_bare_metal)
            or any(
                _may_lack_definition(function) or (function.name not in stock_graph.nodes and _has_asm_input(function))
                for function in module.get_defined_functions()
            )
        )


def _may_lack_definition(function: Function) -> bool:
    """Return whether `function` has a body only for inlining, as with C's `inline`, and is not from a known library."""
    is_library_function = is_standard_symbol(function.name) or is_library_name(function.name)
    return function.linkage == "available_externally" and not is_library_function


def _has_asm_input(function: Function) -> bool:
    """Return whether inline assembly in `function` has a variable input. Its constraint may require a constant."""
    calls = (call for call in function.calls if not is_optimisation_barrier(call))
    statements = (call for call in calls if get_called_value(call).kind == "other")
    return any(not operand.is_constant for statement in statements for operand in statement.operands[:-1])


def attach_uninlined_program(
    program: WholeProgram,
    command: LldCommand,
    driver_flags: Sequence[str],
    directory: Path,
    local_names: Mapping[str, str] | None = None,
    reference_arguments: Sequence[str] = (),
) -> WholeProgram:
    """Return `program` with an alternate module in which lld has inlined nothing, unless the program may need that.

    The other parameters are those with which `load_whole_program` gave `program`. This forks.
    """
    # A function that a linker script puts in another memory may rely on the inlining of its callees.
    if program.has_placed_functions:
        return program
    # ThinLTO leaves these tests to the link. Without inlining, a check of `_FORTIFY_SOURCE` would know no size.
    inputs = map(read_input_bitcode, program.reference.input_names)
    if any(name.encode() in bitcode for bitcode in inputs for name in _CALLER_TESTS):
        return program
    (directory := directory / "uninlined").mkdir()
    arguments = [*reference_arguments, *(f"-mllvm={option}" for option in _NO_INLINING_OPTIONS)]
    arguments += [] if has_linker_script(command.args) else [_FAST_CODE_GENERATION]  # A script may limit the size.
    names = None if local_names is None else {**local_names, **program.local_names}
    try:
        uninlined = load_whole_program(program.setup.toolchain, command, driver_flags, directory, names, arguments)
    except ClangFailedError, CompileError:  # A symbol may be undefined unless a call is inlined.
        return program
    if not uninlined or uninlined.has_placed_functions:
        return program
    bitcode = uninlined.bitcode
    if command.rejects_undefined_symbols:
        bitcode = run_isolated(partial(_mark_resolved_symbols, uninlined), compute_compile_timeout(bitcode)).unwrap()
    return program._replace(
        bitcode=attach_alternate_module(program.bitcode, bitcode),
        colocated=program.colocated and sorted({*program.colocated, *(uninlined.colocated or ())}),
        local_names=program.local_names | uninlined.local_names,
    )


def _mark_resolved_symbols(program: WholeProgram) -> bytes:
    """Return the module of `program`, in which a reference that lld's inlining removes is no longer a regression."""
    names = {symbol.name.partition("@")[0] for symbol in Elf(program.reference.image).symbols}
    with Module(program.setup, program.bitcode) as module:
        for value in (*module.get_used_declarations(), *module.get_all_variables()):
            if value.name in names and not value.is_defined:
                set_global_metadata(value, RESOLVED_METADATA, create_node(module.context, ""))
        return module.write_bitcode()
