"""Queries a policy at the sites of one decision, and applies the decision at the accepted sites."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.decisions.decision import DecisionContext, FileDecision, ModuleDecision, Site
from heuristics.decisions.registry import RegisteredDecision
from heuristics.features.extractors import extract_codegen_features
from heuristics.features.profile import count_blocks, extract_profile_features
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function
from heuristics.support.schema import Features


class DecisionRunner:
    """Runs one decision in one compile, and appends the accepted sites to `accepted_sites`.

    No site may touch an `excluded` function, and no code may be moved out of an `unshareable` one.
    """

    def __init__(
        self,
        registered: RegisteredDecision,
        context: DecisionContext,
        policy: Policy,
        excluded: set[str],
        unshareable: frozenset[str],
        accepted_sites: list[Site],
    ) -> None:
        self.registered = registered.create_instance(context)
        self.decision = self.registered.decision
        self.policy = policy
        self.queried_names = policy.get_functions_to_query(self.decision.kind)
        self.is_enabled = (self.queried_names is None or bool(self.queried_names)) and self.decision.is_enabled()
        self.excluded_names = excluded
        self.unshareable_names = unshareable if self.decision.moves_code else frozenset()
        self.accepted_sites = accepted_sites
        self.modified_functions: set[str] = set()
        """The names of the functions with an accepted site."""
        self.code_sharing_groups: list[frozenset[str]] = []
        """For each accepted site of a `ModuleDecision`, the functions that it touches."""
        self._visited_names: set[str] = set()

    def is_enabled_for(self, function: Function) -> bool:
        is_queried = self.queried_names is None or function.name in self.queried_names
        return is_queried and function.name not in self.excluded_names

    def query_function(self, visited: Function) -> None:
        # LLVM may revisit a function, but site names refer to the IR of the first visit.
        if self.is_enabled_for(visited) and visited.name not in self._visited_names:
            self._visited_names.add(visited.name)
            self._query_candidates(self.decision.sites(visited), visited)

    def query_module(self, module: Module) -> None:
        assert isinstance(self.decision, ModuleDecision)

        def select_functions() -> list[Function]:
            skipped = self.excluded_names | self.unshareable_names
            return [
                function
                for function in module.get_analysis(Module.get_defined_functions)
                if function.name not in skipped
            ]

        replayed_sites = sorted(site for site in self.policy.yeses if site.kind == self.decision.kind)
        self._query_candidates(
            self.decision.find_module_sites(module, select_functions, replayed_sites, self.queried_names is None)
        )

    def _query_candidates(self, subjects: Iterable[Any], visited: Function | None = None) -> None:
        decision, excluded, accepted_keys = self.decision, self.excluded_names, set()
        for subject in subjects:
            name = subject.function.name
            option = getattr(subject, "option", "")
            site = Site(decision.kind, name, subject.name, option, visited.name if visited else name)
            if site.key_without_option in accepted_keys or (
                excluded and excluded.intersection(decision.touches(subject))
            ):
                continue
            if self.policy.decide(DecisionQuery(site, self.registered, subject)):
                if not visited:
                    self.code_sharing_groups.append(frozenset(decision.touches(subject)))
                decision.apply(subject)
                accepted_keys.add(site.key_without_option)
                self.modified_functions.add(site.function)
                self.accepted_sites.append(site)

    def query_file(self, functions: Sequence[Function]) -> None:
        if not isinstance(self.decision, FileDecision) or not self.is_enabled or not functions:
            return

        @cache
        def get_function_features() -> dict[str, Features]:
            rows = {}
            for function in functions:
                features = extract_codegen_features(function)
                if summary := self.decision.context.profile_summary:
                    parts = count_blocks(function, function.blocks)
                    features = features | extract_profile_features(summary, function, parts)
                features = self.registered.extend_features(features, function)
                rows[function.name] = {name: float(value) for name, value in features.items()}
            return rows

        accepted_keys = set()
        for site, choice in self.decision.find_applicable_sites(functions):
            if site.key_without_option not in accepted_keys and self.policy.decide(
                DecisionQuery(site, self.registered, choice, get_function_features)
            ):
                accepted_keys.add(site.key_without_option)
                self.accepted_sites.append(site)
