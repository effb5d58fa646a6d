"""The objective of estimated cycles. Gains include the library's cycles, as a percentage of the baseline's own."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from heuristics.decisions.decision import Site
from heuristics.decisions.registry import DEFAULT_RUNTIME_KINDS
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.inputs.project import Project
from heuristics.llvm.toolchain import find_toolchain
from heuristics.measurement.frontend import LoadedModule
from heuristics.measurement.full_compile import Change
from heuristics.objectives.comparison import Comparison, SequentialTestPlan
from heuristics.objectives.cycles.harness import CycleMeasurement, create_cycle_harness
from heuristics.objectives.cycles.patches import create_patch
from heuristics.objectives.cycles.profile import Profile
from heuristics.objectives.cycles.program_runner import ProgramRunner
from heuristics.objectives.cycles.report import compare_measurements
from heuristics.objectives.objective import MIN_SITE_WEIGHT, Objective
from heuristics.objectives.profile_hotness import ProfileHotness
from heuristics.objectives.runtime.harness import Command
from heuristics.objectives.size.batching import measure_in_batches
from heuristics.objectives.state import Build, Flip, FlipChanges, Move, Program, Unit
from heuristics.support.schema import CYCLES_OBJECTIVE

BULK_METHOD = "bulk"
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE, _BATCH_GROWTH_FACTOR = 16, 2048, 8
_BATCH_TIME_FRACTION = 0.7


class CyclesObjective(Objective):
    name = CYCLES_OBJECTIVE
    default_decisions = DEFAULT_RUNTIME_KINDS
    default_level = "-O2"
    supports_slicing = True
    needs_contents = True
    flips_per_batch = None

    def configure(self, projects: Sequence[Project], link: str | None, run: Command | None) -> None:
        create_harness = partial(create_cycle_harness, find_toolchain())
        self._harnesses = {project.name: create_harness(project, link, run) for project in projects}
        self._baselines: dict[str, tuple[Profile, CycleMeasurement]] = {}
        self._seconds_per_flip, self._batch_size = 0.0, _MIN_BATCH_SIZE

    def get_link_command(self, project: str) -> str:
        return self._harnesses[project].flash_link

    def start(self, programs: Mapping[str, Program], modules: Sequence[LoadedModule], scheduler: Scheduler) -> None:
        super().start(programs, modules, scheduler)
        self._runners = {}
        units = (unit for program in programs.values() for unit in program.units)
        self._hotness = {unit: ProfileHotness(unit) for unit in units if unit.recipe.setup.has_profile}
        for name, program in programs.items():
            baseline, _ = self._measure_baseline(name, [unit.baseline.data for unit in program.units], scheduler)
            self._runners[name] = ProgramRunner(program, self._harnesses[name], baseline, scheduler)

    def get_site_weight(self, unit: Unit, site: Site) -> float:
        runner = self._runners[unit.project]
        names, cycles = unit.find_host_functions(site), runner.get_function_cycles()
        hotness = self._hotness.get(unit)
        weight = hotness.get_hotness(site) if hotness else sum(cycles[name] for name in names) / cycles.total()
        if weight or self.size_weight:
            return max(weight, MIN_SITE_WEIGHT) * runner.program.is_any_linked(unit, names)
        return 0

    def get_function_weights(self, unit: Unit) -> Mapping[str, float]:
        return self._runners[unit.project].get_function_cycles()

    def count_executions(self, unit: Unit, site: Site) -> int:
        entry_counts = self._runners[unit.project].get_current_profile().entry_counts
        return sum(entry_counts.get(name, 0) for name in unit.find_host_functions(site))

    def compare(self, program: Program, candidate: Build, reference: Build, plan: SequentialTestPlan) -> Comparison:
        return self._get_runner(program).compare_builds([candidate], reference)[0]

    def split_flips(self, flips: Sequence[Flip], deadline: float) -> Iterator[Sequence[Flip]]:
        """Yield batches that can finish before `deadline`. A batch that was cut short would be a biased sample."""
        start = 0
        while start < len(flips):
            start_seconds, size = self.scheduler.spent_seconds, self._batch_size
            if self._seconds_per_flip:
                size = int(min(size, _BATCH_TIME_FRACTION * max(deadline - start_seconds, 0) / self._seconds_per_flip))
            yield (batch := flips[start : start + max(size, _MIN_BATCH_SIZE)])
            start += len(batch)
            if start_seconds >= deadline:  # The scheduler has refused the batch, and so knows that it is at its limit.
                return
            if len(batch) >= _MIN_BATCH_SIZE:
                self._seconds_per_flip = (self.scheduler.spent_seconds - start_seconds) / len(batch)
                self._batch_size = min(self._batch_size * _BATCH_GROWTH_FACTOR, _MAX_BATCH_SIZE)

    def measure_moves(self, moves: Sequence[Move], deadline: float, allow_estimates: bool) -> dict[Move, Change]:
        exact, unsliceable, sliceable = list[Move](), list[Move](), list[Move]()
        for move in moves:
            is_merged = _has_merged_globals(move.unit)
            (exact if not move.unit.current.snapshot else unsliceable if is_merged else sliceable).append(move)
        return (
            measure_in_batches(self.scheduler, sliceable, deadline)
            | measure_in_batches(self.scheduler, unsliceable, deadline, is_exact=True)
            | super().measure_moves(exact, deadline, False)
        )

    def compare_changes(self, program: Program, changes: Mapping[Move, Change], plan: SequentialTestPlan) -> Comparison:
        return self.compare_flips(program, [dict(changes)], plan)[0][1]

    def compare_flips(
        self, program: Program, flips: Sequence[FlipChanges], plan: SequentialTestPlan
    ) -> list[tuple[FlipChanges, Comparison]]:
        """Measure `flips` in bulk. Each that has no patch, or whose patch fails, gets a full compile and a run."""
        runner, results = self._get_runner(program), dict[int, tuple[FlipChanges, Comparison]]()
        patches = {
            index: patch
            for index, changes in enumerate(flips)
            if all(move.unit.current.snapshot and not change.failure for move, change in changes.items())
            and (patch := create_patch(changes))
        }
        for index, comparison in zip(patches, runner.compare_patches(list(patches.values())), strict=True):
            if comparison:
                bulk_changes = {move: change._replace(method=BULK_METHOD) for move, change in flips[index].items()}
                results[index] = bulk_changes, comparison
        remaining = {index: changes for index, changes in enumerate(flips) if index not in results}
        results |= zip(remaining, self._compare_exactly(runner, list(remaining.values())), strict=True)
        baseline_bytes = program.baseline_link.size.total
        return [
            (changes, comparison.add_size_gain(program.compute_change_bytes(changes), baseline_bytes, self.size_weight))
            if not comparison.failure
            else (changes, comparison)
            for changes, comparison in map(results.__getitem__, range(len(flips)))
        ]

    def finalize_project(self, program: Program) -> dict[str, object]:
        columns, name = super().finalize_project(program), program.units[0].project
        objects, profile = [unit.current.data for unit in program.units], self._runners[name].get_current_profile()
        before, after = self._baselines[name][1], self._harnesses[name].build_measurement(objects, profile)
        return columns | compare_measurements(before, after)

    def compare_objects(
        self, project: str, baseline: Sequence[bytes], objects: Sequence[bytes], scheduler: Scheduler
    ) -> dict[str, Any]:
        """Return the result columns of `project` for `objects` against `baseline`. Raise CompileError if they fail."""
        harness, (reference, before) = self._harnesses[project], self._measure_baseline(project, baseline, scheduler)
        job = Job(partial(harness.profile_candidate, objects, reference))
        profile = scheduler.run_all("running", [job], run_locally=True)[0].unwrap()
        return compare_measurements(before, harness.build_measurement(objects, profile))

    def _measure_baseline(
        self, project: str, objects: Sequence[bytes], scheduler: Scheduler
    ) -> tuple[Profile, CycleMeasurement]:
        if project not in self._baselines:
            # It has no journal key, since its result shows whether the workload of journalled runs has changed.
            job = Job(partial(self._harnesses[project].profile_baseline, objects))
            profile = scheduler.run_all("running", [job], run_locally=True)[0].unwrap()
            self._baselines[project] = profile, self._harnesses[project].build_measurement(objects, profile)
        return self._baselines[project]

    def _get_runner(self, program: Program) -> ProgramRunner:
        return self._runners[program.units[0].project]

    def _compare_exactly(
        self, runner: ProgramRunner, flips: Sequence[FlipChanges]
    ) -> list[tuple[FlipChanges, Comparison]]:
        moves = [
            move
            for changes in flips
            for move, change in changes.items()
            if not change.failure and not (change.trial and change.trial.data)
        ]
        compiled = super().measure_moves(moves, float("inf"), False)
        flips = [{move: compiled.get(move, change) for move, change in changes.items()} for changes in flips]
        failures = [max(change.failure for change in changes.values()) for changes in flips]
        builds = [
            {move.unit: change.trial for move, change in changes.items() if change.trial and not failure}
            for changes, failure in zip(flips, failures, strict=True)
        ]
        comparisons = zip(runner.compare_builds(builds, {}), failures, strict=True)
        return list(
            zip(flips, (Comparison(failure=text) if text else value for value, text in comparisons), strict=True)
        )


def _has_merged_globals(unit: Unit) -> bool:
    """Return whether the back end has put variables in one struct, as at -O3. A slice would lay it out differently."""
    return b"MergedGlobals" in unit.current.data
