"""The stages of the optimisation pipeline, and the stage in which each decision is queried."""

from enum import IntEnum, auto
from typing import Any

from heuristics.decisions.decision import FIRST, INLINER, LAST, MIDWAY, START, Decision, ModuleDecision
from heuristics.errors import HeuristicsError
from heuristics.llvm.binding.pipeline import Pipeline, contains_pass


class Stage(IntEnum):
    """A part of the pipeline between the early passes and code generation. Earlier stages compare as less."""

    START = auto()
    """Decisions at `START`, which may add and remove functions."""
    SIMPLIFY = auto()
    """Decisions at `FIRST`, then the inliner and function simplification, callees first."""
    CLEANUP = auto()
    """Module passes that delete dead functions and arguments."""
    LATE = auto()
    """Decisions at `MIDWAY`, then the late function passes."""
    SHARE = auto()
    """Module decisions at `LAST`: function merging and outlining."""
    FINISH = auto()
    """The other decisions at `LAST`, then those about back-end options."""


def resolve_extension_point(decision: Decision[Any], pipeline: Pipeline) -> tuple[Stage, int | None]:
    """Return the stage of `decision`, and the index of the function pass of `pipeline` that its hook precedes.

    The index is None if the decision is queried while no pass is running.
    """
    last_stage = Stage.SHARE if isinstance(decision, ModuleDecision) else Stage.FINISH
    if stage := {START: Stage.START, FIRST: Stage.SIMPLIFY, MIDWAY: Stage.LATE, LAST: last_stage}.get(decision.before):
        return stage, None
    if decision.before == INLINER:
        return Stage.SIMPLIFY, len(pipeline.simplify.passes)
    for stage, segment in ((Stage.SIMPLIFY, pipeline.simplify), (Stage.LATE, pipeline.late)):
        for index, step in enumerate(segment.passes):
            if contains_pass(step, decision.before):
                return stage, index
    raise HeuristicsError(f"{decision.kind} comes before {decision.before!r}, and clang runs no such function pass")
