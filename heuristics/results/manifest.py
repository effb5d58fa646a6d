"""A run directory's `manifest.json`. The launcher reads it for every file that it replays, so this imports little."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from heuristics.compiling.recipe import Recipe
from heuristics.decisions.decision import Site
from heuristics.errors import HeuristicsError
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.stored_flags import list_differing_flags
from heuristics.support.cache import compute_sha256, write_atomically
from heuristics.support.json_fields import matches_type, read_json, require
from heuristics.support.schema import SIZE_OBJECTIVE

FORMAT = 1
MANIFEST_NAME = "manifest.json"


class InputEntry(TypedDict):
    """One source file of a run, or the module of a whole program."""

    project: str
    module: str
    path: str
    sha256: str
    flags: list[str]
    bitcode: str  # the SHA-256 of the stored bitcode
    best: int  # the number of the best trial
    kept: Collection[tuple[str, str, str, str, str]]  # the accepted sites of that trial
    colocated: NotRequired[Collection[str]]  # as in `Recipe`
    profile: NotRequired[str]  # the SHA-256 of the stored profile; empty if a whole program's bitcode holds it
    local_names: NotRequired[dict[str, str]]  # as in `ProgramSource`; present only for a whole program


class Limits(TypedDict):
    budget: int | float | None
    iterations: int | float | None


class Manifest(TypedDict):
    state: str  # "started", "at its limit" or "finished"
    llvm: str
    settings: dict[str, Any]
    limits: Limits
    inputs: list[InputEntry]
    results: list[dict[str, Any]]
    has_baselines: NotRequired[bool]
    cpu_seconds: NotRequired[int | float]


class _RequiredSettings(TypedDict):
    decisions: list[str]
    exclude: list[str]


class _RequiredResult(TypedDict):
    project: str
    before: tuple[int, int]
    after: tuple[int, int]


class InputMatch(NamedTuple):
    entry: InputEntry
    is_unchanged: bool


def read_manifest(directory: str | os.PathLike[str]) -> Manifest:
    path = Path(directory, MANIFEST_NAME)
    try:
        version = (record := read_json(path))["format"]
        require(version == FORMAT, f"{directory} has format {version}, not {FORMAT}: upgrade llvm-heuristics")
        manifest: Manifest = record
        parts = (manifest, manifest["settings"], manifest["results"])
        if not all(map(matches_type, parts, (Manifest, _RequiredSettings, list[_RequiredResult]), strict=True)):
            raise TypeError
    except OSError as error:
        raise HeuristicsError(f"{directory} is not a run directory: cannot read {path} ({error.strerror})") from None
    except ValueError, TypeError, KeyError, RecursionError:
        raise HeuristicsError(f"{path} is damaged, or is not a run's manifest") from None
    return manifest


def write_manifest(directory: Path, manifest: Manifest) -> None:
    write_atomically(directory / MANIFEST_NAME, json.dumps({"format": FORMAT, **manifest}, indent=1).encode())


def get_objective_name(manifest: Manifest) -> str:
    return str(manifest["settings"].get("objective", SIZE_OBJECTIVE))


def get_kept_yeses(entry: InputEntry) -> list[Site]:
    return [Site(*site) for site in entry["kept"]]


def restore_recipe(recipe: Recipe, manifest: Manifest, entry: InputEntry) -> Recipe:
    """Add to `recipe` the restrictions under which the run searched the input `entry`. A link's placement stays."""
    exclude = [*recipe.exclude, *manifest["settings"]["exclude"]]
    colocated = entry.get("colocated") if recipe.colocated is None else recipe.colocated
    return recipe._replace(exclude=exclude, colocated=colocated)


def find_input_entry(manifest: Manifest, source: str) -> InputMatch | None:
    """Return the entry that matches the file `source`: by path if possible, then by contents, then by name."""
    path, digest = Path(source).absolute(), compute_sha256(Path(source).read_bytes())

    def rank_match(entry: InputEntry) -> tuple[bool, bool, int]:
        suffix_length = len(entry["module"]) if path.as_posix().endswith(f"/{entry['module']}") else 0
        return Path(entry["path"]).resolve() == path.resolve(), entry["sha256"] == digest, suffix_length

    best = max((entry for entry in manifest["inputs"] if not is_whole_program(entry)), key=rank_match, default=None)
    return InputMatch(best, best["sha256"] == digest) if best and any(rank_match(best)) else None


def is_whole_program(entry: InputEntry) -> bool:
    return "local_names" in entry


def find_link_entry(manifest: Manifest, output: str) -> InputMatch | None:
    """Return the whole program that has the base name of `output`, or else the only whole program.

    It counts as unchanged: sites that an edit has removed are reported when they are not found.
    """
    entries = list(filter(is_whole_program, manifest["inputs"]))
    matches = [entry for entry in entries if entry["module"] == Path(output).name] or entries
    return InputMatch(matches[0], is_unchanged=True) if len(matches) == 1 else None


def describe_replay_mismatch(entry: InputEntry, is_unchanged: bool, setup: Setup) -> str | None:
    """Return why the decisions in `entry` may not suit a compile under `setup`, or None if they do."""
    if differing_flags := list_differing_flags(setup, entry["flags"]):
        return f"its flags and the search's differ in {' '.join(differing_flags)}"
    if setup.has_profile != ("profile" in entry):
        return f"the search had {'no' if setup.has_profile else 'a'} profile, unlike this compile"
    return None if is_unchanged else "it has changed since the search, or only shares a name with a file there"


def get_optimisation_level(flags: Sequence[str]) -> str:
    return next((flag for flag in reversed(flags) if flag.startswith("-O")), "-O0")
