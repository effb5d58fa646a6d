"""Run the builds of one program during a search, and keep the profile of its current build."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from heuristics.execution.scheduler import Job, Scheduler
from heuristics.objectives.comparison import Comparison
from heuristics.objectives.cycles.bulk import BulkRunner
from heuristics.objectives.cycles.harness import CycleHarness
from heuristics.objectives.cycles.image import LIBRARY
from heuristics.objectives.cycles.patches import Patch
from heuristics.objectives.cycles.profile import Profile
from heuristics.objectives.state import Build, Program
from heuristics.support.cache import compute_sha256

type _Digests = tuple[str, ...]


class ProgramRunner:
    def __init__(self, program: Program, harness: CycleHarness, baseline: Profile, scheduler: Scheduler) -> None:
        self.program, self.harness, self.baseline, self._scheduler = program, harness, baseline, scheduler
        self._own_cycles = baseline.own_cycles
        self._workload_digest = compute_sha256(repr((baseline.output_digest, baseline.block_counts)).encode())
        self._cycles: dict[_Digests, int | str] = {self._get_digests({}): baseline.total_cycles}
        """The total cycles of each build that was run, or why it failed."""
        self._set_current_profile(baseline)

    def get_current_profile(self) -> Profile:
        if self._current_digests != self._get_digests({}):
            job = Job(partial(self.harness.profile_candidate, self._get_objects({}), self.baseline))
            self._set_current_profile(self._scheduler.run_all("running", [job], run_locally=True)[0].unwrap())
        return self._bulk_runner.reference

    def get_function_cycles(self) -> Counter[str]:
        """Return the cycles of each function of the current build, with those of its calls to the library."""
        self.get_current_profile()
        return self._function_cycles

    def compare_builds(self, candidates: Sequence[Build], reference: Build) -> list[Comparison]:
        """Compare each of `candidates` with `reference`, running the builds that were not run before."""
        builds = {self._get_digests(build): build for build in (reference, *candidates)}
        jobs = {
            digests: Job(
                partial(_count_cycles, self.harness, self._get_objects(build), self.baseline),
                (self._workload_digest, digests),
                int,
            )
            for digests, build in builds.items()
            if digests not in self._cycles
        }
        outcomes = self._scheduler.run_all("running", list(jobs.values()), run_locally=True)
        self._cycles |= zip(jobs, (str(error) if error else cycles for cycles, error, _ in outcomes), strict=True)
        before, *results = (self._cycles[self._get_digests(build)] for build in (reference, *candidates))
        if isinstance(before, str):
            return [Comparison(failure=before)] * len(results)
        return [
            Comparison(failure=after) if isinstance(after, str) else self._build_comparison(before - after)
            for after in results
        ]

    def compare_patches(self, patches: Sequence[Patch]) -> list[Comparison | None]:
        """Compare each of `patches` with the current build. The result is None where the patched program fails."""
        self.get_current_profile()
        results = self._bulk_runner.measure_patches(self._scheduler, patches)
        return [None if saved_cycles is None else self._build_comparison(saved_cycles) for saved_cycles in results]

    def _build_comparison(self, saved_cycles: int) -> Comparison:
        saved = 100 * saved_cycles / self._own_cycles
        return Comparison(saved, saved, saved, self._own_cycles, 1, cycles_saved=saved_cycles)

    def _set_current_profile(self, profile: Profile) -> None:
        self._current_digests = self._get_digests({})
        self._function_cycles = Counter(profile.function_cycles) + Counter(profile.library_cycles)
        del self._function_cycles[LIBRARY]
        key = self._workload_digest, self._current_digests
        self._bulk_runner = BulkRunner(self.harness, self.program.units, profile, key)

    def _get_digests(self, build: Build) -> _Digests:
        return tuple(build.get(unit, unit.current).digest for unit in self.program.units)

    def _get_objects(self, build: Build) -> list[bytes]:
        return [build.get(unit, unit.current).data for unit in self.program.units]


def _count_cycles(harness: CycleHarness, objects: Sequence[bytes], baseline: Profile) -> int:
    return harness.profile_candidate(objects, baseline).total_cycles
