"""The objective of a metric of the running program. A profile restricts the search to hot code."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from heuristics.decisions.decision import Site
from heuristics.decisions.registry import DEFAULT_RUNTIME_KINDS
from heuristics.errors import HeuristicsError
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.inputs.project import SPEED_LEVEL, Project
from heuristics.llvm.toolchain import find_tool, find_toolchain
from heuristics.measurement.frontend import LoadedModule
from heuristics.objectives.comparison import REPORTING_PLAN, Comparison, SequentialTestPlan
from heuristics.objectives.objective import MIN_SITE_WEIGHT, Objective
from heuristics.objectives.profile_hotness import ProfileHotness
from heuristics.objectives.runtime.harness import Command, create_harness
from heuristics.objectives.runtime.hotness import MIN_HOTNESS, HotnessMap, attribute_samples, locate_sites
from heuristics.objectives.runtime.metrics import Metric
from heuristics.objectives.runtime.paired_comparison import compare_runtimes, compute_workload_digest
from heuristics.objectives.runtime.profiler import Samples, profile_program
from heuristics.objectives.state import Build, Program, Unit

_JIT_CRASH = "the function crashed in the JIT before any flip: check its name, its signature and its external symbols"


class RuntimeObjective(Objective):
    default_decisions = DEFAULT_RUNTIME_KINDS
    default_level = SPEED_LEVEL

    def __init__(self, metric: Metric) -> None:
        self.name, self.metric = metric.name, metric

    def get_digest_inputs(self) -> list[object]:
        return [*super().get_digest_inputs(), self.metric.measure]

    def configure(self, projects: Sequence[Project], link: str | None, run: Command | None) -> None:
        self._harnesses = {project.name: create_harness(find_toolchain(), project, link, run) for project in projects}
        self._hotness: dict[Unit, HotnessMap | ProfileHotness] = {}
        self._workload_digests: dict[str, str] = {}
        self._comparisons: dict[object, Comparison] = {}

    def start(self, programs: Mapping[str, Program], modules: Sequence[LoadedModule], scheduler: Scheduler) -> None:
        """Check that each baseline runs, and sample it unless it is compiled with a profile."""
        super().start(programs, modules, scheduler)
        self._programs = programs
        bitcodes = {(module.project, module.source.name): module.bitcode for module in modules}
        symbolizer = find_tool("llvm-symbolizer", scheduler.workers.toolchain)
        for name, program in programs.items():
            harness = self._harnesses[name]
            job = Job(partial(compute_workload_digest, harness, [unit.baseline.data for unit in program.units]))
            self._workload_digests[name], error, _ = scheduler.run_all("running", [job], run_locally=True)[0]
            if error:
                raise HeuristicsError(_JIT_CRASH)
            if all(unit.recipe.setup.has_profile for unit in program.units):
                self._hotness |= {unit: ProfileHotness(unit) for unit in program.units}
                continue
            jobs = [Job(partial(locate_sites, unit.recipe, bytes(bitcodes[name, unit.name]))) for unit in program.units]
            locations = [outcome.unwrap() for outcome in scheduler.run_all("locating", jobs)]
            work = partial(profile_program, harness, [file.data for file in locations], symbolizer)
            job = Job(work, (name, self._workload_digests[name]), Samples)
            samples = scheduler.run_all("profiling", [job], run_locally=True)[0].unwrap()
            self._hotness |= zip(program.units, attribute_samples(name, locations, samples), strict=True)

    def get_site_weight(self, unit: Unit, site: Site) -> float:
        hotness = self._hotness[unit].get_hotness(site)
        if self.size_weight and hotness < MIN_HOTNESS:
            return MIN_SITE_WEIGHT * self._programs[unit.project].is_any_linked(unit, unit.find_host_functions(site))
        return hotness if hotness >= MIN_HOTNESS else 0

    def get_function_weights(self, unit: Unit) -> Mapping[str, float]:
        return self._hotness[unit].functions

    def compare_objects(
        self, project: str, baseline: Sequence[bytes], objects: Sequence[bytes], scheduler: Scheduler
    ) -> dict[str, Any]:
        """Return the result columns of `project` for `objects` against `baseline`. Raise CompileError if they fail."""
        job = Job(partial(compare_runtimes, self._harnesses[project], self.metric, baseline, objects, REPORTING_PLAN))
        is_same = objects == baseline
        comparison = Comparison() if is_same else scheduler.run_all("running", [job], run_locally=True)[0].unwrap()
        return {"objective": self.name, **comparison.to_columns()}

    def compare(self, program: Program, candidate: Build, reference: Build, plan: SequentialTestPlan) -> Comparison:
        """Run both builds while no other job runs, unless they are identical or were already compared."""
        name = program.units[0].project
        builds = [[build.get(unit, unit.current) for unit in program.units] for build in (reference, candidate)]
        before, after = (tuple(trial.digest for trial in trials) for trials in builds)
        if before == after:
            return Comparison()
        key = name, self._workload_digests[name], before, after, self.metric.is_exact or plan
        if key not in self._comparisons:
            old_objects, new_objects = ([trial.data for trial in trials] for trials in builds)
            work = partial(compare_runtimes, self._harnesses[name], self.metric, old_objects, new_objects, plan)
            comparison, error, _ = self.scheduler.run_all("running", [Job(work, key, Comparison)], run_locally=True)[0]
            self._comparisons[key] = Comparison(failure=str(error)) if error else comparison
        return self._comparisons[key]
