"""Label the Cortex-M4 training programs by cycles, and train the Thumb models for -O2 and -Os. Resumable."""

import argparse
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from common import RUNS
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import heuristics as hx
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.model.shipped import get_shipped_path
from heuristics.support.schema import NON_FEATURE_COLUMNS

SIZE_WEIGHT = 0.2
# For each level and kind, the CPU seconds of labelling for each program.
BUDGET_SECONDS = {
    "-O2": {"unroll": 45, "inline": 75, "licm": 45, "passes": 6},
    "-Os": {"unroll": 10, "inline": 10, "passes": 4},
}


class Learner(NamedTuple):
    """How one kind is learnt. The gains are noisy, so more features or capacity do worse on held-out programs."""

    features: str
    estimator: Any = None
    weight_factor: float = 1
    """Multiplies the size weight."""


def create_linear_classifier(alpha: float, threshold: float) -> hx.GainClassifier:
    return hx.GainClassifier(make_pipeline(StandardScaler(), LogisticRegression(alpha=alpha)), threshold=threshold)


_INLINE_FEATURES = """is_force signed_growth signed_calls signed_frequency signed_callee_time signed_is_leaf
    signed_has_loops"""
_UNROLL_FEATURES = """is_late is_never is_peel keeps_exits is_full copies chain_position loop_weight loop_calls
    loop_inner_loops loop_has_computable_trips relative_frequency"""
_LICM_FEATURES = """option_invariant_sink sunk_values sunk_cost sunk_copies sunk_field_addresses sunk_stack_inputs
    call_use_share phi_use_share outside_use_share use_loop_depth uses_per_definition uses_per_iteration freed_registers
    extended_inputs hotter_than_value hotter_than_input spill_rank_margin use_pressure calls_per_iteration"""
_PASSES_FEATURES = """option_size_goal_minimum option_size_goal_small function_loops function_calls block_loop_depth
    relative_frequency"""
_SMALL_BOOSTER = HistGradientBoostingClassifier(
    max_iter=50, max_leaf_nodes=4, l2_regularization=10, max_features=0.5, early_stopping=False
)
LEARNERS = {
    "-O2": {
        "inline": Learner(_INLINE_FEATURES, create_linear_classifier(10, 0.6)),
        "licm": Learner(_LICM_FEATURES, create_linear_classifier(100, 0.6)),
        "unroll": Learner(_UNROLL_FEATURES),
        "passes": Learner(_PASSES_FEATURES),
    },
    # The best weighted gain would add 9% to -Os. High thresholds spend only the bytes that the size goal saves.
    "-Os": {
        "inline": Learner(_INLINE_FEATURES, create_linear_classifier(10, 0.75)),
        "unroll": Learner(
            f"{_UNROLL_FEATURES} folded_percent unrolled_instructions", hx.GainClassifier(_SMALL_BOOSTER, threshold=0.7)
        ),
        "passes": Learner(_PASSES_FEATURES, weight_factor=5),
    },
}


def label_chains(explorer, seconds: float) -> None:
    """Label the sites in random order, but all options of a site together, so that they can be compared."""
    chains = defaultdict(list)
    for flip in explorer.flips():
        if flip.site.kind != "passes" or flip.site.name == "size-goal":
            chains[flip.unit, flip.site.key_without_option].append(flip)
    shuffled = explorer.random.sample(list(chains.values()), len(chains))
    explorer.label([flip for chain in shuffled for flip in chain], seconds)


def collect_branch_points(level: str) -> pd.DataFrame:
    tables = [
        hx.search(
            project,
            RUNS / "labels" / f"thumb{level}" / kind / project.name,
            decisions=kind,
            strategy=partial(label_chains, seconds=seconds),
            objective="cycles",
            size_weight=SIZE_WEIGHT,
            flags=[level],
        ).branch_points
        for kind, seconds in BUDGET_SECONDS[level].items()
        for project in hx.corpus("embedded/train")
    ]
    return pd.concat(tables, ignore_index=True)


def train_kind(table: pd.DataFrame, kind: str, learner: Learner, size_weight: float = SIZE_WEIGHT) -> hx.Model:
    columns = [name for name in table if name in NON_FEATURE_COLUMNS or name in learner.features.split()]
    rows = table.loc[table["kind"] == kind, columns]
    return hx.train(rows, learner.estimator, size_weight=learner.weight_factor * size_weight)


def train_model(table: pd.DataFrame, learners: dict[str, Learner], size_weight: float = SIZE_WEIGHT) -> hx.Model:
    """Train each kind with its own features and estimator, and combine the classifiers."""
    models = {kind: train_kind(table, kind, learner, size_weight) for kind, learner in learners.items()}
    first = next(iter(models.values()))
    provenance = first.provenance | {
        "projects": sorted(table["project"].unique()),
        "rows": sum(model.provenance["rows"] for model in models.values()),
        "estimator": "; ".join(f"{kind}: {model.provenance['estimator']}" for kind, model in models.items()),
        "validation": {kind: model.provenance["validation"][kind] for kind, model in models.items()},
    }
    classifiers = {kind: model.classifiers[kind] for kind, model in models.items()}
    return hx.Model(first.target, first.level, classifiers, provenance)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", action="store_true", help="skip the labelling, and use the shipped datasets")
    options = parser.parse_args()
    for level in BUDGET_SECONDS:
        path = DATASET_DIRECTORY / f"thumb{level}.parquet"
        if not options.stored:
            collect_branch_points(level).to_parquet(path, compression="zstd")
        model = train_model(pd.read_parquet(path), LEARNERS[level])
        model.save(get_shipped_path("thumb", level))
        print(level, hx.validation(model).to_string(), sep="\n")
