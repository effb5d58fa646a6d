"""Writing a run directory, without overwriting anything that is not part of the same run."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path

import filelock
import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from heuristics.errors import HeuristicsError
from heuristics.inputs.whole_program import ProgramSource
from heuristics.measurement.frontend import LoadedModule
from heuristics.results.manifest import MANIFEST_NAME, InputEntry, Manifest, read_manifest, write_manifest
from heuristics.support.cache import PARTIAL_FILE_GLOB, compute_sha256, write_atomically

JOURNAL_NAME = "journal.sqlite"
_LOCK_NAME = ".lock"
_get_input_identity = itemgetter("project", "module", "flags", "bitcode")


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it for one search. It must be empty or contain a run."""
    try:
        # List it only once, since another search may be starting in it.
        names = set(os.listdir(directory)) if directory.exists() else set()
        if MANIFEST_NAME in names:
            read_manifest(directory)
        elif names and {name for name in names if not Path(name).match(PARTIAL_FILE_GLOB)} != {_LOCK_NAME}:
            raise HeuristicsError(f"{directory} is not empty, and contains no run: choose another directory")
        directory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory / _LOCK_NAME, blocking=False):
            _delete_files(directory, PARTIAL_FILE_GLOB, f"bitcode/{PARTIAL_FILE_GLOB}")
            yield
    except filelock.Timeout:
        raise HeuristicsError(f"another search is using {directory}") from None
    except OSError as error:
        raise HeuristicsError(f"cannot write the run to {directory}: {error.strerror or error}") from None


def build_input_entries(modules: Sequence[LoadedModule]) -> list[InputEntry]:
    entries = [
        InputEntry(
            project=module.project,
            module=module.source.name,
            path=module.source.path,
            sha256=module.source_digest,
            flags=list(module.source.flags),
            bitcode=module.bitcode_digest,
            best=0,
            kept=[],
        )
        for module in modules
    ]
    digests = {path: compute_sha256(Path(path).read_bytes()) for path in _list_profile_paths(modules)}
    for entry, module in zip(entries, modules, strict=True):
        if isinstance(module.source, ProgramSource):  # Its file is temporary.
            entry.update({"path": module.source.name, "local_names": {}})
        if module.setup.has_profile:
            entry["profile"] = digests.get(module.setup.profile_path, "")
    return entries


def _list_profile_paths(modules: Sequence[LoadedModule]) -> set[str]:
    return {module.setup.profile_path for module in modules} - {""}


def begin_run(directory: Path, manifest: Manifest, modules: Sequence[LoadedModule]) -> bool:
    """Start the run `manifest`, or check that `directory` contains the same run. Return whether any work remains."""
    if not (directory / MANIFEST_NAME).exists():
        write_manifest(directory, manifest)
    stored = read_manifest(directory)
    if difference := _describe_difference(stored, manifest):
        if stored["state"] != "started" or stored.get("has_baselines"):
            raise HeuristicsError(f"{directory} has a run with other {difference}: delete it, or choose another path")
        # The stored run stopped before its first flip, as it does on a mistyped --link, so nothing is lost.
        _delete_files(directory, f"{JOURNAL_NAME}*", "bitcode/*.bc", "profiles/*.profdata")
        write_manifest(directory, manifest)
    if stored["state"] == "finished" or (stored["state"] == "at its limit" and stored["limits"] == manifest["limits"]):
        return False
    (directory / "bitcode").mkdir(exist_ok=True)
    for module in modules:
        path, bitcode = get_bitcode_path(directory, module.bitcode_digest), bytes(module.bitcode)
        if not path.exists() or path.read_bytes() != bitcode:
            write_atomically(path, bitcode)
    for profile in (Path(path).read_bytes() for path in _list_profile_paths(modules)):
        (path := get_profile_path(directory, compute_sha256(profile))).parent.mkdir(exist_ok=True)
        write_atomically(path, profile)
    return True


def mark_baselines_complete(directory: Path) -> None:
    write_manifest(directory, read_manifest(directory) | {"has_baselines": True})


def finish_run(directory: Path, manifest: Manifest, tables: dict[str, Iterator[pa.Table]]) -> None:
    """Write each of `tables`, which are given in chunks, and then `manifest`."""
    # Mark an extended run as unfinished while its tables are being replaced.
    write_manifest(directory, read_manifest(directory) | {"state": "started"})
    for name, chunks in tables.items():
        write_atomically(directory / f"{name}.parquet", _encode_parquet(chunks))
    _sync_files(*directory.glob("*.parquet"), *directory.glob("bitcode/*.bc"), *directory.glob("profiles/*"))
    write_manifest(directory, manifest)
    _sync_files(directory / MANIFEST_NAME)
    if manifest["state"] == "finished":
        _delete_files(directory, f"{JOURNAL_NAME}*")


def get_bitcode_path(directory: Path, digest: str) -> Path:
    return directory / "bitcode" / f"{Path(digest).name}.bc"


def get_profile_path(directory: Path, digest: str) -> Path:
    return directory / "profiles" / f"{Path(digest).name}.profdata"


def _describe_difference(stored: Manifest, current: Manifest) -> str | None:
    """Return what prevents the search `current` from continuing the run `stored`, or None."""
    if stored["llvm"] != current["llvm"]:
        return "LLVM"
    if [*map(_get_input_identity, stored["inputs"])] != [*map(_get_input_identity, current["inputs"])]:
        return "sources or flags"
    for name in ("budget", "iterations"):
        stored_limit, limit = stored["limits"][name], current["limits"][name]
        if stored["state"] != "started" and limit is not None and (stored_limit is None or limit < stored_limit):
            return f"{name}, which can only grow"
    return next((name for name, value in current["settings"].items() if stored["settings"].get(name) != value), None)


def _encode_parquet(chunks: Iterator[pa.Table]) -> bytes:
    first_chunk = next(chunks)
    with ParquetWriter(buffer := io.BytesIO(), first_chunk.schema, compression="zstd") as writer:
        for chunk in chain([first_chunk], chunks):
            writer.write_table(chunk)
    return buffer.getvalue()


def _sync_files(*paths: Path) -> None:
    """Flush `paths` before the journal is deleted: a network file system may report a full disk only on fsync."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file)


def _delete_files(directory: Path, *patterns: str) -> None:
    for path in chain(*map(directory.glob, patterns)):
        path.unlink()
