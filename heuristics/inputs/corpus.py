"""Named projects: those of the corpus and workload manifests, and the bundled samples and kernels."""

import shlex
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from heuristics.errors import HeuristicsError
from heuristics.inputs.directory import read_directory
from heuristics.inputs.download import Archive, unpack_archive
from heuristics.inputs.project import DEFAULT_FLAGS, Project, Source, create_project
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.package_data import DATA_DIRECTORY

MANIFEST_PATH = DATA_DIRECTORY / "corpus.toml"
WORKLOADS_PATH = DATA_DIRECTORY / "workloads.toml"
SAMPLES_DIRECTORY = DATA_DIRECTORY / "samples"
KERNELS = DATA_DIRECTORY / "kernels"
DRIVERS_DIRECTORY = DATA_DIRECTORY / "drivers"
WORKLOAD_FLAGS = (
    *("--target=arm-none-eabi", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
    *("-O2", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"),
)
_WORKLOAD_PREFIX = "embedded/"


@dataclass(frozen=True, kw_only=True)
class ProgramPart(Project):
    """A project that needs other sources to link and run. Under `-flto`, `program` replaces it."""

    program: Project = field(repr=False)


@hide_interrupt_traceback()
def corpus(name: str) -> list[Project]:
    """Return the projects of a corpus.

    Samples and kernels come with the package. Other projects are downloaded on first use, and then read from the cache.

    Parameters
    ----------
    name : str
        A project ("lua"), a split ("train", "validation", "test", "scale"), "samples", or one sample ("samples/json").
        Small programs for timing are "kernels", "kernels/train", "kernels/test", or one kernel ("kernels/crc").
        Programs for counting cycles on Cortex-M are "embedded/train", "embedded/test", or one ("embedded/fatfs").

    Returns
    -------
    list of Project
        The projects, which `search` and `evaluate` accept as inputs.
    """
    if name not in list_corpus_names():
        raise HeuristicsError(f"no corpus is named {name!r}; choose from {suggest_corpus_names(name)}")
    if name.startswith("kernels"):
        kernels = _find_kernels().items()
        files = [file for key, file in kernels if name in (key, "kernels", f"kernels/{file.parent.name}")]
        return [replace(create_project(file.stem, [file], DEFAULT_FLAGS, file.parent), run="{exe}") for file in files]
    samples = [read_directory(path) for key, path in _find_samples().items() if name in (key, "samples")]
    entries = _read_manifest().items()
    return samples + [_fetch_project(key, entry) for key, entry in entries if name in (key, entry["split"])]


def list_corpus_names() -> list[str]:
    """Return every name that `corpus` accepts."""
    manifest = _read_manifest()
    splits = dict.fromkeys(entry["split"] for entry in manifest.values())
    kernels = ["kernels", "kernels/train", "kernels/test", *_find_kernels()]
    return [*splits, *manifest, "samples", *_find_samples(), *kernels]


def suggest_corpus_names(unknown_name: str) -> str:
    """Return names for an error message. List a group's members only if `unknown_name` is in that group."""
    group, slash, _ = unknown_name.partition("/")
    names = list_corpus_names()
    members = [name for name in names if slash and name.startswith(f"{group}/")]
    return ", ".join(
        members or [*(name for name in names if "/" not in name), "samples/NAME", "kernels/NAME", "embedded/NAME"]
    )


def _read_manifest() -> dict[str, Any]:
    """Return the entries of both manifests. The name and the split of a workload get `_WORKLOAD_PREFIX`."""
    projects, workloads = (tomllib.loads(path.read_text(encoding="utf-8")) for path in (MANIFEST_PATH, WORKLOADS_PATH))
    return projects | {
        _WORKLOAD_PREFIX + name: entry | {"split": _WORKLOAD_PREFIX + entry["split"]}
        for name, entry in workloads.items()
    }


def _find_samples() -> dict[str, Path]:
    return {f"samples/{path.name}": path for path in sorted(SAMPLES_DIRECTORY.glob("[!._]*/"))}


def _find_kernels() -> dict[str, Path]:
    files = [*KERNELS.glob("*/[!.]*.c"), *KERNELS.glob("*/[!.]*.cpp")]
    return dict(sorted((f"kernels/{file.stem}", file) for file in files))


def _fetch_project(name: str, entry: dict[str, Any]) -> Project:
    root = unpack_archive(Archive(entry["package"], entry["version"], entry["sha256"]))
    flags: tuple[str, ...] = WORKLOAD_FLAGS if name.startswith(_WORKLOAD_PREFIX) else DEFAULT_FLAGS
    flags += tuple(flag.replace("{drivers}", str(DRIVERS_DIRECTORY)) for flag in entry.get("flags", ()))
    name_in_group = name.removeprefix(_WORKLOAD_PREFIX)
    drivers: tuple[Source, ...] = ()
    if driver := entry.get("driver"):
        drivers = create_project(name, [DRIVERS_DIRECTORY / driver], (*flags, "-I."), root).sources
    if "sources" in entry:
        matches = (file for pattern in entry["sources"] for file in root.glob(pattern))
        files = [file for file in matches if not any(map(file.match, entry.get("exclude", ())))]
        if not files:
            raise HeuristicsError(f"the sources of {name} are missing from {root}; delete it to download them again")
        project = replace(create_project(name_in_group, files, flags, root), driver=next(iter(drivers), None))
    else:  # The driver instantiates a header-only library.
        project = Project(name_in_group, drivers)
    if run := entry.get("run"):
        project = replace(project, run=run.replace("{drivers}", shlex.quote(str(DRIVERS_DIRECTORY))))
    if overrides := entry.get("program"):
        return ProgramPart(**vars(project), program=_fetch_project(name, entry | overrides | {"program": None}))
    return project
