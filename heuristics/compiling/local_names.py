"""Names for a program's `static` functions that do not depend on the link order.

Linking gives a numeric suffix to all but the first of those whose names clash. A stored site needs a better name, so
each function gets a key from the file that defines it, and a run stores the name that it gave to each key.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from heuristics.analysis.runtime_library import is_library_name
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.module_linking import find_retained_names, list_definitions, rename_global
from heuristics.llvm.ir import Global
from heuristics.llvm.linking.input_files import get_file_name
from heuristics.llvm.linking.reference_link import Resolution
from heuristics.support.graphs import find_reachable

FILE_ATTRIBUTE = "heuristics-file"
"""Holds the name of the file that defines a function, until `rename_local_functions` removes it."""
_LINK_SUFFIX = re.compile(r"(?:\.llvm)?(?:\.\d+)+$")
_FILE_SUFFIX = re.compile(r"(?:-[0-9a-f]{6})?\..*")  # clang's driver adds the digits to a temporary object's name.


class LocalName(NamedTuple):
    key: str
    old_name: str
    new_name: str


def find_defining_files(module: Module, resolutions: Mapping[str, Resolution]) -> dict[str, str]:
    """Return the file of each local function of `module`, which is linked but not optimised.

    All references to such a function come from its own file, and so lead to a symbol that lld has resolved there.
    """

    def get_referrers(ref: int) -> Collection[int]:
        return () if Global(ref).name in resolutions else Global(ref).referrer_refs

    files = {}
    for function in module.get_defined_functions():
        names = (Global(ref).name for ref in find_reachable([function.ref], get_referrers))
        files[function.name] = min((resolutions[name].file for name in names if name in resolutions), default="")
    return files


def rename_local_functions(
    module: Module, global_names: Collection[str], stored_names: Mapping[str, str]
) -> list[LocalName]:
    """Give each `static` function its name from `stored_names`, or else its key if linking has renamed it."""
    functions = module.get_defined_functions()
    fixed_names = {*global_names, *find_retained_names(module)}
    key_counts: Counter[str] = Counter()
    keys = {}
    for function in functions:
        stem = re.sub(r"\W", "_", _FILE_SUFFIX.sub("", get_file_name(function.get_attribute(FILE_ATTRIBUTE) or "")))
        function.remove_attribute(FILE_ATTRIBUTE)
        base = _LINK_SUFFIX.sub("", function.name)
        # A name from the library decides which calls of the back end a function receives.
        if function.is_local and function.name not in fixed_names and base.isascii() and not is_library_name(base):
            key_counts[key := f"{base}.{stem or 'local'}"] += 1
            keys[function] = key if key_counts[key] == 1 else f"{key}_{key_counts[key]}"
    others = (*list_definitions(module), *module.get_used_declarations(), *module.get_all_variables())
    taken_names = {value.name for value in others if value not in keys}
    reserved_names, result = set(stored_names.values()), []
    for function, key in keys.items():
        base = _LINK_SUFFIX.sub("", function.name)
        is_plain = stored_names[key] == base if key in stored_names else function.name == base not in reserved_names
        result.append(LocalName(key, function.name, base if is_plain and base not in taken_names else key))
        taken_names.add(result[-1].new_name)
    renamed = [(function, name) for function, name in zip(keys, result, strict=True) if name.new_name != name.old_name]
    for function, _ in renamed:
        rename_global(function, "")
    for function, name in renamed:
        rename_global(function, name.new_name)
    return result
