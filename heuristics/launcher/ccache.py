"""Integration with ccache.

ccache's key covers the preprocessor's output and, in direct mode, each file that a line marker in that output names.
When ccache requests that output, the launcher appends a line marker and a digest for each file that affects the code.
"""

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from heuristics.launcher.dependencies import list_policy_files
from heuristics.launcher.options import format_options
from heuristics.launcher.processes import iter_ancestor_processes
from heuristics.llvm.driver.commands import DriverJob
from heuristics.llvm.toolchain import find_tool
from heuristics.support.cache import compute_sha256


def is_run_by_ccache() -> bool:
    return any(process.program == "ccache" for process in iter_ancestor_processes())


def is_cacheable(arguments: Sequence[str]) -> bool:
    """Return whether ccache may cache the command. Its key for a preprocessed source would omit the model."""
    is_preprocessed = any(arg.endswith((".i", ".ii", "cpp-output")) for arg in arguments)
    return not is_preprocessed and ("-c" in arguments or "-S" in arguments)


def build_ccache_command(ccache: str, clang: str, options: Namespace) -> list[str]:
    """Return the user's command with ccache before the launcher, so that it caches the optimised object.

    ccache treats any argument that names a file as a source, so each path is joined to its option.
    """
    launcher_options = [*format_options(options), f"--compiler-path={clang}"]
    return [ccache, find_tool("heuristics"), "cc", *launcher_options, Path(clang).name, *options.arguments]


def preprocess_for_ccache(command: Sequence[str], job: DriverJob, options: Namespace) -> int:
    """Run `command`, whose only job is `job`, append the line markers to its output, and return its exit status."""
    if status := subprocess.call(command, close_fds=False):
        return status
    # ccache treats the launcher as the compiler, so clang's executable needs a marker too.
    markers = b"".join(map(_format_marker, [command[0], *list_policy_files(options, job)]))
    if job.output == "-":
        sys.stdout.buffer.write(markers)
    else:
        with open(job.output, "ab") as output_file:
            output_file.write(markers)
    return 0


def _format_marker(path: str) -> bytes:
    quoted_path = path.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return os.fsencode(f'# 1 "{quoted_path}"\n/* {compute_sha256(Path(path).read_bytes())} */\n')
