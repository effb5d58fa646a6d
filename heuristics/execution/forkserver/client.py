"""Starts fork servers for a process that has threads, and so must not fork: a notebook's kernel, or a Dask worker."""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from heuristics.execution.forkserver.server import Request, main

_SCRIPT = f"import sys; sys.path[:] = sys.argv[2:]; from {main.__module__} import main; main(int(sys.argv[1]))"
# Each slice frees all that it allocated. glibc would return that to the kernel, and fault it in again for the next.
_MALLOC_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
_BLAS_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


class _Server:
    def __init__(self) -> None:
        self.temporary_directory = tempfile.mkdtemp(prefix="heuristics-")
        self.channel, server_socket = socket.socketpair()
        with server_socket:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _SCRIPT, str(server_socket.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
                env=os.environ | _MALLOC_ENVIRONMENT | _BLAS_ENVIRONMENT | {"TMPDIR": self.temporary_directory},
                process_group=0,  # Only the client may receive Ctrl-C, or it would count as a failure of the job.
            )

    def send_request(self, request: Request) -> bytes | None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.channel.makefile("rb") as replies:
            self.channel.sendall(pickle.dumps(request))
            return bytes(pickle.load(replies))
        return None

    def disconnect(self) -> None:
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)

    def terminate(self) -> None:
        self.disconnect()
        if self.process.wait():  # The supervisor was killed before it could clean up.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            shutil.rmtree(self.temporary_directory, ignore_errors=True)
        self.channel.close()


class ForkServerPool:
    """Has a server for each concurrent request. The servers exit with this process, even if it is killed."""

    def __init__(self) -> None:
        self._servers: set[_Server] = set()
        self._idle_servers: list[_Server] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def serve_request(self, request: Request) -> bytes | None:
        """Return the pickled `Reply` of `request`, or None if the server died first."""
        with self._lock:
            if self._is_closed:
                return None
            while self._idle_servers and self._idle_servers[-1].process.poll() is not None:
                self._remove_server(self._idle_servers.pop())
            self._servers.add(server := self._idle_servers.pop() if self._idle_servers else _Server())
        reply = server.send_request(request)
        with self._lock:
            if reply:
                self._idle_servers.append(server)
            else:
                self._remove_server(server)
        return reply

    def close(self) -> None:
        """Terminate every server and its running job."""
        with self._lock:
            self._is_closed = True
            for server in self._servers:  # Disconnect all first, in case a second Ctrl-C interrupts the wait.
                server.disconnect()
            for server in list(self._servers):
                self._remove_server(server)

    def _remove_server(self, server: _Server) -> None:
        if server in self._servers:
            self._servers.remove(server)
            server.terminate()
