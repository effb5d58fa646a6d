"""Displays the flips that a search accepted in one file, each with its gain and its IR diff."""

import difflib
import html
import re
from collections.abc import Sequence
from typing import NamedTuple

lazy import pandas as pd

from heuristics.views.formatting import ADDED_STYLE, REMOVED_STYLE

# Values and blocks are renumbered by any change, which would make every line differ.
_NUMBERING = re.compile(r"(?<=[%#!])\d+|^\d+(?=:)|\s*; preds.*")
_STYLES = {"+": ADDED_STYLE, "-": REMOVED_STYLE}


class AcceptedFlip(NamedTuple):
    """An accepted flip, with its source location and the IR without it (`before`) and with it (`after`)."""

    site: str
    source: str
    bytes: int
    """The increase in object size if only this flip is reverted."""
    before: str
    after: str
    measured: str = ""
    """For a run-time objective, the formatted gain that was measured when the flip was tried."""

    @property
    def gain_text(self) -> str:
        return ", ".join(filter(None, (self.measured, f"{self.bytes} byte{'s' * (abs(self.bytes) != 1)}")))

    def compute_diff(self) -> list[str]:
        before, after = self.before.splitlines(), self.after.splitlines()
        old, new = ([_NUMBERING.sub("", line) for line in lines] for lines in (before, after))
        lines = []
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(2):
            for tag, start, end, new_start, new_end in group:
                lines += [("  " if tag == "equal" else "- ") + line for line in before[start:end]]
                lines += ["+ " + line for line in after[new_start:new_end] if tag != "equal"]
            lines.append("  ...")
        return lines


class Explanation:
    """The accepted `flips` of the file `module`, in order of decreasing size gain."""

    def __init__(self, module: str, flips: Sequence[AcceptedFlip]) -> None:
        self.module = module
        self.flips = sorted(flips, key=lambda flip: -flip.bytes)
        self._title = f"{module}: {len(flips)} flips kept"

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.flips, columns=["site", "source", "bytes", "before", "after", "measured"])

    def __repr__(self) -> str:
        return "\n".join((self._title, *(f"{flip.gain_text:>12}  {flip.site}  {flip.source}" for flip in self.flips)))

    def _repr_html_(self) -> str:
        flips = "".join(map(_render_flip_html, self.flips))
        return f'<div class="tex2jax_ignore"><p>{html.escape(self._title)}</p>{flips}</div>'


def _render_flip_html(flip: AcceptedFlip) -> str:
    diff = [(_STYLES.get(line[0], ""), html.escape(line)) for line in flip.compute_diff()]
    body = "\n".join(f'<span style="{style}">{line}</span>' for style, line in diff)
    body = body or "The IR is the same: this choice lies in the back end."
    gain, site, source = map(html.escape, (flip.gain_text, flip.site, flip.source))
    return f"<details><summary><b>{gain}</b> {site} <code>{source}</code></summary><pre>{body}</pre></details>"
