"""The policy that calls a user's function at each site, and the query that the function receives."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.decisions.decision import Site
from heuristics.support.schema import Features

type PolicyFunction = Callable[[Query], object]


class Query:
    """One yes/no decision, as a function that is given to `evaluate` receives it. It is valid only during that call.

    Parameters
    ----------
    query : DecisionQuery
        The pipeline's internal query, which this wraps.
    """

    def __init__(self, query: DecisionQuery) -> None:
        self._query = query

    def __repr__(self) -> str:
        return f"<Query {self.site}>"

    @property
    def site(self) -> Site:
        """The stable identity of the site: its `kind`, `function`, `name` and `option`, all strings."""
        return self._query.site

    @property
    def kind(self) -> str:
        """The name of the kind of decision, such as `inline`."""
        return self.site.kind

    @property
    def option(self) -> str:
        """What a yes selects, such as `force` or `forbid` for `inline`. Empty if the kind has only one option."""
        return self.site.option

    @property
    def subject(self) -> Any:
        """The live IR at the site, as an instance of the kind's site type. It must not be modified."""
        return self._query.subject

    @cached_property
    def features(self) -> Features:
        """The site's built-in and added features, by their column names in the branch points."""
        return self._query.compute_features()

    @property
    def function_features(self) -> dict[str, Features]:
        """For a file-wide option, the features of each function in the file, by function name. Otherwise empty."""
        return get_function_features() if (get_function_features := self._query.get_function_features) else {}


class FunctionPolicy(Policy):
    """Answers yes at each site that is `worth_asking` and for which `function` returns a true value."""

    def __init__(self, function: PolicyFunction) -> None:
        self.function = function

    def decide(self, query: DecisionQuery) -> bool:
        return query.worth_asking and bool(self.function(Query(query)))
