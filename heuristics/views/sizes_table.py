"""A table of results that displays the units of its columns."""

import re

import pandas as pd

_BYTE_COLUMNS = re.compile(r"(gcc_)?(code|total|flash|overflow)(_before|_after|_again|_change)?")
_PERCENT_COLUMNS = re.compile(r"(\w+_)?saved(_bootstrap)?(_low|_high)?")


class SizesTable(pd.DataFrame):
    """A DataFrame whose display ends with a line of units. A selection of its rows or columns keeps that line."""

    _metadata = ["by_file", "by_function"]  # noqa: RUF012  pandas copies these attributes to derived tables.
    by_file: SizesTable
    """From `evaluate`: the change in each file's object."""
    by_function: SizesTable
    """From `evaluate`: the change in each function's code."""

    @property
    def _constructor(self) -> type[SizesTable]:
        return SizesTable

    def describe_units(self) -> str:
        """Return the units of the size and saving columns, or the empty string if there are none."""
        patterns = {"Bytes": _BYTE_COLUMNS, "Percent": _PERCENT_COLUMNS}
        columns = {unit: list(filter(pattern.fullmatch, map(str, self.columns))) for unit, pattern in patterns.items()}
        return " ".join(f"{unit}: {', '.join(names)}." for unit, names in columns.items() if names)

    def append_units(self, markup: str) -> str:
        """Return the HTML `markup`, followed by a paragraph of units if there are any."""
        return f"{markup}<p><small>{units}</small></p>" if (units := self.describe_units()) else markup

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.describe_units()}".rstrip("\n")

    def _repr_html_(self) -> str | None:
        markup = super()._repr_html_()  # type: ignore[misc]
        return self.append_units(markup) if markup else None
