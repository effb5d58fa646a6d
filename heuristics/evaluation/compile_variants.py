"""Compiling one file with plain clang and under several policies. Workers import this, so it avoids pandas."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from heuristics.compiling.build import CompileResult, apply_profile, describe_unapplied_sites
from heuristics.compiling.deferred_inlining import undo_pre_inlining
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.decision import Site
from heuristics.errors import CompileError
from heuristics.inputs.project import Source
from heuristics.inputs.whole_program import ProgramSource, read_source_setup
from heuristics.llvm.driver.clang import Setup, emit_object, front_end, plain_object
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.toolchain import Toolchain
from heuristics.policies import NotInRunError, PolicySpec, resolve_policy
from heuristics.results.manifest import InputMatch
from heuristics.support.faults import check_disk_space, was_killed


class FrontEndResult(NamedTuple):
    """Everything that requires access to the source file."""

    project: str
    source_name: str
    setup: Setup
    baseline_object: bytes
    bitcode: bytes
    input_matches: list[InputMatch | None]
    """For each policy, the result of `PolicySpec.find_run_input`."""
    colocated: Sequence[str] | None = None
    """For a whole program, as in `Recipe`."""


class VariantObjects(NamedTuple):
    project: str
    setup: Setup
    baseline_object: bytes
    results: list[CompileResult]
    """The result of compiling the file under each policy."""
    warnings: list[str]
    source_name: str
    matched_sites: list[set[tuple[str, Site]]]
    """For each policy, the stored yeses that still match, each with the name of its entry."""


def compile_source(
    toolchain: Toolchain, specs: Sequence[PolicySpec], tries: int | None, project: str, source: Source
) -> VariantObjects:
    return compile_variants(specs, tries, run_front_end(toolchain, specs, project, source))


def run_front_end(toolchain: Toolchain, specs: Sequence[PolicySpec], project: str, source: Source) -> FrontEndResult:
    setup = read_source_setup(toolchain, source)
    if isinstance(source, ProgramSource):
        bitcode = Path(source.path).read_bytes()
        matches = [spec.confirm_link(spec.find_run_link(source.name), bitcode) for spec in specs]
        baseline_object = emit_object(setup, bitcode).data
        return FrontEndResult(project, source.name, setup, baseline_object, bitcode, matches, source.colocated)
    arguments = toolchain, source.argument, source.flags, source.directory
    baseline_object, bitcode = plain_object(*arguments), front_end(*arguments).data
    matches = [spec.find_run_input(source.path, bitcode) for spec in specs]
    annotated_bitcode = apply_profile(setup, bitcode).bitcode
    uninlined_bitcode = undo_pre_inlining(Recipe(setup, ()), bitcode) if setup.has_ir_profile else b""
    bitcode = attach_alternate_module(annotated_bitcode, uninlined_bitcode)
    return FrontEndResult(project, source.name, setup, baseline_object, bitcode, matches)


def compile_variants(specs: Sequence[PolicySpec], tries: int | None, file: FrontEndResult) -> VariantObjects:
    """Compile `file` under each of `specs`. Where the launcher would fall back to clang, use clang's object."""
    variants = VariantObjects(file.project, file.setup, file.baseline_object, [], [], file.source_name, [])
    for spec, match in zip(specs, file.input_matches, strict=True):
        resolved = None
        variants.matched_sites.append(matched_sites := set())
        try:
            resolved = resolve_policy(spec, file.setup, match, colocated=file.colocated)
            if resolved.warning:  # A model's warning is the same for every file, so it is reported without a name.
                variants.warnings.append(f"{file.source_name}: {resolved.warning}" if match else resolved.warning)
            result = resolved.compile(file.bitcode, tries, lambda: file.baseline_object)
            if match:
                matched_sites |= {
                    (match.entry["module"], site) for site in resolved.policy.yeses - result.unapplied_sites
                }
            if result.unapplied_sites:
                variants.warnings.append(f"{file.source_name}: {describe_unapplied_sites(result, resolved.policy)}")
        except CompileError as error:
            if was_killed(error) or not (resolved or isinstance(error, NotInRunError)):
                raise
            check_disk_space(error)
            variants.warnings.append(f"{file.source_name} counts as clang's own object: {error}")
            result = CompileResult(file.baseline_object, frozenset(), b"")
        variants.results.append(result)
    return variants
