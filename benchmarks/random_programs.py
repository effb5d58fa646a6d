"""Compare the output of Csmith's programs under plain clang with that under random decisions or forced sharing."""

import argparse
import random
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from heuristics.compiling.build import build
from heuristics.compiling.policy import Always, DecisionQuery, Policy
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.options.function_passes import RunCleanupPass
from heuristics.decisions.registry import select_decisions
from heuristics.exploring.jobs import Job, open_jobs
from heuristics.llvm.driver.clang import front_end, plain_object, read_setup
from heuristics.llvm.toolchain import Toolchain

PLUGIN = Path(__file__).with_name("every_candidate.py").absolute()
FLAGS = ("-Oz", "-fPIC", "-w", "-I/usr/include/csmith")


class RandomPolicy(Policy):
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def decide(self, query: DecisionQuery) -> bool:
        return query.worth_asking and self.random.random() < 0.3


def compare_seed(toolchain: Toolchain, seed: int, is_forced: bool) -> str:
    with tempfile.TemporaryDirectory() as directory:

        def link_and_run(data: bytes, timeout_seconds: float) -> tuple[int, bytes] | None:
            Path(directory, "x.o").write_bytes(data)
            toolchain.run(["x.o", "-o", "x"], cwd=directory)
            try:
                process = subprocess.run(["./x"], cwd=directory, capture_output=True, timeout=timeout_seconds)
            except subprocess.TimeoutExpired:
                return None
            return process.returncode, process.stdout

        subprocess.run(["csmith", "--seed", str(seed), "-o", "x.c"], cwd=directory, check=True)
        expected = link_and_run(plain_object(toolchain, "x.c", FLAGS, directory), 0.5)
        kinds = (
            [*runpy.run_path(str(PLUGIN))["KINDS"], *select_decisions([RunCleanupPass])]
            if is_forced
            else select_decisions()
        )
        recipe, policy = Recipe(read_setup(toolchain, FLAGS), kinds), Always() if is_forced else RandomPolicy(seed)
        result = expected and build(recipe, front_end(toolchain, "x.c", FLAGS, directory).data, policy)
        if not result or not result.yeses:
            return "skipped"  # The program timed out, or no decision was applied.
        if link_and_run(result.data, 20) == expected:
            return "same"
        # C lets a compiler delete a loop that never ends, and then there is no right answer.
        terminates = link_and_run(plain_object(toolchain, "x.c", (*FLAGS, "-fno-finite-loops"), directory), 20)
        return "different" if terminates else "skipped"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--forced", action="store_true", help="apply every merge, outline and cleanup pass")
    options = parser.parse_args()
    with open_jobs(None) as scheduler:
        work = (
            partial(compare_seed, scheduler.workers.toolchain, seed, options.forced) for seed in range(options.count)
        )
        outcomes = scheduler.run_all("comparing", list(map(Job, work)))
    results = [str(outcome.error or outcome.value) for outcome in outcomes]
    failures = {seed: result for seed, result in enumerate(results) if result not in ("same", "skipped")}
    print(f"{results.count('same')} the same, {results.count('skipped')} skipped, and these failures: {failures}")
    sys.exit(bool(failures))
