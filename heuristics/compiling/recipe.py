"""The settings of a compile."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from heuristics.analysis.call_graph import CallGraph
from heuristics.decisions.decision import FileDecision, Site
from heuristics.decisions.registry import RegisteredDecision
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup

# Interrupt handlers (MSP430, x86, AVR twice, M68k), and `preserve_all`. Saving wide vectors makes LLVM realign the
# stack late, after which it reads the wrong slots for arguments that it pushes.
_EXCLUDED_CALLING_CONVENTIONS = (69, 83, 84, 85, 101, 15)
_EXCLUDED_ATTRIBUTES = ("naked", "interrupt", "optnone", "no_caller_saved_registers")
_STARTUP_SECTION = ".text.startup"  # clang's default section for static constructors
_MINIMUM_SIZE_OPTION, _DISABLE_GLOBAL_MERGE = "minimum", "-enable-global-merge=false"


class Recipe(NamedTuple):
    """All inputs of a compile except its bitcode and its policy.

    Parameters
    ----------
    setup
        The toolchain, target and flags.
    kinds
        The decisions for which the policy is queried.
    exclude
        Glob patterns for the names or sections of functions that no decision may change.
    colocated
        The functions that the user's link puts in the same output section as shared code. None if it is unknown.
    protected
        Functions to which no yes is applied.
    stock_graph
        The call graph that stock LLVM produces, if it is already known.
    reads_contents
        Whether the atoms of a trial hold their bytes and relocations, so that any change of code shows in them.
    starts_uninlined
        Whether the module is an alternate one from `deferred_inlining`.
    """

    setup: Setup
    kinds: Sequence[RegisteredDecision]
    exclude: Sequence[str] = ()
    colocated: Collection[str] | None = None
    protected: frozenset[str] = frozenset()
    stock_graph: CallGraph | None = None
    reads_contents: bool = False
    starts_uninlined: bool = False

    def get_back_end_options(self, yeses: Collection[Site]) -> list[str]:
        """Return the `-mllvm` options for `yeses`. A site only selects from the decisions' tables, never adds text."""
        decisions = [kind.decision for kind in self.kinds if isinstance(kind.decision, FileDecision)]
        sites = (pair for decision in decisions for pair in decision.get_file_sites(self.setup))
        flags = [flag for site, option in sites if site in yeses for flag in option.flags]
        return [*flags, _DISABLE_GLOBAL_MERGE] if self._merges_variable_sections(yeses) else flags

    def _merges_variable_sections(self, yeses: Collection[Site]) -> bool:
        """Return whether `yeses` make the back end merge variables whose sections a linker script may select by name.

        On Arm below -O3, it merges only the variables that a `minsize` function uses.
        """
        setup = self.setup
        if setup.target not in ("thumb", "aarch64") or setup.level in ("-O3", "-Oz"):
            return False
        has_named_sections = setup.is_bare_metal and setup.job.has_flag("-fdata-sections")
        return has_named_sections and any(site.option == _MINIMUM_SIZE_OPTION for site in yeses)

    def is_excluded(self, function: Function) -> bool:
        """Return whether no decision may change `function`."""
        name, section = function.name, function.section
        # A link adds a suffix to a `static` function whose name clashes, or that ThinLTO exports.
        source_name = name.partition(".")[0] if isinstance(self.setup, LinkTimeSetup) else name
        return (
            section not in ("", _STARTUP_SECTION)
            or function.calling_convention in _EXCLUDED_CALLING_CONVENTIONS
            or any(map(function.has_attribute, _EXCLUDED_ATTRIBUTES))
            or any(fnmatchcase(text, pattern) for pattern in self.exclude for text in (name, source_name, section))
        )
