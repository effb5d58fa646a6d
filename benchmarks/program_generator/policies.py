"""The policies under which generated programs are compiled."""

import runpy
from collections.abc import Collection
from pathlib import Path
from random import Random

from heuristics.compiling.policy import DecisionQuery, Policy
from heuristics.decisions.registry import RegisteredDecision, select_decisions
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy, select_model_decisions

POLICY_NAMES = ("forced", "random", "model")
_EVERY_CANDIDATE = Path(__file__).parent.parent / "every_candidate.py"


class RandomPolicy(Policy):
    """Answers yes with `probability`, and always for `forced_kinds`. An answer depends only on `seed` and the site."""

    defers_inlining = True

    def __init__(self, seed: int, probability: float, forced_kinds: Collection[str] = ()) -> None:
        self.seed, self.probability, self.forced_kinds = seed, probability, forced_kinds

    def decide(self, query: DecisionQuery) -> bool:
        is_forced = query.site.kind in self.forced_kinds
        is_yes = is_forced or Random(f"{self.seed} {query.site}").random() < self.probability
        return is_yes and query.worth_asking


def create_policy(name: str, seed: int, model: Model) -> tuple[list[RegisteredDecision], Policy]:
    """Return the decisions and the policy for `name`. Call it in a child process: `forced` modifies the registry."""
    random = Random(f"policy {seed}")
    if name == "model":
        return select_model_decisions(model), ModelPolicy(model)
    if name == "random":
        return select_decisions(), RandomPolicy(seed, random.choice((0.15, 0.3, 0.6)))
    runpy.run_path(str(_EVERY_CANDIDATE))
    # Merging leaves little to outline, and inlining little to merge, so the forced kinds vary.
    kinds = random.choice((["merge"], ["outline"], ["merge", "outline"]))
    kinds += sorted(kind for kind in _list_kinds() - {"merge", "outline"} if Random(f"{seed} {kind}").random() < 0.25)
    return select_decisions(kinds), RandomPolicy(seed, 0, kinds)


def _list_kinds() -> set[str]:
    return {kind.decision.kind for kind in select_decisions()}
