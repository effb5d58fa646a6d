"""The measurements behind the size figures, by name, and their storage in results/SPLIT/NAME.csv.

Each program's row is stored when it finishes. Processes that are started in the same directory share the work.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import link_measurements
import pandas as pd
import peers
from common import CC, RUNS, find_buildable_projects
from filelock import FileLock, Timeout
from link_measurements import BUDGET_FRACTION
from linked_programs import TARGET_FLAGS, Program
from timed_programs import load_program

import heuristics as hx
from heuristics.inputs.project import Project
from heuristics.support.cache import write_atomically

RESULTS_DIRECTORY = Path(__file__).with_name("results")
SPLITS = ("test", "validation")
SEARCH_TARGETS = ("x86_64", "thumb")
SHORT_SEARCH_BUILDS, LONG_SEARCH_BUILDS = 10, 100


class Measurement(NamedTuple):
    name: str
    """The split, a slash and the method."""
    list_programs: Callable[[], dict[str, Any]]
    measure_program: Callable[[Any], pd.DataFrame]
    get_model_key: Callable[[], str] = lambda: "none"
    """Identifies the shipped model that the results depend on. A row with another key is measured again."""

    @property
    def path(self) -> Path:
        return RESULTS_DIRECTORY / f"{self.name}.csv"

    @property
    def runs_directory(self) -> Path:
        return RUNS / "figures" / self.get_model_key() / self.name

    def read_rows(self) -> pd.DataFrame:
        """Return the stored rows that are valid for the shipped model."""
        if not self.path.exists():
            return pd.DataFrame()
        table = pd.read_csv(self.path, index_col="project")
        return table[table["shipped"] == self.get_model_key()]

    def measure_missing(self, names: Collection[str] | None = None, *, wait: bool = False) -> None:
        """Measure the programs `names`, or all, that have no row. Skip those of another process unless `wait`."""
        for name, program in self.list_programs().items():
            if names is None or name in names:
                with suppress(Timeout), self._create_lock(f"program-{name}").acquire(blocking=wait):
                    if name not in self.read_rows().index:
                        print(f"{self.name}: {name}", flush=True)
                        self._store_row(self.measure_program(program))

    def load_or_measure(self) -> pd.DataFrame:
        """Return a row for every program, in the corpus's order."""
        self.measure_missing()
        self.measure_missing(wait=True)
        return self.read_rows().loc[list(self.list_programs())].drop(columns="shipped")

    def discard_rows(self, names: Collection[str] | None = None) -> None:
        """Delete the rows and the searches of the programs `names`, or of all."""
        names = list(self.list_programs() if names is None else names)
        with self._create_lock("table"):
            if len(rows := self.read_rows().drop(names, errors="ignore")):
                write_atomically(self.path, rows.to_csv().encode())
            else:
                self.path.unlink(missing_ok=True)
        for name in names:
            shutil.rmtree(self.runs_directory / name, ignore_errors=True)

    def _store_row(self, row: pd.DataFrame) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._create_lock("table"):
            table = pd.concat([self.read_rows(), row.round(2).assign(shipped=self.get_model_key())])
            write_atomically(self.path, table.to_csv(index_label="project").encode())

    def _create_lock(self, name: str) -> FileLock:
        return FileLock(RUNS / "figures" / "locks" / self.name / name)


def _get_model_key(target: str, *, lto: bool) -> str:
    return f"{target}-{hx.shipped_model(target, lto=lto).key[:12]}"


def _search_at_link(split: str, build_count: int, program: Program) -> pd.DataFrame:
    """A longer search extends a copy of the short one, whose jobs count against its budget too."""
    name = program.project.name
    search, short_search = (
        MEASUREMENTS[f"{split}/lto-search-{count}-{program.target}"] for count in (build_count, SHORT_SEARCH_BUILDS)
    )
    directory = search.runs_directory / name
    if search is not short_search and not directory.exists():
        short_search.measure_missing([name], wait=True)
        if (short_directory := short_search.runs_directory / name).exists():
            shutil.copytree(short_directory, directory.with_name(f"{name}.partial"), dirs_exist_ok=True).rename(
                directory
            )
    return link_measurements.measure_search(program, build_count, directory)


def _list_projects(split: str, *, is_c_only: bool = False) -> dict[str, Project]:
    projects = hx.corpus(split)
    return {project.name: project for project in projects if not is_c_only or _get_language(project) == "C"}


def _get_language(project: Project) -> str:
    return Program(project, "x86_64").language


def _evaluate_per_file(kinds: Collection[str] | None, project: Project) -> pd.DataFrame:
    """Measure the shipped model's classifiers for `kinds`, or all of them, against plain `clang -Oz`."""
    model, program = hx.shipped_model("x86_64"), load_program(project.name)
    if kinds:
        model = hx.Model(model.target, model.level, {kind: model.classifiers[kind] for kind in kinds})
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.json"))
        executable = program.build(["-Oz"], (*CC, "--model", str(path)))
    time_added = link_measurements.measure_added_time(program, program.build(["-Oz"]), executable)
    return hx.evaluate(model, project, jobs=1).assign(language=_get_language(project), time_added=time_added)


def _search_per_file(project: Project) -> pd.DataFrame:
    directory = MEASUREMENTS[f"validation/search-{LONG_SEARCH_BUILDS}"].runs_directory / project.name
    if (manifest := directory / "manifest.json").exists():  # A resumed run must keep the budget that it began with.
        budget = json.loads(manifest.read_bytes())["limits"]["budget"]
    else:
        ((_, seconds),) = find_buildable_projects([project.name], [])
        budget = BUDGET_FRACTION * LONG_SEARCH_BUILDS * seconds
    run = hx.search(project, directory, budget=budget)
    return run.results.assign(builds=run.manifest["cpu_seconds"] / budget * BUDGET_FRACTION * LONG_SEARCH_BUILDS)


def _tune_with_opentuner(project: Project) -> pd.DataFrame:
    return peers.measure_linked_sizes(project, peers.tune_with_opentuner(project, LONG_SEARCH_BUILDS))


def _list_link_measurements(split: str, target: str) -> list[Measurement]:
    methods = {"model": link_measurements.measure_model}
    if target in SEARCH_TARGETS:
        counts = (SHORT_SEARCH_BUILDS, LONG_SEARCH_BUILDS)
        methods |= {f"search-{count}": partial(_search_at_link, split, count) for count in counts}
    if target == "x86_64":
        methods["build-time"] = link_measurements.measure_build_time
    programs, key = partial(link_measurements.list_programs, target, split), partial(_get_model_key, target, lto=True)
    peer_methods = {"gcc": link_measurements.measure_gcc}
    if (split, target) == ("validation", "x86_64"):
        peer_methods["opentuner"] = partial(peers.tune_program, LONG_SEARCH_BUILDS)
    return [
        *(Measurement(f"{split}/lto-{name}-{target}", programs, method) for name, method in peer_methods.items()),
        *(Measurement(f"{split}/lto-{name}-{target}", programs, method, key) for name, method in methods.items()),
    ]


def _list_per_file_measurements() -> list[Measurement]:
    key, projects = partial(_get_model_key, "x86_64", lto=False), partial(_list_projects, "validation")
    return [
        Measurement("test/model", partial(_list_projects, "test"), partial(_evaluate_per_file, None), key),
        Measurement(
            "validation/inliner", partial(projects, is_c_only=True), partial(_evaluate_per_file, ["inline"]), key
        ),
        Measurement(f"validation/search-{LONG_SEARCH_BUILDS}", projects, _search_per_file, key),
        Measurement("validation/opentuner", projects, _tune_with_opentuner),
    ]


MEASUREMENTS = {
    measurement.name: measurement
    for measurements in (
        *(_list_link_measurements(split, target) for split in SPLITS for target in TARGET_FLAGS),
        _list_per_file_measurements(),
    )
    for measurement in measurements
}
