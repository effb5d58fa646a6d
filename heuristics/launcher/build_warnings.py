"""Warnings that would be the same for every file of a build, and so are printed once per build."""

from itertools import takewhile

from heuristics.launcher.processes import iter_ancestor_processes
from heuristics.support.cache import claim_key
from heuristics.support.log import warn

_BUILD_TOOLS = frozenset(("make", "gmake", "bmake", "ninja", "ninja-build", "samu"))
_WRAPPERS = frozenset(("sh", "bash", "dash", "busybox", "ccache", "cmake"))


def warn_once_per_build(cause: str, message: str) -> None:
    """Print `message`, unless another compile of the same run of Make or Ninja has reported `cause`."""
    ancestors = takewhile(lambda process: process.program in _BUILD_TOOLS | _WRAPPERS, iter_ancestor_processes())
    # A recursive Make is one build, so the outermost tool identifies it.
    if not (builds := [process.identity for process in ancestors if process.program in _BUILD_TOOLS]):
        warn(message)
    elif claim_key("warnings", (builds[-1], cause)):
        warn(f"{message} (not repeated for other files of this build)")
