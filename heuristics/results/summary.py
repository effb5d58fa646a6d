"""Tables of sizes, and their summaries."""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from heuristics.results.bootstrap import bootstrap_mean
from heuristics.views.sizes_table import SizesTable


def build_sizes_table(results: Iterable[Mapping[str, Any]]) -> SizesTable:
    """Return one row per project, from each result's (code, total) `before` and `after`. Savings are percentages."""
    rows = []
    for result in results:
        row = {"project": result["project"]}
        for name, before, after in zip(("code", "total"), result["before"], result["after"], strict=True):
            saved = round(100 * (1 - after / before), 2) if before else 0.0
            row |= {f"{name}_before": before, f"{name}_after": after, f"{name}_saved": saved}
        rows.append(row | {name: value for name, value in result.items() if name not in ("before", "after")})
    return SizesTable(pd.DataFrame(rows).set_index("project"))


def headline(sizes: pd.DataFrame) -> dict[str, float]:
    """Summarise a table of sizes over its projects.

    Parameters
    ----------
    sizes : pandas.DataFrame
        The result of `evaluate`, or `Run.results`.

    Returns
    -------
    dict
        Percentages: `code_saved` and `total_saved`, which are geometric means, and `worst_total_saved`, the lowest
        of any project. For an objective other than size, also its mean `saved`, and the 99% confidence interval of
        the measurements, from `saved_low` to `saved_high`. Then the variation between projects: 95% bootstrap
        intervals of the means, from `code_saved_low` to `code_saved_high` and from `total_saved_low` to
        `total_saved_high`, which are NaN for a single project; `median_code_saved`, `median_total_saved` and
        `worst_code_saved`. For another objective, also `saved_bootstrap_low`, `saved_bootstrap_high`, `median_saved`
        and `worst_saved`. With a size weight, or for cycles, also the mean weighted `gain`. For a decisions
        file, also `decisions_matched`, the percentage of its decisions that still match.
    """
    means: dict[str, float] = {}
    variation: dict[str, float] = {}
    for name in ("code", "total"):
        ratios = sizes[f"{name}_after"].clip(lower=1) / sizes[f"{name}_before"].clip(lower=1)
        means[f"{name}_saved"] = round(100 * (1 - statistics.geometric_mean(ratios)), 2)
        variation |= _summarise_variation(ratios, f"{name}_saved", f"{name}_saved")
    means["worst_total_saved"] = variation.pop("worst_total_saved")
    if "saved" in sizes:
        means |= _summarise_runtime(sizes)
        variation |= _summarise_variation(1 - sizes["saved"] / 100, "saved", "saved_bootstrap")
    if "gain" in sizes:
        means["gain"] = round(float(sizes["gain"].mean()), 2)
    if "stored_decisions" in sizes and sizes["stored_decisions"].notna().all():
        stored_count = sizes["stored_decisions"].max()
        share = sizes["matched_decisions"].sum() / stored_count if stored_count else 1
        means["decisions_matched"] = round(100 * float(share), 2)
    return means | variation


def summarise_frames(frames: pd.DataFrame) -> str:
    """Return a one-line summary of `frames`, a run's `stack_frames`."""
    common = frames.dropna(subset=["before", "after"])
    grown, new_count = common[common["change"] > 0], (frames["before"].isna() & (frames["change"] > 0)).sum()
    line = f"Stack frames: {len(grown)} grew, {(common['change'] < 0).sum()} shrank and {new_count} are new"
    if grown.empty:
        return line
    worst = grown.sort_values("change", ascending=False, kind="stable").iloc[0]
    return f"{line}; most growth in {worst['function']!r}, from {worst['before']} to {worst['after']} bytes"


def _summarise_runtime(sizes: pd.DataFrame) -> dict[str, float]:
    """Return the mean saving and its interval. The projects' errors are independent, so they add in quadrature."""
    columns = ("saved", "saved_low", "saved_high")
    log_ratios, *bounds = ([math.log(1 - percent / 100) for percent in sizes[name]] for name in columns)
    mean = statistics.fmean(log_ratios)
    low_error, high_error = (math.dist(log_ratios, bound) / len(sizes) for bound in bounds)
    log_means = zip(columns, (mean, mean + low_error, mean - high_error), strict=True)
    return {name: round(100 * (1 - math.exp(value)), 2) for name, value in log_means}


def _summarise_variation(ratios: pd.Series, name: str, interval_name: str) -> dict[str, float]:
    """Return the bootstrap interval of the geometric mean of `ratios`, their median and their maximum, as savings."""
    best, worst = map(math.exp, bootstrap_mean(map(math.log, ratios)))
    summary = {f"{interval_name}_low": worst, f"{interval_name}_high": best}
    summary |= {f"median_{name}": ratios.median(), f"worst_{name}": ratios.max()}
    return {key: round(100 * (1 - float(ratio)), 2) for key, ratio in summary.items()}
