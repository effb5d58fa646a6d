"""Generating the object of an optimised module under the file-wide decisions, which some functions must not get.

LLVM applies back-end options to a whole module. At a link, the exempt functions are therefore generated apart.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from heuristics.compiling.recipe import Recipe
from heuristics.decisions.compact import is_compactable, list_rewrites
from heuristics.decisions.decision import Site
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.module_splitting import extract_part, find_movable_names
from heuristics.llvm.driver.clang import Setup, emit_object
from heuristics.llvm.elf.joining import join_objects
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.llvm.toolchain import find_tool
lazy from heuristics.llvm.assembly.assembler import assemble, print_assembly
lazy from heuristics.transforms.assembly.rewrite import rewrite_assembly

STOCK_BACK_END_ATTRIBUTE = "heuristics-stock-back-end"
"""Marks a function whose code is generated without our back-end options."""


class GeneratedCode(NamedTuple):
    data: bytes
    """The object file."""
    warnings: bytes
    get_uncompacted: Callable[[], bytes] | None = None
    """Returns the object without the yeses of `compact`. None if they changed nothing."""


def generate_object(recipe: Recipe, bitcode: bytes, yeses: Collection[Site]) -> GeneratedCode:
    """Return the object for the optimised `bitcode` under the file-wide sites of `yeses`. This loads libLLVM."""
    setup, options, rewrites = recipe.setup, recipe.get_back_end_options(yeses), list_rewrites(yeses)
    if not (options or rewrites) or not isinstance(setup, LinkTimeSetup):
        return GeneratedCode(*emit_object(setup, bitcode, options))
    with Module(setup, bitcode, lazily=True) as module:
        functions = module.get_defined_functions()
        exempt_names = {function.name for function in functions if function.has_attribute(STOCK_BACK_END_ATTRIBUTE)}
        names = {function.name for function in functions if is_compactable(function, setup)} - exempt_names
    names = names if recipe.colocated is None else names.intersection(recipe.colocated)
    parts, optimised_index = _split_module(setup, bitcode, exempt_names if options else set())
    stock_outputs = [emit_object(setup, part) for index, part in enumerate(parts) if index != optimised_index]
    stock_warnings = b"".join(output.warnings for output in stock_outputs)
    if optimised_index is None:
        return GeneratedCode(stock_outputs[0].data, stock_warnings)
    join = partial(_join_parts, setup, [output.data for output in stock_outputs], optimised_index)
    data, warnings = emit_object(setup, parts[optimised_index], options)
    if not (rewrites and names and (text := print_assembly(setup, parts[optimised_index], options, data))):
        return GeneratedCode(join(data), stock_warnings + warnings)
    compacted = assemble(setup, rewrite_assembly(setup, text, names, rewrites))
    return GeneratedCode(join(compacted), stock_warnings + warnings, partial(join, data))


def _split_module(setup: Setup, bitcode: bytes, exempt_names: set[str]) -> tuple[list[bytes], int | None]:
    """Return the bitcode of each part, and the index of the one that has none of `exempt_names`, if there is one."""
    if not exempt_names:
        return [bitcode], 0
    with Module(setup, bitcode) as module:
        movable_names = find_movable_names(module)
    moves_exempt = exempt_names <= movable_names
    if not (moved_names := exempt_names if moves_exempt else movable_names - exempt_names):
        return [bitcode], None
    parts = []
    for index in range(2):
        with Module(setup, bitcode) as module:
            extract_part(module, dict.fromkeys(moved_names, 1), index)
            parts.append(module.write_bitcode())
    return parts, 0 if moves_exempt else 1


def _join_parts(setup: Setup, other_objects: Sequence[bytes], index: int, object_file: bytes) -> bytes:
    objects = [*other_objects[:index], object_file, *other_objects[index:]]
    return join_objects(find_tool("ld.lld", setup.toolchain), objects) if other_objects else object_file
