"""Measure the size that the search saves within the CPU time of `--builds` plain builds of each project. Resumable."""

import argparse
import json

import pandas as pd
from common import RUNS, TARGETS, find_buildable_projects

import heuristics as hx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--target", choices=TARGETS, default="x86_64")
parser.add_argument("--decisions")
parser.add_argument("--builds", type=int, default=90)
options = parser.parse_args()

tables = []
for project, seconds in find_buildable_projects(options.inputs, TARGETS[options.target]):
    run_directory = RUNS / f"search-{options.target}-{options.decisions or 'all'}-{options.builds}" / project.name
    manifest = run_directory / "manifest.json"
    # A build's time varies a little, and a resumed run must keep the budget that it began with.
    budget = json.loads(manifest.read_bytes())["limits"]["budget"] if manifest.exists() else options.builds * seconds
    run = hx.search(project, run_directory, decisions=options.decisions, budget=budget)
    builds = round(run.manifest["cpu_seconds"] / budget * options.builds, 1)
    tables.append(run.results.assign(files=len(project.sources), builds=builds))
sizes = pd.concat(tables)
print(sizes.to_string())
print(options.target, hx.headline(sizes))
