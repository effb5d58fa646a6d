"""Measure the false-positive rate of a search for run time, with a decision that changes no instruction."""

import argparse
import ctypes
from collections.abc import Iterable
from typing import NamedTuple

import heuristics as hx
from heuristics.llvm.binding.capi import api
from heuristics.llvm.ir import Function


class PlaceboSite(NamedTuple):
    function: Function
    name: str


class Placebo(hx.Decision[PlaceboSite]):
    """Rename the source file. The object differs, so the search cannot skip it, but its code is the same."""

    kind = "placebo"
    before = hx.LAST

    def sites(self, function: Function) -> Iterable[PlaceboSite]:
        return [PlaceboSite(function, f"site {index}") for index in range(options.sites) if function.name == "main"]

    def apply(self, site: PlaceboSite) -> None:
        module = ctypes.c_void_p(api.GetGlobalParent(site.function.ref))
        api.library.LLVMSetSourceFileName(module, site.name.encode(), ctypes.c_size_t(len(site.name)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--trials", type=int, default=20)
parser.add_argument("--sites", type=int, default=16, help="placebo sites in each search")
options = parser.parse_args()

false_positive_count = comparison_count = 0
for seed in range(options.trials):
    name = options.inputs[seed % len(options.inputs)]
    run = hx.search(name, decisions=[Placebo], objective="time", seed=seed, jobs=1)
    assert run.branch_points["gain"].any(), "nothing was timed"
    comparison_count += len(run.branch_points)
    false_positive_count += run.results["saved"].item() > 0
print(
    f"{options.trials - false_positive_count} of {options.trials} searches reported no gain,",
    f"after timing {comparison_count} candidates",
)
