"""Run several patches in one image, and attribute the change in cycles to each.

The scope of a patch is the functions that it replaces or adds, and the callees whose executions it moves. The scopes of
one run are disjoint, and only they are logged. A patch saves what its scope saves, provided that the scope makes the
same calls to all other functions as before.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from heuristics.objectives.cycles.harness import CycleHarness
from heuristics.objectives.cycles.image import (
    INDIRECT_CALLEE,
    LIBRARY,
    LIBRARY_PREFIX,
    OwnFunctions,
    find_own_functions,
)
from heuristics.objectives.cycles.profile import Profile


class Attribution(NamedTuple):
    saved_cycles: int
    missing_names: list[str]
    """The functions outside the scope whose executions changed. `saved_cycles` is valid only if there are none."""


def run_patches(
    harness: CycleHarness,
    objects: Sequence[bytes],
    patched_objects: Mapping[int, bytes],
    own_functions: OwnFunctions,
    reference: Profile,
    scopes: Sequence[Collection[str]],
) -> list[Attribution | None]:
    """Run `objects` with the replacements `patched_objects`, by index, and return the result for each of `scopes`.

    It is None for a scope to which another one has added or removed calls.
    """
    own_functions = {**own_functions, **find_own_functions(patched_objects.values())}
    objects = [patched_objects.get(index, data) for index, data in enumerate(objects)]
    patched = harness.profile_candidate(objects, reference, own_functions, set[str]().union(*scopes))
    results = [attribute_cycles(reference, patched, scope) for scope in scopes]
    disturbed_names = {name for result in results for name in result.missing_names}
    return [
        result if disturbed_names.isdisjoint(scope) else None for result, scope in zip(results, scopes, strict=True)
    ]


def attribute_cycles(reference: Profile, patched: Profile, scope: Collection[str]) -> Attribution:
    saved_cycles, removed_calls = 0, Counter[str]()
    for name in scope:
        saved_cycles += reference.function_cycles.get(name, 0) - patched.function_cycles.get(name, 0)
        removed_calls.update(reference.call_counts.get(name, {}))
        removed_calls.subtract(patched.call_counts.get(name, {}))
    callees = {LIBRARY if name.startswith(LIBRARY_PREFIX) else name for name, count in removed_calls.items() if count}
    if INDIRECT_CALLEE in callees:
        callees = callees - {INDIRECT_CALLEE} | reference.function_cycles.keys()
    return Attribution(saved_cycles, sorted(callees.difference(scope)))
