"""Escapes user-defined names for use in generated code."""

import json
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path


def quote_name(name: str) -> str:
    r"""Return `name` as an ASCII JSON string that can neither end a comment nor form a trigraph.

    >>> print(quote_name("*/\n"))
    "\u002a/\n"
    """
    return json.dumps(name).replace("*", r"\u002a").replace("?", r"\u003f")


def create_identifiers(names: Sequence[str]) -> list[str]:
    """Return a distinct lower-case identifier for each of `names`. In a collision, an already valid name has priority.

    >>> create_identifiers(["a b", "a_b", "é"])
    ['a_b_2', 'a_b', 'x']
    """
    stems = ["_".join(re.findall("[A-Za-z0-9]+", name)).lower() or "x" for name in names]
    index_by_identifier: dict[str, int] = {}
    for index in sorted(range(len(names)), key=lambda index: stems[index] != names[index]):
        identifier = stems[index]
        if identifier in index_by_identifier:
            candidates = (f"{stems[index]}_{number}" for number in count(2))
            identifier = next(name for name in candidates if name not in index_by_identifier and name not in stems)
        index_by_identifier[identifier] = index
    return sorted(index_by_identifier, key=index_by_identifier.__getitem__)


def get_symbol_prefix(path: Path) -> str:
    """Derive the prefix of exported symbols from `path`, so that one program can link several models."""
    (stem,) = create_identifiers([path.stem])
    return stem if stem[0].isalpha() else f"model_{stem}"
