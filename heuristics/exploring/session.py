"""Execute a search in a locked run directory: compile the baselines, run the strategy, and write the results."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from heuristics.decisions.registry import RegisteredDecision
from heuristics.execution.journal import Journal
from heuristics.execution.scheduler import Scheduler
from heuristics.exploring.baselines import apply_link_placement, compile_baselines
from heuristics.exploring.explorer import Explorer, Strategy
from heuristics.exploring.fallbacks import restore_smallest_builds
from heuristics.exploring.slice_check import check_slice_labels
from heuristics.exploring.starting_trials import compile_starting_trials
from heuristics.exploring.strategies.greedy import greedy
from heuristics.exploring.strategies.tree_search import priority
from heuristics.inputs.project import IR_SUFFIXES
from heuristics.inputs.whole_program import ProgramSource
from heuristics.measurement.frontend import LoadedModule
from heuristics.model.model import Model
from heuristics.objectives.comparison import add_weighted_gain
from heuristics.objectives.objective import Objective
from heuristics.objectives.size.firmware import measure_gcc_columns
from heuristics.objectives.state import Program
from heuristics.results.directory import JOURNAL_NAME, finish_run, mark_baselines_complete
from heuristics.results.manifest import Manifest, read_manifest
from heuristics.support.log import warn
from heuristics.support.schema import SIZE_OBJECTIVE

_O0_IR_HINT = ". IR that was made at -O0 never does: make it with -Oz -Xclang -disable-llvm-passes"


class SearchSession(NamedTuple):
    directory: Path
    manifest: Manifest
    modules: Sequence[LoadedModule]
    objective: Objective
    scheduler: Scheduler

    def run(self, strategy: Strategy, kinds: list[RegisteredDecision], start_model: Model | None) -> None:
        with closing(Journal(self.directory / JOURNAL_NAME)) as self.scheduler.journal:
            minimises_size = self.objective.name == SIZE_OBJECTIVE
            improves_on_model = minimises_size and strategy is greedy
            explorer = self._create_explorer(strategy, kinds, improves_on_model and not start_model)
            compile_starting_trials(explorer, start_model, improves_on_model=improves_on_model)
            if not any(unit.decisions for unit in explorer.units) and not self.scheduler.limit_reached:
                has_ir = any(module.source.path.endswith(IR_SUFFIXES) for module in self.modules)
                warn("the inputs hold no such decisions" + _O0_IR_HINT * (has_ir and not self._program_sources))
            check_slice_labels(explorer, kinds)
            setup_seconds = self.scheduler.spent_seconds
            strategy(explorer)
            self.manifest["state"] = "at its limit" if explorer.is_at_limit else "finished"
            if self.manifest["limits"]["budget"] and explorer.is_at_limit and explorer.recorder.has_only_baselines:
                warn(f"the budget left no time for a flip: give it several times the {setup_seconds:.1f} s of setup")
            if minimises_size:
                restore_smallest_builds(explorer, read_manifest(self.directory))
            self._add_results(explorer)
        self.manifest["cpu_seconds"] = round(self.scheduler.spent_seconds, 1)
        finish_run(self.directory, self.manifest, explorer.recorder.build_tables())

    def _create_explorer(
        self, strategy: Strategy, kinds: list[RegisteredDecision], uses_shipped_model: bool
    ) -> Explorer:
        settings, link = self.manifest["settings"], self.objective.link_command
        with_snapshot = self.objective.supports_slicing and not settings["exact"] and strategy is not priority
        units_by_project = compile_baselines(
            self.modules,
            kinds,
            settings["exclude"],
            self.scheduler,
            with_snapshot,
            self.objective.needs_contents,
            uses_shipped_model,
        )
        links = {name: source.link_command for name, source in self._program_sources.items()}
        for name, units in units_by_project.items():
            if link and name not in links and units[0].recipe.setup.is_bare_metal:
                apply_link_placement(units, link, self.scheduler, with_snapshot, uses_shipped_model)
        programs = {
            name: Program(units, links.get(name) or self.objective.get_link_command(name))
            for name, units in units_by_project.items()
        }
        self.objective.start(programs, self.modules, self.scheduler)
        mark_baselines_complete(self.directory)
        return Explorer(programs, self.objective, self.scheduler, settings)

    @property
    def _program_sources(self) -> dict[str, ProgramSource]:
        """The module of each project that is a whole program."""
        return {module.project: module.source for module in self.modules if isinstance(module.source, ProgramSource)}

    def _add_results(self, explorer: Explorer) -> None:
        """Finalize each project, and add its result and the best trial of each of its units to the manifest."""
        sources = {(module.project, module.source.name): module.source for module in self.modules}
        entries = {(entry["project"], entry["module"]): entry for entry in self.manifest["inputs"]}
        for name, program in explorer.programs.items():
            units, baseline = program.units, program.baseline_link
            project_sources = [sources[name, unit.name] for unit in units]
            columns = measure_gcc_columns(project_sources, units[0].recipe.setup, program.link_command, baseline.method)
            columns = self.objective.finalize_project(program) | columns
            result = {"project": name, "how": baseline.method, "before": baseline.size} | columns
            if source := self._program_sources.get(name):
                result |= {"before": source.stock_size} | ({} if program.has_changed else {"after": source.stock_size})
            self.manifest["results"].append(add_weighted_gain(result, self.objective.size_weight))
            for unit in units:
                entry = entries[name, unit.name]
                entry["best"] = explorer.recorder.get_trial_number(unit, unit.current)
                entry["kept"] = unit.current.yeses
                if source:
                    entry["local_names"] = source.select_local_names(unit.current.yeses)
                if unit.recipe.colocated is not None:
                    entry["colocated"] = unit.recipe.colocated
