"""Resolve the `objective` argument of `search` and `evaluate`."""

import math
from collections.abc import Callable
from copy import copy
from numbers import Real
from typing import Any

from heuristics.errors import HeuristicsError
from heuristics.llvm.toolchain import find_tool
from heuristics.objectives.runtime.harness import Command
from heuristics.objectives.runtime.metrics import CPU_TIME, INSTRUCTION_COUNT, Metric
from heuristics.support.schema import CYCLES_OBJECTIVE, SIZE_OBJECTIVE

# Lazy, because the compiler launcher imports this module for a plugin that uses `objective`.
lazy from heuristics.objectives.cycles.objective import CyclesObjective
lazy from heuristics.objectives.objective import Objective
lazy from heuristics.objectives.runtime.objective import RuntimeObjective
lazy from heuristics.objectives.size.objective import SizeObjective

type ObjectiveSpec = str | Callable[[Any], float] | Objective

_METRICS = {metric.name: metric for metric in (CPU_TIME, INSTRUCTION_COUNT)}


def objective[F: Callable[[Any], float]](function: F) -> F:
    """Register a fitness function, so that `--objective` can select it by name.

    Parameters
    ----------
    function : callable
        Takes a program that is ready to run, and returns its cost, which must be positive.

    Returns
    -------
    callable
        `function`, unchanged.
    """
    _METRICS[function.__name__] = Metric(function.__name__, function)
    return function


def select_objective(spec: ObjectiveSpec, run: Command | None, size_weight: float | None = None) -> Objective:
    """Return a new objective for `spec`, after checking that the command `run` and `size_weight` suit it."""
    selected = _create_objective(spec, run)
    if size_weight is not None:
        if not isinstance(size_weight, Real) or not 0 <= size_weight < math.inf:
            raise HeuristicsError(f"size_weight must be a finite number from 0 up, not {size_weight!r}")
        if size_weight and not selected.is_relative:
            raise HeuristicsError(f"--size-weight {size_weight} has no use when the objective is size: add --objective")
        selected.size_weight = float(size_weight)
    return selected


def _create_objective(spec: ObjectiveSpec, run: Command | None) -> Objective:
    if isinstance(spec, Objective):
        return copy(spec)  # A search stores its state in the objective.
    if callable(spec):
        return RuntimeObjective(Metric(getattr(spec, "__name__", "custom"), spec))
    if spec == SIZE_OBJECTIVE:
        if run:
            raise HeuristicsError(f"--run {run!r} has no use when the objective is size: add --objective time")
        return SizeObjective()
    if spec == CYCLES_OBJECTIVE:
        return CyclesObjective()
    if spec not in _METRICS:
        names = ", ".join([SIZE_OBJECTIVE, *_METRICS, CYCLES_OBJECTIVE])
        raise HeuristicsError(f"{spec!r} is not an objective: choose from {names}")
    if _METRICS[spec] is INSTRUCTION_COUNT:
        if callable(run):
            raise HeuristicsError("objective='instructions' needs run to be a command, not a function in the JIT")
        find_tool("valgrind")
    return RuntimeObjective(_METRICS[spec])


def select_evaluated_objective(
    spec: ObjectiveSpec, run: Command | None, size_weight: float | None
) -> SizeObjective | RuntimeObjective | CyclesObjective:
    """Return what `select_objective` does, if `evaluate` supports it."""
    selected = select_objective(spec, run, size_weight)
    if not isinstance(selected, SizeObjective | RuntimeObjective | CyclesObjective):
        raise HeuristicsError(f"objective {selected.name!r} works only in search: pass a name or a fitness function")
    return selected
