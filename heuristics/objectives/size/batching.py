"""Partition moves into jobs, and measure each move by the cheapest method that is valid for it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from heuristics.execution.scheduler import Job, Scheduler
from heuristics.measurement.full_compile import Change, measure_by_codegen, measure_by_full_compile
from heuristics.measurement.slicing import measure_slices
from heuristics.objectives.state import Move, Unit

type Method = Callable[..., list[Change]]

# Constants, so that the batches never depend on the number of workers.
_MAX_MOVES_PER_JOB: dict[Method, int] = {measure_slices: 150, measure_by_codegen: 4, measure_by_full_compile: 1}
_MIN_BYTES_PER_JOB, _MAX_BYTES_PER_JOB = 6000, 40_000
_MIN_JOB_COUNT = 4  # Fewer jobs would leave workers idle, and each further one loads the module again.


class _Batch(NamedTuple):
    method: Method
    moves: list[Move]

    def create_job(self) -> Job:
        unit, records = self.moves[0].unit, [move.flips for move in self.moves]
        reference = unit.current._replace(trace=None, data=b"", sectioned_data=b"")
        work = partial(self.method, unit.recipe, unit.prepared_bitcode, reference, records)
        key = self.method.__name__, unit.project, unit.name, reference.yeses, [move.sites for move in self.moves]
        timeout = unit.compile_timeout + len(records) * unit.compile_seconds / 2
        # `compile_seconds` includes tracing, which takes at least as long as the full compile itself.
        work_ratio = 2 if self.method is measure_by_full_compile else _sum_work(self.moves) / unit.estimated_work
        return Job(work, key, list[Change], timeout, expected_seconds=unit.compile_seconds * min(work_ratio / 2, 1))


def _sum_work(moves: Sequence[Move]) -> int:
    return sum(move.estimated_work for move in moves)


def measure_in_batches(
    scheduler: Scheduler,
    moves: Sequence[Move],
    deadline: float,
    *,
    allow_estimates: bool = False,
    is_exact: bool = False,
) -> dict[Move, Change]:
    """Measure `moves`, omitting those not started by `deadline`. If `is_exact`, each gets a full compile."""
    changes: dict[Move, Change] = {}
    batches = _partition_into_batches(moves, allow_estimates, is_exact)
    while batches:
        outcomes = scheduler.run("measuring", [batch.create_job() for batch in batches], deadline)
        retries = []
        for (method, members), outcome in zip(batches, outcomes, strict=True):
            if not outcome:
                continue
            if not outcome.error:
                changes.update(zip(members, outcome.value, strict=True))
            elif len(members) > 1:  # Subdivide the batch to isolate the move on which LLVM fails.
                retries += [_Batch(method, members[offset::4]) for offset in range(min(4, len(members)))]
            elif method is not measure_by_full_compile:
                retries.append(_Batch(measure_by_full_compile, members))
            else:
                changes[members[0]] = Change({}, frozenset(), "exact", str(outcome.error))
        batches = retries
    return changes


def _select_method(move: Move, allow_estimates: bool) -> Method:
    if not (snapshot := move.unit.current.snapshot) or move.needs_whole_file:
        return measure_by_full_compile
    if move.is_file_wide:
        return measure_by_codegen
    # The machine outliner couples functions, so a slice of an outlined unit gives only an estimate.
    return measure_by_full_compile if snapshot.uses_machine_outliner and not allow_estimates else measure_slices


def _partition_into_batches(moves: Sequence[Move], allow_estimates: bool, is_exact: bool) -> list[_Batch]:
    """Return batches of `moves` with one unit and one method each, in the order of their first moves."""
    batches: list[_Batch] = []
    open_batches: dict[tuple[Unit, Method], tuple[_Batch, int]] = {}
    max_cost = min(max(_sum_work(moves) / _MIN_JOB_COUNT, _MIN_BYTES_PER_JOB), _MAX_BYTES_PER_JOB)
    for move in moves:
        method = measure_by_full_compile if is_exact else _select_method(move, allow_estimates)
        batch, cost = open_batches.get((move.unit, method), (None, 0))
        if not batch or len(batch.moves) == _MAX_MOVES_PER_JOB[method] or cost > max_cost:
            batches.append(batch := _Batch(method, []))
            cost = 0
        batch.moves.append(move)
        open_batches[move.unit, method] = batch, cost + move.estimated_work
    return batches
