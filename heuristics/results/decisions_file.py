"""A decisions file: the yeses that a run kept, in a form for version control.

It is read into a `Manifest`, so that whatever replays a run also replays such a file.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from heuristics.decisions.decision import Site
from heuristics.decisions.registry import list_registered_kinds
from heuristics.errors import HeuristicsError
from heuristics.llvm.driver.flags import get_back_end_flags
from heuristics.llvm.driver.stored_flags import find_unsafe_flag
from heuristics.results.manifest import (
    InputEntry,
    InputMatch,
    Manifest,
    get_kept_yeses,
    is_whole_program,
    read_manifest,
)
from heuristics.support.cache import compute_sha256
from heuristics.support.json_fields import matches_type, read_json, require

FORMAT = 1
_TYPE = "decisions"
_EXPORTED_STATE = "exported"
_REPLAYED_SETTINGS = ("exclude", "objective", "size_weight")
# The fields of an `InputEntry` that a replay does not read, or that the file stores in another form.
_OMITTED_FIELDS = ("project", "module", "path", "bitcode", "best", "kept")


class _Settings(TypedDict):
    exclude: list[str]
    objective: NotRequired[str]
    size_weight: NotRequired[int | float]


class _Header(TypedDict):
    llvm: str
    settings: _Settings
    flags: list[str]  # those of each source that has none of its own
    sources: dict[str, Any]


def render_decisions(manifest: Manifest) -> bytes:
    """Return the decisions file for the run `manifest`: sorted JSON with one line for each function."""
    entries = manifest["inputs"]
    has_one_project = len({entry["project"] for entry in entries}) == 1
    flag_counts = Counter(get_back_end_flags(entry["flags"]) for entry in entries)
    common_flags = max(sorted(flag_counts), key=flag_counts.__getitem__, default=())
    sources = {}
    for entry in entries:
        record: dict[str, Any] = {name: value for name, value in entry.items() if name not in _OMITTED_FIELDS}
        record |= {"flags": get_back_end_flags(entry["flags"]), "yeses": _group_by_function(get_kept_yeses(entry))}
        if record["flags"] == common_flags:
            del record["flags"]
        if "colocated" in record:
            record["colocated"] = sorted(record["colocated"])
        sources[entry["module"] if has_one_project else f"{entry['project']}/{entry['module']}"] = record
    settings = {name: value for name, value in manifest["settings"].items() if name in _REPLAYED_SETTINGS}
    header = {"type": _TYPE, "format": FORMAT, "llvm": manifest["llvm"], "settings": settings, "flags": common_flags}
    return f"{_format_object((header | {'sources': sources}).items(), 0)}\n".encode()


def _group_by_function(sites: Iterable[Site]) -> dict[str, list[list[str]]]:
    rows = defaultdict(list)
    for kind, function, name, option, host in sorted(sites):
        rows[function].append([kind, name, option, *([host] if host != function else [])])
    return rows


def _format_object(items: Iterable[tuple[str, Any]], depth: int) -> str:
    """Format a JSON object with a line for each of `items`. Nested objects are sorted, and arrays take one line."""

    def format_value(value: Any) -> str:
        if value and isinstance(value, dict):
            return _format_object(sorted(value.items()), depth + 1)
        return json.dumps(value, separators=(",", ":"))

    lines = (f"{' ' * (depth + 1)}{json.dumps(key)}: {format_value(value)}" for key, value in items)
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"


def is_decisions_file(path: str | os.PathLike[str]) -> bool:
    """Tell a decisions file from a model by its contents or, if it cannot be parsed, by its name."""
    try:
        return bool(read_json(path)["type"] == _TYPE)
    except KeyError:
        return False
    except OSError, ValueError, TypeError, RecursionError:
        return _TYPE in Path(path).name and not os.path.isdir(path)


def is_exported(manifest: Manifest) -> bool:
    """Return whether `manifest` comes from a decisions file, and not from a run directory."""
    return manifest["state"] == _EXPORTED_STATE


def read_replay_source(path: str | os.PathLike[str]) -> Manifest:
    """Read the run directory or the decisions file at `path`."""
    is_file = os.path.isfile(path) or (Path(path).suffix == ".json" and not os.path.isdir(path))
    return read_decisions(path) if is_file else read_manifest(path)


def read_decisions(path: str | os.PathLike[str]) -> Manifest:
    remedy = "write it again with `heuristics export RUN --format decisions`"
    try:
        record = read_json(path, object_pairs_hook=_build_object)
    except OSError as error:
        raise HeuristicsError(f"cannot read the decisions file {path} ({error.strerror})") from None
    except (ValueError, RecursionError) as error:
        raise HeuristicsError(f"the decisions file {path} is not valid JSON ({error}): {remedy}") from None
    require(isinstance(record, dict) and record.get("type") == _TYPE, f"{path} is not a decisions file: {remedy}")
    version = record.get("format")
    is_newer = isinstance(version, int) and version > FORMAT
    require(not is_newer, f"{path} has format {version}, not {FORMAT}: upgrade llvm-heuristics")
    damage_prefix = f"the decisions file {path} is damaged in"
    require(version == FORMAT and matches_type(record, _Header), f"{damage_prefix} its header: {remedy}")
    entries = []
    for name, source in record["sources"].items():
        if not (entry := _parse_source(name, source, record["flags"])):
            raise HeuristicsError(f"{damage_prefix} the entry {name!r}: {remedy}")
        entries.append(entry)
    kinds = sorted({site[0] for entry in entries for site in entry["kept"]})
    for kind in set(kinds).difference(list_registered_kinds()):
        raise HeuristicsError(f"the decisions file {path} has the unknown kind {kind!r}: load its plugin, or {remedy}")
    for flags in {tuple(entry["flags"]) for entry in entries}:
        flag = find_unsafe_flag(None, flags)
        require(not flag, f"the decisions file {path} has the flag {flag!r}, which is not safe to pass to clang")
    return Manifest(
        state=_EXPORTED_STATE,
        llvm=record["llvm"],
        settings=record["settings"] | {"decisions": kinds},
        limits={"budget": None, "iterations": None},
        inputs=entries,
        results=[],
    )


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, which a merge that keeps both sides leaves. `json` would drop the first value."""
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} occurs twice")
    return result


def _parse_source(name: str, source: Any, common_flags: list[str]) -> InputEntry | None:
    if not isinstance(source, dict) or not isinstance(rows_by_function := source.get("yeses"), dict):
        return None
    local_names = source.get("local_names")
    if isinstance(local_names, dict) and not matches_type(list(local_names.values()), list[str]):
        return None
    kept = []
    for function, rows in rows_by_function.items():
        # The launcher reads the whole file for each source, and `matches_type` is slow.
        if not isinstance(rows, list) or not all(map(_is_site_row, rows)):
            return None
        kept += [[kind, function, site_name, option, *(host or [function])] for kind, site_name, option, *host in rows]
    entry = {"flags": common_flags, **source, "project": "", "module": name, "path": "", "bitcode": "", "best": 0}
    return cast(InputEntry, entry | {"kept": kept}) if matches_type(entry | {"kept": []}, InputEntry) else None


def _is_site_row(row: object) -> bool:
    return isinstance(row, list) and len(row) in (3, 4) and set(map(type, row)) == {str}


def find_source_entry(manifest: Manifest, source: str, bitcode: bytes) -> InputMatch | None:
    """Return the entry of a decisions file for the file `source`, whose unoptimised module is `bitcode`.

    The file may be in any checkout. Once it has changed, it must keep its base name and half of the entry's functions,
    which tells it from an unrelated file of the same name.
    """
    path_parts, digest = Path(os.path.abspath(source)).parts[::-1], compute_sha256(Path(source).read_bytes())

    def rank_match(entry: InputEntry) -> tuple[bool, int, float] | None:
        is_unchanged, part_pairs = (
            entry["sha256"] == digest,
            zip(path_parts, entry["module"].split("/")[::-1], strict=False),
        )
        suffix_length = len(list(takewhile(lambda pair: pair[0] == pair[1], part_pairs)))
        if is_whole_program(entry) or not (is_unchanged or (suffix_length and describes_module(entry, bitcode))):
            return None
        return is_unchanged, suffix_length, _compute_found_share(entry, bitcode)

    ranked_entries = [(rank, entry) for entry in manifest["inputs"] if (rank := rank_match(entry))]
    if not ranked_entries:
        return None
    (is_unchanged, *_), entry = max(ranked_entries, key=lambda pair: pair[0])
    return InputMatch(entry, is_unchanged)


def describes_module(entry: InputEntry, bitcode: bytes) -> bool:
    """Return whether `bitcode` has at least half of the functions for which `entry` has a yes."""
    return _compute_found_share(entry, bitcode) >= 0.5


def _compute_found_share(entry: InputEntry, bitcode: bytes) -> float:
    names = {function for _, function, *_ in entry["kept"] if function}
    # The string table of bitcode is plain text.
    return sum(name.encode(errors="replace") in bitcode for name in names) / max(len(names), 1)
