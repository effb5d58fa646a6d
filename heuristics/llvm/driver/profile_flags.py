"""The flags that make clang read or write an instrumentation profile."""

import os
import re
from collections.abc import Sequence

from heuristics.llvm.driver.commands import DriverJob

PROFILE_USE_FLAG = re.compile(r"(-fprofile(?:-instr)?-use)(?:=(.*))?", re.DOTALL)
PROFILE_PATH_PREFIX, REMAPPING_PATH_PREFIX = "-fprofile-instrument-use-path=", "-fprofile-remapping-file="
"""The `-cc1` options that name the profile, and the file that maps its symbol names to the program's."""
_OTHER_FLAG_PREFIXES = (REMAPPING_PATH_PREFIX, "-fno-profile-use", "-fno-profile-instr-use")
DEFAULT_PROFILE_NAME = "default.profdata"


def get_joined_path(args: Sequence[str], prefix: str = PROFILE_PATH_PREFIX) -> str:
    """Return the path in the last of the `-cc1` arguments `args` that starts with `prefix`, or the empty string."""
    return next((arg.removeprefix(prefix) for arg in reversed(args) if arg.startswith(prefix)), "")


def list_profile_flags(flags: Sequence[str]) -> list[str]:
    """Return those of the driver's `flags` that select a profile."""
    return [flag for flag in flags if PROFILE_USE_FLAG.fullmatch(flag) or flag.startswith(_OTHER_FLAG_PREFIXES)]


def make_profile_path_absolute(flag: str, directory: os.PathLike[str]) -> str:
    """Return `flag`, with the profile that it names or implies resolved against `directory`."""
    if flag.startswith(REMAPPING_PATH_PREFIX):
        return REMAPPING_PATH_PREFIX + os.path.join(directory, flag.removeprefix(REMAPPING_PATH_PREFIX))
    match = PROFILE_USE_FLAG.fullmatch(flag)
    return f"{match[1]}={os.path.join(directory, match[2] or DEFAULT_PROFILE_NAME)}" if match else flag


def is_instrumented(job: DriverJob) -> bool:
    """Return whether `job` compiles or links a program that writes a profile."""
    return any(arg.startswith(("-fprofile-instrument=", "-u__llvm_profile_runtime")) for arg in job.args)
