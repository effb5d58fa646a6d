"""Runs jobs on local cores or on a cluster. Each job runs in a forked child, which contains any crash of LLVM."""

import io
import math
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from heuristics.errors import HeuristicsError
from heuristics.execution.forkserver.client import ForkServerPool
from heuristics.execution.forkserver.server import Reply, Request
from heuristics.llvm.toolchain import Toolchain
from heuristics.support.faults import was_killed
from heuristics.support.isolation import Outcome
lazy from heuristics.execution.dask.client import DaskExecutor

DEFAULT_TIMEOUT_SECONDS = 3600.0
MAX_ATTEMPT_COUNT = 3
_POLL_INTERVAL_SECONDS = 1  # A cluster can grow while every submitted job is still running.


class Executor(Protocol):
    @property
    def pickler(self) -> Callable[[io.BytesIO], pickle.Pickler]: ...

    def get_capacity(self) -> int:
        """Return how many jobs to keep submitted, so that no worker is idle between two jobs."""

    def submit(self, request: Request) -> Future[bytes | None]: ...

    def get_reply(self, future: Future[bytes | None]) -> bytes | None:
        """Return the pickled `Reply` of `future`, or None if the worker died first."""

    def close(self) -> None: ...


class LocalExecutor:
    pickler = cloudpickle.Pickler

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._servers = ForkServerPool()
        self._threads = ThreadPoolExecutor(worker_count)

    def get_capacity(self) -> int:
        return self._worker_count + 1

    def submit(self, request: Request) -> Future[bytes | None]:
        return self._threads.submit(self._servers.serve_request, request)

    def get_reply(self, future: Future[bytes | None]) -> bytes | None:
        return future.result()

    def close(self) -> None:
        self._servers.close()
        self._threads.shutdown()


class WorkerPool(AbstractContextManager["WorkerPool"]):
    """Has `worker_count` local workers, by default one per CPU, and those of the Dask scheduler at `address`."""

    def __init__(self, toolchain: Toolchain, worker_count: int | None = None, address: str | None = None) -> None:
        if worker_count is not None and worker_count < 1:
            raise HeuristicsError(f"the number of jobs must be at least 1, not {worker_count}")
        self.toolchain = toolchain
        self.overhead_seconds = 0.0
        """The CPU time that the workers have used outside jobs: to start, to import and to fork."""
        self._local_executor: Executor = LocalExecutor(worker_count or count_cpus())
        self._default_executor: Executor = DaskExecutor(address, toolchain) if address else self._local_executor

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._local_executor.close()
        self._default_executor.close()

    def run[T](
        self,
        jobs: Iterable[tuple[T, Callable[[], Any], float]],
        *,
        run_locally: bool = False,
        on_poll: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[T, Outcome]]:
        """Consume `jobs`, each (tag, callable, CPU timeout), as workers become idle. Yield outcomes as they arrive.

        `run_locally` selects the local workers. A killed job, or one whose worker died, has `MAX_ATTEMPT_COUNT` tries.
        `on_poll` is called before each wait, so at least once per `_POLL_INTERVAL_SECONDS`.
        """
        executor = self._local_executor if run_locally else self._default_executor
        running: dict[Future[bytes | None], tuple[T, Request, int]] = {}
        pending = iter(jobs)
        while True:
            while len(running) < executor.get_capacity() and (job := next(pending, None)):
                tag, work, cpu_seconds = job
                module_names = sorted(_find_preload_modules(work))
                request = Request(self.toolchain, module_names, _pickle_work(work, executor), cpu_seconds)
                running[executor.submit(request)] = tag, request, 1
            if not running:
                return
            on_poll()
            for future in wait(running, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                tag, request, attempt = running.pop(future)
                data = executor.get_reply(future)
                reply: Reply | None = pickle.loads(data) if data else None
                outcome = reply.outcome if reply else None
                self.overhead_seconds += reply.overhead_seconds if reply else 0
                if attempt < MAX_ATTEMPT_COUNT and (not outcome or was_killed(outcome.error)):
                    running[executor.submit(request)] = tag, request, attempt + 1
                elif outcome:
                    yield tag, outcome
                else:
                    raise HeuristicsError(f"{attempt} workers died on one job: run the same command again to resume")


def count_cpus(quota_path: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Return the number of CPUs that this process may use, within the cgroup v2 quota at `quota_path`."""
    cpu_count = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # An unlimited quota is written as "max".
        quota, period = map(int, quota_path.read_text().split())
        return min(cpu_count, math.ceil(quota / period))
    return cpu_count


def _pickle_work(work: Callable[[], Any], executor: Executor) -> bytes:
    try:
        executor.pickler(stream := io.BytesIO()).dump(work)
    except (TypeError, pickle.PicklingError) as error:
        raise HeuristicsError(f"a decision, feature or model cannot be sent to a worker: {error}") from None
    return stream.getvalue()


def _find_preload_modules(work: object) -> set[str]:
    """Return the modules of this package that define `work`, or its function and arguments if it is a `partial`."""
    if isinstance(work, partial):
        return set[str]().union(*map(_find_preload_modules, (work.func, *work.args)))
    name = getattr(work, "__module__", None) or ""
    return {name} if name.startswith("heuristics.") else set()
