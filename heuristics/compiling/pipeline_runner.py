"""Runs clang's optimisation pipeline in this process, and queries a policy for each decision."""

from collections import defaultdict
from collections.abc import Callable

from heuristics.analysis.call_graph import CallGraph, build_call_graph, find_call_cycles
from heuristics.analysis.constant_time import is_constant_time
from heuristics.compiling.code_generation import STOCK_BACK_END_ATTRIBUTE
from heuristics.compiling.decision_runner import DecisionRunner
from heuristics.compiling.pass_masks import PassMasks, freeze_functions
from heuristics.compiling.policy import SECOND_PIPELINE, UNINLINED_START, Policy, Replay
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.restrictions import Restrictions, find_restrictions
from heuristics.compiling.stages import Stage, resolve_extension_point
from heuristics.decisions.decision import DecisionContext, FileDecision, ModuleDecision, Site
from heuristics.llvm.binding.hooks import InlineRemark, PipelineStep, run_with_hooks
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pipeline import FunctionSegment, split_pipeline
from heuristics.llvm.binding.profile_metadata import read_profile_summary
from heuristics.llvm.binding.weak_calls import preserve_weak_calls
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup


class PipelineRunner:
    """Takes `module` from the end of the early passes to code generation.

    The result is not checked for regressions: `build.run_pipeline` does that. For a slice, which lacks function bodies
    and need not be valid IR, pass the `restrictions` of the whole module.
    """

    def __init__(
        self, module: Module, recipe: Recipe, policy: Policy, restrictions: Restrictions | None = None
    ) -> None:
        self.is_whole_module = restrictions is None
        self.restrictions = restrictions or find_restrictions(module, recipe)
        self.module, self.recipe = module, recipe
        self.pipeline = split_pipeline(recipe.setup.pipeline)
        self.excluded_names = {
            function.name for function in module.get_defined_functions() if recipe.is_excluded(function)
        }
        is_link_time = isinstance(recipe.setup, LinkTimeSetup)
        self._skips_passes = is_link_time and type(policy) in (Policy, Replay) and not policy.yeses
        self.yeses: list[Site] = [SECOND_PIPELINE] if is_link_time and not self._skips_passes else []
        self.yeses += [UNINLINED_START] * recipe.starts_uninlined
        self.inline_remarks: list[InlineRemark] | None = None
        """If set to a list, it receives the inliner's remarks."""
        self._skipped_names = self.excluded_names | self.restrictions.protected_functions
        # At a link, these functions are already as stock LLVM leaves them.
        self._frozen_names = self._skipped_names if is_link_time else set()
        needs_speed_features = policy.reads_speed_features and recipe.setup.level != "-Oz"
        self.context = DecisionContext(
            recipe.setup,
            policy.include_expensive_candidates,
            set(),
            module,
            needs_speed_features,
            self.restrictions.unshareable_functions,
            read_profile_summary(module),
        )
        self._runners_by_point: dict[tuple[Stage, int | None], list[DecisionRunner]] = defaultdict(list)
        self.set_policy(policy, Stage.START)

    def set_policy(self, policy: Policy, first: Stage) -> None:
        """Let `policy` decide from the stage `first` on, which has not run yet."""
        for point in [point for point in self._runners_by_point if point[0] >= first]:
            del self._runners_by_point[point]
        unshareable = self.restrictions.unshareable_functions
        for registered in () if self._skips_passes else self.recipe.kinds:
            runner = DecisionRunner(registered, self.context, policy, self._skipped_names, unshareable, self.yeses)
            if runner.is_enabled and (point := resolve_extension_point(runner.decision, self.pipeline))[0] >= first:
                self._runners_by_point[point].append(runner)

    def run(
        self, first: Stage = Stage.START, last: Stage = Stage.FINISH, observer: Callable[[Stage], None] | None = None
    ) -> None:
        """Run the stages from `first` to `last` inclusive, and call `observer` after each."""
        for stage in Stage:
            if first <= stage <= last:
                self.run_stage(stage)
                if observer:
                    observer(stage)

    def run_stage(self, stage: Stage) -> None:
        match stage:
            case Stage.SIMPLIFY | Stage.CLEANUP | Stage.LATE if self._skips_passes:
                pass
            case Stage.START:
                self._query_between_passes(stage)
            case Stage.SIMPLIFY:
                self._run_segment(stage, self.pipeline.simplify, self.inline_remarks)
            case Stage.CLEANUP:
                with freeze_functions(self.module, self._frozen_names):
                    self.module.run_passes(self.pipeline.cleanup)
            case Stage.LATE:
                self._run_segment(stage, self.pipeline.late)
            case Stage.SHARE:
                self._share_code()
            case Stage.FINISH:
                self._finish_module()

    def build_call_graph(self) -> CallGraph:
        """Return the call graph of the result. Call this after the last stage."""
        return build_call_graph(self.module, self.excluded_names, self._recursive_functions)

    @property
    def code_sharing_groups(self) -> list[frozenset[str]]:
        """The sets of functions that share code, or that had to change with those that do."""
        return [group for runner in self._runners_by_point[Stage.SHARE, None] for group in runner.code_sharing_groups]

    def _share_code(self) -> None:
        # Merging a caller with its callee creates a cycle of calls, but no deeper recursion.
        self._recursive_functions = find_call_cycles(self.module) if self.is_whole_module else []
        old_names = {function.name for function in self.module.get_analysis(Module.get_defined_functions)}
        self._query_between_passes(Stage.SHARE)
        new_names = (
            frozenset(function.name for function in self.module.get_analysis(Module.get_defined_functions)) - old_names
        )
        self.context.rewritten_functions.update(new_names, *self.code_sharing_groups)

    def _finish_module(self) -> None:
        self._query_between_passes(Stage.FINISH)
        functions = self.module.get_analysis(Module.get_defined_functions)
        if isinstance(self.module.setup, LinkTimeSetup):
            exempt = {f for f in functions if f.name in self.excluded_names or is_constant_time(f)}
            for function in exempt if self.yeses else ():
                function.set_attribute(STOCK_BACK_END_ATTRIBUTE)
            functions = [function for function in functions if function not in exempt]
        if not any(function.name in self.excluded_names for function in functions):
            for runner in self._runners_by_point[Stage.FINISH, None]:
                runner.query_file(functions)
        if self.yeses:
            preserve_weak_calls(self.module)

    def _query_between_passes(self, stage: Stage) -> None:
        for runner in self._runners_by_point[stage, None]:
            decision, yes_count = runner.decision, len(self.yeses)
            if isinstance(decision, ModuleDecision):
                runner.query_module(self.module)
            elif not isinstance(decision, FileDecision):
                for function in self.module.get_analysis(Module.get_defined_functions):
                    runner.query_function(function)
            for name in sorted(runner.modified_functions):
                if (passes := decision.get_cleanup_passes(name)) and (modified := self.module.get_function(name)):
                    self.module.run_passes(passes, modified)
            if len(self.yeses) > yes_count and decision.rewrites_code:
                self.module.analysis_cache.clear()
                if self.is_whole_module:
                    self.module.verify()  # Invalid IR can hang the passes that follow.

    def _run_segment(self, stage: Stage, segment: FunctionSegment, remarks: list[InlineRemark] | None = None) -> None:
        self._query_between_passes(stage)
        masks = PassMasks()
        steps: list[PipelineStep] = []
        hook_runners: list[DecisionRunner] = []
        varied_names = {
            runner: runner.modified_functions.union(runner.decision.list_varied_functions())
            for runner in self._runners_by_point[stage, None]
        }
        for index, stock_pass in enumerate([*segment.passes, ""]):
            hook_runners += self._runners_by_point[stage, index]
            steps += [runner.query_function for runner in self._runners_by_point[stage, index]]
            if stock_pass:
                variants: dict[str, str] = {}
                for runner, names in varied_names.items():
                    for name in names:
                        variants[name] = runner.decision.replace_pass(name, variants.get(name, stock_pass))
                steps += masks.build_steps(stock_pass, variants)
        hooked_functions = [
            function
            for function in self.module.get_defined_functions()
            if masks.needs_hook(function.name) or any(runner.is_enabled_for(function) for runner in hook_runners)
        ]
        with freeze_functions(self.module, self._frozen_names):
            run_with_hooks(self.module, segment, steps, hooked_functions, remarks)
        masks.unmask_all(self.module)
        for runner in (*hook_runners, *varied_names):
            runner.decision.finish_passes()
