"""The files that define the policy, as dependencies of the objects that the launcher builds."""

import os
import re
from argparse import Namespace
from pathlib import Path

from heuristics.launcher.lto_commands import defers_to_link
from heuristics.llvm.driver.commands import DriverCompilation, DriverJob, parse_target
from heuristics.llvm.driver.profile_flags import get_joined_path
from heuristics.model.shipped import list_shipped_paths
lazy from heuristics.results import manifest

SUPPORTED_LANGUAGES = ("c", "c++", "cpp-output", "c++-cpp-output", "c++-module-cpp-output", "pcm", "ir")


def list_policy_files(options: Namespace, job: DriverJob) -> list[str]:
    """Return the models, manifest, decisions file, plugins and profile that can affect the code for `job.source`.

    Paths stay as the user gave them: ccache must resolve a relative path or a symbolic link again at each lookup.
    """
    if not job.is_cc1 or job.language not in SUPPORTED_LANGUAGES or options.stock:
        return []
    if not (profile_path := get_joined_path(job.args)) and defers_to_link(job):
        return []
    paths = list_target_policy_files(options, parse_target(job.get_value("-triple")))
    # clang leaves the profile out of its dependency file, but the decisions depend on it.
    return [*paths, profile_path] if profile_path else paths


def list_target_policy_files(options: Namespace, target: str) -> list[str]:
    if options.stock:
        return []
    if options.replay and os.path.isfile(options.replay):  # A decisions file leaves some sources to the shipped model.
        paths = [options.replay, *list_shipped_paths(target)]
    elif options.replay:
        paths = [os.path.join(options.replay, manifest.MANIFEST_NAME)]
    else:
        paths = [options.model] if options.model else list_shipped_paths(target)
    return [path for path in (*paths, *options.plugin) if Path(path).is_file()]


def get_depfile_flags(options: Namespace, compilation: DriverCompilation) -> list[str]:
    """Return the cc1 flags that add the policy files to a dependency file. clang then quotes them and obeys -MP."""
    jobs = [job for job in compilation.jobs if "-dependency-file" in job.args]
    return list(dict.fromkeys(f"-fdepfile-entry={path}" for job in jobs for path in list_policy_files(options, job)))


def append_link_dependencies(depfile: str, paths: list[str]) -> None:
    """Add `paths` to the dependency file that lld wrote, each with an empty rule as lld's own have."""
    if not Path(depfile).is_file():
        return
    rule, separator, empty_rules = os.fsdecode(Path(depfile).read_bytes()).partition("\n\n")
    escaped_paths = [re.sub(r"([ #])", r"\\\1", path).replace("$", "$$") for path in paths]
    rule = " \\\n ".join([rule.rstrip("\\\n "), *escaped_paths])
    Path(depfile).write_bytes(os.fsencode(rule + separator + empty_rules + "".join(f"\n{p}:\n" for p in escaped_paths)))
