"""The policy that takes its decisions from a model."""

import math
from collections.abc import Collection

from heuristics.compiling.policy import DecisionQuery, Policy, UncertainDecision
from heuristics.decisions.code_sharing import CodeSharingDecision
from heuristics.decisions.compact import Compact
from heuristics.decisions.decision import CHAIN_POSITION_FEATURE, ModuleDecision, Site
from heuristics.decisions.goal import OptimisationGoal, needs_own_goal
from heuristics.decisions.inline import FORBID_OPTION, Inline
from heuristics.decisions.registry import RegisteredDecision, find_unknown_features, select_decisions
from heuristics.errors import HeuristicsError
from heuristics.features.catalog import describe_speed_features
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.model.model import Model
from heuristics.model.shipped import load_cold_code_model
from heuristics.support.schema import SIZE_OBJECTIVE, Features

_MIN_UNCERTAINTY = 0.05  # The distance between a score and its answer, taken as 0 or 1.
_DEFERRING_TARGET = "x86_64"  # On AArch64 and Thumb, a model for size gains nothing for the second link.


class ModelPolicy(Policy):
    """Decides as `model` predicts, except that it gives the opposite answer at `inverted_sites`.

    Under a profile-guided model, the shipped model for size decides in cold code.
    """

    def __init__(
        self, model: Model, inverted_sites: Collection[Site] = (), *, include_expensive_candidates: bool = False
    ) -> None:
        self.model = model
        self.inverted_sites = frozenset(inverted_sites)
        self.include_expensive_candidates = include_expensive_candidates
        self.minimises_size = not model.size_weight
        self.has_uncertain_sizes = model.objective == SIZE_OBJECTIVE
        self.defers_inlining = model.is_profile_guided or (
            model.level in ("-Os", "-Oz") and model.target == _DEFERRING_TARGET
        )
        self.reads_speed_features = not all(
            describe_speed_features().keys().isdisjoint(classifier.features)
            for classifier in model.classifiers.values()
        )
        self._predictions: list[tuple[UncertainDecision, bool, Features]] = []
        self._cold_policy: ModelPolicy | None = None

    def get_functions_to_query(self, kind: str) -> Collection[str] | None:
        return None if self.model.is_enabled_for(kind) or self.model.is_profile_guided else ()

    def decide(self, query: DecisionQuery) -> bool:
        if not self.model.is_profile_guided:
            return self._predict(query) and not self._is_too_slow(query)
        if not query.worth_asking or math.isnan(density := _get_density(query)):
            return False
        is_cold = density < self.model.cold_threshold or query.site.kind == Compact.kind  # That kind skips hot code.
        if query.site.kind == Inline.kind:
            return self._decide_inlining(query, is_cold=is_cold)
        if is_cold and query.site.kind != OptimisationGoal.kind:
            return self._decide_for_size(query)
        return self._predict(query)

    def _is_too_slow(self, query: DecisionQuery) -> bool:
        """Apply `max_slowdown_ratio`, unless a profile is known, or a search or a retry asks for the fewest bytes."""
        decision, limit = query.registered.decision, self.model.max_slowdown_ratio
        if limit == math.inf or self.include_expensive_candidates or decision.context.profile_summary:
            return False
        return isinstance(decision, CodeSharingDecision) and decision.estimate_slowdown_ratio(query.subject) > limit

    def _decide_inlining(self, query: DecisionQuery, *, is_cold: bool) -> bool:
        """Let the model for size save bytes, and this model decide for each call whether it is worth added ones."""
        is_forbidding = query.site.option == FORBID_OPTION
        callee, calls = query.subject.callee.function, query.subject.calls
        is_single_call = len(calls) == 1
        if any(needs_own_goal(callee, call.function, is_cold=is_cold) for call in calls):
            return is_forbidding and is_single_call
        if (is_cold or not is_forbidding) and self._decide_for_size(query):
            return True
        if query.subject.folded_growth > 0:
            return is_single_call and self._predict(query)
        return not is_cold and self._predict(query)

    def _decide_for_size(self, query: DecisionQuery) -> bool:
        if not self._cold_policy:
            lto = isinstance(query.registered.decision.setup, LinkTimeSetup)
            self._cold_policy = ModelPolicy(load_cold_code_model(self.model.target, lto=lto), self.inverted_sites)
        return self._cold_policy.decide(query)

    def _predict(self, query: DecisionQuery) -> bool:
        site, decision = query.site, query.registered.decision
        if not self.model.is_enabled_for(site.kind) or not query.worth_asking:
            return False
        classifier, features = self.model.classifiers[site.kind], query.compute_features()
        if not classifier.is_trained_on_option(features):
            return False
        if get_function_features := query.get_function_features:
            return (
                classifier.constant
                or self.model.predict_file_gain(site.kind, features, get_function_features().values()) > 0
            )
        answer = self.model.answer(site.kind, features)
        later_scores = self._score_later_options(query) if answer or not self.minimises_size else []
        answer = answer and all(score <= self.model.score(site.kind, features) for score in later_scores)
        # Costs are predicted against stock LLVM, so they say nothing about an inversion that displaces another option.
        # A new yes for a loop also removes that loop's later chain.
        may_displace = any(score > classifier.threshold for score in later_scores) or (
            CHAIN_POSITION_FEATURE in features and not answer
        )
        # The gain of a module decision is in functions that do not exist yet.
        if not isinstance(decision, ModuleDecision) and (self.minimises_size or not may_displace):
            uncertain_decision = UncertainDecision(site, frozenset([site.host, *decision.touches(query.subject)]))
            self._predictions.append((uncertain_decision, answer, features))
        return answer != (site in self.inverted_sites)

    def _score_later_options(self, query: DecisionQuery) -> list[float]:
        subjects = query.registered.decision.get_later_options(query.subject)
        options = (query._replace(subject=subject) for subject in subjects)
        return [
            self.model.score(query.site.kind, option.compute_features()) for option in options if option.worth_asking
        ]

    def get_uncertain_decisions(self) -> list[UncertainDecision]:
        deltas = {
            item: abs(answer - self.model.score(item.site.kind, row))
            for item, answer, row in self._predictions
            # An inversion that is predicted to be slower is never tried, so it cannot be kept for its size.
            if self.minimises_size or self.model.predict_cost_gain(item.site.kind, row) * (-1 if answer else 1) >= 0
        }
        decisions = sorted((item for item in deltas if deltas[item] > _MIN_UNCERTAINTY), key=lambda item: -deltas[item])
        return decisions + (self._cold_policy.get_uncertain_decisions() if self._cold_policy else [])

    def with_inverted_sites(self, sites: Collection[Site], *, include_expensive_candidates: bool) -> Policy:
        return ModelPolicy(self.model, sites, include_expensive_candidates=include_expensive_candidates)


def _get_density(query: DecisionQuery) -> float:
    """Return the `profile_density` of `query`, which for inlining is its hottest call's. NaN without a profile."""
    if not query.get_function_features:
        name = "profile_relative_count" if query.site.kind == Inline.kind else "profile_density"
        return query.registered.compute_profile_features(query.subject).get(name, math.nan)
    rows = query.get_function_features().values()
    work, size = (sum(2 ** row.get(f"profile_{name}_share", math.nan) for row in rows) for name in ("work", "size"))
    return math.log2(work / size)


def describe_mismatch(model: Model, setup: Setup) -> str | None:
    """Return a warning if `model` was trained for another target or optimisation level than that of `setup`."""
    if model.is_profile_guided and not setup.has_profile:
        return "the model is for code with a profile, and there is no -fprofile-use"
    if (model.target, model.level) == (setup.target, setup.level):
        return None
    return f"the model is for {model.target} {model.level}, not {setup.target} {setup.level}"


def select_model_decisions(model: Model, setup: Setup | None = None) -> list[RegisteredDecision]:
    """Return the decisions that `model` can answer yes to. Raise an error if it needs a plugin that is not loaded.

    Without `setup`, they serve both for files and for links.
    """
    link_modes = [isinstance(setup, LinkTimeSetup)] if setup else [False, True]
    models = [model, *(load_cold_code_model(model.target, lto=lto) for lto in link_modes if model.is_profile_guided)]
    kinds = select_decisions([kind for other in models for kind in other.classifiers if other.is_enabled_for(kind)])
    for kind in (kind for kind in kinds if model.is_enabled_for(kind.decision.kind)):
        if unknown_names := find_unknown_features(kind, model.classifiers[kind.decision.kind].features):
            raise HeuristicsError(f"the model needs the feature {unknown_names[0]!r}: load the plugin that defines it")
    return kinds
