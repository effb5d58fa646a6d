"""Compiling a run's trials again, to verify or explain them."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from heuristics.compiling.build import PipelineResult, prepare_bitcode, run_pipeline
from heuristics.compiling.code_generation import generate_object
from heuristics.compiling.policy import DecisionQuery, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.validation import StockCompile
from heuristics.decisions.decision import Site
from heuristics.errors import HeuristicsError
from heuristics.llvm.binding.fingerprints import compute_fingerprints
from heuristics.llvm.binding.module import Module
from heuristics.llvm.elf.reader import Elf
from heuristics.measurement.trial import run_trial
from heuristics.transforms.similarity.candidate import Candidate
from heuristics.views.explanation import AcceptedFlip
from heuristics.views.side_by_side import SideBySide


def replay_trials(recipe: Recipe, bitcode: bytes, trials: Sequence[Collection[Site]]) -> list[dict[str, object]]:
    """Compile each of `trials`, and return its object's sizes and digest and the number of yeses not applied."""
    prepared = prepare_bitcode(recipe.setup, bitcode)
    rows: list[dict[str, object]] = []
    for yeses in trials:
        if yeses and not recipe.stock_graph:
            recipe = _add_stock_graph(recipe, prepared)
        trial = run_trial(recipe, prepared, Replay(yeses))
        recipe = recipe._replace(stock_graph=recipe.stock_graph or trial.stock_graph)
        declined = len(set(yeses) - set(trial.yeses))
        rows.append({"code": trial.size.code, "total": trial.size.total, "digest": trial.digest, "declined": declined})
    return rows


def _add_stock_graph(recipe: Recipe, prepared: bytes) -> Recipe:
    """Return `recipe` with stock LLVM's call graph, for which each trial would otherwise run the pipeline again."""
    return recipe._replace(stock_graph=StockCompile(recipe, partial(Module, recipe.setup, prepared)).run().graph)


class _LocationRecorder(Replay):
    """Replays `yeses`, and records the source location of each."""

    def __init__(self, yeses: Collection[Site]) -> None:
        super().__init__(yeses)
        self.locations = dict.fromkeys(yeses, "")

    def decide(self, query: DecisionQuery) -> bool:
        if is_accepted := super().decide(query):
            function = getattr(query.subject, "function", None)
            self.locations[query.site] = getattr(query.subject, "location", "") or getattr(function, "location", "")
        return is_accepted


class BestTrial(NamedTuple):
    """What `explain_yes` needs to compare a file's best trial with one that lacks a yes."""

    recipe: Recipe
    prepared_bitcode: bytes
    locations: dict[Site, str]
    """The source location of each stored yes."""
    result: PipelineResult
    total_bytes: int
    fingerprints: dict[str, str]


def replay_best_trial(recipe: Recipe, bitcode: bytes, yeses: Collection[Site]) -> BestTrial:
    prepared = prepare_bitcode(recipe.setup, bitcode)
    recipe = _add_stock_graph(recipe, prepared)
    run_pipeline(recipe, bitcode, recorder := _LocationRecorder(yeses))  # Only `bitcode` has line tables.
    result = run_pipeline(recipe, prepared, Replay(yeses), is_prepared=True)
    with Module(recipe.setup, result.bitcode) as module:
        fingerprints = compute_fingerprints(module)
    return BestTrial(recipe, prepared, recorder.locations, result, _measure_total_bytes(recipe, result), fingerprints)


def explain_yes(best: BestTrial, site: Site) -> AcceptedFlip:
    """Return the effect of reverting `site` alone from the yeses of `best`."""
    recipe = best.recipe
    reverted = run_pipeline(recipe, best.prepared_bitcode, Replay(best.locations.keys() - {site}), is_prepared=True)
    saved_bytes = _measure_total_bytes(recipe, reverted) - best.total_bytes
    with Module(recipe.setup, reverted.bitcode) as before, Module(recipe.setup, best.result.bitcode) as after:
        changed = compute_fingerprints(before).items() ^ best.fingerprints.items() if site.function else ()
        names = sorted({name for name, _ in changed})
        ir_texts = _format_functions(before, names), _format_functions(after, names)
    return AcceptedFlip(str(site), best.locations[site], saved_bytes, *ir_texts)


def _measure_total_bytes(recipe: Recipe, result: PipelineResult) -> int:
    return Elf(generate_object(recipe, result.bitcode, result.yeses).data).size.total


def _format_functions(module: Module, names: Sequence[str]) -> str:
    functions = filter(None, map(module.get_function, names))
    return "\n".join(str(function) for function in functions if function.is_defined)


class _AlignmentRecorder(Replay):
    """Replays `yeses` and `site`, and records the aligned instructions of the candidate at `site`."""

    def __init__(self, yeses: Collection[Site], site: Site) -> None:
        super().__init__({*yeses, site})
        self.site = site
        self.alignment: SideBySide | None = None

    def decide(self, query: DecisionQuery) -> bool:
        if query.site == self.site and isinstance(candidate := query.subject, Candidate):
            rows = [[str(node.instruction) if node else "" for node in row] for row in candidate.plan.rows]
            self.alignment = SideBySide([body.function.name for body in candidate.bodies], rows)
        return super().decide(query)


def align_candidate(recipe: Recipe, bitcode: bytes, yeses: Collection[Site], site: Site) -> SideBySide:
    """Return the code that the merge or outline at `site` would share, with `yeses` applied."""
    recorder = _AlignmentRecorder(yeses, site)
    run_pipeline(recipe, prepare_bitcode(recipe.setup, bitcode), recorder, is_prepared=True)
    if not recorder.alignment:
        raise HeuristicsError(f"{site} matches no candidate for merging or outlining, or this version declines it")
    return recorder.alignment
