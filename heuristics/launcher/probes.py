"""Detecting a build system's compiler probes (feature tests).

Many probes treat any output on standard error as a failure, and their object code is discarded.
"""

import os
import re
from collections.abc import Sequence

from heuristics.launcher.processes import iter_ancestor_processes

_PROBE_PATH = re.compile(
    r"""(?:^|/)(?:conftest\.\w+$  # Autoconf
    |CMakeFiles/(?:CMakeTmp|CMakeScratch|ShowIncludes|[^/]+/CompilerId\w+)(?:/|$)
    |meson-private(?:/|$))""",
    re.VERBOSE,
)


def is_probe(arguments: Sequence[str]) -> bool:
    return "-###" in arguments or any(map(_PROBE_PATH.search, (os.getcwd(), *arguments))) or _is_run_by_configure()


def _is_run_by_configure() -> bool:
    """Detect a hand-written `configure` script, whose test files can have any name."""
    caller = next((process for process in iter_ancestor_processes() if process.program != "ccache"), None)
    return caller is not None and "configure" in map(os.path.basename, caller.arguments[:2])
