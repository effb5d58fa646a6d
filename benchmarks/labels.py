"""Measure inlining labels per CPU second against one `clang -Oz -c x.bc` per flip, and agreement with `--exact`."""

import argparse
import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from common import CLANG, get_cpu_seconds

import heuristics as hx
from heuristics.exploring.explorer import Explorer
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Source
from heuristics.llvm.driver.clang import UNOPTIMISED_BITCODE_FLAGS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--sample", type=int, default=300, help="random flips to measure exactly")
parser.add_argument("--decisions", default="inline")
parser.add_argument("--flags", default="", help="flags for clang, as one argument")
parser.add_argument("--show", action="store_true", help="list the flips that disagree")
options = parser.parse_args()
SITE_COLUMNS = ["project", "module", "function", "kind", "site", "option"]


def measure_compile_seconds(source: Source) -> float:
    with tempfile.TemporaryDirectory() as directory:
        bitcode = Path(directory, "x.bc")
        command = [CLANG, *source.flags, "-w", "-Qunused-arguments"]
        front_end_command = [*command, source.argument, *UNOPTIMISED_BITCODE_FLAGS]
        bitcode.write_bytes(subprocess.check_output(front_end_command, cwd=source.directory))
        times = []
        for _ in range(3):
            start = get_cpu_seconds()
            subprocess.run([*command, "-c", bitcode, "-o", os.devnull], check=True)
            times.append(get_cpu_seconds() - start)
    return statistics.median(times)


def label_random_flips(explorer: Explorer) -> None:
    flips, selected_flips, compile_count = explorer.flips(), [], 0
    for flip in explorer.random.sample(flips, len(flips)):
        if compile_count < options.sample:
            selected_flips.append(flip)
            compile_count += len(flip.moves)
    explorer.label(selected_flips)


projects = read_inputs(options.inputs, options.flags.split())
run_search = partial(hx.search, projects, decisions=options.decisions)
start = get_cpu_seconds()
estimated_points = run_search(strategy="each").branch_points
search_seconds = get_cpu_seconds() - start

# Both rates count only flips that changed a size or a reference count. The search's time includes the other flips.
label_counts = estimated_points[estimated_points["changed"]].value_counts(["project", "module"])
sources = {(project.name, source.name): source for project in projects for source in project.sources}
clang_seconds = sum(count * measure_compile_seconds(sources[name]) for name, count in label_counts.items())
print(
    f"{label_counts.sum()} labels: {label_counts.sum() / search_seconds:.1f} for each CPU-second,",
    f"against {label_counts.sum() / clang_seconds:.1f}.",
)
print(f"That is {clang_seconds / search_seconds:.1f} times as many.", flush=True)

exact_points = run_search(strategy=label_random_flips, exact=True).branch_points
pairs = estimated_points.merge(exact_points, on=SITE_COLUMNS, suffixes=("_fast", "_exact")).query(
    "gain_fast != 0 or gain_exact != 0"
)
is_equal = pairs["gain_fast"] == pairs["gain_exact"]
if options.show:
    print(pairs.loc[~is_equal, [*SITE_COLUMNS, "gain_fast", "gain_exact"]].to_string())
print(f"{is_equal.sum()} of {len(pairs)} equal the exact gain ({is_equal.mean():.1%}).")
