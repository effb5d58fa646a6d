"""Label training programs at the link, and train the shipped link-time models again. Resumable."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
from common import RUNS
from linked_programs import TARGET_FLAGS, Program, iterate_programs
from train import SHARING_KINDS, get_site_group, label_groups

import heuristics as hx
from heuristics.exploring.explorer import Strategy
from heuristics.features.catalog import describe_speed_features
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.llvm.elf.reader import Elf
from heuristics.model.classifier import Classifier
from heuristics.model.shipped import get_shipped_path
from heuristics.model.tables import get_file_wide_mask

_EMBEDDED_NAMES = tuple(
    f"embedded/{name}"
    for name in ("zlib", "fatfs", "zint", "speex", "http-parser", "unishox2", "datrie", "monocypher", "qdldl", "bch")
)
# The smaller programs, in which a label costs least.
PROGRAM_NAMES = {
    "x86_64": ("munk2d", "clipper", "libyaml", "tinyxml2", "crfsuite", "charls", *_EMBEDDED_NAMES),
    "aarch64": ("clipper", "tinyxml2", "munk2d", *_EMBEDDED_NAMES[:7]),
    "thumb": (*_EMBEDDED_NAMES, "embedded/tinyxml2", "embedded/munk2d", "embedded/microfrontend"),
}
_LINK_SITE_WEIGHTS = {"parameter": 3, "convention": 3, "late-sinking": 3, "frame-pointer": 3, "all calls": 2}
_THUMB_LIBRARY_BYTES, _MIN_BUDGET_BYTES = 24_000, 18_000
# The other kinds gain little, and keep the classifiers of the per-file model.
KINDS = ("inline", "merge", "outline", "passes", "regalloc", "pin")
# Most rows are of single files, where a function costs an unwind entry and nothing is inlined yet. These thresholds
# were chosen by linking training and validation programs.
_THRESHOLDS = {"x86_64": {"inline": 0.8, "outline": 0.25}}
_LIMITS = {"thumb": {"max_slowdown_ratio": 0.1}}  # Chosen on the validation programs.


def get_link_group(site) -> str:
    """Set apart the sites that the per-file rows lack, or that need a function with local linkage."""
    return site.name if site.name in _LINK_SITE_WEIGHTS else get_site_group(site)


def label_functions(explorer) -> None:
    label_groups(explorer, _LINK_SITE_WEIGHTS | {"passes": 5}, get_link_group)


def label_program_wide(explorer) -> None:
    explorer.label([flip for flip in explorer.flips() if not flip.site.function])  # Each has only one label.
    label_groups(explorer, {"sharing": 1})


class Round(NamedTuple):
    strategy: Strategy
    seconds_per_kilobyte: float
    """The budget for a program, by the size of its code."""
    link_flags: tuple[str, ...] = ()


ROUNDS = (
    # The machine outliner makes functions interdependent, so that each label would need a full compile.
    Round(label_functions, 0.8, ("-Wl,-mllvm,-enable-machine-outliner=never",)),
    Round(label_program_wide, 0.7),
)


def label_program(program: Program, round_index: int, model: hx.Model) -> pd.DataFrame:
    """Label flips against `model`. It shares no code here, which would make functions interdependent."""
    project, build, (strategy, seconds_per_kilobyte, link_flags) = program.project, program.build(), ROUNDS[round_index]
    classifiers = {kind: classifier for kind, classifier in model.classifiers.items() if kind not in SHARING_KINDS}
    code_bytes = Elf(build.executable.read_bytes()).size.code - _THUMB_LIBRARY_BYTES * (program.target == "thumb")
    pairs = zip(project.sources, build.objects, strict=True)
    run = hx.search(
        replace(project, sources=tuple(replace(source, path=str(path)) for source, path in pairs)),
        RUNS / "labels" / f"{program.target}-lto-{round_index + 1}" / project.name,
        budget=seconds_per_kilobyte * max(code_bytes, _MIN_BUDGET_BYTES) / 1000,
        strategy=strategy,
        start=hx.Model(model.target, model.level, classifiers),
        link=shlex.join([*program.format_link(["{objects}"], "{exe}"), *link_flags]),
        jobs=1,
    )
    table = run.branch_points.drop(columns=list(describe_speed_features()), errors="ignore")
    return table[table["kind"].isin(KINDS)]


def load_base_model(target: str) -> hx.Model:
    """Return the per-file model, extended to compact the code and to pin every parameter that the estimate chooses."""
    model, constants = hx.shipped_model(target), dict.fromkeys(("pin", "compact"), Classifier(constant=True))
    return hx.Model(target, model.level, model.classifiers | constants, model.provenance)


def collect_branch_points(target: str) -> pd.DataFrame:
    """Label each round against a model of the labels so far."""
    tables: list[pd.DataFrame] = []
    for round_index in range(len(ROUNDS)):
        model = train_link_model(target, tables) if tables else load_base_model(target)
        tables += [label_program(p, round_index, model) for p in iterate_programs(target, *PROGRAM_NAMES[target])]
    return pd.concat(tables, ignore_index=True)


def train_link_model(target: str, tables: Sequence[pd.DataFrame]) -> hx.Model:
    """Train on the per-file rows and the link-time `tables` together, which beats the link-time rows alone."""
    # Weights are per project, so with names of their own the few link-time rows are not outweighed.
    linked = (table.assign(project=table["project"].astype(str) + "-lto") for table in tables)
    linked_table, per_file = pd.concat(linked), hx.load_dataset(target).frame
    if get_file_wide_mask(linked_table).any():  # Back-end options act differently on code that was optimised twice.
        per_file = per_file[~get_file_wide_mask(per_file)]
    if target == "thumb":  # These rows are of position-independent code, and force inlining that costs firmware bytes.
        per_file = per_file[per_file["kind"] != "inline"]
    table = pd.concat([per_file, linked_table], ignore_index=True)
    base, trained = hx.shipped_model(target), hx.train(table[table["kind"].isin(KINDS)])
    reports = base.provenance["validation"] | trained.provenance["validation"]
    # Its rewrites take only the changes that save bytes.
    classifiers = (
        base.classifiers | trained.classifiers | ({} if target == "thumb" else {"compact": Classifier(constant=True)})
    )
    classifiers |= {
        kind: classifiers[kind]._replace(threshold=value) for kind, value in _THRESHOLDS.get(target, {}).items()
    }
    return hx.Model(
        base.target, base.level, classifiers, trained.provenance | {"validation": reports} | _LIMITS.get(target, {})
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGET_FLAGS, default="x86_64")
    parser.add_argument("--stored", action="store_true", help="skip the labelling, and use the shipped datasets")
    options = parser.parse_args()
    dataset_path = DATASET_DIRECTORY / f"{options.target}-lto.parquet"
    if not options.stored:
        collect_branch_points(options.target).to_parquet(dataset_path, compression="zstd", index=False)
    model = train_link_model(options.target, [pd.read_parquet(dataset_path)])
    model.save(get_shipped_path(options.target, lto=True))
    print(hx.validation(model).to_string())
