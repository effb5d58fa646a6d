"""Find the functions that the user's link places in the same output section as shared code."""

from collections.abc import Sequence
from pathlib import PurePath

from heuristics.llvm.linking.placement import SHARED_FUNCTION_NAMES, find_placements
from heuristics.objectives.state import Unit

# A linker script may select by file name, and build systems name the object of `x.c` in these ways.
_OBJECT_NAME_PATTERNS = ("{stem}.o", "{name}.o", "{name}.obj")


def find_colocated_functions(units: Sequence[Unit], link_command: str) -> list[list[str]]:
    """Link the baselines of `units` with `link_command`, and return for each unit the functions that may share code."""
    names_by_unit = [sorted(unit.baseline.restrictions.function_names) for unit in units]
    # A function that stock LLVM inlines away has no section in the baseline, but may get one in a trial.
    probe_sections = [
        {_get_section(unit, name) for name in (*SHARED_FUNCTION_NAMES, *unit.baseline.restrictions.function_names)}
        for unit in units
    ]
    paths = [PurePath(unit.name) for unit in units]
    for pattern in _OBJECT_NAME_PATTERNS:
        object_names = [str(path.with_name(pattern.format(stem=path.stem, name=path.name))) for path in paths]
        placements = find_placements([unit.baseline.data for unit in units], link_command, probe_sections, object_names)
        for unit, names, (by_function, by_section) in zip(units, names_by_unit, placements, strict=True):
            shared_outputs = {by_section.get(_get_section(unit, name)) for name in SHARED_FUNCTION_NAMES}
            outputs = {name: by_function.get(name) or by_section.get(_get_section(unit, name)) for name in names}
            names[:] = [name for name, output in outputs.items() if output and shared_outputs == {output}]
    return names_by_unit


def _get_section(unit: Unit, function: str) -> str:
    return f".text.{function}" if unit.recipe.setup.has_function_sections else ".text"
