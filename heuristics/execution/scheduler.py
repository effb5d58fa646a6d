"""Run jobs within a search's limits, with a journal and a progress bar."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from heuristics.errors import CompileError, HeuristicsError, WallClockTimeoutError
from heuristics.execution.blob_store import Spillable, spill_blob
from heuristics.execution.pool import DEFAULT_TIMEOUT_SECONDS, MAX_ATTEMPT_COUNT, WorkerPool
from heuristics.llvm.toolchain import find_toolchain
from heuristics.support.cache import compute_sha256
from heuristics.support.cpu_time import get_start_seconds
from heuristics.support.faults import check_disk_space, was_killed
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.isolation import Outcome
lazy from heuristics.execution.journal import Journal
lazy from heuristics.execution.progress import Progress

_MIN_TIMEOUT_SECONDS = 1  # The kernel limits CPU time in whole seconds.
_MAX_JOBS_SHARING_REMAINDER = 3
_EXPECTED_TIME_MARGIN = 3


class Job(NamedTuple):
    """A function call to run in an isolated worker process.

    Parameters
    ----------
    work : callable
        Takes no arguments, and returns the job's result.
    key : object, optional
        Its `repr` identifies everything that the result depends on. A job without a key is never journalled.
    result_type : type, optional
        The type as which the journal serialises the result.
    timeout : float, optional
        The CPU seconds after which the job fails.
    expected_seconds : float, optional
        The CPU seconds that the budget must still hold for the job to start.
    """

    work: Callable[[], Any]
    key: object = None
    result_type: Any = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    expected_seconds: float = 0


class Scheduler:
    """Runs jobs and accounts for their CPU time. Whenever it refuses work, it sets `limit_reached`."""

    def __init__(self, workers: WorkerPool, progress: Progress, budget: float | None = None) -> None:
        self.workers = workers
        self.progress = progress
        self.journal: Journal | None = None
        self.blob_store: IO[bytes] | None = None
        self.budget = math.inf if budget is None else budget
        self.max_iterations: int | None = None
        self.limit_reached = False
        self._worker_seconds = 0.0
        self._start_time = get_start_seconds() + workers.overhead_seconds

    @property
    def spent_seconds(self) -> float:
        return self._worker_seconds + self.workers.overhead_seconds + time.process_time() - self._start_time

    @property
    def seconds_left(self) -> float:
        return self.budget - self.spent_seconds

    def check_time_budget(self, seconds: float) -> bool:
        """Return whether more than `seconds` of the budget remain."""
        return self._record_limit_check(self.seconds_left > seconds)

    def check_iteration_limit(self, completed_count: int) -> bool:
        """Return whether `max_iterations` allows another iteration after `completed_count`."""
        return self._record_limit_check(self.max_iterations is None or completed_count < self.max_iterations)

    def run(
        self, activity: str, jobs: Sequence[Job], deadline: float, *, run_locally: bool = False
    ) -> list[Outcome | None]:
        """Return each job's outcome, or None if the finished and running jobs reached `deadline` before it started.

        With a finite `deadline`, a job that would overrun the budget is not started, or is stopped, and gives None too.
        A crash or a timeout in LLVM is an outcome; any other error is raised. `run_locally` keeps the jobs on this
        machine, since a cluster's workers cannot read sources, link, or run a program.
        """
        outcomes: list[Outcome | None] = [None] * len(jobs)
        keys = [compute_sha256(repr(job.key).encode()) if job.key and self.journal else "" for job in jobs]
        self.progress.start_batch(activity, len(jobs))

        def store_outcome(index: int, outcome: Outcome) -> None:
            if self.blob_store and isinstance(outcome.value, Spillable):
                outcome = outcome._replace(value=outcome.value.spill(partial(spill_blob, self.blob_store)))
            outcomes[index] = outcome
            self._worker_seconds += outcome.cpu_seconds
            self.progress.complete_job()
            self._refresh_progress()

        running_timeouts: dict[int, float] = {}

        def generate_pending_jobs() -> Iterator[tuple[int, Callable[[], Any], float]]:
            for index, job in enumerate(jobs):
                if self.journal and keys[index] and (journalled := self.journal.get(keys[index], job.result_type)):
                    store_outcome(index, journalled)
                    continue
                seconds_left = self.seconds_left if deadline < math.inf else math.inf
                running_seconds = sum(jobs[other].expected_seconds for other in running_timeouts)
                is_before_deadline = self.spent_seconds + running_seconds < deadline
                fits_budget = running_seconds + job.expected_seconds < seconds_left
                if self._record_limit_check(is_before_deadline and fits_budget):
                    share = seconds_left / min(len(running_timeouts) + len(jobs) - index, _MAX_JOBS_SHARING_REMAINDER)
                    share = max(
                        share, min(_EXPECTED_TIME_MARGIN * job.expected_seconds, seconds_left - running_seconds)
                    )
                    running_timeouts[index] = (
                        job.timeout if share >= job.timeout else max(share // 1, _MIN_TIMEOUT_SECONDS)
                    )
                    yield index, job.work, running_timeouts[index]

        results = self.workers.run(generate_pending_jobs(), run_locally=run_locally, on_poll=self._refresh_progress)
        for index, outcome in results:
            timeout = running_timeouts.pop(index)
            if not self._record_limit_check(timeout >= jobs[index].timeout or not _has_timed_out(outcome, timeout)):
                self._worker_seconds += outcome.cpu_seconds  # It is not journalled, so a larger budget runs it again.
                continue
            # A flip that is killed on every attempt may itself exhaust the memory, so the search continues without it.
            is_killed = was_killed(outcome.error)
            if is_killed and jobs[index].timeout == DEFAULT_TIMEOUT_SECONDS:
                raise HeuristicsError(f"{activity} failed {MAX_ATTEMPT_COUNT} times: {outcome.error}. Is memory short?")
            if outcome.error and not isinstance(outcome.error, CompileError):
                raise outcome.error
            if self.journal and keys[index] and not is_killed:
                self.journal.put(keys[index], jobs[index].result_type, outcome)
            store_outcome(index, outcome)
        check_disk_space()  # A link often follows, and a failed link is taken to mean that the project cannot link.
        return outcomes

    def run_all(self, activity: str, jobs: Sequence[Job], *, run_locally: bool = False) -> list[Outcome]:
        """Run every job in `jobs`, ignoring the CPU budget, and return the outcomes in input order."""
        return [outcome for outcome in self.run(activity, jobs, math.inf, run_locally=run_locally) if outcome]

    def _refresh_progress(self) -> None:
        self.progress.refresh(self.spent_seconds, self.budget)

    def _record_limit_check(self, is_within_limit: bool) -> bool:
        self.limit_reached |= not is_within_limit
        return is_within_limit


@contextmanager
def open_jobs(count: int | None, budget: float | None = None, scheduler: str | None = None) -> Iterator[Scheduler]:
    """Start workers that run each `Job` in an isolated process, and stop them when the context exits.

    Parameters
    ----------
    count : int or None
        The number of local workers. None starts one per available core.
    budget : float, optional
        The CPU seconds that the workers and this process may spend together. The default is no limit.
    scheduler : str, optional
        The address of a Dask scheduler whose workers run the jobs.

    Returns
    -------
    context manager of Scheduler
        Its `run_all(activity, jobs)` returns the outcome of each job.
    """
    with hide_interrupt_traceback(), WorkerPool(find_toolchain(), count, scheduler) as workers, Progress() as progress:
        yield Scheduler(workers, progress, budget)


def _has_timed_out(outcome: Outcome, timeout: float) -> bool:
    """Return whether the job failed by reaching `timeout`. The kernel's accounting can fall slightly short of it."""
    is_late_failure = isinstance(outcome.error, CompileError) and outcome.cpu_seconds > 0.9 * timeout
    return is_late_failure or isinstance(outcome.error, WallClockTimeoutError)
