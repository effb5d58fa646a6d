"""The CPU time and memory of finding every candidate for `merge` and `outline`, beside clang's compile of the file."""

import argparse
import os
import resource
import time
from functools import partial

from common import compile_source, get_cpu_seconds

from heuristics.compiling.build import run_early_passes
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage
from heuristics.decisions.registry import select_decisions
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.binding.capi import load_library
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import front_end, read_setup
from heuristics.llvm.toolchain import find_toolchain
from heuristics.support.isolation import run_isolated


class Counting(Policy):
    count = 0

    def decide(self, question: DecisionQuery) -> bool:
        self.count += question.worth_asking
        return False


def find(recipe: Recipe, bitcode: bytes) -> tuple[int, float, int]:
    run_early_passes(module := Module(recipe.setup, bitcode))
    runner = PipelineRunner(module, recipe, policy := Counting())
    start, end_times = time.process_time(), {}
    runner.run(last=Stage.SHARE, observer=lambda stage: end_times.update({stage: time.process_time()}))
    seconds = end_times[Stage.START] - start + end_times[Stage.SHARE] - end_times[Stage.LATE]
    return policy.count, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
options = parser.parse_args()
load_library(toolchain := find_toolchain())
for source in (source for project in read_inputs(options.inputs) for source in project.sources):
    start = get_cpu_seconds()
    assert compile_source(source, os.devnull)
    plain = get_cpu_seconds() - start
    bitcode = front_end(toolchain, source.argument, source.flags, source.directory).data
    recipe = Recipe(read_setup(toolchain, source.flags), select_decisions("merge,outline"))
    count, seconds, megabytes = run_isolated(partial(find, recipe, bitcode), 600).unwrap()
    print(f"{source.name}: {count} candidates in {seconds:.1f} s and {megabytes} MB; {seconds / plain:.2f} times clang")
