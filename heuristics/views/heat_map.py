"""Plots a table of savings as a heat map."""

import math
from numbers import Real

import numpy as np
import pandas as pd

from heuristics.errors import HeuristicsError
from heuristics.views.arguments import convert_to_floats
from heuristics.views.picture import Picture, plain


def plot_heat_map(table: pd.DataFrame, title: str = "", *, limit: float | None = None) -> Picture:
    """Plot a table as a heat map, with positive values in blue and negative values in red.

    Parameters
    ----------
    table : DataFrame
        The numbers to plot. Missing values are left blank.
    title : str, optional
        The title of the plot.
    limit : float, optional
        The magnitude at which the colours saturate; by default the largest in `table`. Use the same limit for two
        maps to compare their colours.

    Returns
    -------
    Picture
        A matplotlib figure.
    """
    if not isinstance(table, pd.DataFrame):
        raise HeuristicsError(f"table must be a DataFrame, not {type(table).__name__}")
    if limit is not None and not (isinstance(limit, Real) and 0 <= float(limit) < math.inf):
        raise HeuristicsError(f"limit must be a finite number that is not negative, not {limit!r}")
    if not isinstance(title, str):
        raise HeuristicsError(f"title must be a string, not {type(title).__name__}")
    if table.empty:
        raise HeuristicsError("table is empty: there is nothing to plot")
    values = convert_to_floats(table, "table").to_numpy()
    filled_values = np.nan_to_num(values, posinf=0, neginf=0)
    limit = limit or float(np.abs(filled_values).max()) or 1.0
    decimals = 2 if (filled_values % 1).any() else 0
    picture = Picture(max(5, 2 + 0.9 * len(table.columns)), 1.3 + 0.45 * len(table))
    axes = picture.subplots()
    axes.imshow(values.clip(-limit, limit), cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if abs(value) > 0.6 * limit else "black"
            axes.text(column, row, f"{value:+.{decimals}f}" if value else "0", color=colour, ha="center", va="center")
    for axis, labels in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        axis.set_ticks(range(len(labels)), [plain(label) for label in labels])
        axis.set_label_text(plain(labels.name or ""))
    axes.set_title(plain(title), size=10)
    return picture
