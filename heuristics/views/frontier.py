"""Plots flash against cycles for several policies."""

import numpy as np
import pandas as pd

from heuristics.errors import HeuristicsError
from heuristics.views.picture import NEUTRAL, Picture, plain

_COLUMNS = ["flash_before", "flash_after", "cycles_before", "cycles_after"]
_MARKERS = "os^Dv*P"


def plot_frontier(results: pd.DataFrame, size_weight: float = 0.2) -> Picture:
    """Plot each policy's flash and cycles, as geometric means over the projects, in percent of the baseline's.

    Parameters
    ----------
    results : DataFrame
        Tables of `evaluate` with the objective `"cycles"` and a dict of policies, or of `compare_flags`, concatenated.
        Policies named `series: label` share a colour.
    size_weight : float, default 0.2
        The weight for the dashed line through the baseline. A point below that line is better than the baseline.

    Returns
    -------
    Picture
        A matplotlib figure.
    """
    if not isinstance(results, pd.DataFrame) or "policy" not in results.index.names or set(_COLUMNS) - set(results):
        raise HeuristicsError("results must come from evaluate with a dict of policies and objective='cycles'")
    means = np.exp(np.log(results[_COLUMNS].astype(float)).groupby(level="policy", sort=False).mean())
    points = pd.DataFrame(
        {name: 100 * means[f"{name}_after"] / means[f"{name}_before"] for name in ("flash", "cycles")}
    )
    picture = Picture(8, 5)
    axes = picture.subplots()
    for index, (series, rows) in enumerate(points.groupby(lambda name: str(name).partition(": ")[0], sort=False)):
        axes.scatter(rows["flash"], rows["cycles"], marker=_MARKERS[index % len(_MARKERS)], label=plain(series))
        for name, point in rows.iterrows():
            label = plain(str(name).partition(": ")[2])
            axes.annotate(label, tuple(point), xytext=(5, 3), textcoords="offset points", size=8)
    axes.axline(
        (100, 100), slope=-size_weight, color=NEUTRAL, linestyle="--", linewidth=0.8, label="equal to the baseline"
    )
    axes.set(xlabel="flash, % of the baseline", ylabel="cycles, % of the baseline")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return picture
