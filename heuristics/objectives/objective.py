"""The interface between a search and the quantity that it minimises."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import batched

from heuristics.compiling.policy import Replay, toggled
from heuristics.decisions.decision import Site
from heuristics.decisions.registry import DecisionSpec
from heuristics.execution.scheduler import Job, Scheduler
from heuristics.inputs.project import Project
from heuristics.llvm.elf.atoms import diff_atoms
from heuristics.measurement.frontend import LoadedModule
from heuristics.measurement.full_compile import WHOLE_FILE, Change
from heuristics.measurement.trial import Trial, run_trial
from heuristics.objectives.comparison import ACCEPTANCE_PLAN, REPORTING_PLAN, Comparison, SequentialTestPlan
from heuristics.objectives.runtime.harness import Command
from heuristics.objectives.state import Build, Flip, FlipChanges, Move, Program, Unit
from heuristics.support.log import warn

MIN_SITE_WEIGHT = 0.001
"""The weight of a site that has no effect on the cost, but may save bytes."""


class Objective(ABC):
    """What a search minimises. A subclass must define `name` and `compare`; the rest is derived from those.

    Attributes
    ----------
    name : str
        Identifies the objective in runs and models.
    default_decisions : str or sequence, optional
        The decisions to search if the user selects none. None is the default set for size.
    default_level : str, optional
        The optimisation level for sources whose flags give none. None is the default level for size.
    is_relative : bool
        Whether gains are percentages with confidence intervals, rather than bytes.
    supports_slicing : bool
        Whether `measure_moves` can recompile only the affected functions. Trials then keep pipeline snapshots.
    needs_contents : bool
        Whether atoms hold their machine code, so that a `Change` lists every function whose code differs.
    flips_per_batch : int or None
        How many flips are compiled before any is compared. None is no limit.
    link_command : str, optional
        The command that links a program to measure its size.
    size_weight : float
        The percent of cost that one percent of bytes is worth. `search` sets it, and adds the bytes to what `compare`
        returns.
    """

    name: str
    default_decisions: DecisionSpec = None
    default_level: str | None = None
    is_relative = True
    supports_slicing = False
    needs_contents = False
    flips_per_batch: int | None = 8
    link_command: str | None = None
    size_weight = 0.0

    @abstractmethod
    def compare(self, program: Program, candidate: Build, reference: Build, plan: SequentialTestPlan) -> Comparison:
        """Measure what one build of a program saves against another.

        Parameters
        ----------
        program : Program
            The program that both builds belong to.
        candidate, reference : mapping from Unit to Trial
            The builds. A unit that is absent has its trial `unit.current`. `trial.data` is the object file.
        plan : SequentialTestPlan
            The precision that the caller needs. An exact objective ignores it.

        Returns
        -------
        Comparison
            A candidate is accepted only if its `saved_low` is positive.
        """

    def get_digest_inputs(self) -> list[object]:
        """Return the user's code and parameters, so that a run is not resumed after they change."""
        return [] if type(self).__module__.startswith("heuristics.") else [type(self), vars(self)]

    def configure(self, projects: Sequence[Project], link: str | None, run: Command | None) -> None:
        """Receive the arguments of `search`. This precedes any write to the run directory.

        Parameters
        ----------
        projects : sequence of Project
            The inputs of the search.
        link : str or None
            The link command, with the placeholders `{objects}` and `{exe}`.
        run : str, callable or None
            How to run a program, as for `search`.
        """
        self.link_command = link

    def get_link_command(self, project: str) -> str | None:
        """Return the command that links a project to measure its size.

        Parameters
        ----------
        project : str
            The name of the project.

        Returns
        -------
        str or None
            `link_command`, unless a subclass has a command for each project. None selects the default link.
        """
        return self.link_command

    def start(self, programs: Mapping[str, Program], modules: Sequence[LoadedModule], scheduler: Scheduler) -> None:
        """Receive `programs` once their baselines are compiled. This precedes any measurement.

        Parameters
        ----------
        programs : mapping from str to Program
            The projects, by name.
        modules : sequence of LoadedModule
            Each source file, with the front end's bitcode.
        scheduler : Scheduler
            Runs jobs and enforces the limits.
        """
        self.scheduler = scheduler

    def get_site_weight(self, unit: Unit, site: Site) -> float:
        """Return the fraction of the cost that a site can affect.

        Parameters
        ----------
        unit : Unit
            The translation unit that contains `site`.
        site : Site
            The site of a decision.

        Returns
        -------
        float
            The fraction, or 1 if it is unknown. A site at 0 is never flipped.
        """
        return 1.0

    def get_function_weights(self, unit: Unit) -> Mapping[str, float] | None:
        """Return the weights that divide a file-wide gain among functions.

        Parameters
        ----------
        unit : Unit
            The translation unit that defines the functions.

        Returns
        -------
        mapping from str to float, or None
            The weights by function name, or None to divide the gain by size change.
        """
        return {}

    def count_executions(self, unit: Unit, site: Site) -> int | None:
        """Return the value of a branch point's column `executions`.

        Parameters
        ----------
        unit : Unit
            The translation unit that contains `site`.
        site : Site
            The site of a decision of the unit's current trial.

        Returns
        -------
        int or None
            How often the functions that hold the site's code were entered, or None if that is unknown.
        """
        return None

    def split_flips(self, flips: Sequence[Flip], deadline: float) -> Iterator[Sequence[Flip]]:
        """Divide flips into batches. Each is compiled and compared before the next is requested.

        Parameters
        ----------
        flips : sequence of Flip
            The flips, most important first.
        deadline : float
            The value of the scheduler's `spent_seconds` after which no further move is started.

        Returns
        -------
        iterator of sequences of Flip
            Consecutive parts of `flips`.
        """
        return batched(flips, self.flips_per_batch or max(len(flips), 1), strict=False)

    def measure_moves(self, moves: Sequence[Move], deadline: float, allow_estimates: bool) -> dict[Move, Change]:
        """Compile each move against its unit's current trial.

        Parameters
        ----------
        moves : sequence of Move
            The moves, most important first.
        deadline : float
            The value of the scheduler's `spent_seconds` after which no further move is started.
        allow_estimates : bool
            Whether an estimate may replace a full compile.

        Returns
        -------
        dict from Move to Change
            The change to the object file, for each move that was started.
        """
        outcomes = self.scheduler.run("compiling", list(map(_create_compile_job, moves)), deadline)
        changes = {}
        for move, outcome in zip(moves, outcomes, strict=True):
            if outcome:
                diff = diff_atoms(move.unit.current.atoms, outcome.value.atoms) if outcome.value else {}
                changes[move] = Change(diff, WHOLE_FILE, "exact", str(outcome.error or ""), outcome.value)
        return changes

    def compare_changes(self, program: Program, changes: Mapping[Move, Change], plan: SequentialTestPlan) -> Comparison:
        """Measure what changes to different units of a program save together.

        Parameters
        ----------
        program : Program
            The program that the changes belong to.
        changes : mapping from Move to Change
            Results of `measure_moves`, at most one per unit.
        plan : SequentialTestPlan
            The precision that the caller needs.

        Returns
        -------
        Comparison
            The joint gain, or the failure of one of the changes.
        """
        if failure := next((change.failure for change in changes.values() if change.failure), ""):
            return Comparison(failure=failure)
        candidate = {move.unit: change.trial for move, change in changes.items() if change.trial}
        return self.compare_weighted(program, candidate, {}, plan)

    def compare_flips(
        self, program: Program, flips: Sequence[FlipChanges], plan: SequentialTestPlan
    ) -> list[tuple[FlipChanges, Comparison]]:
        """Measure what each of several flips saves by itself.

        Parameters
        ----------
        program : Program
            The program that the flips belong to.
        flips : sequence of dict from Move to Change
            For each flip, the results of `measure_moves`.
        plan : SequentialTestPlan
            The precision that the caller needs.

        Returns
        -------
        list of tuple of (dict from Move to Change, Comparison)
            For each flip, the changes that were compared, which may have been compiled again, and their gain.
        """
        return [(changes, self.compare_changes(program, changes, plan)) for changes in flips]

    def compare_weighted(
        self, program: Program, candidate: Build, reference: Build, plan: SequentialTestPlan
    ) -> Comparison:
        """Call `compare`, and add the bytes that are saved, at `size_weight`.

        Parameters
        ----------
        program : Program
            The program that both builds belong to.
        candidate, reference : mapping from Unit to Trial
            The builds, as for `compare`.
        plan : SequentialTestPlan
            The precision that the caller needs.

        Returns
        -------
        Comparison
            The gain that the search maximises.
        """
        comparison = self.compare(program, candidate, reference, plan)
        if comparison.failure or not self.is_relative:
            return comparison
        bytes_saved = program.compute_build_bytes(candidate, reference)
        return comparison.add_size_gain(bytes_saved, program.baseline_link.size.total, self.size_weight)

    def select_trials(self, program: Program, trials: Build) -> tuple[Build, float]:
        """Select the trials that should become current.

        Parameters
        ----------
        program : Program
            The program that the trials belong to.
        trials : mapping from Unit to Trial
            The candidates.

        Returns
        -------
        tuple of (mapping from Unit to Trial, float)
            The selected trials, and their joint gain.
        """
        comparison = self.compare_weighted(program, trials, {}, ACCEPTANCE_PLAN)
        return trials if comparison.saved_low > 0 else {}, comparison.saved

    def finalize_project(self, program: Program) -> dict[str, object]:
        """Report the result for a program, and revert it to its baseline unless a fresh comparison shows a gain.

        Parameters
        ----------
        program : Program
            The program, with its best trials as the current ones.

        Returns
        -------
        dict
            The program's columns in `Run.results`, with its linked size as `after`.
        """
        baselines = {unit: unit.baseline for unit in program.units}
        comparison = self.compare(program, {}, baselines, REPORTING_PLAN)
        if comparison.failure:
            warn(f"the best build of {program.units[0].project} is dropped: {comparison.failure}")
        before, after = (
            program.baseline_link.size,
            (program.link() if program.has_changed else program.baseline_link).size,
        )
        weighted = comparison.add_size_gain(before.total - after.total, before.total, self.size_weight)
        if comparison.failure or weighted.saved_low <= 0:
            program.commit_trials(baselines)
            comparison, after = Comparison(), before
        return {"after": after, "objective": self.name, **comparison.to_columns()}


def _create_compile_job(move: Move) -> Job:
    unit, yeses = move.unit, toggled(move.unit.current.yeses, move.sites)
    work = partial(run_trial, unit.recipe, unit.prepared_bitcode, Replay(yeses))
    return Job(work, ("build", unit.project, unit.name, sorted(yeses)), Trial, unit.compile_timeout)
