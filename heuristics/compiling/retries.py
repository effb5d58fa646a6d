"""Improves on a policy by inverting its uncertain decisions, and measuring the functions that they change."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy, Replay, UncertainDecision, toggled
from heuristics.compiling.stages import Stage
from heuristics.decisions.decision import Site
from heuristics.errors import CompileError
from heuristics.llvm.binding.codegen import delete_bodies_except, measure_functions
from heuristics.llvm.binding.module import Module
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.support.isolation import run_isolated

type Sizes = Mapping[str, int]
"""The bytes of each function, by name."""
type Measure = Callable[[list[Site], set[str]], Sizes | None]
"""Compiles with some sites inverted, and returns the sizes of at least the named functions. None if it cannot."""

_FINAL_ROUND_COUNT = 2


class LastStageCheck(NamedTuple):
    accepted_sites: frozenset[Site]
    measured_sites: frozenset[Site]
    """The sites for which code was generated with both answers."""


def find_smaller_inversions(
    pending: Sequence[UncertainDecision], sizes: Sizes, measure: Measure, max_round_count: int
) -> list[Site]:
    """Return the sites of `pending` whose inversion reduces `sizes`. Each round inverts one for each function."""
    # A function that was inlined everywhere has no size to compare, unless the decision is whether to inline it.
    pending = [
        flip for flip in pending if sizes.keys() >= (flip.function_names - {flip.site.host} or flip.function_names)
    ]
    inverted_sites: list[Site] = []
    best_sizes = dict(sizes)
    for _ in range(max_round_count):
        batch = _select_disjoint(pending)
        names = {name for flip in batch for name in flip.function_names}
        if not batch or (new_sizes := measure([*inverted_sites, *(flip.site for flip in batch)], names)) is None:
            break
        pending = [flip for flip in pending if flip not in batch]
        for flip in batch:
            if sum(new_sizes.get(name, 0) - best_sizes.get(name, 0) for name in flip.function_names) < 0:
                inverted_sites.append(flip.site)
                best_sizes |= {name: new_sizes.get(name, 0) for name in flip.function_names}
    return inverted_sites


def check_last_stage(runner: PipelineRunner, policy: Policy, timeout: float) -> LastStageCheck | None:
    """At a link, correct the uncertain answers of `policy` for the last stage of `runner`, which has run all others.

    That stage runs no pipeline, so a round costs one code generation. `timeout` is in CPU seconds. If LLVM crashes or
    times out in the check, `policy` keeps its answers, and the result is None.
    """
    if not policy.has_uncertain_sizes or not isinstance(runner.recipe.setup, LinkTimeSetup):
        return None
    # Back-end options stay set in a process, and some also affect the optimiser.
    outcome = run_isolated(partial(_select_final_sites, runner, policy), timeout)
    if isinstance(outcome.error, CompileError):
        return None
    check: LastStageCheck = outcome.unwrap()
    runner.set_policy(Replay(check.accepted_sites), Stage.FINISH)
    return check


def _select_final_sites(runner: PipelineRunner, policy: Policy) -> LastStageCheck:
    recipe, bitcode = runner.recipe, runner.module.write_bitcode()
    definitions = (*runner.module.get_defined_functions(), *runner.module.get_defined_variables())
    local_names = {value.name for value in definitions if value.is_local}

    def finish_module(policy: Policy, names: Collection[str] | None) -> tuple[list[Site], Sizes]:
        with Module(recipe.setup, bitcode) as module:
            copy = PipelineRunner(module, recipe, policy, runner.restrictions)
            copy.context.rewritten_functions.update(runner.context.rewritten_functions)
            copy.run_stage(Stage.FINISH)
            module.strip_debug_info()
            if names is not None:
                delete_bodies_except(module, {f.ref for f in module.get_defined_functions() if f.name in names})
            atoms = measure_functions(module, recipe.get_back_end_options(copy.yeses), local_names)
        return copy.yeses, {name: atom.total_bytes for name, atom in atoms.items()}

    def measure(sites: list[Site], names: set[str]) -> Sizes:
        measured_sites.update(sites)
        return finish_module(Replay(toggled(yeses, sites)), names)[1]

    measured_sites: set[Site] = set()
    earlier_decisions = set(policy.get_uncertain_decisions())
    yeses, sizes = finish_module(policy, None)
    pending = [flip for flip in policy.get_uncertain_decisions() if flip not in earlier_decisions]
    inverted_sites = find_smaller_inversions(pending, sizes, measure, _FINAL_ROUND_COUNT)
    return LastStageCheck(toggled(yeses, inverted_sites), frozenset(measured_sites))


def _select_disjoint(decisions: Iterable[UncertainDecision]) -> dict[UncertainDecision, None]:
    """Select greedily, in order, those of `decisions` that have no function in common."""
    selected: dict[UncertainDecision, None] = {}
    selected_function_names: set[str] = set()
    for decision in decisions:
        if selected_function_names.isdisjoint(decision.function_names):
            selected[decision] = None
            selected_function_names |= decision.function_names
    return selected
