"""Label the train split, and train the shipped models again from those branch points. Resumable."""

import argparse
import random
from collections import defaultdict
from dataclasses import replace

import pandas as pd
from common import RUNS, TARGETS, find_buildable_projects

import heuristics as hx
from heuristics.features.catalog import describe_speed_features
from heuristics.inputs.loader import read_inputs
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.model.shipped import get_shipped_path

# CPU seconds for each project, in each round.
BUDGET_SECONDS = {
    "x86_64": (55, 95, 35),
    "aarch64": (15, 30),
    "thumb": (15, 30),
    "riscv32": (14, 26),
    "x86_64-Os": (14, 20),
    "aarch64-Os": (14, 20),
}
# On bare metal, -mno-outline with -ffunction-sections protects every function, so the first round names a system.
HOSTED_TRIPLES = {"thumb": "thumbv7em-unknown-linux-eabi", "riscv32": "riscv32-unknown-linux-elf"}
FILE_COUNTS = {"C": 10, "C++": 4}
SHARING_KINDS = ("merge", "outline")


def get_site_group(site) -> str:
    if not site.function:
        return "file"
    return "sharing" if site.kind in SHARING_KINDS else site.kind if site.kind in ("inline", "passes") else "loops"


def label_groups(explorer, weights: dict[str, int], get_group=get_site_group) -> None:
    """Label random flips of each site group, dividing the remaining time in proportion to `weights`."""
    groups = defaultdict(list)
    for flip in explorer.flips():
        groups[get_group(flip.site)].append(flip)
    while weights:
        name, weight = next(iter(weights.items()))
        flips = explorer.random.sample(groups[name], len(groups[name]))
        explorer.label(flips, explorer.seconds_left * weight / sum(weights.values()))
        del weights[name]


def label_first_round(explorer) -> None:
    label_groups(explorer, {"loops": 1, "passes": 7, "inline": 12})


def label_second_round(explorer) -> None:
    label_groups(explorer, {"sharing": 8, "file": 6, "passes": 2, "inline": 5})


def label_third_round(explorer) -> None:
    label_groups(explorer, {"passes": 1})


def parse_name(name: str) -> tuple[str, str]:
    """Return the target and the optimisation level of the shipped model `name`."""
    target, dash, level = name.partition("-")
    return target, dash + level or "-Oz"


def collect_round(name: str, round_index: int, flags: tuple[str, ...], **settings) -> pd.DataFrame:
    tables, (target, level) = [], parse_name(name)
    for project in read_inputs("train", (*TARGETS[target], level, *flags)):
        count = FILE_COUNTS["C" if project.sources[0].path.endswith(".c") else "C++"]
        shuffled = random.Random(0).sample(project.sources, len(project.sources))
        sample = replace(
            project, sources=tuple(dict.fromkeys((shuffled * 2)[round_index * count % len(shuffled) :][:count]))
        )
        for buildable, _ in find_buildable_projects([sample], ()):
            run_directory = RUNS / "labels" / f"{name}-{round_index + 1}" / project.name
            tables.append(
                hx.search(buildable, run_directory, budget=BUDGET_SECONDS[name][round_index], **settings).branch_points
            )
    table = pd.concat(tables, ignore_index=True)
    return table.drop(columns=list(describe_speed_features()), errors="ignore")  # They would only slow builds down.


def collect_branch_points(name: str) -> pd.DataFrame:
    """Label flips against LLVM's defaults, then against a model of the labels so far, in other files if any."""
    # The machine outliner makes functions interdependent, so that each label would need a full compile.
    target, level = parse_name(name)
    first_round_flags = ("-mno-outline",) if target != "x86_64" and level == "-Oz" else ()
    if target in HOSTED_TRIPLES:
        first_round_flags += (f"--target={HOSTED_TRIPLES[target]}",)
    table = collect_round(
        name, 0, first_round_flags, strategy=label_first_round, decisions="inline,licm,unroll,speculate,passes"
    )
    later_rounds = [{"strategy": label_second_round}, {"strategy": label_third_round, "decisions": "passes"}]
    for round_index, settings in zip(range(1, len(BUDGET_SECONDS[name])), later_rounds, strict=False):
        start = hx.train(table[~table["kind"].isin(SHARING_KINDS)])  # Shared code would make them interdependent too.
        table = pd.concat([table, collect_round(name, round_index, (), start=start, **settings)], ignore_index=True)
    return table


if __name__ == "__main__":
    shipped_names = [name for name in BUDGET_SECONDS if (DATASET_DIRECTORY / f"{name}.parquet").exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=shipped_names, metavar="MODEL", help=", ".join(BUDGET_SECONDS))
    parser.add_argument("--stored", action="store_true", help="skip the labelling, and use the shipped datasets")
    options = parser.parse_args()
    for name in options.names:
        table = DATASET_DIRECTORY / f"{name}.parquet"
        if not options.stored:
            collect_branch_points(name).to_parquet(table, compression="zstd")
        model = hx.train(table)
        model.save(get_shipped_path(*parse_name(name)))
        print(name, hx.validation(model).to_string(), sep="\n")
