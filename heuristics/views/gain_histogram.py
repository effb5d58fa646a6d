"""Plots the distribution of the gains of branch points."""

import numpy as np

from heuristics.errors import HeuristicsError
from heuristics.views.arguments import BranchPointSource, get_branch_points
from heuristics.views.picture import BAD, GOOD, NEUTRAL, Picture, plain

# Each bin is four times as wide as the previous one: most gains are a few bytes, but some are hundreds.
_BYTE_BINS = {"1-4": 0, "5-16": 4, "17-64": 16, "65-256": 64, "more": 256}  # Label and lower edge.
_PERCENT_BINS = {"< 0.5": 0, "0.5-2": 0.5, "2-8": 2, "8-32": 8, "more": 32}
_MAX_HISTOGRAM_COUNT = 100


def plot_gains(branch_points: BranchPointSource, by: str = "kind") -> Picture:
    """Plot histograms of the gains of branch points.

    Parameters
    ----------
    branch_points : Run, Dataset or DataFrame
        The branch points, or an object that has them. Failed flips, which have no gain, are omitted.
    by : str, default "kind"
        The column to group by. Each of its values gets one histogram.

    Returns
    -------
    Picture
        A matplotlib figure.
    """
    points = get_branch_points(branch_points)
    if not isinstance(by, str) or by not in points:
        raise HeuristicsError(f"by is {by!r}, and the branch points have no such column: try 'kind' or 'project'")
    groups = points.groupby(by)["gain"]
    if not len(groups):
        raise HeuristicsError("there are no measured branch points to draw")
    if len(groups) > _MAX_HISTOGRAM_COUNT:
        raise HeuristicsError(f"by={by!r} has {len(groups)} values, and the limit is {_MAX_HISTOGRAM_COUNT} histograms")
    picture = Picture(8, 0.7 + 1.4 * len(groups))
    panels = picture.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
    unit, bins = ("percent", _PERCENT_BINS) if "objective" in points else ("bytes", _BYTE_BINS)
    positions = range(-len(bins), len(bins) + 1)
    for axes, (name, gains) in zip(panels, groups, strict=True):
        signed_bins = (np.sign(gains) * np.searchsorted(np.array([*bins.values()]), gains.abs())).astype(int)
        counts = np.bincount(signed_bins + len(bins), minlength=len(positions))
        bars = axes.bar(positions, counts, color=[*[BAD] * len(bins), NEUTRAL, *[GOOD] * len(bins)])
        axes.bar_label(bars, [str(count or "") for count in counts], size=8)
        axes.set_title(plain(f"{name}: yes wins {(gains > 0).sum()} of {len(gains)}"), loc="left", size=10)
        axes.set(yticks=[], ylim=(0, 1.2 * counts.max()))
        axes.spines[["left", "top", "right"]].set_visible(False)
    labels = [*(f"loses\n{text}" for text in reversed(bins)), "same", *(f"saves\n{text}" for text in bins)]
    panels[-1].set_xticks(positions, labels, size=9)
    panels[-1].set_xlabel(f"what yes does, in {unit}")
    return picture
