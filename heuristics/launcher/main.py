"""The launcher's entry point: compile a command under a policy, or fall back to clang."""

import os
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from heuristics.errors import ClangFailedError, CompileError, HeuristicsError, SetupError
from heuristics.launcher.build_warnings import warn_once_per_build
from heuristics.launcher.ccache import build_ccache_command, is_cacheable, is_run_by_ccache, preprocess_for_ccache
from heuristics.launcher.dependencies import get_depfile_flags
from heuristics.launcher.lto_commands import (
    defers_to_link,
    find_lto_link,
    is_lto_compile,
    lacks_lto_plugin,
    may_defer_inlining,
)
from heuristics.launcher.options import parse_options, skip_options
from heuristics.launcher.probes import is_probe
from heuristics.llvm.driver.commands import DriverCompilation, DriverJob, read_compilation
from heuristics.llvm.driver.flags import SOURCE_SUFFIXES, parse_command
from heuristics.llvm.driver.profile_flags import is_instrumented
from heuristics.llvm.linking.lld_command import USE_LLD_FLAG
from heuristics.llvm.toolchain import find_clang, find_toolchain
from heuristics.support.interrupts import delete_on_termination
from heuristics.support.log import warn
lazy from heuristics.launcher.driver_jobs import run_compilation
lazy from heuristics.launcher.link_jobs import run_lto_link
lazy from heuristics.launcher.lto_compiles import run_compiles


def run_launcher(arguments: Sequence[str]) -> None:
    """Run `heuristics cc` with `arguments`. A fallback to clang replaces this process."""
    if is_lto_compile(command := skip_options(arguments)):
        with suppress(OSError):  # An unknown option, or a compiler that is not on PATH, takes the slower route below.
            _exec_command(list(command))
    options = parse_options(arguments)
    clang = find_clang(options.compiler_path or options.compiler)
    clang_command = [clang, *options.arguments]
    if is_probe(options.arguments):
        _exec_command(clang_command)
    if options.ccache and is_cacheable(options.arguments) and not is_run_by_ccache():
        os.environ.setdefault("CCACHE_COMPILERTYPE", "clang")
        _exec_command(build_ccache_command(options.ccache, clang, options))
    link = None
    try:
        toolchain = find_toolchain(clang)
        with tempfile.TemporaryDirectory(prefix="heuristics-") as temporary_directory:
            delete_on_termination(temporary_directory)
            compilation = _query_driver(clang, options.arguments, temporary_directory)
            if (link := find_lto_link(compilation)) and lacks_lto_plugin(link, options.arguments):
                clang_command.append(USE_LLD_FLAG)
                compilation = _query_driver(clang, clang_command[1:], temporary_directory)
            is_optimised = not any(map(is_instrumented, compilation.jobs))
            if is_optimised and link and run_lto_link(compilation, toolchain, options, temporary_directory):
                return
            # A new run or model can change the object of a file that now falls back, so clang gets these flags too.
            depfile_flags = get_depfile_flags(options, compilation)
            clang_command[1:1] = [arg for flag in depfile_flags for arg in ("-Xclang", flag)]
            jobs = [job.add_flags(depfile_flags) if job.is_cc1 else job for job in compilation.jobs]
            if is_optimised and not link and any(map(_generates_code, compilation.jobs)):
                if options.out:
                    raise CompileError("--budget searches at the link, so compile with -flto")
                run_compilation(compilation._replace(jobs=jobs), toolchain, options, temporary_directory)
                return
            if is_optimised and not link and any(may_defer_inlining(job, options) for job in jobs):
                sys.stderr.buffer.write(run_compiles(compilation._replace(jobs=jobs), toolchain, options))
                return
        if "-E" in options.arguments and len(compilation.jobs) == 1 and is_run_by_ccache():
            _exit_on_failure(preprocess_for_ccache(clang_command, compilation.jobs[0], options))
            return
    except ClangFailedError as error:
        # The command itself is probably wrong, so let clang print its diagnostics.
        _exit_on_failure(subprocess.call(clang_command, close_fds=False))
        _report_fallback(options, link, str(error))
        return
    except CompileError as error:
        _report_fallback(options, link, str(error), is_build_wide=isinstance(error, SetupError))
    except HeuristicsError:
        raise  # The launcher's options are wrong, which would affect every file.
    except Exception as error:
        _report_fallback(options, link, f"{type(error).__name__}: {error}")
    _exec_command(clang_command)


def _query_driver(clang: str, arguments: Sequence[str], temporary_directory: str) -> DriverCompilation:
    for path in (arg[1:] for arg in arguments if arg.startswith("@")):
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe can be read only once, and clang may need it.
            raise CompileError(f"response file {path!r} is not a regular file")
    colour_flags = ["-fcolor-diagnostics"] if os.isatty(2) else []
    try:
        return read_compilation(clang, [*colour_flags, *arguments], temporary_directory)
    except CompileError as error:
        raise ClangFailedError(error) from None


def _exit_on_failure(status: int) -> None:
    if status:
        sys.exit(status if status > 0 else 128 - status)


def _generates_code(job: DriverJob) -> bool:
    """Return whether `job` generates code. A compile from or to /dev/null only tests whether clang accepts a flag."""
    return bool(job.action) and not defers_to_link(job) and os.devnull not in (job.source, job.output)


def _report_fallback(options: Namespace, link: DriverJob | None, cause: str, *, is_build_wide: bool = False) -> None:
    sources = [name for name in parse_command(options.arguments).inputs if name.endswith(SOURCE_SUFFIXES)]
    subject = f"the link of {link.get_value('-o')}" if link else " ".join(sources) or "the command"
    cause = cause.partition("\n")[0]
    if options.strict:
        raise HeuristicsError(f"{subject} cannot be optimised: {cause}") from None
    message = f"{subject} goes to clang unchanged: {cause}"
    if is_build_wide:
        warn_once_per_build(cause, message)
    else:
        warn(message)


def _exec_command(clang_command: list[str]) -> NoReturn:
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)  # Python ignores these, and clang would inherit that.
    sys.stderr.flush()
    os.execvp(clang_command[0], clang_command)
