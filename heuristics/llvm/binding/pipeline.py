"""Parsing of clang's printed pass pipeline into segments that run separately."""

import re
from functools import cache
from typing import NamedTuple

from heuristics.errors import CompileError

# Splitting the pipeline invalidates these analyses, which clang's pipeline preserves.
_PRESERVED_ANALYSES = "require<globals-aa>,require<profile-summary>"


class FunctionSegment(NamedTuple):
    """A sequence of function passes, among which hooks can be inserted, and the pipeline text around it."""

    head: str
    passes: tuple[str, ...]
    tail: str


class Pipeline(NamedTuple):
    early: str
    """The passes before the inliner. No decision is made before they finish."""
    simplify: FunctionSegment
    """The inliner, and the passes that simplify each function, callees first."""
    cleanup: str
    """Module passes that drop dead functions and arguments."""
    late: FunctionSegment


@cache
def split_pipeline(text: str) -> Pipeline:
    # The printer omits this pass's contents. This is its content in every pipeline where it has an effect.
    if "<nontrivial;trivial>" in text or "loop-rotate<header-duplication" in text:
        text = text.replace("extra-simple-loop-unswitch-passes", "simple-loop-unswitch<no-nontrivial;trivial>")
    passes = [step for step in _split_passes(text) if step != "function(annotation-remarks)"]
    names = [re.split(r"[<(]", step)[0] for step in passes]
    try:
        inliner_start, late = names.index("always-inline") + 1, names.index("recompute-globalsaa") + 1
        cleanup = names.index("cgscc", inliner_start) + 1
        # Here clang limits this pass to a few early folds, which text cannot express. Its late run does them too.
        passes[cleanup - 1] = passes[cleanup - 1].replace(",vector-combine,", ",")
        return Pipeline(
            ",".join(passes[:inliner_start]),
            _create_segment(",".join(passes[inliner_start:cleanup]), "function<eager-inv;no-rerun>("),
            ",".join(passes[cleanup : late - 1]),
            _create_segment(",".join([_PRESERVED_ANALYSES, *passes[late:]]), "function<eager-inv>("),
        )
    except ValueError:
        raise CompileError("cannot split this clang's pass pipeline: use a supported clang version") from None


def _create_segment(text: str, adaptor: str) -> FunctionSegment:
    start = text.index(adaptor) + len(adaptor)
    passes = _split_passes(text[start:])
    return FunctionSegment(text[:start], tuple(passes), text[start + len(",".join(passes)) :])


def _split_passes(text: str) -> list[str]:
    """Return the comma-separated passes at the start of `text`, each with its nested passes."""
    passes: list[str] = []
    start = depth = 0
    for delimiter in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1, ",": 0}[delimiter[0]]
        if depth < 0:
            return [*passes, text[start : delimiter.start()]]
        if depth == 0 and delimiter[0] == ",":
            passes.append(text[start : delimiter.start()])
            start = delimiter.end()
    return [*passes, text[start:]]


def contains_pass(step: str, name: str) -> bool:
    """Return whether `step` is or contains the pass `name`."""
    return name in re.split(r"<[^>]*>|[(),]", step)
