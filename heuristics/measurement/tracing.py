"""Records the decisions of one compile, with their features."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage, resolve_extension_point
from heuristics.decisions.decision import Decision, Site
from heuristics.errors import HeuristicsError
from heuristics.llvm.binding.hooks import InlineRemark
from heuristics.llvm.binding.pipeline import split_pipeline
from heuristics.measurement.feature_table import CompressedFeatureTable
from heuristics.support.schema import Features


class DecisionRecord(NamedTuple):
    """One decision of a `DecisionTrace`."""

    site: Site
    priority: float
    touched_functions: tuple[str, ...]
    stage: Stage
    row_index: int
    """The row of this decision in the feature table of its stage and kind."""

    @property
    def is_after_inlining(self) -> bool:
        """Whether this decision is queried after all inlining."""
        return self.stage >= Stage.LATE

    @property
    def needs_whole_file(self) -> bool:
        return self.stage == Stage.START

    @property
    def shares_code(self) -> bool:
        """Whether a yes couples the functions in `touches`, so that they can no longer be measured separately."""
        return self.stage == Stage.SHARE


class DecisionTrace(NamedTuple):
    """The decisions of one compile that were answered yes, or where a yes could change the code."""

    decisions: tuple[DecisionRecord, ...]
    feature_tables: dict[Stage, dict[str, CompressedFeatureTable]]
    """For each traced stage and each decision kind in it, a table with one row of features per decision."""
    function_feature_tables: dict[str, tuple[tuple[str, ...], CompressedFeatureTable]]
    """For each kind of file-wide decision, the function names, and a row of features for each."""
    inlining_callers: dict[str, list[str]]
    """For each function that was inlined, the functions that it was inlined into."""
    checked_sites: tuple[Site, ...] = ()
    """The sites whose opposite answer `check_last_stage` found to be no smaller."""

    def get_features(self, record: DecisionRecord) -> Features:
        return self.feature_tables[record.stage][record.site.kind].get_row(record.row_index)

    def get_function_features(self, kind: str) -> dict[str, Features]:
        """Return the features of each function, for the file-wide decisions of `kind`."""
        function_names, table = self.function_feature_tables[kind]
        return {name: table.get_row(index) for index, name in enumerate(function_names)}

    def find_unaffected_stages(self, changed_sites: Collection[Site]) -> set[Stage]:
        """Return the traced stages that precede all of `changed_sites`. They never include the last stage."""
        stages = {record.site: record.stage for record in self.decisions}
        first_stage = min((stages.get(site, Stage.START) for site in changed_sites), default=Stage.FINISH)
        return {stage for stage in self.feature_tables if stage < first_stage}

    def with_stages_from(self, other: DecisionTrace, stages: Collection[Stage]) -> DecisionTrace:
        """Return a copy that also has the decisions of `other` in `stages`, which this trace lacks."""
        records = (*(record for record in other.decisions if record.stage in stages), *self.decisions)
        return self._replace(
            decisions=tuple(sorted(records, key=lambda record: record.stage)),
            feature_tables=self.feature_tables | {stage: other.feature_tables[stage] for stage in stages},
        )


class _MemoizedQuery(DecisionQuery):
    """Computes its features once for both a model and the trace."""

    @cached_property
    def _features(self) -> Features:
        return DecisionQuery.compute_features(self)

    def compute_features(self) -> Features:
        return self._features


class TracingPolicy(Policy):
    """Delegates to `policy`, and records each query outside `untraced_stages`."""

    def __init__(self, policy: Policy, recipe: Recipe, untraced_stages: Collection[Stage]) -> None:
        self.policy, self.yeses = policy, policy.yeses
        self.include_expensive_candidates = policy.include_expensive_candidates
        self.checked_sites: Collection[Site] = ()
        self.pipeline = split_pipeline(recipe.setup.pipeline)
        self.inline_remarks: list[InlineRemark] = []
        self.traced_queries: list[tuple[DecisionRecord, Decision[Any], int]] = []
        """For each query: its record, its decision, and the number of inline remarks that preceded it."""
        self.rows: dict[Stage, dict[str, list[Features]]] = {
            stage: defaultdict(list) for stage in Stage if stage not in untraced_stages
        }
        self.traced_kinds = {kind.decision.kind for kind in recipe.kinds if self._is_traced(kind.decision)}
        self.function_features: dict[str, dict[str, Features]] = {}

    def _is_traced(self, decision: Decision[Any]) -> bool:
        with suppress(HeuristicsError):  # `PipelineRunner` reports a missing pass, if the decision is enabled.
            return resolve_extension_point(decision, self.pipeline)[0] in self.rows
        return True

    def get_functions_to_query(self, kind: str) -> Collection[str] | None:
        return None if kind in self.traced_kinds else self.policy.get_functions_to_query(kind)

    def decide(self, query: DecisionQuery) -> bool:
        site, decision, query = query.site, query.registered.decision, _MemoizedQuery(*query)
        is_yes, (stage, _) = self.policy.decide(query), resolve_extension_point(decision, self.pipeline)
        if stage in self.rows and (is_yes or query.worth_asking):
            if query.get_function_features:
                self.function_features[site.kind] = query.get_function_features()
            priority, touches = decision.priority(query.subject), tuple(sorted(decision.touches(query.subject)))
            rows = self.rows[stage][site.kind]
            record = DecisionRecord(site, priority, touches, stage, len(rows))
            rows.append(query.compute_features())
            self.traced_queries.append((record, decision, len(self.inline_remarks)))
        return is_yes

    def build_trace(self, yeses: Collection[Site]) -> DecisionTrace:
        calls_to = defaultdict(list)
        for index, call in enumerate(self.inline_remarks):
            calls_to[call.callee].append((index, call))
        records = []
        for record, decision, remark_count in self.traced_queries:
            later_calls = [call for index, call in calls_to[record.site.host] if index >= remark_count]
            if record.site in yeses or not decision.is_redundant(record.site, later_calls):
                records.append(record)
        tables = {
            stage: {kind: CompressedFeatureTable.from_rows(rows) for kind, rows in rows_by_kind.items()}
            for stage, rows_by_kind in self.rows.items()
        }
        function_tables = {
            kind: (tuple(rows), CompressedFeatureTable.from_rows(list(rows.values())))
            for kind, rows in self.function_features.items()
        }
        callers = {
            name: sorted({call.caller for _, call in calls if call.is_inlined}) for name, calls in calls_to.items()
        }
        callers = {name: names for name, names in callers.items() if names}
        return DecisionTrace(tuple(records), tables, function_tables, callers, tuple(sorted(self.checked_sites)))
