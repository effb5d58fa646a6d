"""Running the optimiser until its result has no regression against stock LLVM's."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from heuristics.analysis.call_graph import CallGraph
from heuristics.analysis.regressions import find_regressions
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import SECOND_PIPELINE, Policy, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.restrictions import find_callee_closure, needs_lld_inlining
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.linking.alternate_modules import split_alternate_module
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.support.graphs import find_reachable

_MAX_ATTEMPT_COUNT = 6
_MAX_UNINLINED_ATTEMPT_COUNT = 2  # Protecting a function does not help if the regression is that it was not inlined.


class StockResult(NamedTuple):
    graph: CallGraph
    has_warnings: bool
    bitcode: bytes
    """The optimised module, if it was asked for."""


class StockCompile:
    """Stock LLVM's compile of the module from `load_module`. It runs on demand and at most once, for all checks."""

    def __init__(self, recipe: Recipe, load_module: Callable[[], Module], *, keeps_bitcode: bool = False) -> None:
        self.recipe = recipe
        self.load_module = load_module
        self.keeps_bitcode = keeps_bitcode
        self.result: StockResult | None = None

    def run(self) -> StockResult:
        if not self.result:
            with self.load_module() as module:
                (runner := PipelineRunner(module, self.recipe._replace(kinds=()), Replay(()))).run()
                bitcode = module.write_bitcode() if self.keeps_bitcode else b""
                self.result = StockResult(runner.build_call_graph(), bool(module.warnings), bitcode)
        return self.result


type Optimise[T] = Callable[[Module, Recipe], tuple[PipelineRunner, T]]


def run_validated[T](
    recipe: Recipe,
    bitcode: bytes,
    policy: Policy,
    optimise: Optimise[T],
    load_module: Callable[[Setup, bytes], Module] = Module,
    stock: StockCompile | None = None,
) -> T:
    """Call `optimise`, which follows `policy`, on the module that `load_module` makes of `bitcode`. Return its value.

    A policy that `defers_inlining` starts from the alternate module of `bitcode`. If no attempt is free of regressions,
    the main module is next, and last comes that module with every function protected, as in stock LLVM.
    """
    bitcode, uninlined_bitcode = split_alternate_module(bitcode)
    load_main_module = partial(load_module, recipe.setup, bitcode)
    stock = stock or StockCompile(recipe, load_main_module)
    if uninlined_bitcode and policy.defers_inlining:
        load_uninlined = partial(load_module, recipe.setup, uninlined_bitcode)
        attempts = _iterate_attempts(recipe._replace(starts_uninlined=True), load_uninlined, optimise, stock)
        for runner, value, is_valid in islice(attempts, _MAX_UNINLINED_ATTEMPT_COUNT):
            if is_valid and _needs_check(runner):  # Without the check, only the main module is known to be right.
                return value
    attempts = _iterate_attempts(recipe, load_main_module, optimise, stock)
    for runner, value, is_valid in islice(attempts, _MAX_ATTEMPT_COUNT):
        if is_valid:
            return value
        function_names = runner.restrictions.function_names
    with load_main_module() as module:
        return optimise(module, recipe._replace(protected=function_names))[1]


def _needs_check(runner: PipelineRunner) -> bool:
    return any(site.function or site == SECOND_PIPELINE for site in runner.yeses)


def _iterate_attempts[T](
    recipe: Recipe, load_module: Callable[[], Module], optimise: Optimise[T], stock: StockCompile
) -> Iterator[tuple[PipelineRunner, T, bool]]:
    """Yield the results of `optimise`, each with whether it is free of regressions, up to the first that is.

    Each attempt protects more functions: those that show the regression, the origins of shared code, and their callees.
    """
    # The second pipeline alone can add a call such as `calloc`, and the link shows at once if the library lacks it.
    has_c_library = (is_link_time := isinstance(recipe.setup, LinkTimeSetup)) and not recipe.setup.is_bare_metal
    while True:
        with load_module() as module:
            if is_link_time and recipe.starts_uninlined and needs_lld_inlining(module, recipe):
                return
            runner, value = optimise(module, recipe)
            graph = runner.build_call_graph() if _needs_check(runner) else None
        regressed: set[str] = set()
        if graph:
            regressed = find_regressions(recipe.stock_graph or stock.run().graph, graph, has_c_library=has_c_library)
        yield runner, value, not regressed
        if not (graph and regressed):
            return
        protected = regressed & runner.restrictions.function_names
        if protected <= recipe.protected:
            protected = _find_source_functions(regressed, graph, runner)
        if protected <= recipe.protected:
            with load_module() as module:
                protected = find_callee_closure(module, protected)
        if protected <= recipe.protected:
            return
        recipe = recipe._replace(protected=recipe.protected | protected)


def _find_source_functions(names: set[str], graph: CallGraph, runner: PipelineRunner) -> set[str]:
    """Replace each shared function in `names` by the source's functions that call it or that it replaced."""
    source_function_names = runner.restrictions.function_names
    shared_functions = graph.nodes.keys() - source_function_names

    def get_users(name: str) -> list[str]:
        if name not in shared_functions:
            return []
        callers = [caller for caller, node in graph.nodes.items() if any(call.callee == name for call in node.calls)]
        if graph.nodes[name].escaping_signature or set(callers) <= {name}:
            return callers + [
                member for group in runner.code_sharing_groups for member in group if member not in graph.nodes
            ]
        return callers

    return find_reachable(names, get_users) & source_function_names
