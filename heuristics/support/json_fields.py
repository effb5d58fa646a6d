"""Reading and validating untrusted JSON."""

import json
import os
import sys
from functools import cache, partial
from itertools import islice
from types import GenericAlias
from typing import Any, cast, get_type_hints, is_typeddict
lazy from array import array
lazy from binascii import a2b_base64, b2a_base64

from heuristics.errors import HeuristicsError

_MAX_JSON_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_get_field_types = cache(get_type_hints)


def read_json(path: str | os.PathLike[str], **options: Any) -> Any:
    """Parse the file `path` with the `options` of `json.loads`."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        require(size <= _MAX_JSON_BYTES, f"{path} is larger than {_MAX_JSON_BYTES >> 30} GB")
        # A pipe or a device has no size to check, and read(_MAX_JSON_BYTES) would allocate that much at once.
        chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
        return json.loads(b"".join(islice(chunks, _MAX_JSON_BYTES // _CHUNK_BYTES)), **options)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise HeuristicsError(message)


def matches_type(value: Any, expected: Any) -> bool:
    """Return whether the JSON `value` has the type `expected`.

    `expected` is a class, a union of classes, a `TypedDict` (extra keys are allowed), a `tuple[...]` of fixed length,
    or a collection of one item type. The last two match a JSON array. The items of a `dict[...]` are not checked.
    """
    if isinstance(expected, GenericAlias):
        item_types = expected.__args__
        if expected.__origin__ is dict or not isinstance(value, list):
            return expected.__origin__ is dict and isinstance(value, dict)
        if expected.__origin__ is tuple:
            return len(value) == len(item_types) and all(map(matches_type, value, item_types, strict=True))
        return all(matches_type(item, item_types[0]) for item in value)
    if not is_typeddict(expected):
        return isinstance(value, expected)
    return isinstance(value, dict) and all(
        matches_type(value[key], field_type) if key in value else key in expected.__optional_keys__
        for key, field_type in _get_field_types(expected).items()
    )


def get_field[T](record: Any, name: str, expected: type[T]) -> T:
    """Return `record[name]`. Raise an error if it is missing or does not have the type `expected`."""
    value = record.get(name) if isinstance(record, dict) else None
    require(matches_type(value, expected), f"{name!r} is missing or is not of type {expected.__name__}")
    return cast(T, value)


def parse_number(value: Any, name: str) -> float:
    require(type(value) in (int, float) and abs(value) <= sys.float_info.max, f"{name!r} is not a finite number")
    return float(value)


def get_numbers(record: Any, name: str) -> tuple[float, ...]:
    return tuple(parse_number(value, name) for value in get_field(record, name, list))


def encode_array(values: array[Any]) -> str:
    """Encode `values` as little-endian bytes in base64, which loads several times faster than a list."""
    return b2a_base64(_to_little_endian(values), newline=False).decode()


def get_array(record: Any, name: str, typecode: str) -> array[Any]:
    """Decode `record[name]`, which `encode_array` returned for an array with `typecode`."""
    try:
        return _to_little_endian(array(typecode, a2b_base64(get_field(record, name, str), strict_mode=True)))
    except ValueError:
        raise HeuristicsError(f"{name!r} is not a base64 array") from None


def _to_little_endian(values: array[Any]) -> array[Any]:
    """Swap the bytes of `values` on a big-endian host. The conversion is its own inverse."""
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return values
