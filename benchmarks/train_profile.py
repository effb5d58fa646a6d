"""Label the training programs of a target under their profiles, and train its profile-guided models. Resumable."""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, permutations, zip_longest
from typing import NamedTuple

import pandas as pd
from common import RUNS
from timed_programs import load_program
from train_cycles import Learner, create_linear_classifier, train_model

import heuristics as hx
from heuristics.compiling.function_policy import FunctionPolicy
from heuristics.decisions.goal import Goal, OptimisationGoal
from heuristics.inputs.project import Project
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.model.shipped import get_shipped_path
from heuristics.support.schema import GAIN_COMPONENT_COLUMNS

LABEL_SECONDS = 20
"""The CPU time of labelling for each program."""
# Otherwise LLVM inlines so much that the functions which are labelled are unlike those that a model leaves.
LABELLING_FLAGS = ("-mllvm", "-inline-enable-cost-benefit-analysis=false")
KINDS = ("goal", "inline", "unroll", "licm")
THUMB_PROGRAMS = ("datrie", "fatfs", "http-parser", "speex", "tamp", "tinyxml2", "zlib")
X86_PROGRAMS = ("datrie", "fatfs", "http-parser", "libyaml", "qdldl", "speex", "tamp", "zlib")
SEED_FLAG, PROFILED_RUN, COUNTED_RUN = "-DWORKLOAD_ARGUMENTS", "{exe} 1 1", "{exe} 2027 1"
_MIN_LABELLED_COUNT = -7  # As `profile_relative_count`. Only bytes matter in colder code.
_GOAL_FEATURES = "minimum_change minimum_change_density speed_change speed_change_density"
_INLINE_FEATURES = "is_force signed_count_per_growth"
_UNROLL_FEATURES = """is_late is_never is_peel keeps_exits is_full copies chain_position loop_weight loop_calls
    loop_has_computable_trips count_per_growth profile_trip_count current_goal"""
LEARNERS = {
    "goal": Learner(_GOAL_FEATURES, create_linear_classifier(1, 0.5)),
    "inline": Learner(_INLINE_FEATURES, create_linear_classifier(1, 0.52)),
    "unroll": Learner(_UNROLL_FEATURES),
}


class Workload(NamedTuple):
    project: Project
    flags: list[str]
    """They include the level and the profile."""
    run: str


def load_thumb_workload(project: Project, level: str, *flags: str) -> Workload:
    """Return `project` at `level` and with `flags`, with a profile from another input than is counted."""
    path, all_flags = RUNS / "profiles" / f"thumb{level}{''.join(flags)}" / f"{project.name}.profdata", [level, *flags]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        hx.collect_profile(project, path, flags=[SEED_FLAG, *all_flags], run=PROFILED_RUN)
    return Workload(project, [SEED_FLAG, *all_flags, f"-fprofile-use={path.absolute()}"], COUNTED_RUN)


def iterate_thumb_workloads() -> Iterator[Workload]:
    return (load_thumb_workload(hx.corpus(f"embedded/{name}")[0], "-Os") for name in THUMB_PROGRAMS)


def choose_goal_by_density(query: hx.Query) -> bool:
    """The rule from which flips are labelled, so that each is measured among plausible goals."""
    if query.site.name != "goal" or (density := query.features.get("profile_density")) is None:
        return False
    return query.option == get_starting_goal(density)


def iterate_x86_workloads() -> Iterator[Workload]:
    for program in (load_program(f"embedded/{name}") for name in X86_PROGRAMS):
        yield Workload(program.project, program.get_profile_flags("-Os"), "{exe} 2 1")


def get_starting_goal(density: float) -> str:
    return "minimum" if density < -1 else "size" if density < 2.5 else "speed"


def label_hot_sites(explorer, seconds: float) -> None:
    """Label random sites of each kind in turn, with all options of a site together."""
    policies = dict.fromkeys(explorer.units, (FunctionPolicy(choose_goal_by_density), "goals by density"))
    trials = {unit: outcome.unwrap() for unit, outcome in explorer.compile_with_policies(policies).items()}
    for program, build in explorer.group_by_program(trials):
        program.commit_trials(build)
    chains_by_kind = defaultdict(lambda: defaultdict(list))
    for flip in explorer.flips():
        count = flip.unit.current.trace.get_features(flip.record).get("profile_relative_count", _MIN_LABELLED_COUNT)
        if count > _MIN_LABELLED_COUNT and flip.site.name != "goal after inlining":
            chains_by_kind[flip.site.kind][flip.unit, flip.site.key_without_option].append(flip)
    queues = [explorer.random.sample(list(chains.values()), len(chains)) for chains in chains_by_kind.values()]
    explorer.label([flip for flips in chain(*zip_longest(*queues, fillvalue=())) for flip in flips], seconds)


def label_workload(target: str, workload: Workload) -> pd.DataFrame:
    return hx.search(
        workload.project,
        RUNS / "labels" / f"{target}-profile" / workload.project.name,
        decisions=KINDS,
        strategy=partial(label_hot_sites, seconds=LABEL_SECONDS),
        objective="cycles",
        size_weight=0.2,
        flags=[*workload.flags, *LABELLING_FLAGS],
        run=workload.run,
        jobs=1,
    ).branch_points


def compare_goal_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each ordered pair of goals of each function, so that one table serves every level."""
    pairs, columns = [], ["gain", *GAIN_COMPONENT_COLUMNS]
    for _, group in rows[rows["gain"].notna()].groupby(["project", "module", "function"]):
        first, gains = group.iloc[0], group.set_index("option")[columns].astype(float)
        if len(gains) != 2:
            continue
        if (start := get_starting_goal(first["profile_density"])) != "size":  # The other flip replaced this goal.
            gains.loc[gains.index != start] += gains.loc[start]
        gains.loc["size"] = 0.0
        for current, option in permutations(gains.index, 2):
            row = first.to_dict() | {f"option_goal_{goal}": float(goal == option) for goal in gains.index}
            row |= {"option": option, "site": f"goal from {current}", "current_goal": Goal[current.upper()].value}
            pairs.append(
                row | OptimisationGoal.derive_profile_features(row) | dict(gains.loc[option] - gains.loc[current])
            )
    return pd.DataFrame(pairs)


def mirror_inline_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the opposite option of each of `rows`, as it would be if LLVM's own choice were the other one.

    The classifier then learns whether a call should be inlined, and so also corrects the cost-benefit inliner.
    """
    negated = [name for name in rows if name.startswith("signed_") or name in ("gain", *GAIN_COMPONENT_COLUMNS)]
    options = rows["option"].map({"force": "forbid", "forbid": "force"})
    return rows.assign(option=options, is_force=1 - rows["is_force"], **(-rows[negated].astype(float)))


def select_x86_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows that show a trade: one step between goals, and calls whose inlining costs bytes.

    There are few labels, and with the other rows a linear classifier loses the dependence on the counts.
    """
    is_step = (table["option"] == "size") | (table["site"] == "goal from size")
    costs_bytes = table["size_gain"] * (2 * table["is_force"] - 1) < 0
    return table[((table["kind"] != "goal") | is_step) & ((table["kind"] != "inline") | costs_bytes)]


def create_x86_learners(size_weight: float) -> dict[str, Learner]:
    """Return `LEARNERS` with a narrower range of weights for `inline`, whose clipped gains exaggerate the weight.

    `unroll` is left to LLVM. The estimate rewards unrolling and rolling up that make programs slower by the clock.
    """
    inline_weight = 0.5 + 0.3 * math.log10(size_weight / 0.2)
    return {"goal": LEARNERS["goal"], "inline": LEARNERS["inline"]._replace(weight_factor=inline_weight / size_weight)}


def train_profile_model(table: pd.DataFrame, level: str, size_weight: float, learners=None) -> hx.Model:
    """Train a model for `level` from `table`, which has the labels of `label_workload`."""
    is_goal, mirrored_rows = table["kind"] == "goal", mirror_inline_rows(table[table["kind"] == "inline"])
    table = pd.concat([compare_goal_pairs(table[is_goal]), table[~is_goal], mirrored_rows], ignore_index=True)
    if table["target"].iloc[0] == "x86_64":
        table, learners = select_x86_rows(table), learners or create_x86_learners(size_weight)
    model = train_model(table, learners or LEARNERS, size_weight)
    return hx.Model(model.target, level, model.classifiers, model.provenance | {"size_weight": size_weight})


WORKLOADS = {"thumb": iterate_thumb_workloads, "x86_64": iterate_x86_workloads}
SIZE_WEIGHTS = {"thumb": {"-Os": 1.1, "-O2": 0.2}, "x86_64": {"-Os": 2, "-O2": 0.1}}
"""The estimate for x86-64 understates what smaller code costs, so the model for -O2 has half the weight of 0.2."""
LINK_SIZE_WEIGHTS = {"x86_64": {"-Os": 1.2}}
"""Where the weight for files would leave a whole program slower than `-O2 -flto`."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=WORKLOADS)
    parser.add_argument("--stored", action="store_true", help="skip the labelling, and use the shipped dataset")
    options = parser.parse_args()
    path = DATASET_DIRECTORY / f"{options.target}-Os-profile.parquet"
    if not options.stored:
        tables = [label_workload(options.target, workload) for workload in WORKLOADS[options.target]()]
        pd.concat(tables, ignore_index=True).to_parquet(path, compression="zstd")
    for lto, weights in ((False, SIZE_WEIGHTS[options.target]), (True, LINK_SIZE_WEIGHTS.get(options.target, {}))):
        for level, weight in weights.items():
            model = train_profile_model(pd.read_parquet(path), level, weight)
            model.save(get_shipped_path(options.target, level, lto=lto, profile=True))
            print(level, hx.validation(model).to_string(), sep="\n")
