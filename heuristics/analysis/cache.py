"""Memoization of analyses, for as long as the analyzed IR is valid."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol

from heuristics.llvm.loops import Loop


class _CacheOwner(Protocol):
    @property
    def analysis_cache(self) -> dict[object, Any]: ...


def cached_analysis[S: _CacheOwner | Loop, *A, T](analyze: Callable[[S, *A], T]) -> Callable[[S, *A], T]:
    """Memoize `analyze` in the `analysis_cache` of its first argument. A loop uses the cache of its function.

    Each hook creates new wrappers, so a result does not outlive the IR that it was computed from.
    """

    @wraps(analyze, updated=())
    def get_result(unit: S, /, *args: *A) -> T:
        owner, key = (unit.function, (analyze, unit, *args)) if isinstance(unit, Loop) else (unit, (analyze, *args))
        if key not in (cache := owner.analysis_cache):
            cache[key] = analyze(unit, *args)
        return cache[key]  # type: ignore[no-any-return]

    return get_result
