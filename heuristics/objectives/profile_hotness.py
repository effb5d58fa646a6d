"""The hotness of sites according to the profile that the code is compiled with, which needs no run of the program."""

from heuristics.decisions.decision import Site
from heuristics.measurement.tracing import DecisionTrace
from heuristics.objectives.state import Unit
from heuristics.support.schema import Features

# `profile_work_share` is relative to the counters' sum, and about this many instructions run for each increment.
_INSTRUCTIONS_PER_COUNT = 8


class ProfileHotness:
    """The approximate fraction of the program's executed instructions in each site of the current trial of `unit`."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._trace: DecisionTrace | None = None
        self._sites: dict[Site, float] = {}
        self._functions: dict[str, float] = {}

    @property
    def functions(self) -> dict[str, float]:
        """The hotness of each function: that of its hottest site, or for file-wide options that of all its code."""
        self._read_trace()
        return self._functions

    def get_hotness(self, site: Site) -> float:
        functions = self.functions
        if not site.function:
            return min(sum(functions.values()), 1)
        return self._sites.get(site, functions.get(site.function, 0))

    def _read_trace(self) -> None:
        if not (trace := self._unit.current.trace) or trace is self._trace:
            return
        records = (record for record in trace.decisions if record.site.function)
        self._trace, self._functions = trace, {}
        self._sites = {record.site: _compute_hotness(trace.get_features(record)) for record in records}
        for site, hotness in self._sites.items():
            self._functions[site.function] = max(hotness, self._functions.get(site.function, 0))
        for kind in trace.function_feature_tables:
            self._functions |= {name: _compute_hotness(row) for name, row in trace.get_function_features(kind).items()}


def _compute_hotness(features: Features) -> float:
    if "profile_count" not in features:  # The profile is stale, so the code may be hot.
        return 1
    return min(2 ** features["profile_work_share"] / _INSTRUCTIONS_PER_COUNT, 1) * bool(features["profile_count"])
