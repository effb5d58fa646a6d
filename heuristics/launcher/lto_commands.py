"""Recognising the commands of a build with link-time optimisation (LTO)."""

import os
from argparse import Namespace
from collections.abc import Sequence

from heuristics.llvm.driver.commands import EMIT_BITCODE, DriverCompilation, DriverJob
from heuristics.llvm.driver.profile_flags import get_joined_path
from heuristics.llvm.linking.lld_command import has_bitcode, is_lld, read_lld_command
from heuristics.llvm.linking.lto_flags import enables_lto

_SECOND_MODULE_FLAGS = ("-fsplit-lto-unit", "-fthin-link-bitcode=")


def is_lto_compile(arguments: Sequence[str]) -> bool:
    """Return whether `arguments` plainly only compile for LTO. This spares most compiles a query of the driver.

    A compile with a profile needs that query, to list the profile in its dependency file.
    """
    needs_driver = any(arg.startswith(("@", "-fprofile-use", "-fprofile-instr-use")) for arg in arguments)
    return "-c" in arguments and enables_lto(arguments) and not needs_driver


def defers_to_link(job: DriverJob) -> bool:
    """Return whether `job` compiles for LTO, so that the decisions are left to the link."""
    return job.is_cc1 and any(arg.startswith("-flto=") for arg in job.args)


def may_defer_inlining(job: DriverJob, options: Namespace) -> bool:
    """Return whether `job` writes one LTO module under a profile, for a link at which a model will decide."""
    if options.stock or options.replay or options.out or not defers_to_link(job) or job.action != EMIT_BITCODE:
        return False
    is_plain_output = job.output != "-" and not os.path.islink(job.output)
    is_plain_output = is_plain_output and (os.path.isfile(job.output) or not os.path.exists(job.output))
    is_plain_source = job.language in ("c", "c++") and os.path.isfile(job.source)
    has_second_module = any(arg.startswith(_SECOND_MODULE_FLAGS) for arg in job.args)
    return is_plain_source and is_plain_output and bool(get_joined_path(job.args)) and not has_second_module


def find_lto_link(compilation: DriverCompilation) -> DriverJob | None:
    """Return the job that links, if the link may have bitcode among its inputs."""
    link = compilation.jobs[-1] if compilation.jobs else None
    if not link or link.args[1:2] in (("-cc1",), ("-cc1as",)):
        return None
    if any(arg.startswith("-plugin-opt=") for arg in link.args) or any(map(defers_to_link, compilation.jobs)):
        return link
    generates_code = any(job.action for job in compilation.jobs)
    if generates_code or not is_lld(link.args[0]):
        return None
    expanded = DriverJob(read_lld_command(link.args).args)
    return link if "--fat-lto-objects" in expanded.args or any(map(has_bitcode, list_input_paths(expanded))) else None


def list_input_paths(link: DriverJob) -> list[str]:
    """Return the arguments of `link`, and each path at which `-l` could find a static library."""
    directories = [*link.get_values("-L"), *(arg[2:] for arg in link.args if arg.startswith("-L") and arg != "-L")]
    names = [arg[3:] if arg.startswith("-l:") else f"lib{arg[2:]}.a" for arg in link.args if arg.startswith("-l")]
    return [*link.args[1:], *(os.path.join(directory, name) for directory in directories for name in set(names))]


def lacks_lto_plugin(link: DriverJob, arguments: Sequence[str]) -> bool:
    """Return whether `arguments` choose no linker, and the default one would fail for lack of LLVM's plugin."""
    is_chosen = any(arg.startswith(("-fuse-ld=", "--ld-path=")) for arg in arguments)
    return not is_chosen and not all(map(os.path.exists, link.get_values("-plugin")))
