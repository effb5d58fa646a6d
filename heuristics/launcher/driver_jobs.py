"""Running the jobs of clang's driver, with our pipeline replacing each job that generates code."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from heuristics.compiling.build import apply_profile, describe_unapplied_sites
from heuristics.compiling.policy import Policy
from heuristics.decisions.registry import load_plugin, select_decisions
from heuristics.errors import ClangFailedError, CompileError, HeuristicsError, SetupError
from heuristics.launcher.build_warnings import warn_once_per_build
from heuristics.launcher.dependencies import SUPPORTED_LANGUAGES
from heuristics.launcher.driver_outputs import check_driver_flags, write_database_entries
from heuristics.llvm.driver import clang
from heuristics.llvm.driver.arguments import expand_response_files
from heuristics.llvm.driver.assembly_includes import is_missing_include_error, may_include_files, resolve_included_files
from heuristics.llvm.driver.commands import EMIT_ASSEMBLY, EMIT_BITCODE, EMIT_OBJECT, DriverCompilation, DriverJob
from heuristics.llvm.driver.flags import parse_command
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.toolchain import Toolchain, run_tool
from heuristics.model.model import Model
from heuristics.policies import PolicySpec, resolve_policy
from heuristics.support.cache import write_atomically
from heuristics.support.log import warn
lazy from heuristics.compiling.deferred_inlining import undo_pre_inlining
lazy from heuristics.results.decisions_file import read_replay_source

_STDOUT_PATHS = ("-", "/dev/stdout")


class _BufferedStreams:
    """Buffers the standard streams, so that a fallback to clang can read the input and repeats no diagnostic."""

    def __init__(self, warnings: bytes) -> None:
        self.stdin, self.stdout, self.stderr = b"", b"", warnings

    def buffer_stdin(self, copy_path: Path) -> None:
        """Read standard input, and replace it with a copy at `copy_path`, which a fallback can read again."""
        self.stdin = sys.stdin.buffer.read()
        copy_path.write_bytes(self.stdin)
        with copy_path.open("rb") as file:
            os.dup2(file.fileno(), 0)

    def run_command(self, args: Sequence[str], *, is_rerun: bool = False) -> None:
        """Run `args` and buffer its output, unless `is_rerun` says that the same output is already buffered."""
        try:
            process = run_tool(args, stdin=self.stdin)
        except CompileError as error:
            raise ClangFailedError(error) from None
        if not is_rerun:
            self.stdout += process.stdout
            self.stderr += process.stderr

    def flush(self) -> None:
        sys.stderr.buffer.write(self.stderr)
        sys.stdout.buffer.write(self.stdout)


def run_compilation(compilation: DriverCompilation, toolchain: Toolchain, options: Namespace, directory: str) -> None:
    try:
        command = parse_command(list(expand_response_files(options.arguments, Path())))
    except HeuristicsError as error:
        raise CompileError(error) from None
    check_driver_flags(command.flags)
    codegen_jobs = [job for job in compilation.jobs if job.action and not compilation.is_intermediate(job)]
    sources = {job: compilation.find_source(job) for job in codegen_jobs}
    for job, source in sources.items():
        _check_job(job, source)
    try:
        setups = {job: clang.read_setup(toolchain, command.flags, job) for job in codegen_jobs}
    except CompileError as error:
        raise SetupError(error) from None
    write_database_entries(toolchain, options.arguments, command.flags)
    streams = _BufferedStreams(compilation.warnings)
    if "-" in command.inputs:
        streams.buffer_stdin(Path(directory, "input"))
    for job in compilation.jobs:
        if job not in sources:
            streams.run_command(job.args)
            continue
        code = _compile_job(job, sources[job], setups[job], options, streams, Path(directory, "code"))
        if job.output in _STDOUT_PATHS:
            streams.stdout += code
            continue
        try:
            write_atomically(Path(job.output), code)
        except OSError as error:
            raise ClangFailedError(f"cannot write {job.output}: {error.strerror}") from None
    streams.flush()


def _check_job(job: DriverJob, source: str) -> None:
    if job.language not in SUPPORTED_LANGUAGES:
        raise CompileError(f"{job.language} is not a language that heuristics can optimise")
    if source != "-" and not os.path.isfile(source):
        raise CompileError(f"{source} is not a regular file")
    # An atomic write would replace a special file. For a directory the write fails, and clang reports the error.
    output = Path(job.output)
    is_special = output.is_symlink() or (output.exists() and not output.is_file() and not output.is_dir())
    if is_special and job.output not in _STDOUT_PATHS:
        raise CompileError(f"{output} is not a regular file")


def load_policy_spec(options: Namespace) -> PolicySpec:
    for plugin in options.plugin:
        load_plugin(plugin)
    if options.stock:
        return PolicySpec(Policy(), select_decisions())
    if options.replay:
        return PolicySpec(read_replay_source(options.replay))
    return PolicySpec(Model.load(options.model) if options.model else None)


def _compile_job(
    job: DriverJob, source: str, setup: clang.Setup, options: Namespace, streams: _BufferedStreams, temp_file: Path
) -> bytes:
    """Return the object or assembly for `job`, compiled under the policy that `options` select."""

    def run_clang(*action: str, is_rerun: bool = True) -> bytes:
        streams.run_command(job.with_action(str(temp_file), *action), is_rerun=is_rerun)
        return temp_file.read_bytes()

    spec = load_policy_spec(options)
    spec.check_tries(options.tries)
    front_end_offset = len(streams.stderr)
    unoptimised_bitcode = _run_front_end(job, run_clang)
    match = spec.find_run_input(source, unoptimised_bitcode)
    bitcode, has_profile_warnings = apply_profile(setup, unoptimised_bitcode)
    if has_profile_warnings:  # Only clang knows their text, and whether -Werror or -Wno-... applies to them.
        streams.stderr = streams.stderr[:front_end_offset]
        run_clang(EMIT_BITCODE, is_rerun=False)
    resolved = resolve_policy(spec, setup, match, options.exclude)
    if options.stock and setup.toolchain.version_warning:
        warn_once_per_build(setup.toolchain.version_warning, setup.toolchain.version_warning)
    if resolved.warning:
        remedy = "its object is kept only if it is smaller than clang's"
        message = f"{resolved.warning}, so {remedy if resolved.requires_size_check else 'it may gain nothing'}"
        is_about_source = match and not match.is_unchanged
        warn_once_per_build(f"{source}: {message}" if is_about_source else message, f"{source}: {message}")
    get_baseline = (
        partial(run_clang, EMIT_OBJECT)
        if setup.needs_source_for_baseline
        else partial(clang.compile_bitcode, setup, bitcode)
    )
    try:
        if resolved.policy.defers_inlining and setup.has_ir_profile:
            bitcode = attach_alternate_module(bitcode, undo_pre_inlining(resolved.recipe, unoptimised_bitcode))
        result = resolved.compile(bitcode, options.tries, get_baseline, is_baseline_cached=False)
    except HeuristicsError as error:  # Whatever fails in the child process causes a fallback.
        raise CompileError(error) from None
    if result.unapplied_sites:
        warn(f"{source}: {describe_unapplied_sites(result, resolved.policy)}")
    # Each run of the back end overwrites the side outputs, such as the .su and .dwo files.
    is_last_emitted = result.optimised_bitcode and (options.tries or 1) == 1 and not setup.needs_source_for_baseline
    if job.action == EMIT_OBJECT and (is_last_emitted or setup.job == setup.job.without_side_outputs):
        return result.data
    if not result.optimised_bitcode:
        return run_clang(EMIT_OBJECT if job.action == EMIT_OBJECT else EMIT_ASSEMBLY)
    arguments = setup, result.optimised_bitcode, resolved.recipe.get_back_end_options(result.yeses)
    return (clang.emit_object if job.action == EMIT_OBJECT else clang.emit_assembly)(*arguments).data


def _run_front_end(job: DriverJob, run_job: Callable[..., bytes]) -> bytes:
    """Return the unoptimised bitcode for `job`, with the files that its inline assembly includes resolved."""
    try:
        bitcode = run_job(*clang.UNOPTIMISED_CC1_FLAGS, is_rerun=False)
    except ClangFailedError as error:
        if not is_missing_include_error(error):
            raise
        return resolve_included_files(job, partial(run_job, is_rerun=False))
    return resolve_included_files(job, run_job) if may_include_files(bitcode) else bitcode
