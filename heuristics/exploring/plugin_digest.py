"""Hashes the user's code, so that measurements made before an edit to it are not reused."""

import inspect
from types import CodeType
from typing import Any

from heuristics.decisions.registry import BUILT_IN_FACTORIES, RegisteredDecision, select_decisions
from heuristics.exploring.stable_ids import STABLE_IDS, get_parameters, get_stable_id
from heuristics.support.cache import compute_sha256

_SCALAR_TYPES = (bool, int, float, str, bytes, type(None))


def compute_plugin_digest(*values: object) -> str:
    """Return a digest of the user's code and parameters in `values`. Built-ins contribute only their stable ids."""
    hashed_values = [value for value in values if not _is_built_in_without_id(value)]
    return compute_sha256(repr(_canonicalize(hashed_values, set())).encode())[:16]


def _is_built_in_without_id(value: object) -> bool:
    """Return whether `value` is a built-in decision without a stable id. Adding one must not change stored digests."""
    if not isinstance(value, RegisteredDecision) or type(value.decision) in STABLE_IDS:
        return False
    # Added features belong to the kind, so any listed decision of that kind brings them into the digest.
    return value.factory in BUILT_IN_FACTORIES.get(kind := value.decision.kind, ()) and (
        not value.added_features or any(type(other.decision) in STABLE_IDS for other in select_decisions([kind]))
    )


def _is_built_in(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] in ("heuristics", "builtins", "typing")


def _get_hashed_attributes(instance: object) -> dict[str, object]:
    """Return the attributes of `instance`, with those of its built-in classes replaced by their stable parameters."""
    bases = [base for base in type(instance).__mro__ if base in STABLE_IDS]
    internal_names = {name for base in bases for name in vars(base)["__static_attributes__"]}
    attributes = getattr(instance, "__dict__", {})
    return get_parameters(instance) | {name: value for name, value in attributes.items() if name not in internal_names}


def _canonicalize(value: Any, seen_ids: set[int]) -> object:
    """Convert `value` to nested lists of scalars whose `repr` is the same in every process."""
    if isinstance(value, _SCALAR_TYPES):
        return value
    if isinstance(value, RegisteredDecision):
        return _canonicalize((value.decision, value.added_features), seen_ids)
    if isinstance(value, list | tuple):
        return [_canonicalize(item, seen_ids) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(item) for item in value if isinstance(item, _SCALAR_TYPES))
    if isinstance(value, dict):
        return _canonicalize([item for item in value.items() if not str(item[0]).startswith("__")], seen_ids)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _canonicalize(value.co_consts, seen_ids)
    if id(value) in seen_ids or inspect.ismodule(value):
        return None
    seen_ids.add(id(value))
    if not inspect.isfunction(value) and not inspect.isclass(value):
        return _canonicalize((type(value), _get_hashed_attributes(value)), seen_ids) if hasattr(value, "kind") else None
    if _is_built_in(value):
        return get_stable_id(value)
    if inspect.isclass(value):
        return _canonicalize((value.__bases__, dict(vars(value))), seen_ids)
    closure = inspect.getclosurevars(value)
    global_values = dict(sorted(closure.globals.items()))  # Their order differs between processes.
    return _canonicalize((value.__code__, value.__defaults__, global_values, dict(closure.nonlocals)), seen_ids)
