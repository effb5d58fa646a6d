"""Records the intermediate states of a trial, so that flips against it can be measured on a few functions alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.stages import Stage
from heuristics.execution.blob_store import Blob, SpillFunction
from heuristics.llvm.binding.codegen import measure_functions
from heuristics.llvm.binding.fingerprints import compute_fingerprints
from heuristics.llvm.binding.hooks import InlineRemark
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pinned_parameters import get_pinned_index
from heuristics.llvm.elf.atoms import OUTLINED_PREFIX, Atoms
from heuristics.llvm.ir import Global
from heuristics.measurement.compaction import discount_unwind_entries


@dataclass
class PipelineSnapshot:
    referrers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The globals that refer to each function and to each writable internal global, before inlining."""
    function_names: frozenset[str] = frozenset()
    local_functions: frozenset[str] = frozenset()
    writable_internal_globals: frozenset[str] = frozenset()
    """The names of the writable globals with local linkage. LLVM infers facts about them from all their uses."""
    inline_remarks: tuple[InlineRemark, ...] = ()
    unused_parameter_functions: frozenset[str] = frozenset()
    changed_signature_functions: frozenset[str] = frozenset()
    """The names of the local functions that lost a parameter or their result in `Stage.CLEANUP`."""
    post_inline_fingerprints: dict[str, str] = field(default_factory=dict)
    """The hash of each function's IR after `Stage.CLEANUP`, by function name."""
    final_fingerprints: dict[str, str] = field(default_factory=dict)
    calling_conventions: dict[str, int] = field(default_factory=dict)
    """The calling convention of each local function after the last stage, by function name."""
    pinned_indexes: dict[str, int] = field(default_factory=dict)
    """The index of each function's pinned parameter after the last stage, by function name."""
    code_sharing_groups: tuple[frozenset[str], ...] = ()
    """Functions that share code, with the new functions that hold it. A group can only be compiled together."""
    pre_inline_bitcode: Blob = b""
    """The module after `Stage.START`. Empty unless a yes in that stage changed it."""
    post_inline_bitcode: Blob = b""
    post_sharing_bitcode: Blob = b""
    optimised_bitcode: Blob = b""
    back_end_options: tuple[str, ...] = ()
    unoutlined_atoms: Atoms = field(default_factory=dict)
    """The atoms as they would be without the machine outliner. Empty if the back end does not run it."""
    uses_machine_outliner: bool = False

    def spill(self, store: SpillFunction) -> PipelineSnapshot:
        field_names = "pre_inline_bitcode", "post_inline_bitcode", "post_sharing_bitcode", "optimised_bitcode"
        blob_refs: dict[str, Any] = {name: store(getattr(self, name)) for name in field_names}
        return replace(self, **blob_refs)


class SnapshotRecorder:
    """An observer of `runner` that fills in a `PipelineSnapshot`."""

    def __init__(self, runner: PipelineRunner) -> None:
        self.runner, self.snapshot = runner, PipelineSnapshot()

    def record_stage(self, stage: Stage) -> None:
        """Record the state of the module after `stage`."""
        module, snapshot = self.runner.module, self.snapshot
        functions = module.get_defined_functions()
        local_functions = [(function.name, function) for function in functions if function.is_local]
        match stage:
            case Stage.START:
                snapshot.pre_inline_bitcode = module.write_bitcode() if self.runner.yeses else b""
                variables = [value for value in module.get_defined_variables() if value.is_local and value.is_writable]
                snapshot.function_names = frozenset(function.name for function in functions)
                snapshot.local_functions = frozenset(name for name, _ in local_functions)
                snapshot.writable_internal_globals = frozenset(variable.name for variable in variables)
                snapshot.referrers = {value.name: _get_referrer_names(value) for value in (*functions, *variables)}
            case Stage.SIMPLIFY:
                snapshot.inline_remarks = tuple(self.runner.inline_remarks or ())
                strong_defs = [
                    function for function in functions if function.is_local or function.linkage == "external"
                ]
                snapshot.unused_parameter_functions = frozenset(
                    function.name for function in strong_defs if not all(value.is_used for value in function.parameters)
                )
                self._old_signatures = {name: function.signature for name, function in local_functions}
            case Stage.CLEANUP:
                old_signatures = self._old_signatures
                signatures = {value.name: value.signature for value in functions if value.name in old_signatures}
                snapshot.changed_signature_functions = frozenset(
                    name for name, _ in signatures.items() - old_signatures.items()
                )
                snapshot.post_inline_fingerprints = compute_fingerprints(module)
                snapshot.post_inline_bitcode = module.write_bitcode()
            case Stage.SHARE:
                new_functions = (
                    function for function in functions if function.name not in snapshot.post_inline_fingerprints
                )
                new_groups = (frozenset([function.name, *_get_referrer_names(function)]) for function in new_functions)
                snapshot.code_sharing_groups = (*self.runner.code_sharing_groups, *new_groups)
                snapshot.post_sharing_bitcode = module.write_bitcode()
            case Stage.FINISH:
                snapshot.final_fingerprints = compute_fingerprints(module)
                snapshot.calling_conventions = {name: value.calling_convention for name, value in local_functions}
                indexes = ((name, get_pinned_index(value)) for name, value in local_functions)
                snapshot.pinned_indexes = {name: index for name, index in indexes if index is not None}

    def build_snapshot(self, optimised: bytes, options: Sequence[str], atoms: Atoms) -> PipelineSnapshot:
        """Complete the snapshot, given the `atoms` that the back end made of `optimised` under `options`."""
        setup = self.runner.module.setup
        # Even if the machine outliner has found nothing yet, a flip may give it a candidate.
        if is_outlined := setup.outlines_by_default or any(name.startswith(OUTLINED_PREFIX) for name in atoms):
            with Module(setup, optimised) as module:
                self.snapshot.unoutlined_atoms = discount_unwind_entries(
                    measure_functions(module, options), self.runner.yeses
                )
        return replace(
            self.snapshot,
            optimised_bitcode=optimised,
            back_end_options=tuple(options),
            uses_machine_outliner=is_outlined,
        )


def _get_referrer_names(value: Global) -> tuple[str, ...]:
    return tuple(sorted(Global(ref).name for ref in value.referrer_refs))
