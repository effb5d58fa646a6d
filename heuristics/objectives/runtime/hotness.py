"""Attribute profile samples to decision sites by source line. Samples outside the program's code do not count."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from heuristics.compiling.build import build, run_early_passes
from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.decision import Site
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Instruction
from heuristics.objectives.runtime.profiler import Samples
from heuristics.support.graphs import find_reachable
from heuristics.support.log import warn

MIN_HOTNESS = 0.01
Lines = frozenset[str]


class SiteLocations(NamedTuple):
    """A file's baseline object with line tables, and the source lines of its loops and functions."""

    data: bytes
    sites: dict[tuple[str, str, str], Lines]
    functions: dict[str, Lines]
    callers: dict[str, set[str]]
    queried_sites: set[Site]


class _LocatingPolicy(Policy):
    def __init__(self) -> None:
        self.sites: dict[tuple[str, str, str], Lines] = {}
        self.queried_sites: set[Site] = set()

    def decide(self, query: DecisionQuery) -> bool:
        site, subject = query.site, query.subject
        self.queried_sites.add(site)
        if site.key_without_option not in self.sites and (
            code := getattr(getattr(subject, "loop", subject), "instructions", None)
        ):
            self.sites[site.key_without_option] = _collect_lines(code)
        return False


def _collect_lines(instructions: Iterable[Instruction]) -> Lines:
    return frozenset(_normalise_location(instruction.location) for instruction in instructions if instruction.location)


def _normalise_location(location: str) -> str:
    """Convert a `file:line` to the form that the IR and the symbolizer agree on: a base name in valid UTF-8."""
    return os.fsencode(os.path.basename(location)).decode(errors="replace")


def locate_sites(recipe: Recipe, bitcode: bytes) -> SiteLocations:
    with Module(recipe.setup, bitcode) as module:
        run_early_passes(module)
        functions = {
            function.name: _collect_lines(function.instructions) for function in module.get_defined_functions()
        }
        callers = {
            callee.name: {user.function.name for user in callee.users} for callee in module.get_defined_functions()
        }
    data = build(recipe, bitcode, policy := _LocatingPolicy()).data
    return SiteLocations(data, policy.sites, functions, callers, policy.queried_sites)


class HotnessMap:
    """The fraction of `samples` in each site and function of one file. Without samples, every fraction is 1."""

    def __init__(self, locations: SiteLocations, samples: Samples) -> None:
        total_count = sum(sample.hit_count for sample in samples)
        by_function = defaultdict(list)
        for function, lines, hit_count in samples:
            by_function[function].append((frozenset(map(_normalise_location, lines)), hit_count))

        # Lines alone cannot distinguish the instances of a template or a macro.
        @cache
        def find_sampled_callers(function: str) -> set[str]:
            return by_function.keys() & find_reachable([function], lambda name: locations.callers.get(name, ()))

        def compute_hotness(lines: Lines, functions: Iterable[str]) -> float:
            counts = (count for name in functions for stack, count in by_function[name] if not lines.isdisjoint(stack))
            return sum(counts) / total_count if total_count else 1.0

        sites, functions = locations.sites, locations.functions
        self.sites = {chain: compute_hotness(lines, find_sampled_callers(chain[1])) for chain, lines in sites.items()}
        self.functions = {name: compute_hotness(lines, find_sampled_callers(name)) for name, lines in functions.items()}
        self.file = compute_hotness(Lines().union(*functions.values()), by_function.keys() & functions.keys())

    def get_hotness(self, site: Site) -> float:
        if not site.function:
            return self.file
        # The hotness of a call is the geometric mean of its caller's and its callee's.
        product = self.functions.get(site.function, 0) * self.functions.get(site.host, 0)
        return self.sites.get(site.key_without_option, math.sqrt(product))


def attribute_samples(project: str, files: Sequence[SiteLocations], samples: Samples) -> list[HotnessMap]:
    """Return the hotness map of each of `files`. Warn if `samples` would leave no site to flip."""
    maps = [HotnessMap(file, samples) for file in files]
    if samples and all(hotness.file < MIN_HOTNESS for hotness in maps):
        function = max(samples, key=lambda sample: sample.hit_count).function
        problem = f"matches none of its source files (the top sample is in {function}), so all code counts as hot"
        warn(f"the profile of {project} {problem}")
        return [HotnessMap(file, []) for file in files]
    pairs = zip(maps, files, strict=True)
    if not any(hotness.get_hotness(site) >= MIN_HOTNESS for hotness, file in pairs for site in file.queried_sites):
        problem = f"has no site of the selected decisions with {MIN_HOTNESS:.0%} of the samples, so nothing is flipped"
        warn(f"the profile of {project} {problem}")
    return maps
