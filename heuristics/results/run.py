"""A finished search, read from its run directory."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from heuristics.compiling.recipe import Recipe
from heuristics.decisions.decision import Site
from heuristics.decisions.registry import RegisteredDecision, select_decisions
from heuristics.errors import HeuristicsError
from heuristics.execution.scheduler import Job, Scheduler, open_jobs
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.driver.stored_flags import get_safe_flags
from heuristics.llvm.linking.link_time_setup import EMBEDDED_PROFILE_FLAG, read_link_time_setup
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.size.firmware import compare_frames
from heuristics.results import manifest as manifests
from heuristics.results.directory import get_bitcode_path, get_profile_path
from heuristics.results.replay import align_candidate, explain_yes, replay_best_trial, replay_trials
from heuristics.results.summary import build_sizes_table
from heuristics.support.cache import compute_sha256
from heuristics.support.log import warn
from heuristics.support.schema import METADATA_COLUMNS, SIZE_OBJECTIVE, TRIAL_COLUMNS
from heuristics.views.explanation import Explanation
from heuristics.views.formatting import format_gain
from heuristics.views.search_tree import Leaf, Tree
from heuristics.views.side_by_side import SideBySide
from heuristics.views.sizes_table import SizesTable

_TRIALS_PER_JOB = 16


class Run:
    """The result of a search, as stored in its run directory.

    Parameters
    ----------
    folder : str or path
        The run directory, which `search` was given as `out`.
    kinds : sequence of RegisteredDecision
        The decisions that were searched. By default they are looked up by name in the registry.
    keep_alive : object
        An object to keep alive for as long as the run. `search` passes the owner of a temporary run directory.

    Attributes
    ----------
    manifest : dict
        The contents of `manifest.json`, which the manual's page on file formats describes.
    """

    def __init__(
        self, folder: str | os.PathLike[str], kinds: Sequence[RegisteredDecision] = (), keep_alive: object = None
    ) -> None:
        self.directory, self._kinds, self._keep_alive = Path(folder), kinds, keep_alive
        self.manifest = manifests.read_manifest(folder)
        if self.manifest["state"] == "started":
            raise HeuristicsError(f"the search in {folder} was interrupted: run its command again to finish it")

    @cached_property
    def branch_points(self) -> pd.DataFrame:
        """One row per measured flip."""
        return self._read_table("branch_points", METADATA_COLUMNS)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per full compile."""
        return self._read_table("trials", TRIAL_COLUMNS)

    @property
    def failures(self) -> pd.Series:
        """The column `failure` of `branch_points`, loaded without the feature columns."""
        return self._read_table("branch_points", ["failure"], read_all_columns=False)["failure"]

    @property
    def kinds(self) -> Sequence[RegisteredDecision]:
        """The decisions that were searched."""
        return self._kinds or select_decisions(self.manifest["settings"]["decisions"])

    @property
    def objective(self) -> str:
        """The name of the objective that the search minimised."""
        return manifests.get_objective_name(self.manifest)

    @property
    def results(self) -> pd.DataFrame:
        """Each project's linked size before and after the search, and its saving in any other objective."""
        return build_sizes_table(self.manifest["results"])

    @cached_property
    def stack_frames(self) -> pd.DataFrame:
        """Each function's stack frame in bytes, before and after, with the largest growth first."""
        entries = [entry for entry in self.manifest["inputs"] if len(self._get_trials(entry))]  # The rest failed.
        jobs = [self._bind_input(compare_frames, entry, manifests.get_kept_yeses(entry)) for entry in entries]
        frames = zip(entries, _run_jobs("measuring frames", jobs), strict=True)
        rows = [(entry["project"], entry["module"], *row) for entry, entry_rows in frames for row in entry_rows]
        table = pd.DataFrame(rows, columns=["project", "module", "function", "before", "after", "change", "dynamic"])
        table = table.astype({"before": "Int64", "after": "Int64"})
        return table.sort_values("change", ascending=False, kind="stable", ignore_index=True)

    def tree(self, module: str, iterations: int | None = None) -> Tree:
        """Return the search tree of one file.

        Parameters
        ----------
        module : str
            The file's name, preceded by `project/` if it is ambiguous.
        iterations : int, optional
            Show only this many trials, from the first. The default is all of them.

        Returns
        -------
        Tree
            One leaf per trial. It draws itself in a notebook.
        """
        trials = self._get_trials(self._find_entry(module)).head(iterations or len(self.trials))
        rows = trials[["trial", "gain", "questions", "positions", "yeses"]].itertuples(index=False)
        leaves = [
            Leaf(number, gain, query_count, tuple(zip(map(int, positions), _parse_sites(yeses), strict=True)))
            for number, gain, query_count, positions, yeses in rows
        ]
        return Tree(module, leaves, self.objective)

    def explain(self, module: str, function: str = "*") -> Explanation:
        """Describe each flip that the search kept in one file. This compiles the file once for each.

        Parameters
        ----------
        module : str
            The file's name, preceded by `project/` if it is ambiguous.
        function : str
            A glob pattern. Only the flips whose site names a matching function are described. The default also
            selects the file-wide flips.

        Returns
        -------
        Explanation
            Each flip's source line, the bytes that it saves, and the IR without it and with it. A flip that this
            version declines is omitted, with a warning.
        """
        entry = self._find_entry(module)
        yeses = manifests.get_kept_yeses(entry)
        sites = [site for site in yeses if fnmatchcase(site.function, function) or fnmatchcase(site.host, function)]
        with open_jobs(None) as scheduler:
            (best,) = _run_all(scheduler, "replaying", [self._bind_input(replay_best_trial, entry, yeses)])
            applied_sites = [site for site in sites if site in best.result.yeses]
            results = _run_all(scheduler, "explaining", [partial(explain_yes, best, site) for site in applied_sites])
        flips = dict(zip(applied_sites, results, strict=True))
        for site in sites:
            if site not in flips:
                warn(f"{module}: the run's decision {site} is declined, and left out")
            elif self.objective != SIZE_OBJECTIVE:
                gain = self._get_best_gain(entry, site)
                flips[site] = flips[site]._replace(measured=format_gain(gain, self.objective))
        return Explanation(module, list(flips.values()))

    def side_by_side(self, branch_point: pd.Series) -> SideBySide:
        """Show the code that a `merge` or an `outline` would share.

        Parameters
        ----------
        branch_point : pandas.Series
            The candidate's row of `branch_points`.

        Returns
        -------
        SideBySide
            The aligned instructions, with one column per function.
        """
        entry = self._find_entry(f"{branch_point['project']}/{branch_point['module']}")
        yeses = _parse_sites(self._get_trials(entry).set_index("trial")["yeses"][branch_point["against"]])
        site = Site(*branch_point[["kind", "function", "site", "option", "function"]])
        return SideBySide(*_run_jobs("aligning", [self._bind_input(align_candidate, entry, yeses, site)])[0])

    def rerun(self, jobs: int | None = None, *, scheduler: str | None = None) -> pd.DataFrame:
        """Compile every trial again from the stored bitcode.

        Parameters
        ----------
        jobs : int, optional
            The number of workers. The default is one per core.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then do the compiling.

        Returns
        -------
        pandas.DataFrame
            One row per trial, with the stored sizes and the new ones. `matches` says whether the object is the same.
            `declined` counts the trial's yeses that this version declines or does not find; the others are applied.
        """
        replay_jobs, tables = [], []
        for entry in self.manifest["inputs"]:
            tables.append(trials := self._get_trials(entry))
            replay = self._bind_input(replay_trials, entry)
            batches = batched(map(_parse_sites, trials["yeses"]), _TRIALS_PER_JOB, strict=False)
            replay_jobs += [partial(replay, batch) for batch in batches]
        actual = pd.DataFrame([row for rows in _run_jobs("rerunning", replay_jobs, jobs, scheduler) for row in rows])
        stored, columns = pd.concat(tables, ignore_index=True), ["code", "total", "digest"]
        matches = (stored[columns] == actual[columns]).all(axis="columns")
        return SizesTable(stored[["project", "module", "trial", "code", "total"]]).assign(
            code_again=actual["code"], total_again=actual["total"], matches=matches, declined=actual["declined"]
        )

    def __repr__(self) -> str:
        return repr(self.results)

    def _repr_html_(self) -> str:
        table = build_sizes_table(self.manifest["results"])
        return table.append_units(table.to_html(classes="tex2jax_ignore"))

    def _read_table(self, name: str, columns: Sequence[str], *, read_all_columns: bool = True) -> pd.DataFrame:
        """Read the table `name`, which must have `columns`."""
        path = self.directory / f"{name}.parquet"
        with suppress(OSError, ValueError):
            table = pd.read_parquet(path, columns=None if read_all_columns else list(columns))
            if set(columns) <= set(table.columns):
                return table
        raise HeuristicsError(f"{path} is missing or damaged")

    def _find_entry(self, module: str) -> manifests.InputEntry:
        entries = {f"{entry['project']}/{entry['module']}": entry for entry in self.manifest["inputs"]}
        matches = [module] if module in entries else [name for name in entries if name.endswith(f"/{module}")]
        if len(matches) != 1:
            problem = "is ambiguous" if matches else "is not in this run"
            raise HeuristicsError(f"module {module!r} {problem}: choose from {', '.join((matches or [*entries])[:20])}")
        return entries[matches[0]]

    def _get_trials(self, entry: manifests.InputEntry) -> pd.DataFrame:
        return self.trials[(self.trials["project"] == entry["project"]) & (self.trials["module"] == entry["module"])]

    def _get_best_gain(self, entry: manifests.InputEntry, site: Site) -> float:
        """Return the highest gain that was measured for `site` against any one trial."""
        key = {"project": entry["project"], "module": entry["module"], "kind": site.kind, "site": site.name}
        key |= {"option": site.option} | ({"function": site.function} if site.function else {})
        rows = self.branch_points[(self.branch_points[list(key)] == pd.Series(key)).all(axis="columns")]
        return float(rows.groupby("against")["gain"].sum().max())

    def _bind_input(self, function: Callable[..., Any], entry: manifests.InputEntry, *args: Any) -> partial[Any]:
        """Return `function` with its first arguments bound to the recipe and bitcode of `entry`, and `args`."""
        toolchain = find_toolchain()
        read = read_link_time_setup if manifests.is_whole_program(entry) else read_setup
        flags = list(get_safe_flags(toolchain, entry["flags"]))
        if digest := entry.get("profile"):
            path = get_profile_path(self.directory, digest)
            _read_stored_file(path, digest, f"the profile of {entry['module']}")
            flags.append(f"-fprofile-use={path.absolute()}")
        elif "profile" in entry:
            flags.append(EMBEDDED_PROFILE_FLAG)
        recipe = manifests.restore_recipe(Recipe(read(toolchain, flags), self.kinds), self.manifest, entry)
        path = get_bitcode_path(self.directory, entry["bitcode"])
        return partial(
            function, recipe, _read_stored_file(path, entry["bitcode"], f"the bitcode of {entry['module']}"), *args
        )


def _read_stored_file(path: Path, digest: str, description: str) -> bytes:
    if not path.is_file() or compute_sha256(data := path.read_bytes()) != digest:
        raise HeuristicsError(f"{path}, {description}, is missing or damaged")
    return data


def _run_jobs(
    activity: str, calls: Iterable[Callable[[], Any]], worker_count: int | None = None, address: str | None = None
) -> list[Any]:
    with open_jobs(worker_count, scheduler=address) as scheduler:
        return _run_all(scheduler, activity, calls)


def _run_all(scheduler: Scheduler, activity: str, calls: Iterable[Callable[[], Any]]) -> list[Any]:
    return [outcome.unwrap() for outcome in scheduler.run_all(activity, list(map(Job, calls)))]


def _parse_sites(text: str) -> list[Site]:
    return [Site(*site) for site in json.loads(text)]
