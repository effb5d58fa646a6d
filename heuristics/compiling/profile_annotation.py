"""Attaching the counts of an IR-level profile to a module, exactly as clang's early passes do.

The profile's counters belong to the control flow graph that a first, small inliner leaves. Its thresholds are not in
the printed pipeline, and differ from the main inliner's. LLVM's options cannot be unset, so it runs in its own process.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from heuristics.llvm.binding.capi import set_options
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.profile_metadata import has_profile
from heuristics.llvm.driver.clang import Setup
from heuristics.support.isolation import run_isolated

_PRE_INLINER_THRESHOLD, _PRE_INLINER_HINT_THRESHOLD = "75", "325"
_NO_LIMIT = 2**30  # The inliner takes the minimum of its threshold and a cold one.


class AnnotatedBitcode(NamedTuple):
    bitcode: bytes
    has_warnings: bool = False
    """Whether LLVM warned, as it does for a function that has changed since it was profiled."""


def annotate_bitcode(
    setup: Setup, bitcode: bytes, run_early_passes: Callable[[Module], None], cpu_seconds: float
) -> AnnotatedBitcode:
    """Return `bitcode` after `run_early_passes`, which a child process calls under the pre-inliner's options."""
    work = partial(_annotate, setup, bitcode, run_early_passes)
    result: AnnotatedBitcode = run_isolated(work, cpu_seconds).unwrap()
    return result


def _annotate(setup: Setup, bitcode: bytes, run_early_passes: Callable[[Module], None]) -> AnnotatedBitcode:
    with Module(setup, bitcode, lazily=True) as module:
        if has_profile(module):
            return AnnotatedBitcode(bitcode)
    with Module(setup, bitcode) as module:
        set_options(list_pre_inliner_options(setup))
        run_early_passes(module)
        return AnnotatedBitcode(module.write_bitcode(), bool(module.warnings))


def list_pre_inliner_options(setup: Setup) -> list[str]:
    user_values = dict(option.lstrip("-").partition("=")[::2] for option in setup.options)
    threshold = user_values.get("preinline-threshold", _PRE_INLINER_THRESHOLD)
    return [
        f"-pgo-test-profile-file={setup.profile_path}",
        f"-pgo-test-profile-remapping-file={setup.remapping_path}",
        f"-inline-threshold={threshold}",  # Unlike the default threshold, this one also applies under `optsize`.
        f"-inlinehint-threshold={threshold if setup.optimises_for_size else _PRE_INLINER_HINT_THRESHOLD}",
        "-inline-deferral=false",
        f"-inlinecold-threshold={_NO_LIMIT}",
        f"-inline-cold-callsite-threshold={_NO_LIMIT}",
    ]
