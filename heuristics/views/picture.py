"""The figure class, colours and text escaping that all plots share."""

import io

from matplotlib.figure import Figure

GOOD, BAD, NEUTRAL = "#2166ac", "#b2182b", "#777777"


class Picture(Figure):
    """A matplotlib figure that displays itself in a notebook, without using pyplot's global state.

    Parameters
    ----------
    width, height : float
        The size of the figure, in inches.
    """

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


def plain(text: object) -> str:
    """Escape a label, since matplotlib parses text between dollar signs as a formula.

    Parameters
    ----------
    text : object
        The label, which is converted with `str`.

    Returns
    -------
    str
        Text that matplotlib displays literally.
    """
    return str(text).replace("$", r"\$")
