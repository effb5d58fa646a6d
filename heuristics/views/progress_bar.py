"""Draws a progress bar in a terminal or a notebook, and removes it when it is closed."""

import html
import os
import sys
import threading

from tqdm import tqdm


class _Tqdm(tqdm):  # type: ignore[type-arg]
    _lock = threading.RLock()  # tqdm's default lock starts a helper process that outlives the search.


class TerminalBar:
    def __init__(self) -> None:
        self._bar = _Tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="{desc}")

    def draw(self, fraction: float | None, text: str) -> None:
        self._bar.bar_format = "{desc}" if fraction is None else "{percentage:3.0f}%|{bar:16}| {desc}"
        self._bar.n = fraction or 0
        self._bar.set_description_str(text)

    def close(self) -> None:
        self._bar.close()


class NotebookBar:
    """An updatable HTML output. Unlike a widget, it has no state in the kernel that a saved notebook would lack."""

    def __init__(self) -> None:
        self._handle = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, fraction: float | None, text: str) -> None:
        value, label = ("", text) if fraction is None else (f' value="{fraction:.4f}"', f"{fraction:.0%} {text}")
        markup = f'<progress{value} style="width:20em;vertical-align:middle"></progress> {html.escape(label)}'
        self._handle.update({"text/html": markup, "text/plain": label}, raw=True)

    def close(self) -> None:
        self._handle.update({}, raw=True)  # Clearing the output would also remove what the cell has printed.


def open_progress_bar() -> TerminalBar | NotebookBar | None:
    """Return the bar for this process's front end, or None if it is not interactive or `TQDM_DISABLE` is set."""
    if os.environ.get("TQDM_DISABLE"):
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if kernel := getattr(shell, "kernel", None):
        # Batch executors such as papermill and nbconvert accept no input, and would store the bar's output.
        return NotebookBar() if kernel.get_parent().get("content", {}).get("allow_stdin") else None
    return TerminalBar() if sys.stderr.isatty() else None
