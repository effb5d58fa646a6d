"""Stores finished jobs, so that a resumed search skips them. The plan of a search depends only on their results."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from heuristics.errors import CompileError, HeuristicsError
from heuristics.support.code_digest import compute_code_digest
from heuristics.support.isolation import Outcome
from heuristics.support.log import warn

_JSON_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_REMEDIES = {
    sqlite3.SQLITE_CORRUPT: "delete it",
    sqlite3.SQLITE_NOTADB: "delete it",
    sqlite3.SQLITE_BUSY: "close the program that has it open",
    sqlite3.SQLITE_READONLY: "make it writable",
}


@cache
def _get_adapter(result_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(result_type | None, config=_JSON_CONFIG)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translate_errors():
            self._database = sqlite3.connect(path, isolation_level=None)
        try:
            self._initialise_database()
        except BaseException:
            self.close()
            raise

    def get(self, key: str, result_type: Any) -> Outcome | None:
        """Return the outcome stored under `key`, whose value is a `result_type`, or None if there is none."""
        if not (row := self._execute("SELECT value, failure, seconds FROM jobs WHERE key = ?", key)):
            return None
        try:
            value = _get_adapter(result_type).validate_json(zlib.decompress(row[0]))
        except ValueError, TypeError, zlib.error:  # The row is corrupt, so the job runs again.
            return None
        return Outcome(value, CompileError(row[1]) if row[1] else None, row[2])

    def put(self, key: str, result_type: Any, outcome: Outcome) -> None:
        value = zlib.compress(_get_adapter(result_type).dump_json(outcome.value, warnings=False), 1)
        failure = str(outcome.error or "")
        self._execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)", key, value, failure, outcome.cpu_seconds)

    def close(self) -> None:
        self._database.close()

    def _initialise_database(self) -> None:
        # Set before the first access, this keeps the WAL index on the heap. Network file systems lack shared mmap.
        self._execute("PRAGMA locking_mode = EXCLUSIVE")
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS jobs (key TEXT PRIMARY KEY, value BLOB, failure TEXT, seconds REAL)")
        # Other code may find other sites, measure them differently, or lay out keys and values differently.
        code_version = int(compute_code_digest()[:8], 16) >> 1  # user_version is a signed 32-bit integer.
        if self._execute("PRAGMA user_version")[0] != code_version:
            if job_count := self._execute("SELECT count(*) FROM jobs")[0]:
                reason = f"{self.path} was written by another version of llvm-heuristics"
                warn(f"{reason}, so its {job_count} jobs are measured again")
            self._execute("DELETE FROM jobs")
            self._execute(f"PRAGMA user_version = {code_version}")

    def _execute(self, statement: str, *values: object) -> Any:
        """Execute `statement` with `values`, and return the first row, if any."""
        with self._translate_errors():
            return self._database.execute(statement, values).fetchone()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "check that its disk has free space")
            message = f"cannot use {self.path} ({error}): {remedy}, and run the same command again"
            raise HeuristicsError(message) from None
