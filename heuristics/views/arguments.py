"""Validates the tables that are passed to plots."""

from typing import Protocol

import pandas as pd

from heuristics.errors import HeuristicsError


class _HasBranchPoints(Protocol):
    @property
    def branch_points(self) -> pd.DataFrame: ...


class _HasFrame(Protocol):
    @property
    def frame(self) -> pd.DataFrame: ...


# `Run` and `Dataset`, which are in higher layers.
type BranchPointSource = pd.DataFrame | _HasBranchPoints | _HasFrame


def get_branch_points(source: BranchPointSource, *required_columns: str) -> pd.DataFrame:
    """Return the rows of `source` that have a gain. Raise `HeuristicsError` if it lacks one of `required_columns`."""
    table: object = source
    if not isinstance(source, pd.DataFrame):
        table = getattr(source, "branch_points", getattr(source, "frame", None))
    if not isinstance(table, pd.DataFrame):
        raise HeuristicsError(f"branch_points must be a Run, a Dataset or a DataFrame, not {type(source).__name__}")
    for column in ("gain", *required_columns):
        if (count := list(table.columns).count(column)) != 1:
            raise HeuristicsError(f"branch_points must have one column {column!r}, not {count}")
    table = table.dropna(subset="gain")
    return table.assign(gain=convert_to_floats(table[["gain"]], "the column 'gain' of branch_points")["gain"])


def convert_to_floats(table: pd.DataFrame, description: str) -> pd.DataFrame:
    """Return `table` as floats, with NaN for missing values. `description` names it in an error message."""
    try:
        values = table.to_numpy(dtype=object, na_value=float("nan"), copy=True).astype(float)
    except (TypeError, ValueError) as error:
        raise HeuristicsError(f"{description} must contain only numbers: {error}") from None
    return pd.DataFrame(values, table.index, table.columns)
