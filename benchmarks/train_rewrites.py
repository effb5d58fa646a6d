"""Label kinds whose sites are too rare for the files that train.py samples, and add them to the shipped models."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
from common import RUNS, TARGETS, find_buildable_projects
from train import HOSTED_TRIPLES, parse_name

import heuristics as hx
from heuristics.inputs.loader import read_inputs
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.model.shipped import get_shipped_path

# By kind, the files of the train split that have its sites and compile quickly.
SOURCE_PATTERNS = {
    "narrow": r"(/(lbaselib|lobject|llex|loslib|lz4|nut80|nut00b|moon98|plan94|houdini_href_e|cmark_ctype|utf8|tinyxml2"
    r"|m3_parse|double-to-string|string-to-double|bignum)\.(c|cc|cpp))$",
    "roll": r"/(cr|loslib|ldump|ldo|crf1d_model|crf1d_context|crfsuite|lookup3|xxhash|jpeg_stream_writer|encoder_dict"
    r"|metablock|huffman|state)\.(c|cpp)$",
    "rotate": r"/(ltablib|ltable|lfunc|ldump|lstring|crf1d_context|crf1d_model|crf1d_feature|train_arow|vecmath|rxr"
    r"|rxpv|moon98|plan94|s06|ltpecl|eect00|c2tcio|entropy_encode|huffman|bit_cost|block_splitter|bignum|fixed-dtoa"
    r"|cpPolyShape|cpHashSet|cpMarch|cpPolyline|m3_code|m3_module|houdini_html_u|footnotes|buffer|dumper"
    r"|edit_distance)\.(c|cc|cpp)$",
}
BUDGET_SECONDS = 5  # For each project.


def label_kind(name: str, kind: str) -> pd.DataFrame:
    tables, (target, level) = [], parse_name(name)
    # The machine outliner makes functions interdependent, so that each label would need a full compile.
    flags = ("-mno-outline",) if kind == "rotate" and target != "x86_64" else ()
    flags += (f"--target={HOSTED_TRIPLES[target]}",) if flags and target in HOSTED_TRIPLES else ()
    for project in read_inputs("train", (*TARGETS[target], level, *flags)):
        sources = tuple(source for source in project.sources if re.search(SOURCE_PATTERNS[kind], source.path))
        for buildable, _ in find_buildable_projects([replace(project, sources=sources)], ()) if sources else ():
            directory = RUNS / "labels" / f"{name}-{kind}" / project.name
            run = hx.search(buildable, directory, decisions=kind, strategy="each", budget=BUDGET_SECONDS, jobs=1)
            tables.append(run.branch_points)
    return pd.concat(tables, ignore_index=True)


def add_kind(name: str, kind: str, rows: pd.DataFrame) -> None:
    """Replace the rows and the classifier of `kind` in the shipped dataset and model `name`."""
    dataset_path, model_path = DATASET_DIRECTORY / f"{name}.parquet", get_shipped_path(*parse_name(name))
    table = pd.read_parquet(dataset_path)
    pd.concat([table[table["kind"] != kind], rows], ignore_index=True).to_parquet(dataset_path, compression="zstd")
    base, trained = hx.Model.load(model_path), hx.train(rows)
    reports = base.provenance["validation"] | trained.provenance["validation"]
    provenance = base.provenance | {"validation": reports, "rows": sum(report["rows"] for report in reports.values())}
    hx.Model(base.target, base.level, base.classifiers | trained.classifiers, provenance).save(Path(model_path))
    print(name, hx.validation(trained).to_string(), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SOURCE_PATTERNS)
    parser.add_argument("names", nargs="+", metavar="MODEL")
    options = parser.parse_args()
    for name in options.names:
        add_kind(name, options.kind, label_kind(name, options.kind))
