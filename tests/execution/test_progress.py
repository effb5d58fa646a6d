"""The progress bar measures the whole job, and leaves no output behind."""

import os
import pty
import re
import sys
import termios
from contextlib import suppress

import nbformat
import papermill
import pytest

import heuristics as hx
from harness import write_program
from heuristics.execution import progress

pytestmark = pytest.mark.slow


class RecordingBar(list):
    def __bool__(self):
        return True

    def draw(self, fraction, text):
        self.append((fraction, text))

    def close(self):
        pass


@pytest.fixture
def frames(monkeypatch):
    """The (fraction, text) of every refresh."""
    bar = RecordingBar()
    monkeypatch.setattr(progress, "open_progress_bar", lambda: bar)
    monkeypatch.setattr(progress, "_REFRESH_INTERVAL_SECONDS", 0)
    return bar


@pytest.fixture
def program(tmp_path):
    return write_program(tmp_path / "program")


def test_fraction_is_cpu_time_over_budget(frames, program):
    run = hx.search(program, decisions="inline", budget=100, jobs=1)
    fractions = [fraction for fraction, _ in frames]
    assert fractions == sorted(fractions)
    assert fractions[0] < fractions[-1] <= (run.manifest["cpu_seconds"] + 0.05) / 100
    assert all("of 100 CPU seconds" in text for _, text in frames)


@pytest.mark.parametrize(("strategy", "iterations"), [("priority", 4), ("greedy", 2), ("each", 3), ("each", None)])
def test_fraction_rises_with_iterations(frames, program, strategy, iterations):
    hx.search(program, decisions="inline,licm", strategy=strategy, iterations=iterations, exact=True, jobs=1)
    fractions = [fraction for fraction, _ in frames if fraction is not None]
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 2
    assert (fractions[0], fractions[-1]) == (0, 0.99)


def test_search_without_limits_displays_no_fraction(frames, program):
    hx.search(program, decisions="inline", jobs=1)
    assert {fraction for fraction, _ in frames} == {None}
    assert re.search(r"[1-9]\d* jobs done", frames[-1][1])


def test_terminal_bar_is_drawn_and_erased(monkeypatch):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with progress.Progress() as bar:
            bar.start_batch("measuring", 1)
            bar.refresh(15, 60)
    output = b""
    with open(controller, "rb"), suppress(OSError):  # Reading fails when the closed terminal has no more output.
        while chunk := os.read(controller, 4096):
            output += chunk
    assert re.search(r" 25%\|.*\| measuring: 15 of 60 CPU seconds \[.*\]\r +\r$", output.decode())


def test_papermill_stores_no_progress_output(program, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    cell = nbformat.v4.new_code_cell(f"import heuristics as hx; hx.search({str(program)!r}, iterations=1); print(1)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "input.ipynb")
    notebook = papermill.execute_notebook("input.ipynb", None, kernel_name="python3", language="python")
    assert [output.get("text") for output in notebook.cells[0].outputs] == ["1\n"]
