"""Running the compiles of an LTO build. Under a profile-guided model, they let the link decide the inlining.

Only the link knows whether a function relies on clang's inlining, as one may that a linker script puts in RAM. So each
object is clang's, and carries a module with minimal inlining as its alternate.
"""

import os
from argparse import Namespace
from pathlib import Path

from heuristics.compiling.deferred_inlining import MINIMAL_INLINING_OPTIONS, can_replace_lto_module, undo_pre_inlining
from heuristics.compiling.recipe import Recipe
from heuristics.errors import ClangFailedError, CompileError
from heuristics.launcher.driver_outputs import check_driver_flags, write_database_entries
from heuristics.launcher.lto_commands import may_defer_inlining
from heuristics.llvm.driver import clang
from heuristics.llvm.driver.arguments import expand_response_files
from heuristics.llvm.driver.back_end_job import create_back_end_job
from heuristics.llvm.driver.commands import EMIT_OBJECT, DriverCompilation, DriverJob
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.toolchain import Toolchain, run_tool
from heuristics.model.model import Model
from heuristics.model.shipped import select_shipped_model
from heuristics.support.cache import write_atomically


def run_compiles(compilation: DriverCompilation, toolchain: Toolchain, options: Namespace) -> bytes:
    """Run the jobs of `compilation`, none of which links, and return the diagnostics."""
    jobs, driver_flags = compilation.jobs, list(expand_response_files(options.arguments, Path()))
    check_driver_flags(driver_flags)
    write_database_entries(toolchain, options.arguments, driver_flags)
    if any(job.is_cc1 and (job.source == "-" or job.source.startswith("/dev/")) for job in jobs):
        raise CompileError("a source that is not a regular file cannot be read again after a failure")
    return compilation.warnings + b"".join(_run_job(job, toolchain, options) for job in jobs)


def _run_job(job: DriverJob, toolchain: Toolchain, options: Namespace) -> bytes:
    setup = _read_guided_setup(job, toolchain, options) if may_defer_inlining(job, options) else None
    try:
        bitcode = _compile_uninlined_module(job, setup, options) if setup else b""
        diagnostics = run_tool(job.args).stderr  # This runs last, so that the side outputs are clang's.
        if setup and bitcode and can_replace_lto_module(setup, stock := Path(job.output).read_bytes(), bitcode):
            write_atomically(Path(job.output), attach_alternate_module(stock, bitcode))
    except (CompileError, OSError) as error:
        raise ClangFailedError(error) from None
    return diagnostics


def _compile_uninlined_module(job: DriverJob, setup: clang.Setup, options: Namespace) -> bytes:
    """Return the output of `job` with minimal inlining, or an empty result if clang's must stay."""
    front_end = run_tool(job.with_action("-", *clang.UNOPTIMISED_CC1_FLAGS))
    if not (bitcode := undo_pre_inlining(Recipe(setup, (), options.exclude), front_end.stdout)):
        return b""
    result = clang.optimise_bitcode(setup._replace(job=create_back_end_job(job)), bitcode, MINIMAL_INLINING_OPTIONS)
    return b"" if clang.has_back_end_warnings(result.warnings) else result.data


def _read_guided_setup(job: DriverJob, toolchain: Toolchain, options: Namespace) -> clang.Setup | None:
    """Return the setup of `job` without LTO, or None unless a profile-guided model will decide at the link."""
    args = [arg for arg in job.with_action(os.devnull, EMIT_OBJECT) if not arg.startswith("-flto")]
    try:
        setup = clang.read_setup(toolchain, (), DriverJob(tuple(args)))
        model = Model.load(options.model) if options.model else select_shipped_model(setup, is_link_time=True)
    except CompileError:  # The link reports what it cannot optimise.
        return None
    # A link for bare metal has a linker script, and so reads no alternate module.
    if not model.is_profile_guided or setup.has_source_only_options or setup.is_bare_metal:
        return None
    return setup._replace(pipeline=setup.pipeline.replace("declare-to-assign,", ""))  # LTO compiles lack this pass.
