"""Submits jobs to a Dask scheduler."""

import logging
import math
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

lazy import distributed

from heuristics.errors import HeuristicsError
from heuristics.execution.dask import worker
from heuristics.execution.forkserver.server import Request
from heuristics.llvm.toolchain import Toolchain
from heuristics.support.log import warn

_POLL_INTERVAL_SECONDS = 1


class DaskExecutor:
    pickler = worker.PortablePickler

    def __init__(self, address: str, toolchain: Toolchain) -> None:
        self._address = address
        self._versions = worker.get_versions(toolchain)
        self._thread_counts: dict[str, int] | None = None
        self._last_poll_time = -math.inf
        self._connect()
        try:
            self._executor = self._client.get_executor(pure=False)
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        try:
            # A client whose constructor fails must be closed too, or its destructor prints a traceback at exit.
            self._client: Any = distributed.Client.__new__(distributed.Client)
        except ImportError:
            raise HeuristicsError("--scheduler needs Dask: pip install 'llvm-heuristics[dask]'") from None
        try:
            # A client that is given a malformed address cannot be closed.
            distributed.comm.addressing.resolve_address(self._address)
            with warnings.catch_warnings(action="ignore"):  # Version warnings: `check_worker` covers what matters.
                distributed.Client.__init__(self._client, self._address, set_as_default=False)
        except Exception as error:  # Dask has no common class for its errors.
            if hasattr(self._client, "_loop_runner"):
                self.close()
            cause = _describe_connection_error(error)
            raise HeuristicsError(f"cannot reach a Dask scheduler at {self._address}: {cause}") from None

    def get_capacity(self) -> int:
        if self._thread_counts is None or time.monotonic() > self._last_poll_time + _POLL_INTERVAL_SECONDS:
            with self._translate_errors():
                thread_counts = self._client.nthreads()
            if not thread_counts and self._thread_counts != {}:
                warn(f"waiting for a worker to join {self._address}")
            self._thread_counts, self._last_poll_time = thread_counts, time.monotonic()
        return sum(count + 1 for count in self._thread_counts.values()) or 1

    def submit(self, request: Request) -> Future[bytes | None]:
        with self._translate_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # A job carries its file's bitcode.
            future: Future[bytes | None] = self._executor.submit(worker.serve_request, self._versions, *request[1:])
        return future

    def get_reply(self, future: Future[bytes | None]) -> bytes | None:
        with self._translate_errors():
            return None if isinstance(future.exception(), distributed.KilledWorker) else future.result()

    def close(self) -> None:
        # If it is closed while reconnecting to a lost scheduler, Dask logs tracebacks that bury our error message.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            self._client.close()
        finally:
            logger.disabled = was_disabled

    def _check_workers(self) -> None:
        """Check the versions of the current workers. Workers that join later are checked with each job."""
        with self._translate_errors():
            results = self._client.run(worker.check_worker, self._versions, on_error="return")
        for address, result in results.items():
            if isinstance(result, HeuristicsError):
                raise result
            if result and not isinstance(result, OSError):  # An OSError means that the worker has just died.
                cause = _format_error(result)
                raise HeuristicsError(f"the worker {address} is refused: install this llvm-heuristics there ({cause})")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except HeuristicsError:
            raise
        except Exception as error:  # Dask has no common class for its errors.
            is_lost = isinstance(error, CancelledError) or self._client.status != "running"
            cause = "the connection was lost" if is_lost else _format_error(error)
            message = f"the cluster at {self._address} failed ({cause}): run the same command again to resume"
            raise HeuristicsError(message) from None


def _describe_connection_error(error: Exception) -> str:
    message = _format_error(error)
    if "ssl_context" in message:
        return "TLS needs certificates: set distributed.comm.tls.ca-file and .client.cert in Dask's configuration"
    if ".identity()" in message:  # Only a scheduler accepts the arguments of the client's first request.
        return "that is the address of a worker or a nanny; pass the one that `dask scheduler` prints"
    return message


def _format_error(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
