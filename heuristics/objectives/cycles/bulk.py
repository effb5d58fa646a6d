"""Measure the cycles that many flips save against one build, with a run for each group of independent flips."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from heuristics.execution.scheduler import Job, Scheduler
from heuristics.llvm.elf.contents import Contents
from heuristics.llvm.elf.patching import patch_object
from heuristics.llvm.elf.reader import Elf
from heuristics.objectives.cycles.attribution import Attribution, run_patches
from heuristics.objectives.cycles.harness import CycleHarness
from heuristics.objectives.cycles.image import OwnFunctions, find_own_functions
from heuristics.objectives.cycles.patches import Patch, group_patches
from heuristics.objectives.cycles.profile import Profile
from heuristics.objectives.state import Unit
from heuristics.support.cache import compute_sha256

# A hang in a function that is not logged shows only in the CPU time.
_MIN_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_BLOCK = 10, 2e-5


class BulkRunner:
    """Runs patches against the trials of `units` that are current when it is created. `reference` is their profile."""

    def __init__(self, harness: CycleHarness, units: Sequence[Unit], reference: Profile, journal_key: object) -> None:
        self.reference = reference
        self._harness, self._journal_key = harness, journal_key
        self._trials = {unit: unit.current for unit in units}
        self._objects = [unit.current.sectioned_data or unit.current.data for unit in units]
        self._saved_cycles: dict[Patch, int | None] = {}
        self._parsed_objects: dict[int, Elf] = {}

    def measure_patches(self, scheduler: Scheduler, patches: Sequence[Patch]) -> list[int | None]:
        """Return the cycles that each of `patches` saves, or None if the program fails with that patch alone."""
        for patch in patches:
            if patch.replaced_names.isdisjoint(self.reference.function_cycles):
                self._saved_cycles[patch] = 0
        groups = group_patches(patch for patch in dict.fromkeys(patches) if patch not in self._saved_cycles)
        while groups:
            outcomes = scheduler.run_all("running", list(map(self._create_job, groups)), run_locally=True)
            halves, retries = list[list[Patch]](), list[Patch]()
            for group, (results, error, _) in zip(groups, outcomes, strict=True):
                if error and len(group) == 1:
                    self._saved_cycles[group[0]] = None
                elif error or not any(results):
                    halves += group[::2], group[1::2]
                else:
                    retries += self._store_results(group, results)
            groups = halves + group_patches(retries)
        return [self._saved_cycles[patch] for patch in patches]

    def _store_results(self, group: Sequence[Patch], results: Sequence[Attribution | None]) -> Iterator[Patch]:
        """Store the valid `results`, and yield the other patches of `group`, with any functions that they missed."""
        for patch, result in zip(group, results, strict=True):
            if not result or result.missing_names:
                yield replace(patch, scope=patch.scope.union(result.missing_names)) if result else patch
            else:
                self._saved_cycles[patch] = result.saved_cycles

    @cached_property
    def _own_functions(self) -> OwnFunctions:
        return find_own_functions(self._objects)

    def _create_job(self, group: Sequence[Patch]) -> Job:
        patched_objects, scopes = self._apply_patches(group), [sorted(patch.scope) for patch in group]
        arguments = self._objects, patched_objects, self._own_functions, self.reference, scopes
        key = self._journal_key, [(index, compute_sha256(data)) for index, data in patched_objects.items()], scopes
        timeout = _MIN_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_BLOCK * sum(self.reference.block_counts.values())
        return Job(partial(run_patches, self._harness, *arguments), key, list[Attribution | None], timeout)

    def _apply_patches(self, patches: Iterable[Patch]) -> dict[int, bytes]:
        """Return the objects that `patches` change, by index."""
        replacements: dict[Unit, dict[str, Contents]] = defaultdict(dict)
        for patch in patches:
            for unit, name, contents in patch.contents:
                replacements[unit][name] = contents
        patched_objects = {}
        for index, (unit, trial) in enumerate(self._trials.items()):
            if unit in replacements:
                if index not in self._parsed_objects:
                    self._parsed_objects[index] = Elf(self._objects[index])
                patched_objects[index] = patch_object(self._parsed_objects[index], trial.atoms, replacements[unit])
        return patched_objects
