"""Compiles one module, from unoptimised bitcode to the object file that a user links."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from heuristics.analysis.constant_time import mark_constant_time_functions
from heuristics.compiling.code_generation import generate_object
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import SECOND_PIPELINE, UNINLINED_START, Policy
from heuristics.compiling.profile_annotation import AnnotatedBitcode, annotate_bitcode
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.retries import Sizes, check_last_stage, find_smaller_inversions
from heuristics.compiling.stages import Stage
from heuristics.compiling.validation import StockCompile, run_validated
from heuristics.decisions.compact import Compact
from heuristics.decisions.decision import Site
from heuristics.errors import CompileError
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pipeline import split_pipeline
from heuristics.llvm.binding.profile_metadata import has_profile
from heuristics.llvm.binding.source_options import emulate_source_options
from heuristics.llvm.driver.clang import UNOPTIMISED_BITCODE_FLAGS, Setup, emit_object, has_back_end_warnings
from heuristics.llvm.elf.atoms import read_atoms
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.alternate_modules import attach_alternate_module, split_alternate_module
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup


class PipelineResult(NamedTuple):
    bitcode: bytes
    yeses: frozenset[Site]
    has_warnings: bool


class CompileResult(NamedTuple):
    data: bytes
    """The object file."""
    yeses: frozenset[Site]
    warnings: bytes
    optimised_bitcode: bytes = b""
    """The bitcode that `data` was generated from. Empty if `data` is clang's baseline object."""
    unapplied_sites: frozenset[Site] = frozenset()
    """The sites of `policy.yeses` that were not found in the file, or were declined as unsafe."""


def build(
    recipe: Recipe,
    bitcode: bytes,
    policy: Policy,
    tries: int = 1,
    get_baseline: Callable[[], bytes] | None = None,
    *,
    is_baseline_cached: bool = True,
) -> CompileResult:
    """Compile a module under a policy. This loads libLLVM, so call it in a worker.

    Parameters
    ----------
    recipe
        The target, the flags and the kinds of decision.
    bitcode
        The unoptimised module, as `front_end` returns it. It may carry an alternate from `deferred_inlining`.
    policy
        Decides at each site.
    tries
        The maximum number of compiles. The first follows `policy`, and the others invert its uncertain decisions.
    get_baseline
        Returns plain clang's object, which is the result unless the policy's is smaller. It is not called if the two
        are known to be identical.
    is_baseline_cached
        Whether `get_baseline` is cheap. If not, the same object is generated where possible from the module that the
        check against stock LLVM has already optimised.

    Returns
    -------
    CompileResult
        The smallest object in `data`, and the sites that were applied in `yeses`.
    """
    setup = recipe.setup
    bitcode = apply_profile(setup, bitcode).bitcode
    reuses_stock = bool(get_baseline) and not is_baseline_cached and setup.reproduces_clang
    stock = _create_stock_compile(recipe, bitcode, keeps_bitcode=reuses_stock)
    optimise = partial(_run_pipeline, recipe, _load_module, bitcode, stock)
    result = optimise(policy)
    # With a yes, a warning may only concern a hint of ours that LLVM could not follow.
    if result.has_warnings and (not result.yeses or stock.run().has_warnings):
        raise CompileError("the optimiser has warnings")
    best = _generate_code(recipe, result)
    for retry in _generate_retries(recipe, optimise, policy, best, tries - 1) if tries > 1 else ():
        if Elf(retry.data).size.total < Elf(best.data).size.total and not has_back_end_warnings(retry.warnings):
            best = retry
    if get_baseline and (best.yeses or not setup.reproduces_clang):
        if reuses_stock and stock.result:
            baseline = emit_object(setup._replace(job=setup.job.without_side_outputs), stock.result.bitcode).data
        else:
            baseline = get_baseline()
        if Elf(baseline).size.total <= Elf(best.data).size.total:
            best = CompileResult(baseline, frozenset(), best.warnings)
    return best._replace(unapplied_sites=policy.yeses - result.yeses)


def run_pipeline(recipe: Recipe, bitcode: bytes, policy: Policy, *, is_prepared: bool = False) -> PipelineResult:
    """Optimise `bitcode` under `policy`, declining each yes that causes a regression against stock LLVM.

    `policy` may be queried more than once for a site. Set `is_prepared` if `bitcode` comes from `prepare_bitcode`.
    """
    if is_prepared:
        return _run_pipeline(recipe, Module, bitcode, None, policy)
    bitcode = apply_profile(recipe.setup, bitcode).bitcode
    return _run_pipeline(recipe, _load_module, bitcode, _create_stock_compile(recipe, bitcode), policy)


def _load_module(setup: Setup, bitcode: bytes, *, is_stock: bool = False) -> Module:
    run_early_passes(module := Module(setup, bitcode), is_stock=is_stock)
    return module


def _create_stock_compile(recipe: Recipe, bitcode: bytes, *, keeps_bitcode: bool = False) -> StockCompile:
    return StockCompile(
        recipe, partial(_load_module, recipe.setup, bitcode, is_stock=True), keeps_bitcode=keeps_bitcode
    )


def _run_pipeline(
    recipe: Recipe,
    load_module: Callable[[Setup, bytes], Module],
    bitcode: bytes,
    stock: StockCompile | None,
    policy: Policy,
) -> PipelineResult:
    def optimise_module(module: Module, recipe: Recipe) -> tuple[PipelineRunner, PipelineResult]:
        (runner := PipelineRunner(module, recipe, policy)).run(last=Stage.SHARE)
        check_last_stage(runner, policy, compute_compile_timeout(bitcode))
        runner.run_stage(Stage.FINISH)
        return runner, PipelineResult(module.write_bitcode(), frozenset(runner.yeses), bool(module.warnings))

    result = run_validated(recipe, bitcode, policy, optimise_module, load_module, stock)
    if result.yeses - {UNINLINED_START} == {SECOND_PIPELINE} and not policy.yeses:  # The policy never answered yes.
        return PipelineResult(split_alternate_module(bitcode)[0], frozenset(), has_warnings=False)
    return result


def optimise_ir_text(recipe: Recipe, text: bytes, policy: Policy) -> bytes:
    """Return the optimised bitcode for the textual IR in `text`."""
    arguments = [*recipe.setup.flags, "-w", "-x", "ir", "-", *UNOPTIMISED_BITCODE_FLAGS]
    return run_pipeline(recipe, recipe.setup.toolchain.run(arguments, stdin=text).stdout, policy).bitcode


def prepare_bitcode(setup: Setup, bitcode: bytes) -> bytes:
    """Run the early passes, which all trials of a file share, and strip debug information, which changes no size."""

    def prepare_module(data: bytes) -> bytes:
        with Module(setup, data) as module:
            module.strip_debug_info()
            run_early_passes(module)
            return module.write_bitcode()

    bitcode, alternate = split_alternate_module(apply_profile(setup, bitcode).bitcode)
    return attach_alternate_module(prepare_module(bitcode), alternate and prepare_module(alternate))


def apply_profile(setup: Setup, bitcode: bytes) -> AnnotatedBitcode:
    """Return `bitcode` with the counts of the profile of `setup` in it, so that no later step reads that file.

    For an IR-level profile this runs the early passes, unless `bitcode` is already such a result. This forks.
    """
    if not setup.has_ir_profile:
        return AnnotatedBitcode(bitcode)
    bitcode, alternate = split_alternate_module(bitcode)
    result = annotate_bitcode(setup, bitcode, _run_early_passes, compute_compile_timeout(bitcode))
    return result._replace(bitcode=attach_alternate_module(result.bitcode, alternate))


def run_early_passes(module: Module, *, is_stock: bool = False) -> None:
    """Verify `module`, and run the part of the pipeline that precedes every decision, unless `apply_profile` has.

    Set `is_stock` for a second copy of a verified module that gets no decision, and so needs no marks.
    """
    if module.setup.has_ir_profile:
        assert has_profile(module), "the bitcode must come from apply_profile"
        module.restore_name_suffix_counter()
    else:
        _run_early_passes(module, is_stock=is_stock)


def _run_early_passes(module: Module, *, is_stock: bool = False) -> None:
    if not is_stock:
        module.verify()
    is_link_time = isinstance(module.setup, LinkTimeSetup)
    if not is_link_time:  # ThinLTO's suffixes are hashes.
        module.restore_name_suffix_counter()
    emulate_source_options(module)
    if not is_stock:
        mark_constant_time_functions(module, is_link_time=is_link_time)
    if not is_link_time:
        module.run_passes(split_pipeline(module.setup.pipeline).early)


def compute_compile_timeout(bitcode: bytes) -> float:
    """Return the CPU seconds allowed for one compile of `bitcode`: about fifty times what LLVM needs."""
    return 20 + len(bitcode) / 10_000


def describe_unapplied_sites(result: CompileResult, policy: Policy) -> str:
    return (
        f"{len(result.unapplied_sites)} of the run's {len(policy.yeses)} decisions"
        " no longer match or are declined as unsafe" + (", and the rest are kept" if result.yeses else "")
    )


def _generate_code(recipe: Recipe, result: PipelineResult) -> CompileResult:
    object_file, warnings, _ = generate_object(recipe, result.bitcode, result.yeses)
    return CompileResult(object_file, result.yeses, warnings, result.bitcode)


def _generate_retries(
    recipe: Recipe,
    optimise: Callable[[Policy], PipelineResult],
    policy: Policy,
    first_result: CompileResult,
    max_count: int,
) -> list[CompileResult]:
    """Return at most `max_count` recompilations.

    Each but the last inverts one uncertain decision per function. The last applies the inversions that reduced size,
    and enables expensive merge candidates.
    """
    results: list[CompileResult] = []

    def recompile(sites: list[Site], *, is_last: bool = False) -> CompileResult | None:
        is_expensive = is_last and policy.minimises_size
        if not (inverted_policy := policy.with_inverted_sites(sites, include_expensive_candidates=is_expensive)):
            return None
        results.append(_generate_code(recipe, optimise(inverted_policy)))
        return results[-1]

    def measure(sites: list[Site], _: set[str]) -> Sizes | None:
        return (result := recompile(sites)) and _measure_function_sizes(recipe, result)

    with suppress(CompileError):  # A retry that fails leaves the earlier results valid.
        pending = policy.get_uncertain_decisions() if max_count > 1 else []
        sizes = _measure_function_sizes(recipe, first_result) if pending else {}
        recompile(find_smaller_inversions(pending, sizes, measure, max_count - 1), is_last=True)
    return results


def _measure_function_sizes(recipe: Recipe, result: CompileResult) -> dict[str, int]:
    object_file, yeses = result.data, [site for site in result.yeses if site.kind != Compact.kind]
    if (setup := recipe.setup.with_function_sections) != recipe.setup or len(yeses) < len(result.yeses):
        object_file = generate_object(recipe._replace(setup=setup), result.optimised_bitcode, yeses).data
    return {name: atom.total_bytes for name, atom in read_atoms(object_file).items()}
