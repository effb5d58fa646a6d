"""The size-bounded user cache, and atomic file writes."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import shutil

from platformdirs import user_cache_path

MAX_ENTRY_COUNT, MAX_SUBDIRECTORY_BYTES = 1000, 256 << 20
"""The limits for each subdirectory of the cache."""
PARTIAL_FILE_GLOB = ".*.partial"
"""The glob of the temporary file that `write_atomically` leaves if its process is killed."""
_APPLICATION_NAME = "llvm-heuristics"
_MIN_EVICTION_AGE_SECONDS = 3600  # The process that created a newer entry may still read it.
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")  # These select the libLLVM that clang loads.


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name`, or the directory entry for a `name` like `subdirectory/entry`."""
    directory = user_cache_path(_APPLICATION_NAME) / name
    if not directory.is_dir():
        directory.mkdir(parents=True, exist_ok=True)
        if "/" in name:
            _evict_entries(directory.parent)
    return directory


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    """Write `path` so that neither a parallel reader nor a crash ever sees part of it."""
    temporary_path = path.with_name(PARTIAL_FILE_GLOB.replace("*", os.urandom(8).hex()))
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def store_entry(path: Path, data: bytes) -> None:
    """Write the cache entry `path`. Eviction runs only on insertion, so that a hit costs nothing extra."""
    write_atomically(path, data)
    _evict_entries(path.parent)


def load_or_compute(name: str, key: object, compute: Callable[[], Any]) -> Any:
    """Return the JSON value of `compute`, cached under `key` in the subdirectory `name`.

    The entry is invalid once the file that defines `compute`, or a variable of the dynamic loader, changes.
    """
    key = key, get_file_signature(compute.__code__.co_filename), list(map(os.environ.get, _LOADER_VARIABLES))
    file_name = f"{compute_sha256(repr(key).encode())}.json"
    with suppress(OSError, ValueError):
        return json.loads((user_cache_path(_APPLICATION_NAME) / name / file_name).read_bytes())
    text = json.dumps(compute())
    with suppress(OSError):  # A sandboxed build may have no cache to write to.
        store_entry(get_cache_directory(name) / file_name, text.encode())
    return json.loads(text)


def claim_key(name: str, key: object) -> bool:
    """Return whether no process has claimed `key` in the subdirectory `name` before, or the cache cannot tell."""
    with suppress(OSError):
        path = get_cache_directory(name) / compute_sha256(repr(key).encode())
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return False
        _evict_entries(path.parent)
    return True


def get_file_signature(path: str | Path) -> tuple[int, int] | None:
    """Return the size and modification time of `path`, or None if it is inaccessible."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


def _evict_entries(subdirectory: Path) -> None:
    """Evict the least recently used entries. Access times are updated daily, so a hit need write nothing."""
    entries = []
    for entry in subdirectory.iterdir():
        with suppress(OSError):  # Another process may be evicting too.
            file_stats = [file.stat() for file in entry.iterdir()] if entry.is_dir() else []
            file_stats = file_stats or [entry.stat()]
            last_used = max(max(stat.st_atime, stat.st_mtime) for stat in file_stats)
            entries.append((last_used, sum(stat.st_size for stat in file_stats), entry))
    total_bytes = 0
    cutoff_time = time.time() - _MIN_EVICTION_AGE_SECONDS
    for count, (last_used, size, entry) in enumerate(sorted(entries, reverse=True), 1):
        total_bytes += size
        if (count > MAX_ENTRY_COUNT or total_bytes > MAX_SUBDIRECTORY_BYTES) and last_used < cutoff_time:
            with suppress(OSError):
                (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
