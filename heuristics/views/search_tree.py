"""Plots the search tree of one file, in which each trial is a path from the root to a leaf."""

from collections.abc import Sequence
from typing import NamedTuple

from heuristics.decisions.decision import Site
from heuristics.support.schema import SIZE_OBJECTIVE
from heuristics.views.formatting import format_gain
lazy from heuristics.views.picture import Picture, plain

_MAX_LABELLED_LEAVES = 40


class Leaf(NamedTuple):
    """One trial: its number, its gain, and the number of decisions on its path (`questions`)."""

    trial: int
    gain: float
    questions: int
    yeses: tuple[tuple[int, Site], ...]
    """The position on the path, and the site, of each decision that was answered yes."""


class Tree:
    """The search tree of the file `module`, with one of `leaves` per trial. It displays as a plot in a notebook.

    A path runs left to right while it answers no, and each yes branches to a new row.
    """

    def __init__(self, module: str, leaves: Sequence[Leaf], objective: str = SIZE_OBJECTIVE) -> None:
        self.objective = objective
        self.module = module
        self.leaves = list(leaves)

    @property
    def best(self) -> Leaf:
        return max(self.leaves, key=lambda leaf: leaf.gain)

    def __repr__(self) -> str:
        gain = format_gain(self.best.gain, self.objective).removeprefix("+")
        return f"<Tree of {self.module}: {len(self.leaves)} leaves, the best saves {gain}>"

    def _repr_png_(self) -> bytes:
        picture = Picture(9, 2 + 0.15 * min(len(self.leaves), _MAX_LABELLED_LEAVES))
        axes = picture.subplots()
        # In this order no two lines cross: a later yes is closer to the path that it branches from.
        rows = sorted(self.leaves, key=lambda leaf: [(-position, site) for position, site in leaf.yeses])
        kinds = sorted({site.kind for leaf in rows for _, site in leaf.yeses})
        prefix_rows: dict[tuple[Site, ...], int] = {(): 0}
        for row, leaf in enumerate(rows):
            sites = tuple(site for _, site in leaf.yeses)
            depth = max(length for length in range(len(sites) + 1) if sites[:length] in prefix_rows)
            start = leaf.yeses[depth][0] if depth < len(sites) else 0
            prefix_rows |= {sites[:length]: row for length in range(depth + 1, len(sites) + 1)}
            axes.plot([start, start, leaf.questions], [prefix_rows[sites[:depth]], row, row], color="0.7", linewidth=1)
            if leaf is self.best:
                xs = [0, *(position for position, _ in leaf.yeses), leaf.questions]
                ys = [*(prefix_rows[sites[:length]] for length in range(len(sites) + 1)), row]
                axes.step(xs, ys, where="post", color="black", linewidth=2, zorder=2.5)
            for position, site in leaf.yeses[depth:]:
                axes.plot(position, row, "o", color=f"C{kinds.index(site.kind)}", markersize=5, zorder=3)
            if len(rows) <= _MAX_LABELLED_LEAVES or leaf is self.best:
                colour = "green" if leaf.gain > 0 else "firebrick" if leaf.gain < 0 else "0.4"
                gain = format_gain(leaf.gain, self.objective).split()[0]
                axes.text(leaf.questions, row, f"  #{leaf.trial + 1}: {gain}", color=colour, va="center", size=8)
        for index, kind in enumerate(kinds):
            axes.plot([], [], "o", color=f"C{index}", label=plain(f"yes to {kind}"))
        if kinds:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        unit = "bytes" if self.objective == SIZE_OBJECTIVE else self.objective
        axes.set_title(plain(f"{self.module} after iteration {len(rows)}: the {unit} that each path saves"), size=10)
        axes.set(xlabel="questions, in the order asked", yticks=[], ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlim(-1, 1.15 * max(leaf.questions for leaf in rows) + 1)
        axes.spines[["left", "top", "right"]].set_visible(False)
        return picture._repr_png_()
