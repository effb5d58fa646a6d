"""Measure the Thumb models for -O2 and -Os on the embedded test programs, and write the tables into the docs.

Each program's results are stored as they finish, so the command is resumable.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from figures import REPOSITORY_ROOT, format_interval, format_table, replace_tables
from train_cycles import LEARNERS, SIZE_WEIGHT, train_model

import heuristics as hx
from heuristics.results.bootstrap import bootstrap_mean

RESULTS_DIRECTORY = Path(__file__).with_name("results") / "cycles"
KINDS = ("inline", "unroll", "licm")
SPEED_WEIGHT = 0.05
FLAG_VARIANTS = {
    "clang -O3": ["-O3"],
    "clang -Os": ["-Os"],
    "clang -Oz": ["-Oz"],
    "unroll: -fno-unroll-loops": ["-fno-unroll-loops"],
    "inline: threshold 75": ["-mllvm", "-inline-threshold=75"],
    "inline: threshold 500": ["-mllvm", "-inline-threshold=500"],
}
_COLUMNS = [f"{name}_{side}" for name in ("flash", "cycles", "total_cycles") for side in ("before", "after")]


def accept_late_option(option: str):
    return lambda query: query.kind == "unroll" and query.option == option and query.site.name.startswith("remaining")


@cache
def create_policies() -> dict:
    model = hx.shipped_model("thumb", "-O2")
    policies = {"the -O2 model": model}
    for kind in KINDS:
        policies[f"{kind}: classifier"] = hx.Model(
            model.target, model.level, {kind: model.classifiers[kind]}, model.provenance
        )
        policies[f"{kind}: always yes"] = hx.Always(kind)
    policies |= {f"unroll: always {option}": accept_late_option(option) for option in ("never", "x2")}
    policies["licm: always sink"] = lambda query: query.option == "sink"
    learners = {kind: LEARNERS["-O2"][kind] for kind in KINDS}
    policies[f"the three at weight {SPEED_WEIGHT}"] = train_model(
        hx.load_dataset("thumb-O2").frame, learners, SPEED_WEIGHT
    )
    return policies


def load_or_measure(project, jobs: int | None) -> pd.DataFrame:
    path, key = (
        RESULTS_DIRECTORY / f"{project.name}.csv",
        "".join(hx.shipped_model("thumb", level).key[:6] for level in LEARNERS),
    )
    if not path.exists() or set(pd.read_csv(path, dtype={"shipped": str})["shipped"]) != {key}:
        settings = {"objective": "cycles", "jobs": jobs}
        evaluated = pd.concat(
            [
                hx.evaluate(create_policies(), project, decisions=KINDS, flags=["-O2"], **settings),
                hx.evaluate({"the -Os model, against -Os": None}, project, flags=["-Os"], **settings),
            ]
        )
        table = pd.concat([evaluated, hx.compare_flags(FLAG_VARIANTS, project, jobs=jobs)])
        RESULTS_DIRECTORY.mkdir(exist_ok=True)
        table[[*_COLUMNS, "yeses"]].assign(shipped=key).to_csv(path)
    return pd.read_csv(path, index_col=["policy", "project"])


def summarise_policy(name: str, rows: pd.DataFrame) -> list:
    """Return the savings as geometric means, and the weighted gain as an arithmetic mean with its extremes."""
    assert not (rows["yeses"] == 0).all(), f"{name} applied no yes"
    ratios = {part: rows[f"{part}_after"] / rows[f"{part}_before"] for part in ("flash", "cycles", "total_cycles")}
    logarithms = {part: np.log(values) for part, values in ratios.items()}
    savings = {
        part: [float(100 * (1 - np.exp(value))) for value in (values.mean(), *reversed(bootstrap_mean(values)))]
        for part, values in logarithms.items()
    }
    gains = 100 * (1 - ratios["cycles"]) + SIZE_WEIGHT * 100 * (1 - ratios["flash"])
    intervals = (savings["flash"], savings["cycles"], (float(gains.mean()), *bootstrap_mean(gains)))
    return [
        name,
        *(format_interval(*interval) for interval in intervals),
        float(gains.median()),
        float(gains.min()),
        savings["total_cycles"][0],
    ]


def format_policies(table: pd.DataFrame, names: list[str]) -> str:
    header = ["Percent saved", "Flash", "Cycles", "Weighted gain", "Its median", "Its worst", "Cycles with the library"]
    return format_table(header, (summarise_policy(name, table.loc[name]) for name in names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    results = pd.concat(load_or_measure(project, options.jobs) for project in hx.corpus("embedded/test")).sort_index()
    policy_names = list(results.index.unique("policy"))
    tables = {
        "cycle_models": format_policies(
            results, sorted((name for name in policy_names if ":" not in name), reverse=True)
        ),
        "cycle_kinds": format_policies(results, [name for name in policy_names if ":" in name]),
    }
    page = REPOSITORY_ROOT / "docs" / "figures.md"
    page.write_text(replace_tables(page.read_text("utf-8"), tables), "utf-8")
    print(*tables.values(), sep="\n")
