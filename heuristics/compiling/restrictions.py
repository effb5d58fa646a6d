"""Finds the functions of a module that decisions must not change."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from heuristics.analysis.constant_time import is_constant_time
from heuristics.analysis.hardening import find_hardened_callees
from heuristics.analysis.runtime_library import is_library_name
from heuristics.compiling.recipe import Recipe
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function, Global
from heuristics.support.graphs import find_reachable

_MAX_PROTECTED_SHARE = 0.1
_OUTLINER_OPTION = "-enable-machine-outliner"
# LLVM has no outliner for Thumb-1, and on Arm it runs by default only for the M profile.
_OUTLINER_DEFAULT_TRIPLES = re.compile(r"aarch64|riscv|thumbv(7e?m|8(\.1)?m\.main)")
_OUTLINER_TRIPLES = re.compile(r"aarch64|riscv|(thumb|arm)v(?!6m|8m\.base)[789]")


class Restrictions(NamedTuple):
    """Function names, found once in the whole module so that a slice obeys the same rules."""

    function_names: frozenset[str]
    """The names of the functions that the module defines before any decision."""
    protected_functions: frozenset[str]
    """The names of the functions in which, and at calls to which, no yes is applied."""
    unshareable_functions: frozenset[str]
    """The names of the functions whose code may not move into a shared function."""


def find_restrictions(module: Module, recipe: Recipe) -> Restrictions:
    """Analyse `module`, which has been through the early passes, for a compile under `recipe`."""
    functions = module.get_defined_functions()
    # LLVM tells by a function's name that it must not turn the body of `calloc` into a call to `calloc`.
    library_functions = [function.name for function in functions if is_library_name(function.name)]
    roots = [*library_functions, *_find_custom_placed_functions(recipe, functions)]
    protected = recipe.protected | find_callee_closure(module, roots) | find_hardened_callees(module)
    protected |= {function.name for function in functions if is_constant_time(function)}
    pinned = frozenset(function.name for function in functions if not _may_move_code(recipe, function))
    return Restrictions(frozenset(function.name for function in functions), protected, pinned)


def needs_lld_inlining(module: Module, recipe: Recipe) -> bool:
    """Return whether a link must not start from `module`, in which lld has inlined nothing.

    Excluded and protected functions stay as they are at the start. The former must be lld's. The latter are larger
    without its inlining, unless a profile makes that inlining excessive.
    """
    functions = module.get_defined_functions()
    if any(map(recipe.is_excluded, functions)):
        return True
    if recipe.setup.has_profile or not (protected := find_restrictions(module, recipe).protected_functions):
        return False
    counts = {function.name: len(function.instructions) for function in functions}
    return sum(counts.get(name, 0) for name in protected) > _MAX_PROTECTED_SHARE * sum(counts.values())


def find_callee_closure(module: Module, names: Iterable[str]) -> set[str]:
    """Return `names`, and the functions that they refer to, directly or not."""
    if not (names := list(names)):
        return set()
    callees = defaultdict(list)
    for function in module.get_defined_functions():
        for referrer in function.referrer_refs:
            callees[Global(referrer).name].append(function.name)
    return find_reachable(names, callees.__getitem__)


def _may_machine_outline(setup: Setup, function: Function) -> bool:
    """Return whether clang's own machine outliner may move code out of `function`, unless that is forbidden."""
    if function.section or function.linkage == "linkonce_odr":
        return False
    if _OUTLINER_OPTION in setup.options:
        return bool(_OUTLINER_TRIPLES.match(setup.triple))
    return bool(_OUTLINER_DEFAULT_TRIPLES.match(setup.triple)) and function.has_attribute("minsize")


def _forbids_outlining(setup: Setup, function: Function) -> bool:
    return setup.disables_outlining or function.has_attribute("nooutline")


def _find_custom_placed_functions(recipe: Recipe, functions: list[Function]) -> list[str]:
    """Name the `functions` that a linker script may put in another memory, so that inlining would move their code."""
    setup = recipe.setup
    if not setup.has_function_sections:
        return []
    if recipe.colocated is not None:
        return [function.name for function in functions if function.name not in recipe.colocated]
    return [function.name for function in functions if setup.is_bare_metal and _forbids_outlining(setup, function)]


def _may_move_code(recipe: Recipe, function: Function) -> bool:
    """On bare metal, a linker script may select a function for RAM by its name, which shared code does not have."""
    setup = recipe.setup
    if _forbids_outlining(setup, function):
        return False
    if recipe.colocated is not None:
        return function.name in recipe.colocated
    return not setup.is_bare_metal or _may_machine_outline(setup, function)
