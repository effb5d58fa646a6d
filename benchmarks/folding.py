"""Check that the full-unroll analysis predicts what folds when LLVM really unrolls a loop.

Each loop with a known trip count is captured where `unroll` is decided. The rest of LLVM's simplification then runs on
its function twice: with that loop fully unrolled, and with no loop unrolled. The loop's remaining size is the size of
the first function, minus the instructions outside the loop in the second.
"""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from heuristics.analysis.folding.estimate import estimate_full_unroll
from heuristics.compiling.build import prepare_bitcode
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage, resolve_extension_point
from heuristics.decisions.decision import LoopSite
from heuristics.decisions.registry import select_decisions
from heuristics.decisions.unroll import Unroll, UnrollWhatFolds
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Source
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pipeline import split_pipeline
from heuristics.llvm.driver.clang import Setup, front_end, read_setup
from heuristics.llvm.ir import Function
from heuristics.llvm.toolchain import Toolchain, find_toolchain
from heuristics.support.isolation import run_isolated

MARKER_HINT = "heuristics.measured"
MAX_UNROLLED_INSTRUCTIONS = 5000


def capture_snapshots(setup: Setup, bitcode: bytes) -> list[tuple[str, list[str], bytes]]:
    """Return each function that has counted loops, their names, and the module's bitcode at its hook."""
    snapshots = []

    class CaptureSnapshot(UnrollWhatFolds):
        def sites(self, function: Function) -> Iterable[LoopSite]:
            if loops := [site.name for site in super().sites(function)]:
                snapshots.append((function.name, loops, module.write_bitcode()))
            return ()

    with Module(setup, prepare_bitcode(setup, bitcode)) as module:
        PipelineRunner(module, Recipe(setup, select_decisions([CaptureSnapshot()])), Policy()).run_stage(Stage.SIMPLIFY)
    return snapshots


def measure_loop(setup: Setup, bitcode: bytes, name: str, loop_name: str) -> dict[str, object]:
    _, index = resolve_extension_point(Unroll(), pipeline := split_pipeline(setup.pipeline))
    passes = ",".join(pipeline.simplify.passes[index:])
    row: dict[str, object] = {"function": name, "loop": loop_name}
    sizes, remarks = [], []
    for hint in ("llvm.loop.unroll.disable", "llvm.loop.unroll.full"):
        with Module(setup, bitcode, lazily=True) as module:
            module.materialize_functions([function := module.get_function(name)])
            loop = next(loop for loop in function.loops if loop.name == loop_name)
            if not (folding := estimate_full_unroll(loop)) or folding.size_before > MAX_UNROLLED_INSTRUCTIONS:
                return row | {"outcome": "too large"}
            for other_loop in function.loops:
                other_loop.add_hint(hint if other_loop is loop else "llvm.loop.unroll.disable")
            loop.add_hint(MARKER_HINT)
            module.on_remark = remarks.append
            module.run_passes(passes, function)
            function = module.get_function(name)
            loop_instructions = {
                instruction for loop in function.loops if MARKER_HINT in loop.hints for instruction in loop.instructions
            }
            sizes.append(len(function.instructions) - (len(loop_instructions) if hint.endswith("disable") else 0))
    if not any("completely unrolled" in remark for remark in remarks):
        return row | {"outcome": "refused"}
    real = folding.size_before - (sizes[1] - sizes[0])
    return row | {"outcome": "unrolled", "before": folding.size_before, "estimate": folding.removed_count, "real": real}


def measure_source(toolchain: Toolchain, source: Source) -> list[dict[str, object]]:
    setup = read_setup(toolchain, source.flags)
    snapshots = capture_snapshots(setup, front_end(toolchain, source.argument, source.flags, source.directory).data)
    return [measure_loop(setup, bitcode, name, loop) for name, loops, bitcode in snapshots for loop in loops]


def print_report(loops: pd.DataFrame) -> None:
    counts = loops.outcome.value_counts()
    print(f"{len(loops)} loops with a known trip count: LLVM refused to unroll {counts.get('refused', 0)}, ", end="")
    print(f"{counts.get('too large', 0)} were too large to try, and {counts.get('unrolled', 0)} are compared")
    if counts.get("unrolled", 0) < 2:
        return
    loops = loops[loops.outcome == "unrolled"]
    estimate, real = loops.estimate / loops.before, loops.real / loops.before
    print(f"Spearman, instructions removed: {loops.estimate.corr(loops.real, method='spearman'):.3f}", end="")
    print(f" (size alone gives {loops.before.corr(loops.real, method='spearman'):.3f})")
    print(f"Spearman, share removed: {estimate.corr(real, method='spearman'):.3f}", end="")
    print(f" (median error {100 * (estimate - real).abs().median():.1f} points)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--level", default="z", help="the optimisation level, such as z for -Oz")
    parser.add_argument("--csv", type=Path, help="an output file, with a row for each loop")
    arguments = parser.parse_args()
    toolchain, rows = find_toolchain(), []
    for project in read_inputs(arguments.inputs, [f"-O{arguments.level}"]):
        for source in project.sources:
            source_rows = run_isolated(partial(measure_source, toolchain, source), 600).unwrap()
            rows += [{"project": project.name, "module": source.name} | row for row in source_rows]
    table = pd.DataFrame(
        rows, columns=["project", "module", "function", "loop", "outcome", "before", "estimate", "real"]
    )
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)
    print_report(table)
