"""Print what each group of features adds to the -O2 inliner and unroller, on held-out training programs."""

import argparse

import pandas as pd
from stock_features import COST_FEATURES, SIZE_FEATURES, add_stock_features
from train_cycles import LEARNERS, train_kind

import heuristics as hx

# A group that the shipped classifier reads is removed, and any other is added.
GROUPS = {
    "inline": {
        "frequency": ["signed_frequency"],
        "callee's time": ["signed_callee_time"],
        "growth after folding": ["signed_growth"],
        "register pressure": ["callee_pressure", "live_across_call"],
        "LLVM's cost and threshold": COST_FEATURES,
        "machine-code sizes": SIZE_FEATURES,
    },
    "unroll": {
        "frequency": ["relative_frequency"],
        "register pressure": ["loop_pressure", "loop_live_through"],
        "trip count": ["loop_constant_trip_count"],
        "folding": ["folded_percent", "unrolled_instructions"],
    },
}


def measure_ablation(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    learner, reports = LEARNERS["-O2"][kind], {}
    shipped_names = set(learner.features.split())
    for name, group in {"": [], **GROUPS[kind]}.items():
        label = f"{'without' if shipped_names.issuperset(group) else 'with'} {name}" if group else "as shipped"
        model = train_kind(table, kind, learner._replace(features=" ".join(shipped_names.symmetric_difference(group))))
        reports[label] = hx.validation(model).loc[kind, ["classifier", "classifier_low", "classifier_high"]]
    return pd.DataFrame(reports).T.astype(float) / table["project"].nunique()


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for kind in GROUPS:
        rows = hx.load_dataset("thumb-O2", kind=kind).frame
        print(
            kind,
            measure_ablation(add_stock_features(rows) if kind == "inline" else rows, kind).round(2),
            sep="\n",
            flush=True,
        )
