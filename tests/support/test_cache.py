import os
import runpy
import time

import pytest

from harness import write_file
from heuristics.support.cache import (
    MAX_ENTRY_COUNT,
    MAX_SUBDIRECTORY_BYTES,
    get_cache_directory,
    load_or_compute,
    store_entry,
)


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def create_aged_file(path, days_since_read, size=0):
    with path.open("wb") as file:
        file.truncate(size)
    os.utime(path, (time.time() - days_since_read * 86400, 0))
    return path


def test_least_recently_used_entries_are_evicted_only_on_a_miss():
    load_or_compute("setups", "old", lambda: 1)
    entries = [
        create_aged_file(get_cache_directory("setups") / f"{days}.json", days) for days in range(1, MAX_ENTRY_COUNT + 2)
    ]
    assert load_or_compute("setups", "old", lambda: 2) == 1
    assert all(entry.exists() for entry in entries)
    load_or_compute("setups", "new", lambda: 3)
    assert [entry for entry in entries if not entry.exists()] == entries[-3:]


def test_file_and_directory_entries_are_bounded_in_bytes():
    models = [
        create_aged_file(get_cache_directory("models") / f"{days}.so", days, MAX_SUBDIRECTORY_BYTES // 2 + 1)
        for days in (1, 2)
    ]
    modules = [
        create_aged_file(get_cache_directory(f"modules/{days}") / "module.ll", days, MAX_SUBDIRECTORY_BYTES // 2 + 1)
        for days in (1, 2)
    ]
    store_entry(get_cache_directory("models") / "new.so", b"")
    get_cache_directory("modules/new")
    assert [entry.exists() for entry in (*models, *modules)] == [True, False, True, False]


def test_entry_is_invalidated_when_its_code_or_library_path_changes(monkeypatch):
    def load_value():
        return load_or_compute("facts", "key", runpy.run_path("code.py")["compute"])

    write_file("code.py", "def compute(): return 'first'")
    assert load_value() == "first"
    write_file("code.py", "def compute(): return __import__('os').environ.get('LD_LIBRARY_PATH')")
    for path in ("one", "other"):
        monkeypatch.setenv("LD_LIBRARY_PATH", path)
        assert load_value() == path
