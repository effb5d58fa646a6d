"""Measure labels of cycles per CPU second, in bulk and with `--exact`, and how well the two agree."""

import argparse
import statistics

import pandas as pd

import heuristics as hx
from heuristics.exploring.explorer import Explorer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+", help="programs, such as embedded/tamp")
parser.add_argument("--flips", type=int, default=400, help="random flips of each program to label in bulk")
parser.add_argument("--sample", type=int, default=40, help="how many of those to label exactly")
parser.add_argument("--decisions", default="inline,unroll,licm")
parser.add_argument("--level", default="O2", help="the optimisation level, without its dash")
options = parser.parse_args()
SITE_COLUMNS = ["project", "module", "function", "kind", "site", "option"]
TOLERANCE = 0.05
CORTEX_M4_FLAGS = ["--target=arm-none-eabi", "-mcpu=cortex-m4", "-mfloat-abi=hard"]


def label_flips(name: str, flip_count: int, *, exact: bool) -> tuple[pd.DataFrame, float]:
    """Return the branch points of a shuffled prefix of the flips of `name`, and its labels per CPU second.

    The baselines, which both methods need once, are not counted.
    """
    rates = []

    def label_prefix(explorer: Explorer) -> None:
        flips, start_seconds = explorer.flips(), explorer.scheduler.spent_seconds
        explorer.random.shuffle(flips)
        label_count = len(explorer.label(flips[:flip_count]))
        rates.append(label_count / (explorer.scheduler.spent_seconds - start_seconds))

    settings = {"objective": "cycles", "size_weight": 0.2, "flags": [*CORTEX_M4_FLAGS, f"-{options.level}"], "jobs": 1}
    run = hx.search(name, decisions=options.decisions, strategy=label_prefix, exact=exact, **settings)
    return run.branch_points, rates[0]


ratios, tables = [], []
for name in options.inputs:
    bulk_points, bulk_rate = label_flips(name, options.flips, exact=False)
    exact_points, exact_rate = label_flips(name, options.sample, exact=True)
    ratios.append(bulk_rate / exact_rate)
    tables.append(bulk_points.merge(exact_points, on=SITE_COLUMNS, suffixes=("_bulk", "_exact")))
    print(
        f"{name}: {bulk_rate:.1f} labels per CPU second against {exact_rate:.2f}, or {ratios[-1]:.1f} times", flush=True
    )
print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f} times as many")
for column in ("gain", "cycles_saved", "bytes_saved"):
    pairs = pd.concat(tables).query(f"{column}_bulk != 0 or {column}_exact != 0")
    bulk, exact = pairs[f"{column}_bulk"], pairs[f"{column}_exact"]
    is_close = (bulk - exact).abs() <= TOLERANCE * exact.abs()
    print(
        f"{column}: {is_close.sum()} of {len(pairs)} non-zero labels are within 5%, and {(bulk == exact).sum()} equal"
    )
    if not is_close.all():
        print(pairs.loc[~is_close, [*SITE_COLUMNS, bulk.name, exact.name]].to_string())
