"""Computes how much of a search or an evaluation is complete."""

import math
import time
from contextlib import AbstractContextManager
from datetime import timedelta

from heuristics.views.progress_bar import open_progress_bar

_REFRESH_INTERVAL_SECONDS = 0.25
_MAX_FRACTION = 0.99  # Confirming and linking continue after a limit is reached.


class Progress(AbstractContextManager["Progress"]):
    """Displays the fraction of the CPU budget or of the iterations that is used, whichever is larger.

    With neither limit it displays the fraction of the current batch of jobs, unless `is_open_ended` says that an
    unknown number of batches follows. The bar is then indeterminate, and only counts the jobs.
    """

    def __init__(self) -> None:
        self.is_open_ended = False
        self._bar = open_progress_bar()
        self._start_time, self._next_refresh_time = time.monotonic(), 0.0
        self._activity = ""
        self._job_count = self._batch_start = self._batch_size = 0
        self._iteration_count = self._batch_start_iterations = 0.0
        self._iteration_target = self._iteration_total = 0

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.close()

    def set_iteration_target(self, target: int, total: int) -> None:
        """Declare that `target` of `total` iterations are complete when the next batch of jobs is."""
        self._iteration_target, self._iteration_total = target, total

    def start_batch(self, activity: str, job_count: int) -> None:
        self._activity, self._batch_start, self._batch_size = activity, self._job_count, job_count
        self._batch_start_iterations = self._iteration_count

    def complete_job(self) -> None:
        self._job_count += 1
        batch_iterations = self._iteration_target - self._batch_start_iterations
        self._iteration_count = self._batch_start_iterations + batch_iterations * self._batch_fraction

    def refresh(self, spent_seconds: float, budget: float) -> None:
        """Redraw the bar, at most once per `_REFRESH_INTERVAL_SECONDS`."""
        if self._bar and (now := time.monotonic()) >= self._next_refresh_time:
            self._next_refresh_time = now + _REFRESH_INTERVAL_SECONDS
            fraction, status = self.compute_status(spent_seconds, budget)
            self._bar.draw(fraction, f"{self._activity}: {status} [{timedelta(seconds=int(now - self._start_time))}]")

    def compute_status(self, spent_seconds: float, budget: float) -> tuple[float | None, str]:
        """Return the completed fraction, or None if it is unknown, and the counts from which it is computed."""
        fractions = {}
        if budget < math.inf:
            fractions[f"{spent_seconds:.0f} of {budget:g} CPU seconds"] = spent_seconds / budget
        if total := self._iteration_total:
            fractions[f"{int(self._iteration_count)} of {total} iterations"] = self._iteration_count / total
        if fractions:
            return min(max(fractions.values()), _MAX_FRACTION), ", ".join(fractions)
        if self.is_open_ended or self._batch_size < 2:
            return None, f"{self._job_count} jobs done, {spent_seconds:.0f} CPU seconds"
        return self._batch_fraction, f"{self._job_count - self._batch_start} of {self._batch_size} jobs"

    @property
    def _batch_fraction(self) -> float:
        return (self._job_count - self._batch_start) / self._batch_size
