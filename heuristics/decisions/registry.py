"""The registry of decision kinds: the built-in ones, and the decisions and features that users add."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial, reduce
from os import PathLike
from typing import Any, NamedTuple
lazy import copy
lazy import runpy

from heuristics.decisions.compact import Compact
from heuristics.decisions.decision import FIRST, LAST, MIDWAY, OPTION_PREFIX, START, Decision, DecisionContext
from heuristics.decisions.goal import OptimisationGoal
from heuristics.decisions.inline import Inline
from heuristics.decisions.licm import SinkInvariants, SkipLicm
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.narrow import NarrowTable
from heuristics.decisions.options.block_placement import SourceBlockPlacement
from heuristics.decisions.options.calling_convention import CallingConventionOption
from heuristics.decisions.options.function_passes import FunctionPassOption, RunCleanupPass
from heuristics.decisions.options.loop_hints import LoopHintOption
from heuristics.decisions.options.pointer_rebase import PointerRebase
from heuristics.decisions.options.table import BackEndOptions
from heuristics.decisions.outline import Outline
from heuristics.decisions.pin import Pin
from heuristics.decisions.roll import Roll
from heuristics.decisions.rotate import RotateLoop
from heuristics.decisions.speculate import Speculate
from heuristics.decisions.unroll import Unroll, UnrollLate
from heuristics.errors import HeuristicsError
from heuristics.features.catalog import describe_features
from heuristics.features.profile import extract_profile_features, extract_trip_count
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features, check_feature_names

Feature = Callable[[Any], float | Mapping[str, float]]
DecisionSpec = Iterable[str | Decision[Any] | type[Decision[Any]]] | str | None
type DecisionFactory = Callable[[], Decision[Any]]


class RegisteredDecision(NamedTuple):
    """A decision with its factory and the features that users added to its kind. Decisions may share a kind."""

    decision: Decision[Any]
    """An instance without a context, unless it comes from `create_instance`."""
    added_features: dict[str, Feature]
    factory: DecisionFactory
    required_features: tuple[str, ...] = ()
    """The names that a model reads, and that only a dict from one of `added_features` can supply."""

    @property
    def is_user_defined(self) -> bool:
        return not type(self.decision).__module__.startswith("heuristics.")

    def require_features(self, names: Iterable[str]) -> RegisteredDecision:
        """Return a copy whose `required_features` are those of `names` that no known feature has."""
        if self.is_user_defined:
            return self
        unknown_names = (name for name in names if not _is_built_in_feature(name) and name not in self.added_features)
        return self._replace(required_features=tuple(unknown_names))

    def create_instance(self, context: DecisionContext) -> RegisteredDecision:
        """Return a copy whose `decision` is a new instance, for the compile that `context` describes."""
        return self._replace(decision=self.factory().bind_context(context))

    def compute_decision_features(self, subject: Any) -> Features:
        """Compute the features that the decision defines, without `added_features`."""
        features = self.decision.features(subject)
        check_feature_names(self.decision.kind, features)
        if not (profile_features := self.compute_profile_features(subject)):
            return features
        features = features | profile_features
        return features | self.decision.derive_profile_features(features)

    def compute_profile_features(self, subject: Any) -> Features:
        """Compute the features that a profile gives to a site of any kind. Without a profile there are none."""
        summary = self.decision.context.profile_summary
        if not summary or not (parts := self.decision.count_executions(subject)):
            return {}
        features = extract_profile_features(summary, subject.function, parts)
        return features | extract_trip_count(subject) if features and isinstance(subject, Loop) else features

    def extend_features(self, features: Features, subject: Any) -> Features:
        """Return `features` and the `added_features` of `subject`. Raise an error if a name occurs twice."""
        kind, has_dict = self.decision.kind, False
        for function_name, compute in self.added_features.items():
            result = compute(subject)
            has_dict |= isinstance(result, Mapping)
            added = _convert_to_features(function_name, result)
            _check_added_names(kind, added)
            if repeated := added.keys() & features.keys():
                raise HeuristicsError(f"kind {kind!r} already has a feature {min(repeated)!r}: rename the added one")
            features = features | added
        if self.required_features and not has_dict:
            name = self.required_features[0]
            raise HeuristicsError(f"the model needs the feature {name!r}: load the plugin that defines it")
        return features


def _convert_to_features(function_name: str, result: Any) -> Features:
    values = result if isinstance(result, Mapping) else {function_name: result}
    if not all(isinstance(name, str) and hasattr(value, "__float__") for name, value in values.items()):
        expected = "a number, or a dict from strings to numbers"
        raise HeuristicsError(f"the feature {function_name!r} must return {expected}, not {result!r}")
    return {name: float(value) for name, value in values.items()}


def _is_built_in_feature(name: str) -> bool:
    return name in describe_features() or name.startswith(OPTION_PREFIX)


def _check_added_names(kind: str, names: Collection[str]) -> None:
    check_feature_names(kind, names)
    if kind in BUILT_IN_FACTORIES and (name := next(filter(_is_built_in_feature, names), None)):
        raise HeuristicsError(f"the feature {name!r} of kind {kind!r} has the name of a built-in feature: rename it")


BUILT_IN_FACTORIES: dict[str, list[DecisionFactory]] = {
    "goal": [OptimisationGoal, partial(OptimisationGoal, MIDWAY)],
    "inline": [Inline],
    "licm": [SkipLicm, SinkInvariants],
    "unroll": [Unroll, UnrollLate],
    "speculate": [Speculate],
    "merge": [partial(Merge, before=START), Merge, Fuse],
    "outline": [Outline],
    "roll": [Roll],
    "rotate": [RotateLoop],
    "regalloc": [partial(BackEndOptions, "regalloc")],
    "passes": [
        *(partial(FunctionPassOption, stage) for stage in (FIRST, MIDWAY)),
        RunCleanupPass,
        partial(FunctionPassOption, LAST),
        LoopHintOption,
        SourceBlockPlacement,
        CallingConventionOption,
        PointerRebase,
        partial(BackEndOptions, "passes"),
    ],
    "pin": [Pin],
    "narrow": [NarrowTable],
    "compact": [Compact],
}
DEFAULT_RUNTIME_KINDS = ("goal", "inline", "licm", "unroll", "speculate", "regalloc", "passes")
"""The default kinds for objectives other than size. Merging and outlining only add calls."""
_FACTORIES_BY_KIND = dict(BUILT_IN_FACTORIES)
_ADDED_FEATURES: dict[str, dict[str, Feature]] = defaultdict(dict)


def register[D: Decision[Any] | type[Decision[Any]]](decision: D) -> D:
    """Add a kind of decision, or redefine one that was added. It can be used as a class decorator.

    Parameters
    ----------
    decision : Decision or subclass of Decision
        An instance, or a class whose constructor takes no arguments. If its `kind` is built in, it must derive from
        one of that kind's decisions and have the same `before`. It then replaces only that decision.

    Returns
    -------
    Decision or subclass of Decision
        `decision`, unchanged.
    """
    kind, factory = _create_factory(decision)
    _FACTORIES_BY_KIND[kind] = _substitute_factory(_FACTORIES_BY_KIND.get(kind, []), factory)
    return decision


def _create_factory(decision: Any) -> tuple[str, DecisionFactory]:
    """Return the kind of a user's `decision`, and a factory that copies it, since its arguments are unknown."""
    prototype = decision() if isinstance(decision, type) else decision
    if not isinstance(prototype, Decision) or not hasattr(prototype, "kind") or not hasattr(prototype, "before"):
        raise HeuristicsError(f"{decision!r} must be a Decision with a `kind` and a `before`")
    return prototype.kind, partial(copy.deepcopy, prototype)


def _substitute_factory(factories: list[DecisionFactory], replacement: DecisionFactory) -> list[DecisionFactory]:
    """Return a kind's `factories` with `replacement` instead of the factory whose decision it redefines."""
    decision = replacement()
    if not (built_ins := [factory() for factory in BUILT_IN_FACTORIES.get(decision.kind, ())]):
        return [replacement]
    bases = [base for base in built_ins if isinstance(decision, type(base)) and decision.before == base.before]
    if not bases:
        raise HeuristicsError(
            f"{type(decision).__name__} has the built-in kind {decision.kind!r}: choose another `kind`, "
            "or derive it from the built-in decision that it replaces, with the same `before`"
        )
    index = built_ins.index(max(bases, key=lambda base: len(type(base).__mro__)))
    return [*factories[:index], replacement, *factories[index + 1 :]]


def feature(kind: str) -> Callable[[Feature], Feature]:
    """Return a decorator that adds a feature to a kind of decision.

    Parameters
    ----------
    kind : str
        The name of a built-in or registered kind.

    Returns
    -------
    callable
        A decorator for a function from a site of `kind` to a number, whose name becomes a column of the branch
        points, or to a dict of numbers, whose keys do. No name may be that of a built-in feature or another column.
    """

    def add_feature(function: Feature) -> Feature:
        _check_added_names(kind, [function.__name__])
        select_decisions([kind])[0].added_features[function.__name__] = function
        return function

    return add_feature


def select_decisions(spec: DecisionSpec = None) -> list[RegisteredDecision]:
    """Return the decisions that `spec` selects, or all registered decisions if it is None.

    An instance or class in `spec` replaces its whole kind, unless `spec` also names that built-in kind.
    """
    selected: dict[str, list[DecisionFactory]] = {}
    overrides = defaultdict(list)
    for item in _FACTORIES_BY_KIND if spec is None else spec.split(",") if isinstance(spec, str) else spec:
        if not isinstance(item, str):
            kind, factory = _create_factory(item)
            overrides[kind].append(factory)
        elif (kind := item.strip()) in _FACTORIES_BY_KIND:
            selected[kind] = _FACTORIES_BY_KIND[kind]
        else:
            choices = ", ".join(_FACTORIES_BY_KIND)
            raise HeuristicsError(f"{kind!r} is not a kind of decision: choose from {choices}, or load its plugin")
    for kind, factories in overrides.items():
        is_partial = kind in selected and kind in BUILT_IN_FACTORIES
        selected[kind] = reduce(_substitute_factory, factories, selected[kind]) if is_partial else factories
    # The order of the queries must not depend on the order of `spec`.
    pairs = ((kind, factory) for kind in _FACTORIES_BY_KIND | selected for factory in selected.get(kind, ()))
    return [RegisteredDecision(factory(), _ADDED_FEATURES[kind], factory) for kind, factory in pairs]


def list_registered_kinds() -> list[str]:
    return list(_FACTORIES_BY_KIND)


def find_unknown_features(registered: RegisteredDecision, names: Iterable[str]) -> list[str]:
    """Return the feature `names` that a plugin, which is not loaded, added to the built-in `registered`.

    An added feature may return a dict, whose keys are unknown until it runs. `extend_features` checks that case.
    """
    return [] if registered.added_features else list(registered.require_features(names).required_features)


def load_plugin(path: str | PathLike[str]) -> None:
    """Run the Python file at `path`, which may call `register` and `feature`."""
    try:
        runpy.run_path(str(path), run_name="heuristics_plugin")
    except Exception as error:
        raise HeuristicsError(f"the plugin {path} failed: {type(error).__name__}: {error}") from None
