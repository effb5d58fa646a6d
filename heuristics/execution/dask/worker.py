"""The code that runs on a Dask worker, which has a separate clang and none of the client's files."""

import sys
from functools import cache
from importlib import metadata
from typing import Any

import cloudpickle
lazy import distributed

from heuristics.errors import CompileError, HeuristicsError
from heuristics.execution.forkserver.client import ForkServerPool
from heuristics.execution.forkserver.server import Request
from heuristics.llvm.driver.clang import Setup, read_setup
from heuristics.llvm.toolchain import Toolchain, find_toolchain
from heuristics.support.code_digest import compute_code_digest
from heuristics.support.faults import was_killed

_SERVERS = ForkServerPool()


@cache
def get_versions(toolchain: Toolchain) -> dict[str, str]:
    """Return the versions that must be equal on a worker and its client."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    package = f"{metadata.version('llvm-heuristics')}+{compute_code_digest()[:8]}"
    return {"LLVM": toolchain.version, "Python": python, "llvm-heuristics": package}


def check_worker(expected: dict[str, str], dask_worker: Any) -> None:
    """Raise unless this worker has the `expected` versions. Dask supplies `dask_worker`, by that name."""
    try:
        for name, version in get_versions(find_toolchain()).items():
            if version != expected.get(name):
                raise HeuristicsError(f"it has {name} {version}, and this machine has {expected.get(name)}")
    except HeuristicsError as error:
        raise HeuristicsError(f"the worker {dask_worker.address} is refused: {error}") from None


def serve_request(
    expected: dict[str, str], preload_modules: list[str], work: bytes, cpu_seconds: float
) -> bytes | None:
    check_worker(expected, distributed.get_worker())
    return _SERVERS.serve_request(Request(find_toolchain(), preload_modules, work, cpu_seconds))


class PortablePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles each `Toolchain` and `Setup` so that the worker substitutes its local toolchain."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Toolchain):
            return find_toolchain, ()
        if isinstance(value, Setup):
            return _restore_setup, (type(value), value._asdict())
        return super().reducer_override(value)


def _restore_setup(setup_class: type[Setup], fields: dict[str, Any]) -> Setup:
    """Return the `Setup` with `fields`, or raise if the local clang derives a different one from its flags.

    That can happen with equal versions, through the default target or the meaning of `native`.
    """
    expected = setup_class(**fields)
    message_prefix = f"a worker is refused: under {' '.join(expected.flags)}, its clang"
    try:
        actual = read_setup(expected.toolchain, expected.flags)._replace(flags=expected.flags)
    except CompileError as error:
        raise error if was_killed(error) else HeuristicsError(f"{message_prefix} fails: {error}") from None
    if mismatches := [name for name, value in actual._asdict().items() if value != fields[name]]:
        raise HeuristicsError(f"{message_prefix} differs from this machine's in {', '.join(mismatches)}")
    return expected
