"""The text styles and the number format that displays share."""

from heuristics.support.schema import SIZE_OBJECTIVE

# The text keeps the theme's colour, and a translucent background has enough contrast in light and dark themes.
ADDED_STYLE, REMOVED_STYLE = "background-color:rgba(46,160,67,0.25)", "background-color:rgba(248,81,73,0.25)"


def format_gain(gain: float, objective: str) -> str:
    """Format `gain` in the unit of `objective`: bytes, or percent of the run-time cost."""
    return f"{gain:+,.0f} bytes" if objective == SIZE_OBJECTIVE else f"{gain:+.1f}% of {objective}"
