"""Displays the aligned instructions of a merge or outline candidate in columns."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

from heuristics.views.formatting import REMOVED_STYLE

_ANNOTATIONS = re.compile(r" #\d+|, (?:![\w.]+ !\d+|align \d+)| (?:noundef|nonnull|inbounds|nuw|nsw)\b|\btail ")
_CELL_WIDTH = 58
_MAX_COLUMNS = 3


class SideBySide(NamedTuple):
    """The alignment of a candidate's members, with one column for each function in `names`."""

    names: Sequence[str]
    rows: Sequence[Sequence[str]]
    """For each member, its instruction, or the empty string where the alignment has a gap."""

    def _format_cells(self) -> list[list[str]]:
        rows = [row[:_MAX_COLUMNS] for row in (self.names, *self.rows)]
        return [[" ".join(_ANNOTATIONS.sub("", cell).split())[:_CELL_WIDTH] for cell in row] for row in rows]

    def __repr__(self) -> str:
        return "\n".join(" | ".join(cell.ljust(_CELL_WIDTH) for cell in row).rstrip() for row in self._format_cells())

    def _repr_html_(self) -> str:
        body = ""
        for index, row in enumerate(self._format_cells()):
            tag = "td" if index else "th"
            style = "text-align:left;padding:0 1em;" + ("" if all(row) else REMOVED_STYLE)
            body += "<tr>" + "".join(f'<{tag} style="{style}">{html.escape(cell)}</{tag}>' for cell in row) + "</tr>"
        return f'<table class="tex2jax_ignore" style="font-family:monospace">{body}</table>'
