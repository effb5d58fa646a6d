"""The base classes of decisions, their context, and the identity of a decision site."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

from heuristics.analysis.constant_time import is_constant_time
from heuristics.features.profile import CodeCount, count_blocks, get_block_count
from heuristics.llvm.binding.hooks import InlineRemark
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.profile_metadata import ProfileSummary
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Block, Function, Instruction
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

type LoopHint = tuple[str, *tuple[int, ...]]
type FunctionSelector = Callable[[], list[Function]]
OPTION_PREFIX = "option_"
FILE_WIDE_FEATURE = "is_file_wide"
CHAIN_POSITION_FEATURE = "chain_position"
"""The feature of a site whose decision defines `get_later_options`. Validation counts one yes in each such chain."""

START = "start"
"""The stage before all others. `apply` may add and remove functions, and each flip requires a full compile."""
FIRST = "simplification"
"""The stage before the inliner. No pass is running, so `apply` may rewrite instructions."""
INLINER = "inline"
"""The stage after a function is simplified and before the inliner visits its callers."""
MIDWAY = "late-passes"
"""The stage after inlining and dead function elimination. `apply` may rewrite instructions."""
LAST = "codegen"
"""The stage after the optimiser and before code generation. `apply` may rewrite instructions."""


class Site(NamedTuple):
    """The stable identity of a decision site.

    Sites that differ only in `option` form a chain. They are queried in order until one is accepted.
    """

    kind: str
    """The name of the kind of decision."""
    function: str
    """The name of the function that contains the site. Empty for a file-wide option."""
    name: str
    """Identifies the site within the function, such as `loop 2`."""
    option: str
    """What a yes selects. Empty if the kind has only one option."""
    host: str
    """The function in whose hook the site is queried."""

    @property
    def key_without_option(self) -> tuple[str, str, str]:
        return self[:3]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.option, self.name, self.function and f"in {self.function}")))


class Subject(Protocol):
    """The live object at a site: a loop, a block, an instruction, a function, or an object that the decision defines.

    It may also have an `option` and a source `location`.
    """

    @property
    def function(self) -> Function: ...

    @property
    def name(self) -> str: ...


class LoopSite(Loop):
    """A site of `licm` or `unroll`, or a loop site of `passes`. It is a `Loop`, with every attribute of one.

    Parameters
    ----------
    loop : Loop
        The loop, as `Function.loops` lists it.
    hint : tuple
        The name and the integer operands of the `!llvm.loop` hint that a yes adds.
    option : str
        What a yes selects, such as `full`, `never` or `x4`. Empty for `licm`.
    copies : int
        For `unroll`, the number of copies of the body after a yes. Otherwise 1.
    prefix : str
        The text that precedes the loop's name in the site's `name`, where a kind has several chains for one loop.
    """

    def __init__(self, loop: Loop, hint: LoopHint, option: str = "", copies: int = 1, prefix: str = "") -> None:
        super().__init__(loop.function, prefix + loop.name, loop.header, loop.latches, loop.blocks)
        self.loop = loop
        self.hint = hint
        self.option = option
        self.copies = copies


class DecisionContext(NamedTuple):
    """The state of one compile, shared by all of its decisions."""

    setup: Setup
    """The target, optimisation level and flags."""
    include_expensive_candidates: bool
    """False when a model decides during a build, where sites that are slow to find may be omitted."""
    rewritten_functions: set[str]
    """The functions that merging and outlining created or changed. The pipeline adds them at `LAST`."""
    module: Module
    """The live IR."""
    needs_speed_features: bool = False
    """Whether sites get the features that predict run time: not at -Oz, nor under a model that reads none."""
    unshareable_functions: frozenset[str] = frozenset()
    """The functions whose code may not move into another function, which the linker could place elsewhere."""
    profile_summary: ProfileSummary | None = None
    """The totals of the whole program's profile, or None if the module has no profile."""


class Decision[S: Subject]:
    """A yes/no choice in the optimiser. No keeps LLVM's behaviour; yes calls `apply`.

    A subclass sets `kind` and `before`, and defines `sites` and `apply`. Each compile has its own instance, so a
    decision may keep state.

    Attributes
    ----------
    kind : str
        The name by which the decision is selected and stored.
    before : str
        The function pass that the queries precede, or one of `START`, `FIRST`, `INLINER`, `MIDWAY` and `LAST`.
        Before a pass, `apply` may change only attributes and metadata.
    context : DecisionContext
        The current compile. It is not yet available in `__init__`.
    rewrites_code : bool
        Whether `apply` may change more than attributes and metadata. If not, the IR is not reread or verified.
    moves_code : bool
        Whether `apply` moves code into a new function, which the linker may put in another section.
    """

    kind: str
    before: str
    rewrites_code = True
    moves_code = False

    def bind_context(self, context: DecisionContext) -> Self:
        """Receive the compile's context, once, before any query.

        Parameters
        ----------
        context : DecisionContext
            The compile that this instance was created for.

        Returns
        -------
        Decision
            This instance.
        """
        self.context = context
        return self

    @property
    def setup(self) -> Setup:
        """The target, optimisation level and flags of the current compile."""
        return self.context.setup

    def is_optimised_for_size(self, function: Function) -> bool:
        """Report whether a function is optimised as at -Os or -Oz.

        Parameters
        ----------
        function : Function
            The live IR of the function.

        Returns
        -------
        bool
            Under a profile, whether its goal is size or minimum size. Otherwise whether the file's level is such.
        """
        return function.has_attribute("optsize") if self.setup.has_profile else self.setup.optimises_for_size

    def is_enabled(self) -> bool:
        """Report whether the decision applies to the current compile.

        Returns
        -------
        bool
            False if there can be no site in this context, in which case no hook is installed.
        """
        return True

    def sites(self, function: Function) -> Iterable[S]:
        """Find the sites in a function.

        Parameters
        ----------
        function : Function
            The live IR of the function.

        Returns
        -------
        iterable
            Objects that have a `function`, and a `name` that is stable within that function.
        """
        raise NotImplementedError

    def features(self, subject: S, /) -> Features:
        """Compute the classifier's inputs for a site.

        Parameters
        ----------
        subject
            An object from `sites`.

        Returns
        -------
        dict of str to float
            The feature values by name.
        """
        return {}

    def count_executions(self, subject: S, /) -> Sequence[CodeCount]:
        """Look up a site's code in the profile, from which every kind gets its `profile_*` features.

        Parameters
        ----------
        subject
            An object from `sites`. By default its code is itself if it is a loop, a block or an instruction, and
            otherwise its function.

        Returns
        -------
        sequence of (float, int)
            For each block of the site, its executions and the number of the site's instructions in it.
        """
        function = subject.function
        if isinstance(subject, Instruction):
            return [CodeCount(get_block_count(function, subject.block), 1)]
        blocks = subject.blocks if isinstance(subject, Loop) else [subject] if isinstance(subject, Block) else None
        return count_blocks(function, blocks or function.blocks)

    @staticmethod
    def derive_profile_features(features: Features) -> Features:
        """Combine a site's own features with its counts, for classifiers that are too simple to do so.

        Parameters
        ----------
        features : dict of str to float
            The result of `features`, and the site's `profile_*` features.

        Returns
        -------
        dict of str to float
            Further features.
        """
        return {}

    def priority(self, subject: S, /) -> float:
        """Rank a site among the sites of this kind.

        Parameters
        ----------
        subject
            An object from `sites`.

        Returns
        -------
        float
            A score that is higher where a gain is more likely.
        """
        return 1.0

    def apply(self, subject: S, /) -> None:
        """Transform an accepted site. The transformation must preserve the program's semantics.

        Parameters
        ----------
        subject
            An object from `sites`.
        """
        raise NotImplementedError

    def worth_asking(self, subject: S, /) -> bool:
        """Filter the sites that searches and models consider. A replay ignores this filter.

        Parameters
        ----------
        subject
            An object from `sites`.

        Returns
        -------
        bool
            Whether the site is considered.
        """
        return True

    def touches(self, subject: S, /) -> Iterable[str]:
        """List the functions that `apply` changes directly.

        Parameters
        ----------
        subject
            An object from `sites`.

        Returns
        -------
        iterable of str
            The names of the functions.
        """
        return (subject.function.name,)

    def is_redundant(self, site: Site, remarks: Sequence[InlineRemark]) -> bool:
        """Detect a site at which LLVM already does what `apply` requests.

        Parameters
        ----------
        site : Site
            A site that was rejected.
        remarks : sequence of InlineRemark
            The inliner's remarks on the calls to `site.host`.

        Returns
        -------
        bool
            Whether accepting `site` would change nothing.
        """
        return False

    def replace_pass(self, function: str, step: str) -> str:
        """Replace one of the passes that follow `before`, for a function with an accepted site.

        Parameters
        ----------
        function : str
            The name of the function.
        step : str
            The pass, in LLVM's pipeline syntax.

        Returns
        -------
        str
            The passes to run instead of `step`. An empty string skips it.
        """
        return step

    def list_varied_functions(self) -> Iterable[str]:
        """List the functions for which `replace_pass` is called although they have no accepted site in this stage.

        Returns
        -------
        iterable of str
            The names of the functions.
        """
        return ()

    def get_later_options(self, subject: S, /) -> Iterable[S]:
        """List the sites that follow one in its chain, if a model should take the best of them, not the first.

        Parameters
        ----------
        subject
            An object from `sites`.

        Returns
        -------
        iterable
            Objects from `sites`. A model answers no if one of them has a higher score.
        """
        return ()

    def finish_passes(self) -> None:
        """Complete the accepted sites once the passes around `before` have run. It may rewrite instructions."""

    def get_cleanup_passes(self, function: str) -> str:
        """Request passes to run after all queries, on a function with an accepted site.

        It is called only at `START`, `FIRST`, `MIDWAY` and `LAST`.

        Parameters
        ----------
        function : str
            The name of the function.

        Returns
        -------
        str
            The passes in LLVM's pipeline syntax, or an empty string.
        """
        return ""


class ModuleDecision[S: Subject](Decision[S]):
    """A decision whose sites span several functions. Its `before` is `START` or `LAST`."""

    def find_module_sites(
        self, module: Module, select_functions: FunctionSelector, replayed_sites: Sequence[Site], discover_sites: bool
    ) -> Iterable[S]:
        """Find the sites in a module. Each is decided before the next is requested.

        Parameters
        ----------
        module : Module
            The live IR of the module.
        select_functions : callable
            Returns the functions that may be changed.
        replayed_sites : sequence of Site
            Sites to yield if they still exist, even if only the functions that they touch have bodies.
        discover_sites : bool
            Whether to yield all other sites too.

        Returns
        -------
        iterable
            Objects that have a `function` and a stable `name`.
        """
        raise NotImplementedError


class BackEndOption(NamedTuple):
    """A site of `regalloc`, or a file-wide site of `passes`. An added feature receives each `Function` instead."""

    name: str
    """The name of the alternative, such as `allocator`. Alternatives with the same name are mutually exclusive."""
    option: str
    """What a yes selects, such as `basic`."""
    flags: tuple[str, ...]
    """The `-mllvm` options that a yes adds."""


class FileDecision(Decision[Any]):
    """A decision that is labelled per function, but that LLVM can apply only to a whole file."""

    before = LAST

    def get_file_sites(self, setup: Setup) -> Iterable[tuple[Site, BackEndOption]]:
        """Return the alternatives for `setup`, each with a site whose `function` and `host` are empty."""
        raise NotImplementedError

    def find_applicable_sites(self, functions: Sequence[Function]) -> Iterable[tuple[Site, BackEndOption]]:
        """Return the file sites that are safe for a file that defines `functions`. This restricts replays too."""
        # Any option that acts before register allocation can decide whether a conditional move becomes a branch.
        return () if any(map(is_constant_time, functions)) else self.get_file_sites(self.setup)

    def features(self, choice: BackEndOption, /) -> Features:
        return {FILE_WIDE_FEATURE: 1} | encode_option(choice.name, choice.option)

    def count_executions(self, choice: BackEndOption, /) -> Sequence[CodeCount]:
        return ()

    def touches(self, choice: BackEndOption, /) -> Iterable[str]:
        return ()


def encode_option(name: str, option: str) -> Features:
    """Return the one-hot feature that identifies the alternative `name`.`option`."""
    return {f"{OPTION_PREFIX}{name}_{option}".replace("-", "_"): 1}
