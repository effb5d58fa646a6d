"""End a search for size with the smallest build that it has seen, or that the run which it extends had found."""

from heuristics.exploring.explorer import Explorer, get_trials
from heuristics.objectives.state import Build
from heuristics.results.manifest import Manifest, get_kept_yeses

# The link size model omits padding, so a real link decides between builds whose predicted sizes are this close.
_MAX_MODEL_ERROR_BYTES = 200


def restore_smallest_builds(explorer: Explorer, stored_manifest: Manifest) -> None:
    """Make current the smallest among the current trials, `explorer.fallbacks` and those of `stored_manifest`."""
    _add_stored_fallback(explorer, stored_manifest)
    builds = [{unit: unit.current for unit in explorer.units}, *explorer.fallbacks]
    for build in explorer.fallbacks:  # This combines the best trials of different units.
        explorer.keep_better(build, with_trace=False)
    for program in explorer.programs.values():
        candidates: dict[tuple[str, ...], Build] = {tuple(unit.current.digest for unit in program.units): {}}
        for build in builds:
            trials = {unit: build.get(unit, unit.current) for unit in program.units}
            if program.compute_build_bytes(trials, {}) > -_MAX_MODEL_ERROR_BYTES:
                candidates.setdefault(tuple(trial.digest for trial in trials.values()), trials)
        if len(candidates) > 1:
            program.commit_trials(min(candidates.values(), key=program.measure_linked_bytes))


def _add_stored_fallback(explorer: Explorer, manifest: Manifest) -> None:
    """Compile the kept sites of each project whose result in `manifest` is smaller than its current one."""
    projects = {
        result["project"]
        for result in manifest["results"]
        if (program := explorer.programs.get(result["project"]))
        and result["after"][1] < min(result["before"][1], program.measure_linked_bytes({}))
    }
    kept = {(entry["project"], entry["module"]): get_kept_yeses(entry) for entry in manifest["inputs"]}
    yeses = {unit: kept[unit.project, unit.name] for unit in explorer.units if unit.project in projects}
    explorer.add_fallback(get_trials(explorer.compile(yeses, with_trace=False)))
