"""Resolving a model, a run or a constant to the policy for one source file, and building under that policy."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from heuristics.compiling.build import CompileResult, build, compute_compile_timeout
from heuristics.compiling.policy import Always, Policy, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.registry import RegisteredDecision, select_decisions
from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.driver.clang import Setup, has_back_end_warnings
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy, describe_mismatch, select_model_decisions
from heuristics.model.shipped import select_shipped_model
from heuristics.support.isolation import run_isolated
from heuristics.support.schema import SIZE_OBJECTIVE
lazy from heuristics.results import decisions_file, manifest

type PolicySource = Model | Policy | manifest.Manifest | None


class NotInRunError(CompileError):
    """The run has no entry for the source file, which therefore gets clang's object."""


class PolicySpec(NamedTuple):
    source: PolicySource
    """A model, a `Policy`, the manifest of a run or a decisions file, or None for the shipped model."""
    kinds: Sequence[RegisteredDecision] = ()
    """The decisions to use. By default they are looked up in the registry, which in a worker lacks the plugins."""

    def find_run_input(self, path: str, bitcode: bytes) -> manifest.InputMatch | None:
        """Return the stored entry for the source file `path`, which compiles to `bitcode`, or None."""
        if not isinstance(self.source, dict) or path == "-":
            return None
        if decisions_file.is_exported(self.source):
            return decisions_file.find_source_entry(self.source, path, bitcode)
        return manifest.find_input_entry(self.source, path)

    def find_run_link(self, output: str) -> manifest.InputMatch | None:
        """Return the run's entry for the whole program `output`, or None if there is none or this is not a run."""
        return manifest.find_link_entry(self.source, output) if isinstance(self.source, dict) else None

    def confirm_link(self, match: manifest.InputMatch | None, bitcode: bytes) -> manifest.InputMatch | None:
        """Return `match` from `find_run_link`, unless it is a decisions file's and `bitcode` is another program."""
        is_exported = isinstance(self.source, dict) and decisions_file.is_exported(self.source)
        return None if match and is_exported and not decisions_file.describes_module(match.entry, bitcode) else match

    def check_tries(self, tries: int | None) -> None:
        """Raise an error if `tries` is given, and the policy was chosen for another objective than size."""
        objective = self.source.objective if isinstance(self.source, Model) else SIZE_OBJECTIVE
        if isinstance(self.source, dict):
            objective = manifest.get_objective_name(self.source)
        if tries and objective != SIZE_OBJECTIVE and not (isinstance(self.source, Model) and self.source.size_weight):
            raise HeuristicsError(f"tries={tries} keeps the smallest object, but the policy was chosen for {objective}")


class ResolvedPolicy(NamedTuple):
    recipe: Recipe
    policy: Policy
    warning: str | None = None
    """Why the policy may not suit this compile."""
    requires_size_check: bool = False
    """Whether the object is kept only if it is smaller than clang's."""

    def needs_smaller_result(self, tries: int | None) -> bool:
        """Return whether a result is kept only if it is smaller than that of stock LLVM."""
        return self.requires_size_check or bool(tries and self.policy.minimises_size)

    def compile(
        self,
        bitcode: bytes,
        tries: int | None,
        get_baseline: Callable[[], bytes] | None,
        *,
        is_baseline_cached: bool = True,
    ) -> CompileResult:
        """Compile `bitcode` in a child process. The last two parameters are those of `build`."""
        baseline_getter = get_baseline if self.needs_smaller_result(tries) else None
        work = partial(build, self.recipe, bitcode, self.policy, tries or 1, baseline_getter)
        work = partial(work, is_baseline_cached=is_baseline_cached)
        result: CompileResult = run_isolated(work, (tries or 1) * compute_compile_timeout(bitcode)).unwrap()
        if has_back_end_warnings(result.warnings):  # They have no source lines, and ignore -Werror and -Wno-...
            raise CompileError("the back end has warnings")
        return result


def require_model_features(kinds: Sequence[RegisteredDecision], model: Model) -> list[RegisteredDecision]:
    """Return copies of `kinds` that raise an error at a site if no added feature can supply what `model` reads."""
    names = {kind: classifier.features for kind, classifier in model.classifiers.items() if model.is_enabled_for(kind)}
    return [kind.require_features(names.get(kind.decision.kind, ())) if kind.added_features else kind for kind in kinds]


def resolve_policy(
    spec: PolicySpec,
    setup: Setup,
    match: manifest.InputMatch | None = None,
    exclude: Sequence[str] = (),
    colocated: Collection[str] | None = None,
) -> ResolvedPolicy:
    """Return the policy and the recipe with which `spec` compiles one file under `setup`.

    `match` is the result of `spec.find_run_input`, a separate step because a cluster's workers cannot read the source.
    `exclude` holds the patterns of functions and sections to leave unchanged, and `colocated` is from a link.
    """
    is_exported = isinstance(spec.source, dict) and decisions_file.is_exported(spec.source)
    if isinstance(spec.source, dict) and is_exported and not match:
        exclude, spec = [*exclude, *spec.source["settings"]["exclude"]], PolicySpec(None)
    is_link_time = isinstance(setup, LinkTimeSetup)
    source = select_shipped_model(setup, is_link_time=is_link_time) if spec.source is None else spec.source
    recipe = Recipe(setup, spec.kinds, exclude, colocated)
    if isinstance(source, Policy):
        return ResolvedPolicy(recipe._replace(kinds=source.kinds) if isinstance(source, Always) else recipe, source)
    if isinstance(source, Model):
        kinds = require_model_features(spec.kinds or select_model_decisions(source, setup), source)
        recipe = recipe._replace(kinds=kinds)
        # With a profile, hot files may grow at the expense of cold ones, so only a whole program has a bound.
        is_bounded = source.objective == SIZE_OBJECTIVE or (source.is_profile_guided and is_link_time)
        return ResolvedPolicy(recipe, ModelPolicy(source), describe_mismatch(source, setup), is_bounded)
    if not match:
        raise NotInRunError(f"the {'whole program' if is_link_time else 'source file'} is not in the run")
    policy = Replay(manifest.get_kept_yeses(match.entry))
    kind_names = {site.kind for site in policy.yeses}
    kinds = [kind for kind in spec.kinds or select_decisions(kind_names) if kind.decision.kind in kind_names]
    recipe = manifest.restore_recipe(recipe._replace(kinds=kinds), source, match.entry)
    # The sources of a decisions file are expected to change, so that alone is no reason for a warning.
    warning = manifest.describe_replay_mismatch(match.entry, match.is_unchanged or is_exported, setup)
    is_outdated = bool(warning) or not match.is_unchanged or is_link_time
    return ResolvedPolicy(
        recipe, policy, warning, is_outdated and manifest.get_objective_name(source) == SIZE_OBJECTIVE
    )
