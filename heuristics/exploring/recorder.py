"""Record the trials and branch points of a search, and build their tables."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

lazy import pyarrow as pa

from heuristics.compiling.policy import SECOND_PIPELINE, UNINLINED_START
from heuristics.decisions.decision import Site
from heuristics.measurement.full_compile import Change
from heuristics.measurement.trial import Trial
from heuristics.objectives.comparison import Comparison
from heuristics.objectives.objective import Objective
from heuristics.objectives.state import Move, Unit
from heuristics.support.schema import GAIN_COMPONENT_COLUMNS, METADATA_COLUMNS, RUNTIME_COLUMNS, TRIAL_COLUMNS, Features

_ROWS_PER_BATCH = 2000
# Explicit, because the type of a column cannot be inferred from a batch in which all of its values are missing.
_TYPES = dict.fromkeys(("gain", *RUNTIME_COLUMNS[1:]), "double")
type _FunctionRow = tuple[str, float, Features]


class Recorder:
    def __init__(self, objective: Objective, units: Sequence[Unit]) -> None:
        self._objective = objective
        self._columns = [*METADATA_COLUMNS, *(RUNTIME_COLUMNS if objective.is_relative else ())]
        self._feature_names: set[str] = set()
        self._trial_rows: dict[Unit, dict[frozenset[Site], dict[str, Any]]] = {unit: {} for unit in units}
        self._pending_rows: list[dict[str, Any]] = []
        self._compressed_batches: list[bytes] = []
        for unit in units:
            self.add_trial(unit, unit.baseline, 0)

    @property
    def has_only_baselines(self) -> bool:
        has_rows = self._pending_rows or self._compressed_batches
        implied = {SECOND_PIPELINE, UNINLINED_START}
        return not has_rows and all(yeses <= implied for rows in self._trial_rows.values() for yeses in rows)

    def has_trial(self, unit: Unit, trial: Trial) -> bool:
        return frozenset(trial.yeses) in self._trial_rows[unit]

    def get_trial_number(self, unit: Unit, trial: Trial) -> int:
        return int(self._trial_rows[unit][frozenset(trial.yeses)]["trial"])

    def add_trial(self, unit: Unit, trial: Trial, gain: float, reference: Trial | None = None) -> int:
        """Record `trial` if it is new, and return its number. `gain` is against `reference`, or else the baseline."""
        rows = self._trial_rows[unit]
        if not self.has_trial(unit, trial):
            trace = trial.trace or (reference and reference.trace)
            site_indexes = {record.site: index for index, record in enumerate(trace.decisions)} if trace else {}
            positions = [site_indexes.get(site, len(site_indexes)) for site in trial.yeses]
            gain += rows[frozenset(reference.yeses)]["gain"] if reference else 0
            values = len(rows), *trial.size, gain, len(site_indexes), json.dumps(trial.yeses), positions, trial.digest
            rows[frozenset(trial.yeses)] = dict(zip(TRIAL_COLUMNS, (unit.project, unit.name, *values), strict=True))
        return self.get_trial_number(unit, trial)

    def add_branch_point(
        self, move: Move, reference: Trial, change: Change, comparison: Comparison, move_count: int = 1
    ) -> None:
        """Record `move` against `reference`, with an equal share of a `comparison` that covers `move_count` moves.

        The stored gain is that of yes, so a flip to no negates `comparison`.
        """
        unit, (site,), gain, setup = move.unit, move.sites, comparison.saved / move_count, move.unit.recipe.setup
        failure = change.failure or comparison.failure
        sign = math.nan if failure else -1 if site in reference.yeses else 1
        common_columns = {
            "project": unit.project,
            "module": unit.name,
            "kind": site.kind,
            "site": site.name,
            "option": site.option,
            "changed": bool(change.changed_atoms or (self._objective.is_relative and gain)),
            "method": change.method,
            "against": self.get_trial_number(unit, reference),
            "trial": self.add_trial(unit, change.trial, gain, reference) if change.trial else -1,
            "failure": failure,
            "target": setup.target,
            "level": setup.level,
            "llvm": setup.toolchain.version,
        }
        for function, function_gain, features in self._split_gain(move, reference, change, gain):
            row = {"function": function, "gain": sign * function_gain + 0.0, "label": sign * function_gain > 0}
            if self._objective.is_relative:
                ratio = function_gain / gain if gain else float(bool(site.function))
                row |= self._build_relative_columns(move, comparison, sign * ratio / move_count)
            self._pending_rows.append(features | common_columns | row)
        if len(self._pending_rows) >= _ROWS_PER_BATCH:
            self._flush_rows()

    def build_tables(self) -> dict[str, Iterator[pa.Table]]:
        trials = pa.Table.from_pylist([row for rows in self._trial_rows.values() for row in rows.values()])
        return {"branch_points": self._build_branch_point_tables(), "trials": iter([trials])}

    def _build_relative_columns(self, move: Move, comparison: Comparison, factor: float) -> dict[str, Any]:
        """Return the `RUNTIME_COLUMNS` of a row whose gain is `factor` times that of `comparison`."""
        objective, interval = self._objective, (comparison.saved_low, comparison.saved_high)
        bounds = sorted(factor * bound + 0.0 if math.isfinite(interval[0]) else math.nan for bound in interval)
        components = (getattr(comparison, name) for name in GAIN_COMPONENT_COLUMNS)
        shares = (None if value is None else factor * value + 0.0 for value in components)
        executions = objective.count_executions(move.unit, move.sites[0])
        values = objective.name, *bounds, *shares, executions, objective.size_weight
        return dict(zip(RUNTIME_COLUMNS, values, strict=True))

    def _build_branch_point_tables(self) -> Iterator[pa.Table]:
        """Yield the table in batches with the same columns, since the whole table may not fit in memory."""
        if self._pending_rows or not self._compressed_batches:
            self._flush_rows()
        names = [*self._columns, *sorted(self._feature_names)]
        for data in self._compressed_batches:
            batch = pa.ipc.open_stream(zlib.decompress(data)).read_next_batch()
            columns, nulls = dict(zip(batch.schema.names, batch.columns, strict=True)), pa.nulls(len(batch), "double")
            yield pa.table({name: columns.get(name, nulls) for name in names})

    def _flush_rows(self) -> None:
        """Convert the pending rows to a compressed Arrow IPC stream of one batch."""
        rows, self._pending_rows = self._pending_rows, []
        self._feature_names |= (feature_names := set[str]().union(*rows).difference(self._columns))
        batch = pa.record_batch(
            {name: pa.array([row[name] for row in rows], _TYPES.get(name), from_pandas=True) for name in self._columns}
            | {name: pa.array([row.get(name) for row in rows], "double") for name in feature_names}
        )
        self._compressed_batches.append(zlib.compress(b"".join((batch.schema.serialize(), batch.serialize())), 1))

    def _split_gain(self, move: Move, reference: Trial, change: Change, gain: float) -> list[_FunctionRow]:
        """Return (function, gain, features) for each row. A file-wide move has one per function; they sum to `gain`."""
        assert reference.trace
        (site,), features = move.sites, reference.trace.get_features(move.flips[0])
        if site.function:
            return [(site.function, gain, features)]
        rows = reference.trace.get_function_features(site.kind)
        if (weights := self._objective.get_function_weights(move.unit)) is None:
            gains = _split_by_size_change(reference, change, gain, rows)
        else:
            weights = {name: weights[name] for name in rows if weights.get(name)} or dict.fromkeys(rows, 1)
            gains = {name: gain * weight / sum(weights.values()) for name, weight in weights.items()}
        return [(name, gains[name], rows[name] | features) for name in gains]


def _split_by_size_change(reference: Trial, change: Change, gain: float, names: Iterable[str]) -> dict[str, float]:
    gains = dict.fromkeys(names, 0.0)
    for name in gains.keys() & change.changed_atoms.keys() & reference.atoms.keys():
        gains[name] = reference.atoms[name].total_bytes - (
            atom.total_bytes if (atom := change.changed_atoms[name]) else 0
        )
    # The residual is in tables and outlined code, or in copies that the linker discards.
    residual, norm = gain - sum(gains.values()), sum(map(abs, gains.values()))
    return {name: saved + residual * (abs(saved) / norm if norm else 1 / len(gains)) for name, saved in gains.items()}
