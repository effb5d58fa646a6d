"""Decision queries, and the policies that answer them."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from heuristics.decisions.decision import Decision, Site
from heuristics.decisions.registry import RegisteredDecision, select_decisions
from heuristics.support.schema import Features

SECOND_PIPELINE = Site("passes", "", "second-pipeline", "run", "")
"""At a link, the yes that runs clang's pipeline on lld's module. It is not queried: every other yes implies it."""
UNINLINED_START = Site("passes", "", "earlier-inlining", "skip", "")
"""The yes that starts from the alternate module of `deferred_inlining`. It is not queried either."""


class DecisionQuery(NamedTuple):
    """A site in live IR. `subject` is valid only until the policy has decided."""

    site: Site
    registered: RegisteredDecision
    subject: Any
    get_function_features: Callable[[], dict[str, Features]] | None = None
    """A callable that returns the features of each function, by name. None unless the decision is file-wide."""

    @property
    def worth_asking(self) -> bool:
        return self.registered.decision.worth_asking(self.subject)

    def compute_features(self) -> Features:
        features = self.registered.compute_decision_features(self.subject)
        return features if self.get_function_features else self.registered.extend_features(features, self.subject)


class UncertainDecision(NamedTuple):
    site: Site
    function_names: frozenset[str]
    """The functions whose sizes show whether the opposite answer is better."""


class Policy:
    """Decides each site. This base class always answers no, which gives stock LLVM."""

    yeses: frozenset[Site] = frozenset()
    """The sites that the policy is known in advance to accept."""
    include_expensive_candidates = True
    """Whether to query this policy for sites that are slow to find, or too hard to decide without a compile."""
    reads_speed_features = True
    """Whether this policy needs the features that predict run time, which are slow to compute."""
    minimises_size = True
    """Whether any smaller object is better. If not, retries keep only the inversions that the policy offers."""
    has_uncertain_sizes = False
    """Whether the answers are predictions of bytes alone, which a link checks by generating code."""
    defers_inlining = False
    """Whether this policy starts from the alternate module of `deferred_inlining`, if the bitcode has one."""

    def get_functions_to_query(self, kind: str) -> Collection[str] | None:
        """Return the functions at whose hooks to query this policy.

        Parameters
        ----------
        kind : str
            The decision kind.

        Returns
        -------
        collection of str, or None
            The function names, or None for all functions.
        """
        return None

    def decide(self, query: DecisionQuery) -> bool:
        """Answer one query.

        Parameters
        ----------
        query : DecisionQuery
            The site, its kind and its live IR.

        Returns
        -------
        bool
            True to override LLVM's decision.
        """
        return False

    def get_uncertain_decisions(self) -> list[UncertainDecision]:
        """Return the decisions of the last compile that are most worth inverting, best first."""
        return []

    def with_inverted_sites(self, sites: Collection[Site], *, include_expensive_candidates: bool) -> Policy | None:
        """Return a copy that inverts some of its answers.

        Parameters
        ----------
        sites : collection of Site
            The sites at which to give the opposite answer.
        include_expensive_candidates : bool
            The copy's value of the attribute with this name.

        Returns
        -------
        Policy or None
            The copy, or None if the policy does not support retries.
        """
        return None


class Always(Policy):
    """A policy that answers yes at every site of some decisions that is `worth_asking`.

    Use it as a constant to compare a model with, or to apply a decision's hand-written rule.

    Parameters
    ----------
    *decisions
        Names of kinds, `Decision` instances or `Decision` subclasses. With none, the policy is stock LLVM.

    Attributes
    ----------
    kinds : sequence
        The selected decisions, as `Recipe` takes them.
    """

    def __init__(self, *decisions: str | Decision[Any] | type[Decision[Any]]) -> None:
        self.kinds = select_decisions(decisions)

    def decide(self, query: DecisionQuery) -> bool:
        return query.worth_asking


class Replay(Policy):
    """Answers yes at the sites in `yeses`, and no elsewhere."""

    def __init__(self, yeses: Collection[Site]) -> None:
        self.yeses = frozenset(yeses)
        self.defers_inlining = UNINLINED_START in self.yeses

    def get_functions_to_query(self, kind: str) -> Collection[str]:
        return {site.host for site in self.yeses if site.kind == kind}

    def decide(self, query: DecisionQuery) -> bool:
        return query.site in self.yeses


def toggled(yeses: Collection[Site], flips: Iterable[Site]) -> frozenset[Site]:
    """Invert the answers at some sites.

    Parameters
    ----------
    yeses
        The sites that are answered yes.
    flips
        The sites to invert. A new yes replaces any other yes in its chain.

    Returns
    -------
    frozenset of Site
        The sites that are answered yes afterwards.
    """
    sites_by_key = {site.key_without_option: site for site in yeses}
    for site in flips:
        if sites_by_key.pop(site.key_without_option, None) != site:
            sites_by_key[site.key_without_option] = site
    return frozenset(sites_by_key.values())
