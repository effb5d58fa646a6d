"""Measure the run time that a search, or a model of `unroll` and `licm`, saves against plain clang. Resumable."""

import argparse
from collections.abc import Iterable

import pandas as pd
from common import RUNS
from sklearn.tree import DecisionTreeClassifier

import heuristics as hx
from heuristics.decisions.unroll import UnrollWhatFolds
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project

COLUMNS = ["saved", "saved_low", "saved_high", "yeses", "code_saved"]
TRAINING_INPUTS = ("kernels/train", "lua", "brotli", "cmark", "munk2d")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy", choices=["search", "model"])
parser.add_argument("inputs", nargs="+")
options = parser.parse_args()


def search_project(
    project: Project, run_name: str, kernel_budget: float, program_budget: float, **settings: object
) -> hx.Run:
    budget = kernel_budget if len(project.sources) == 1 else program_budget
    return hx.search(project, RUNS / run_name / project.name, objective="time", budget=budget, **settings)


def train_model(names: Iterable[str]) -> hx.Model:
    settings = {"decisions": "unroll,licm", "strategy": "each"}
    runs = [search_project(project, "speed-labels", 25, 100, **settings) for project in read_inputs(names)]
    # A deeper tree would overfit a few hundred noisy rows.
    return hx.train(runs, DecisionTreeClassifier(max_depth=2, min_samples_leaf=20))


if options.policy == "search":
    projects = read_inputs(options.inputs)
    # Timed again, independently of the search, against plain clang's objects.
    table = pd.concat(
        hx.evaluate(search_project(project, "speed", 40, 540), project, objective="time") for project in projects
    )
    print(table[COLUMNS].round(2).to_string(), hx.headline(table), sep="\n")
else:
    model = train_model(TRAINING_INPUTS)
    policies = {"the model": model, "always yes": hx.Always("unroll", "licm"), "the rule": hx.Always(UnrollWhatFolds())}
    for kind, classifier in model.classifiers.items():
        policies[f"{kind}: classifier"] = hx.Model(model.target, model.level, {kind: classifier}, model.provenance)
        policies[f"{kind}: always yes"] = hx.Always(kind)
    table = hx.evaluate(policies, options.inputs, objective="time")
    print(table["saved"].unstack("policy").round(1).to_string())
    print(pd.DataFrame({name: hx.headline(rows) for name, rows in table.groupby("policy")}).T.to_string())
    print("Always no is plain clang, and saves nothing.", hx.validation(model).to_string(), sep="\n")
