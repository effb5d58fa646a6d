"""The shipped model's predictions, from which a search for size starts, and by which it orders its flips."""

from functools import cache

from heuristics.compiling.recipe import Recipe
from heuristics.decisions.inline import FORBID_OPTION, Inline
from heuristics.errors import CompileError
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.model.model import Model
from heuristics.model.shipped import shipped_model
from heuristics.objectives.state import Flip

_DEFAULT_SCORE, _FILE_GAIN_SCORE, _FILE_LOSS_SCORE = 0.3, 0.8, 0.2
_AGAINST_CONSTANT_SCORE, _CHECKED_SCORE = 0.15, 0.03
# A large callee can lengthen its only caller's jumps and stack addresses by hundreds of bytes. No model predicts it.
_MIN_LARGE_INSTRUCTIONS, _LARGE_CALLEE_SCORE = 200, 0.8


def predict_gain_probability(flip: Flip) -> float:
    """Return the gains of flips like `flip`, as a fraction of their gains and losses together."""
    trace, kind, model = flip.unit.current.trace, flip.site.kind, find_prior_model(flip.unit.recipe)
    if not trace or not model or kind not in model.classifiers:
        return _DEFAULT_SCORE
    if flip.site in trace.checked_sites:
        return _CHECKED_SCORE
    classifier, features = model.classifiers[kind], trace.get_features(flip.record)
    if not classifier.is_trained_on_option(features):
        return _DEFAULT_SCORE
    if not classifier.predictor:
        return _AGAINST_CONSTANT_SCORE if classifier.constant == flip.is_revert else _DEFAULT_SCORE
    is_forbidding = (kind, flip.site.option) == (Inline.kind, FORBID_OPTION) and not flip.is_revert
    if is_forbidding and features["callee_instructions"] > _MIN_LARGE_INSTRUCTIONS:
        return _LARGE_CALLEE_SCORE
    if flip.site.function:
        score = model.score(kind, features)
    else:
        file_gain = model.predict_file_gain(kind, features, trace.get_function_features(kind).values())
        score = _FILE_GAIN_SCORE if file_gain > 0 else _FILE_LOSS_SCORE
    return 1 - score if flip.is_revert else score


def find_prior_model(recipe: Recipe) -> Model | None:
    """Return the shipped model for a search for size under `recipe`, or None if it decides none of those kinds."""
    setup = recipe.setup
    model = (
        _load_model(setup.target, setup.level, isinstance(setup, LinkTimeSetup)) if setup.optimises_for_size else None
    )
    return model if model and any(model.is_enabled_for(kind.decision.kind) for kind in recipe.kinds) else None


@cache
def _load_model(target: str, level: str, is_link_time: bool) -> Model | None:
    """Load the model that `cc` uses, unless that trades bytes for speed. Then load the model for -Oz."""
    try:
        model = shipped_model(target, level, lto=is_link_time)
        return shipped_model(target, lto=is_link_time) if model.size_weight else model
    except CompileError:
        return None
