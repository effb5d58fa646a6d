"""The state of a search: translation units, the programs that they link into, and flips of their decisions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage
from heuristics.decisions.compact import list_rewrites
from heuristics.decisions.decision import Site
from heuristics.execution.blob_store import Blob
from heuristics.llvm.elf.atoms import diff_atoms
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.llvm.linking.linker import LinkResult, link_objects
from heuristics.measurement.full_compile import Change
from heuristics.measurement.impact_analysis import ImpactAnalysis
from heuristics.measurement.tracing import DecisionRecord
from heuristics.measurement.trial import Trial
from heuristics.objectives.size.link_model import AtomDiff, LinkSizeModel
from heuristics.support.graphs import find_reachable

_MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR = 5, 20
_COMPACTION_WORK_FACTOR = 3  # Code generation with the yeses of `compact`, against code generation alone.
type Build = Mapping[Unit, Trial]
"""Trials for some units of one program. The other units keep their current trials."""
type FlipChanges = dict[Move, Change]
"""Changes to different units of one program, which are measured together."""


@dataclass(eq=False)
class Unit:
    """A translation unit."""

    project: str
    name: str
    recipe: Recipe = field(repr=False)
    prepared_bitcode: Blob = field(repr=False)
    baseline: Trial = field(repr=False)
    current: Trial = field(repr=False)
    """The best trial so far, against which flips are measured."""
    compile_seconds: float
    """The CPU time of this unit's slowest full compile."""
    exact_kinds: frozenset[str] = frozenset()
    """The kinds of decision whose effects a slice does not reproduce."""
    _impact_analysis: ImpactAnalysis | None = field(default=None, repr=False)
    _records: tuple[object, dict[Site, DecisionRecord]] | None = field(default=None, repr=False)

    @property
    def impact_analysis(self) -> ImpactAnalysis | None:
        """The analysis of flips against the current trial, or None if that trial has no snapshot."""
        trial = self.current
        if trial.snapshot and (not self._impact_analysis or self._impact_analysis.snapshot is not trial.snapshot):
            self._impact_analysis = ImpactAnalysis(trial.snapshot, trial.atoms, trial.linkonce_names)
        return self._impact_analysis if trial.snapshot else None

    @property
    def is_whole_program(self) -> bool:
        return isinstance(self.recipe.setup, LinkTimeSetup)

    @property
    def decisions(self) -> Sequence[DecisionRecord]:
        return self.current.trace.decisions if self.current.trace else ()

    def find_host_functions(self, site: Site) -> set[str]:
        """Return the functions of the current object that hold code of `site`, directly or by inlining."""
        trace, atoms = self.current.trace, self.current.atoms
        assert trace
        if not site.function:
            return {name for name, atom in atoms.items() if atom.code_bytes}
        if not self._records or self._records[0] is not trace:
            self._records = trace, {record.site: record for record in trace.decisions}
        if not (record := self._records[1].get(site)):  # Only another trial has the site.
            return atoms.keys() & {site.function}
        callers = {} if record.is_after_inlining else trace.inlining_callers
        return find_reachable(record.touched_functions, lambda name: callers.get(name, ())) & atoms.keys()

    @property
    def estimated_work(self) -> int:
        """The work of a full compile, in the unit of `Move.estimated_work`."""
        return 2 * self.current.size.code + 3000

    @property
    def compile_timeout(self) -> float:
        return _MIN_TIMEOUT_SECONDS + _TIMEOUT_FACTOR * self.compile_seconds


class Program:
    """The units of one project, which are linked together."""

    def __init__(self, units: Sequence[Unit], link_command: str | None) -> None:
        self.units = units
        self.link_command = link_command
        self.index_by_unit = {unit: index for index, unit in enumerate(units)}
        self.baseline_link = self.link()

    @cached_property
    def size_model(self) -> LinkSizeModel:
        # The linker can drop a function only if the function has a section to itself.
        is_sectioned = all(unit.recipe.setup.with_function_sections == unit.recipe.setup for unit in self.units)
        link = self.baseline_link._replace(has_gc_sections=self.baseline_link.has_gc_sections and is_sectioned)
        atoms = [unit.baseline.atoms for unit in self.units]
        discardable = [unit.baseline.linkonce_names for unit in self.units]
        return LinkSizeModel(atoms, discardable, link, self.units[0].recipe.setup.target)

    @property
    def has_changed(self) -> bool:
        return any(unit.current is not unit.baseline for unit in self.units)

    def link(self, trials: Build | None = None) -> LinkResult:
        """Link `trials`, and the current trials of the other units."""
        objects = [(trials or {}).get(unit, unit.current).data for unit in self.units]
        return link_objects(self.units[0].recipe.setup, objects, self.link_command)

    def measure_linked_bytes(self, trials: Build) -> float:
        """Return the total size of `link(trials)`, or infinity if that does not link as the baseline does."""
        result = self.link(trials)
        return result.size.total if result.method == self.baseline_link.method else math.inf

    def compute_saved_bytes(self, diffs: Mapping[Unit, AtomDiff]) -> int:
        """Predict the linked bytes that `diffs` save against the current trials."""
        return self.size_model.compute_gain({self.index_by_unit[unit]: diff for unit, diff in diffs.items()})

    def compute_change_bytes(self, changes: Mapping[Move, Change]) -> int:
        """Predict the linked bytes that `changes` save together against the current trials."""
        diffs = {move.unit: change.changed_atoms for move, change in changes.items() if change.changed_atoms}
        return self.compute_saved_bytes(diffs) if diffs else 0

    def compute_build_bytes(self, candidate: Build, reference: Build) -> int:
        """Predict the linked bytes that `candidate` saves against `reference`."""
        saved = self.compute_saved_bytes(diff_trials(candidate))
        return saved - (self.compute_saved_bytes(diff_trials(reference)) if reference else 0)

    def commit_trials(self, trials: Build) -> None:
        self.size_model.commit({self.index_by_unit[unit]: diff for unit, diff in diff_trials(trials).items()})
        for unit, trial in trials.items():
            unit.current = trial

    def is_any_linked(self, unit: Unit, names: Iterable[str]) -> bool:
        return any(self.size_model.is_linked(self.index_by_unit[unit], name) for name in names)


def diff_trials(trials: Build) -> dict[Unit, AtomDiff]:
    """Return how each of `trials` differs from its unit's current trial."""
    return {unit: diff_atoms(unit.current.atoms, trial.atoms) for unit, trial in trials.items()}


@dataclass(frozen=True, eq=False)
class Move:
    """Decisions that are inverted together in one unit."""

    unit: Unit
    flips: tuple[DecisionRecord, ...]

    @property
    def sites(self) -> list[Site]:
        return [record.site for record in self.flips]

    @property
    def is_file_wide(self) -> bool:
        return not self.flips[0].site.function

    @property
    def needs_whole_file(self) -> bool:
        if any(record.needs_whole_file for record in self.flips):
            return True
        if not (exact_kinds := self.unit.exact_kinds) or self.is_file_wide:
            return False
        # A slice also replays the yeses of the current trial.
        return any(site.kind in exact_kinds for site in (*self.sites, *self.unit.current.yeses))

    @cached_property
    def affected_bytes(self) -> int:
        """The size of the code that this move is likely to change, which is at least 1."""
        if self.is_file_wide:
            return max(self.unit.current.size.code, 1)
        return max(self._sum_code_bytes(follows_dependences=not self.flips[0].is_after_inlining), 1)

    @cached_property
    def estimated_work(self) -> int:
        """The estimated work of measuring this move, in bytes of code. Unlike a time, it is deterministic."""
        if self.needs_whole_file:
            return self.unit.estimated_work
        if self.is_file_wide:
            factor = _COMPACTION_WORK_FACTOR if list_rewrites(self.unit.current.yeses) else 1
            return factor * self.affected_bytes // 2 + 1500
        only_generates_code = all(record.stage == Stage.FINISH for record in self.flips)
        return 100 + self._sum_code_bytes(follows_dependences=True) * (1 if only_generates_code else 3) // 2

    def _sum_code_bytes(self, *, follows_dependences: bool) -> int:
        names: Iterable[str] = {name for record in self.flips for name in record.touched_functions}
        if follows_dependences and (analysis := self.unit.impact_analysis):
            names = analysis.find_affected_functions(self.flips)
        return sum(atom.code_bytes if atom else 150 for atom in map(self.unit.current.atoms.get, names))


class Flip(NamedTuple):
    """The inversion of one decision, with a move for each unit of the program that shares the decision."""

    moves: tuple[Move, ...]

    @property
    def unit(self) -> Unit:
        return self.moves[0].unit

    @property
    def record(self) -> DecisionRecord:
        return self.moves[0].flips[0]

    @property
    def site(self) -> Site:
        return self.record.site

    @property
    def key(self) -> tuple[Unit, Site]:
        """The unit and the site, which identify the decision across trials."""
        return self.unit, self.site

    @property
    def is_revert(self) -> bool:
        """Whether this flip changes a yes of the current trial to no."""
        return self.site in self.unit.current.yeses

    @property
    def affected_bytes(self) -> int:
        return sum(move.affected_bytes for move in self.moves)

    @property
    def estimated_work(self) -> int:
        return sum(move.estimated_work for move in self.moves)
