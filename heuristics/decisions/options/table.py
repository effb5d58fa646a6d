"""Loads the alternatives in `data/alternatives.toml`, and defines the sites and base classes that use them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple
lazy import tomllib

from heuristics.analysis.hardening import find_hardening
from heuristics.decisions.decision import LAST, BackEndOption, Decision, FileDecision, Site, encode_option
from heuristics.features.extractors import extract_codegen_features
from heuristics.features.speed import extract_function_speed_features
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.mllvm_options import get_option_name
from heuristics.llvm.ir import Function, Instruction
from heuristics.support.cache import load_or_compute
from heuristics.support.package_data import DATA_DIRECTORY
from heuristics.support.schema import Features

_FILE_WIDE_TABLES = ("regalloc", "passes", "compact")
type Alternative = tuple[str, str, dict[str, Any]]
"""The name, option and fields of a table entry."""


class FunctionOption(NamedTuple):
    """A site of `goal` or `pin`, or one of `passes` that applies one alternative to one function."""

    function: Function
    """The function that a yes changes."""
    name: str
    """The name of the alternative, such as `gvn`."""
    option: str
    """What a yes selects, such as `skip`."""
    entry: dict[str, Any]
    """The alternative's fields in `data/alternatives.toml`."""

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions of `function`."""
        return self.function.instructions

    @property
    def location(self) -> str:
        """The source location of `function` as `file:line`, or "" without debug information."""
        return self.function.location


class FunctionOptionDecision(Decision[FunctionOption]):
    """The base class of decisions that apply an alternative to a whole function."""

    kind, before = "passes", LAST
    rewrites_code = False

    def features(self, site: FunctionOption) -> Features:
        features = extract_codegen_features(site.function) | encode_option(site.name, site.option)
        if self.context.needs_speed_features:
            features |= extract_function_speed_features(site.function, self.context.module)
        return features


@cache
def _load_tables() -> dict[str, Any]:
    """Return the parsed file, by way of the cache: importing and running `tomllib` would add 8 ms to every compile."""
    text = (DATA_DIRECTORY / "alternatives.toml").read_text(encoding="utf-8")
    return dict(load_or_compute("tables", text, lambda: tomllib.loads(text)))


@cache
def get_alternatives(table: str, setup: Setup, is_for_size: bool | None = None) -> list[Alternative]:
    """Return the entries of `table` that apply to the target, level, flags and LLVM version of `setup`.

    Unless `is_for_size` is None, it replaces the goal of the level.
    """
    goal = "size" if (setup.optimises_for_size if is_for_size is None else is_for_size) else "speed"
    user_options = set(map(get_option_name, setup.options))  # An alternative must neither repeat nor override these.
    return [
        (name, option, _resolve_fields(entry, setup.toolchain.major_version))
        for name, options in _load_tables()[table].items()
        for option, entry in options.items()
        if setup.target in entry.get("targets", [setup.target])
        if setup.toolchain.major_version >= entry.get("min_llvm", 0) and entry.get("goal", goal) == goal
        if entry.get("skips_level") != setup.level
        if not (entry.get("outlines") and setup.disables_outlining)
        if not (entry.get("hosted_only") and setup.is_bare_metal)
        if not any(get_option_name(flag) in user_options for flag in entry.get("flags", "").split())
    ]


def _resolve_fields(entry: dict[str, Any], major_version: int) -> dict[str, Any]:
    """Return the fields of `entry`, with those of its `since_llvm` tables that apply to `major_version`."""
    for first_version, fields in entry.get("since_llvm", {}).items():
        if major_version >= int(first_version):
            entry = entry | fields
    return entry


def find_safe_alternatives(table: str, setup: Setup, functions: Sequence[Function]) -> list[Alternative]:
    """Return the applicable entries of `table` that weaken no hardening of any of `functions`."""
    has_own_goal = setup.has_profile and table not in _FILE_WIDE_TABLES
    entries = get_alternatives(table, setup, functions[0].has_attribute("optsize") if has_own_goal else None)
    if not any("weakens" in entry for *_, entry in entries):
        return entries
    hardening = {name for function in functions for name in find_hardening(function, setup)}
    return [(name, option, entry) for name, option, entry in entries if hardening.isdisjoint(entry.get("weakens", ()))]


class BackEndOptions(FileDecision):
    """The `-mllvm` options in the table that has this decision's kind as its name."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def get_file_sites(self, setup: Setup) -> Iterable[tuple[Site, BackEndOption]]:
        for name, option, entry in get_alternatives(self.kind, setup):
            flags = tuple(entry.get("flags", "").split())
            yield Site(self.kind, "", name, option, ""), BackEndOption(name, option, flags)

    def find_applicable_sites(self, functions: Sequence[Function]) -> Iterable[tuple[Site, BackEndOption]]:
        safe_options = {(name, option) for name, option, _ in find_safe_alternatives(self.kind, self.setup, functions)}
        sites = super().find_applicable_sites(functions)
        return [(site, choice) for site, choice in sites if (choice.name, choice.option) in safe_options]
