"""Running the jobs of an LTO link, with our pipeline between lld's optimiser and the linker proper."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from heuristics.compiling.build import describe_unapplied_sites
from heuristics.compiling.deferred_inlining import attach_uninlined_program
from heuristics.compiling.whole_program import WholeProgram, load_whole_program
from heuristics.errors import CompileError, HeuristicsError
from heuristics.launcher.dependencies import append_link_dependencies, list_target_policy_files
from heuristics.launcher.driver_jobs import load_policy_spec
from heuristics.launcher.link_advice import advise_code_folding
from heuristics.launcher.lto_commands import list_input_paths
from heuristics.launcher.lto_compiles import run_compiles
from heuristics.llvm.driver.arguments import expand_response_files
from heuristics.llvm.driver.commands import DriverCompilation, DriverJob
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.alternate_modules import select_alternate_modules
from heuristics.llvm.linking.linker_script import has_linker_script
from heuristics.llvm.linking.lld_command import read_lld_command
from heuristics.llvm.toolchain import Toolchain
from heuristics.policies import PolicySpec, resolve_policy
from heuristics.support.log import warn
lazy from heuristics.launcher.link_search import search_at_link


def run_lto_link(compilation: DriverCompilation, toolchain: Toolchain, options: Namespace, directory: str) -> bool:
    """Run `compilation`, whose last job links. Return False, with nothing written, if the original command is best."""
    command = read_lld_command(compilation.jobs[-1].args)
    spec = load_policy_spec(options)
    spec.check_tries(options.tries)
    driver_flags = list(expand_response_files(options.arguments, Path()))
    warnings = run_compiles(compilation._replace(jobs=compilation.jobs[:-1]), toolchain, options)
    match = spec.find_run_link(command.output)
    local_names = match.entry["local_names"] if match else {} if options.out else None
    # A function that a script places may rely on the inlining of its callees, which only clang's own modules have.
    needs_stock_modules = any((options.stock, options.replay, options.out, options.exclude))
    input_paths = (
        [] if needs_stock_modules or has_linker_script(command.args) else list_input_paths(DriverJob(command.args))
    )
    copies = select_alternate_modules(input_paths, Path(directory, "alternates"))
    remaps = [f"--remap-inputs={path}={copy}" for path, copy in copies.items()]
    try:
        program = load_whole_program(toolchain, command, driver_flags, Path(directory), local_names, remaps)
        if remaps and program and program.has_placed_functions:  # One of the input files is a script.
            (stock_directory := Path(directory, "stock")).mkdir()
            program = load_whole_program(toolchain, command, driver_flags, stock_directory, local_names)
    except HeuristicsError as error:  # Whatever fails in the child process causes a fallback.
        raise CompileError(error) from None
    if options.out and not program:
        raise CompileError("--budget has nothing to search, since no input was compiled with -flto")
    if not program:
        return False
    arguments = program, command, driver_flags, Path(directory), local_names, remaps
    load_uninlined = cache(partial(attach_uninlined_program, *arguments))
    if options.out:
        spec = search_at_link(load_uninlined(), options)
    # The sites of a run may be in functions that only the alternate module has.
    if not (object_file := _optimise_program(load_uninlined() if match else program, spec, options, load_uninlined)):
        return False
    stdout, stderr = program.substitution.write_output(object_file)
    append_link_dependencies(command.dependency_file, list_target_policy_files(options, program.setup.target))
    link_warnings = program.reference.warnings or stderr
    for path, copy in copies.items():
        link_warnings = link_warnings.replace(os.fsencode(copy), os.fsencode(path))
    sys.stderr.buffer.write(warnings + link_warnings)
    sys.stdout.buffer.write(stdout)
    return True


def _optimise_program(
    program: WholeProgram, spec: PolicySpec, options: Namespace, load_uninlined: Callable[[], WholeProgram]
) -> bytes | None:
    """Return the object to link, or None if lld's own result must stay."""
    name = program.substitution.command.output
    match = spec.confirm_link(spec.find_run_link(name), program.bitcode)
    resolved = resolve_policy(spec, program.setup, match, options.exclude, program.colocated)
    if resolved.warning:
        remedy = "the result is kept only if it is smaller than lld's"
        warn(f"{name}: {resolved.warning}, so {remedy if resolved.requires_size_check else 'it may gain nothing'}")
    try:
        if resolved.policy.defers_inlining:
            program = load_uninlined()
            resolved = resolved._replace(recipe=resolved.recipe._replace(colocated=program.colocated))
        result = resolved.compile(program.bitcode, options.tries, None)
    except HeuristicsError as error:
        raise CompileError(error) from None
    if result.unapplied_sites:
        warn(f"{name}: {describe_unapplied_sites(result, resolved.policy)}")
    if not result.yeses and not options.stock:
        return None
    total_bytes = Elf(program.link_object(result.data)).size.total
    if total_bytes >= Elf(program.reference.image).size.total and resolved.needs_smaller_result(options.tries):
        return None
    if result.yeses:
        advise_code_folding(program, result.data, total_bytes)
    return result.data
