"""Compare two builds of a program on a noisy machine, by interleaved runs and a sequential test."""

import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from numbers import Real

from heuristics.errors import CompileError, HeuristicsError
from heuristics.objectives.comparison import Comparison, SequentialTestPlan
from heuristics.objectives.runtime.harness import Harness, OutputValidator, Runnable
from heuristics.objectives.runtime.intervals import allocate_error_probability, estimate_interval
from heuristics.objectives.runtime.metrics import Metric
from heuristics.support.cache import compute_sha256

_MIN_PAIR_COUNT = 10  # A plan's timeout applies only from this many pairs.
_MAX_WAITING_FACTOR = 20  # The timeout counts CPU time, but for a program that sleeps, this many seconds count as one.


def compare_runtimes(
    harness: Harness, metric: Metric, reference: Sequence[bytes], candidate: Sequence[bytes], plan: SequentialTestPlan
) -> Comparison:
    """Compare two lists of object files. Raise CompileError if `candidate` fails or its output differs."""
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        validator = OutputValidator()
        old_program = load_baseline(harness, reference, directory, validator)
        new_program = harness.load(candidate, directory, validator)
        new_program.install()
        new_program.run()  # A user's fitness function need not check the output.
        if metric.is_exact:
            before = _measure_cost(metric, old_program)
            saved = _to_saved_percent(math.log(_measure_cost(metric, new_program) / before))
            return Comparison(saved, saved, saved, before, 1)

        def measure_pair(index: int) -> tuple[float, float]:
            order = 1 if index % 2 else -1  # So that a drift in the machine's speed cancels.
            costs = [_measure_cost(metric, program) for program in (old_program, new_program)[::order]]
            before, after = costs[::order]
            return before, after

        return compare_costs(measure_pair, plan)


def compare_costs(measure_pair: Callable[[int], tuple[float, float]], plan: SequentialTestPlan) -> Comparison:
    """Sample according to `plan`. `measure_pair` maps a pair's index to the reference's and the candidate's costs."""
    costs, ratios, deadline = list[float](), list[float](), _read_timeout_clock() + plan.timeout
    remaining_error = 1 - plan.confidence
    for index, pair_count in enumerate(plan.sample_checkpoints):
        while len(ratios) < pair_count and (len(ratios) < _MIN_PAIR_COUNT or _read_timeout_clock() < deadline):
            before, after = measure_pair(len(ratios))
            costs.append(before)
            ratios.append(math.log(after / before))
        is_timed_out = len(ratios) >= _MIN_PAIR_COUNT and _read_timeout_clock() >= deadline
        checks_left = 1 if is_timed_out else len(plan.sample_checkpoints) - index
        interval = estimate_interval(ratios, allocate_error_probability(remaining_error, checks_left, len(ratios)))
        remaining_error -= interval.error_probability
        high, saved, low = map(_to_saved_percent, (interval.low, interval.estimate, interval.high))
        if is_timed_out or saved < plan.min_saved_percent or low > 0 or high <= 0:
            break
    return Comparison(saved, low, high, statistics.median(costs), len(ratios))


def _read_timeout_clock() -> float:
    """Return seconds that advance mostly with CPU time, so that a loaded machine does not cut a comparison short."""
    return sum(os.times()[:4]) + time.monotonic() / _MAX_WAITING_FACTOR


def load_baseline(harness: Harness, objects: Sequence[bytes], directory: str, validator: OutputValidator) -> Runnable:
    """Load `objects` and run them once, so that `validator` stores their output."""
    try:
        program = harness.load(objects, directory, validator)
        program.install()
        program.run()
    except CompileError as error:
        raise HeuristicsError(f"the program does not link and run before any flip: {error}") from None
    return program


def compute_workload_digest(harness: Harness, objects: Sequence[bytes]) -> str:
    """Hash the baseline's output. If it changes, so has the workload, and journalled measurements are stale."""
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        load_baseline(harness, objects, directory, validator := OutputValidator())
    return compute_sha256((validator.expected_output or b"").replace(directory.encode(), b""))


def _measure_cost(metric: Metric, program: Runnable) -> float:
    program.install()
    cost: object = metric.measure(program)
    if not isinstance(cost, Real) or not 0 < float(cost) < math.inf:
        raise HeuristicsError(f"the objective {metric.name} must return a number above 0, not {cost!r}")
    return float(cost)


def _to_saved_percent(log_ratio: float) -> float:
    return 100 * (1 - math.exp(log_ratio))
