"""Compiles a whole file, and records its decisions, its object's atoms and the dependences between its functions."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from heuristics.analysis.call_graph import CallGraph
from heuristics.compiling.build import compute_compile_timeout
from heuristics.compiling.code_generation import generate_object
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.restrictions import Restrictions
from heuristics.compiling.retries import check_last_stage
from heuristics.compiling.stages import Stage
from heuristics.compiling.validation import run_validated
from heuristics.decisions.decision import Site
from heuristics.execution.blob_store import Blob, SpillFunction
from heuristics.llvm.binding.module import Module
from heuristics.llvm.elf.atoms import Atoms
from heuristics.llvm.elf.reader import Elf, Size
from heuristics.measurement.compaction import read_generated_atoms
from heuristics.measurement.snapshot import PipelineSnapshot, SnapshotRecorder
from heuristics.measurement.tracing import DecisionTrace, TracingPolicy
from heuristics.support.cache import compute_sha256


class Trial(NamedTuple):
    yeses: tuple[Site, ...]
    size: Size
    digest: str
    atoms: Atoms
    linkonce_names: frozenset[str]
    """The names of the globals with linkonce linkage."""
    data: bytes
    """The object file."""
    trace: DecisionTrace | None
    snapshot: PipelineSnapshot | None
    restrictions: Restrictions
    stock_graph: CallGraph | None
    """Stock LLVM's call graph, for the file's recipe. None unless this trial is a baseline."""
    sectioned_data: bytes = b""
    """The object that the contents of `atoms` were read from, if that is not `data`."""

    def spill(self, store: SpillFunction) -> Trial:
        return self._replace(snapshot=self.snapshot and self.snapshot.spill(store))


def run_trial(
    recipe: Recipe,
    prepared: Blob,
    policy: Policy,
    *,
    record_trace: bool = False,
    record_snapshot: bool = False,
    untraced_stages: Collection[Stage] = (),
) -> Trial:
    """Compile `prepared` under `policy`.

    Optionally record its `PipelineSnapshot`, and its `DecisionTrace` outside `untraced_stages`.
    """
    records: dict[str, Any] = {
        "record_trace": record_trace,
        "record_snapshot": record_snapshot,
        "untraced_stages": untraced_stages,
    }
    bitcode = bytes(prepared)
    optimise = partial(_optimise_module, policy=policy, timeout=compute_compile_timeout(bitcode), **records)
    finish_trial, yeses, has_protected_functions = run_validated(recipe, bitcode, policy, optimise)
    # A replay of the remaining yeses must give the same object, and query the protected functions again.
    if has_protected_functions and not (isinstance(policy, Replay) and yeses == policy.yeses):
        return run_trial(recipe, prepared, Replay(yeses), **records)
    return finish_trial()


def _optimise_module(
    module: Module,
    recipe: Recipe,
    *,
    policy: Policy,
    timeout: float,
    record_trace: bool,
    record_snapshot: bool,
    untraced_stages: Collection[Stage],
) -> tuple[PipelineRunner, tuple[Callable[[], Trial], frozenset[Site], bool]]:
    """Run the pipeline. The returned function generates code, and is called once the result has been validated."""
    tracer = TracingPolicy(policy, recipe, untraced_stages)
    runner = PipelineRunner(module, recipe, tracer if record_trace else policy)
    runner.inline_remarks = tracer.inline_remarks if record_trace or record_snapshot else None
    recorder = SnapshotRecorder(runner) if record_snapshot else None
    discardable: set[str] = set()

    def record_stage(stage: Stage) -> None:
        if stage == Stage.START:
            global_values = *module.get_defined_functions(), *module.get_defined_variables()
            discardable.update(value.name for value in global_values if value.linkage.startswith("linkonce"))
        if recorder:
            recorder.record_stage(stage)

    runner.run(last=Stage.SHARE, observer=record_stage)
    # A policy that omits the expensive candidates stands for `cc`, which also checks its answers.
    check = None if policy.include_expensive_candidates else check_last_stage(runner, policy, timeout)
    if check and record_trace:
        tracer.policy, tracer.checked_sites = Replay(check.accepted_sites), check.measured_sites
        runner.set_policy(tracer, Stage.FINISH)
    runner.run(first=Stage.FINISH, observer=record_stage)
    bitcode = module.write_bitcode()
    stock_graph = None if runner.yeses or recipe.stock_graph else runner.build_call_graph()

    def finish_trial() -> Trial:
        options = recipe.get_back_end_options(runner.yeses)
        code = sectioned_code = generate_object(recipe, bitcode, runner.yeses)
        if (setup := recipe.setup.with_function_sections) != recipe.setup:
            sectioned_code = generate_object(recipe._replace(setup=setup), bitcode, runner.yeses)
        atoms = read_generated_atoms(sectioned_code, runner.yeses, with_contents=recipe.reads_contents)
        return Trial(
            tuple(runner.yeses),
            Elf(code.data).size,
            compute_sha256(code.data),
            atoms,
            frozenset(discardable),
            code.data,
            tracer.build_trace(set(runner.yeses)) if record_trace else None,
            recorder.build_snapshot(bitcode, options, atoms) if recorder else None,
            runner.restrictions,
            stock_graph,
            sectioned_code.data if recipe.reads_contents and sectioned_code is not code else b"",
        )

    return runner, (finish_trial, frozenset(runner.yeses), bool(recipe.protected))
