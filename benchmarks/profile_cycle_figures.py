"""Measure the profile-guided Thumb models on the embedded test programs, and write the table into the docs. Resumable.

Each program is profiled on one input and counted on another.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from figures import REPOSITORY_ROOT, format_table, replace_tables
from train_profile import COUNTED_RUN, LABELLING_FLAGS, SEED_FLAG, SIZE_WEIGHTS, load_thumb_workload

import heuristics as hx
from heuristics.compiling.function_policy import FunctionPolicy
from heuristics.decisions.registry import select_decisions
from heuristics.evaluation.compile_variants import compile_variants, run_front_end
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.cycles.harness import measure_cycles
from heuristics.policies import PolicySpec
from heuristics.results.bootstrap import bootstrap_mean

RESULTS_DIRECTORY = Path(__file__).with_name("results") / "profile-cycles"
FASTEST, SMALLEST = "clang -O2", "clang -Oz"


class Variant(NamedTuple):
    level: str
    has_profile: bool = True
    spec: PolicySpec | None = None
    """None for plain clang."""
    flags: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        is_shipped = self.spec and not self.spec.source
        return hx.shipped_model("thumb", self.level, profile=True).key[:8] if is_shipped else "fixed"


def choose_goal(hot_goal: str, percentile: float, query: hx.Query) -> bool:
    return query.option == (hot_goal if query.features["profile_percentile"] <= percentile else "minimum")


def create_threshold_variant(level: str, hot_goal: str, percentile: float) -> Variant:
    """Return a plain hot/cold threshold. It is a stronger peer without LLVM's cost-benefit inliner."""
    policy = FunctionPolicy(partial(choose_goal, hot_goal, percentile))
    return Variant(level, True, PolicySpec(policy, select_decisions("goal")), LABELLING_FLAGS)


VARIANTS = {
    FASTEST: Variant("-O2", has_profile=False),
    SMALLEST: Variant("-Oz", has_profile=False),
    "clang -Os, profile": Variant("-Os"),
    "clang -O2, profile": Variant("-O2"),
    "threshold 80%, hot at -Os": create_threshold_variant("-Os", "size", 80),
    "threshold 99%, hot at -Os": create_threshold_variant("-Os", "size", 99),
    "threshold 90%, hot at -O2": create_threshold_variant("-Os", "speed", 90),
    "the -Os model": Variant("-Os", spec=PolicySpec(None)),
    "the -O2 model": Variant("-O2", spec=PolicySpec(None)),
}


def measure_variant(project, variant: Variant) -> dict:
    toolchain, flags = find_toolchain(), [SEED_FLAG, variant.level]
    if variant.has_profile:
        flags = [*load_thumb_workload(project, variant.level).flags, *variant.flags]
    sources = read_inputs(project, flags)[0].sources
    if variant.spec:
        files = (run_front_end(toolchain, [variant.spec], project.name, source) for source in sources)
        outputs = [compile_variants([variant.spec], None, file) for file in files]
        assert not any(output.warnings for output in outputs) and any(output.results[0].yeses for output in outputs)
        objects = [output.results[0].data for output in outputs]
    else:
        objects = [plain_object(toolchain, source.argument, source.flags, source.directory) for source in sources]
    result = measure_cycles(read_inputs(project, [SEED_FLAG])[0], objects, run=COUNTED_RUN)  # One driver for all.
    return {"key": variant.key, "output": result.output_digest[:8]} | {
        name: getattr(result, name) for name in ("flash", "cycles", "total_cycles")
    }


def load_or_measure(project, names: list[str]) -> pd.DataFrame:
    """Return the flash of each variant as a ratio to that of -Oz, and its cycles as a ratio to those of -O2."""
    path = RESULTS_DIRECTORY / f"{project.name}.csv"
    rows = pd.read_csv(path, index_col=0, dtype={"key": str, "output": str}).to_dict("index") if path.exists() else {}
    for name in names:
        if rows.get(name, {}).get("key") != VARIANTS[name].key:
            rows[name] = measure_variant(project, VARIANTS[name])
            RESULTS_DIRECTORY.mkdir(exist_ok=True)
            pd.DataFrame.from_dict(rows, orient="index").to_csv(path)
    table = pd.DataFrame.from_dict(rows, orient="index").loc[names]
    assert table["output"].nunique() == 1, f"the builds of {project.name} differ in their output"
    # Cycles that move into the C library count too.
    cycles = 1 + (table["total_cycles"] - table["total_cycles"][FASTEST]) / table["cycles"][FASTEST]
    return pd.DataFrame({"flash": table["flash"] / table["flash"][SMALLEST], "cycles": cycles})


def summarise_variant(name: str, ratios: pd.DataFrame) -> list[str]:
    cells, logarithms = [name], np.log(ratios)
    for part, values in logarithms.items():
        low, high = np.exp(bootstrap_mean(values))
        cells += [f"{np.exp(values.mean()):.3f} ({low:.2f} to {high:.2f})", f"{ratios[part].max():.2f}"]
    means = 100 * logarithms.mean()
    costs = (means["cycles"] + weight * means["flash"] for weight in SIZE_WEIGHTS["thumb"].values())
    return cells + [f"{cost:.1f}".replace("-", "\N{MINUS SIGN}") for cost in costs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="*", default=["embedded/test"])
    parser.add_argument("--skip", default="\0", help="omit the variants whose names contain this text")
    options = parser.parse_args()
    names = [name for name in VARIANTS if options.skip not in name]
    results = pd.concat(load_or_measure(project, names) for name in options.corpus for project in hx.corpus(name))
    header = ["Build", "Flash, to -Oz", "Worst", "Cycles, to -O2", "Worst"]
    header += [f"Cost at weight {weight}" for weight in SIZE_WEIGHTS["thumb"].values()]
    print(table := format_table(header, (summarise_variant(name, results.loc[[name]]) for name in names)))
    if options == parser.parse_args([]):
        page = REPOSITORY_ROOT / "docs" / "figures.md"
        page.write_text(replace_tables(page.read_text("utf-8"), {"profile_cycles": table}), "utf-8")
