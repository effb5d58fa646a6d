"""The kind `compact`: at a link, rewrites the machine code of the whole program before it is assembled."""

from collections.abc import Collection, Iterable

from heuristics.decisions.decision import BackEndOption, Site
from heuristics.decisions.options.table import BackEndOptions
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function
from heuristics.llvm.linking.link_time_setup import LinkTimeSetup
from heuristics.transforms.assembly import OWN_SECTION_ATTRIBUTE

# The linker edits the prologue of a function with a split stack, by what the function's section calls.
_EXCLUDING_ATTRIBUTES = (OWN_SECTION_ATTRIBUTE, "nooutline", "split-stack")


class Compact(BackEndOptions):
    """The entries of the table `compact`. Each is a rewrite in `transforms/assembly`, with the name of its site."""

    kind = "compact"

    def __init__(self) -> None:
        super().__init__(self.kind)

    def get_file_sites(self, setup: Setup) -> Iterable[tuple[Site, BackEndOption]]:
        has_usual_addressing = setup.code_model in ("", "small") and not setup.triple.endswith(("x32", "ilp32"))
        return super().get_file_sites(setup) if isinstance(setup, LinkTimeSetup) and has_usual_addressing else ()


def list_rewrites(yeses: Collection[Site]) -> set[str]:
    return {site.name for site in yeses if site.kind == Compact.kind}


def is_compactable(function: Function, setup: Setup) -> bool:
    """Return whether the attributes of `function` allow it. Under a profile, only cold code has `minsize`."""
    is_for_size = function.has_attribute("minsize" if setup.has_profile else "optsize")
    return is_for_size and not any(map(function.has_attribute, _EXCLUDING_ATTRIBUTES))
