"""Exports of hand-built models (rounding, degenerate trees, special characters), and the handling of output paths."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from scipy.special import expit, logit

import heuristics as hx
from exported import STRICT_FLAGS, SUFFIXES, run_export
from harness import run_heuristics
from heuristics.model.classifier import Classifier
from heuristics.model.exports.export import FORMATS
from heuristics.model.predictor import Predictor, TreeEnsemble

STUMP = {"roots": [0], "feature": [1], "threshold": [3], "missing_left": [1], "left": [1], "right": [2]}
INLINE = Classifier(
    ("calls", "size"),
    Predictor(2, trees=TreeEnsemble.from_columns(STUMP | {"leaves": [1, 0]})),
    gain_predictor=Predictor(2, 10.0, (0.0, -2.0), replace_nan_with_zero=True),
)
SPECIAL_NAMES = (
    "a b",
    "a_b",
    "A_B",
    "a_b_2",
    "",
    'q"\\',
    "*/ x /*",
    "\n#error\r",
    "??/",
    "größe",
    "width",
    "9",
    "int",
    "%s{0}",
)


def create_model(**classifiers):
    return hx.Model("x86_64", "-Oz", classifiers)


def export_and_run(model, format, tables, *flags):
    return run_export(format, hx.export(model, format, f"model{SUFFIXES[format]}")[0], tables, *flags)


def test_every_format_is_tested_and_listed_in_the_help():
    assert SUFFIXES.keys() == FORMATS.keys()
    assert "|".join(FORMATS) in run_heuristics("export", "--help").stdout


@pytest.mark.parametrize("format", SUFFIXES)
def test_probability_threshold_is_bit_exact_without_exp(format):
    thresholds = {f"k{index}": value for index, value in enumerate([0.5, 0.3, 0.9, 1e-9, 1, 1.5, -0.1])}
    predictor = Predictor(1, weights=(1.0,), logistic=True)
    model = create_model(**{kind: Classifier(("x",), predictor, value) for kind, value in thresholds.items()})
    boundary_sums = [
        logit(value) + np.arange(-40, 40) * np.spacing(logit(value) or 0.1) for value in (0.5, 0.3, 0.9, 1e-9)
    ]
    sums = np.concatenate([*boundary_sums, [-1e4, 1e4]])
    results = export_and_run(model, format, dict.fromkeys(thresholds, pd.DataFrame({"x": sums})))
    for kind, value in thresholds.items():
        assert results[kind].answers.tolist() == (expit(sums) > value).tolist()


def test_c_rounds_each_step_even_where_the_compiler_may_fuse_them():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    gain = Predictor(2, 0.1, (0.3, 0.7), scaling=(("mul", (1.1, 1.3)), ("add", (0.7, 0.9))))
    model = create_model(k=Classifier(("a", "b"), constant=True, gain_predictor=gain))
    tables = {"k": pd.DataFrame(rows, columns=["a", "b"])}
    gains = export_and_run(model, "c", tables, "-march=native", "-ffp-contract=fast")["k"].gains
    assert gains.tolist() == (0.1 + 0.3 * (rows[:, 0] * 1.1 + 0.7) + 0.7 * (rows[:, 1] * 1.3 + 0.9)).tolist()
    process = subprocess.run(["clang", "-ffast-math", "-fsyntax-only", "model.c"], capture_output=True, text=True)
    assert process.returncode and "-fno-fast-math" in process.stderr


@pytest.mark.parametrize("format", SUFFIXES)
def test_constants_and_trees_without_a_split(format):
    leaf = Predictor(2, 1.0, trees=TreeEnsemble.from_columns({"roots": [0], "leaves": [2]}), replace_nan_with_zero=True)
    mixed = Predictor(2, 1.0, (1.0, 0.0), TreeEnsemble.from_columns(STUMP | {"roots": [3, 0], "leaves": [10, 20, 300]}))
    model = create_model(
        yes=Classifier(constant=True),
        no=Classifier(constant=False, gain_predictor=Predictor(0, -4.0)),
        featureless=Classifier((), Predictor(0, trees=leaf.trees)),
        leaf=INLINE._replace(predictor=leaf, gain_predictor=leaf),
        mixed=INLINE._replace(predictor=mixed, threshold=315, gain_predictor=mixed),
    )
    table = pd.DataFrame({"calls": [1, 2], "size": [3, 4]})
    results = export_and_run(model, format, dict.fromkeys(model.classifiers, table))
    assert {kind: [None if array is None else array.tolist() for array in pair] for kind, pair in results.items()} == {
        "yes": [[True, True], None],
        "no": [[False, False], [-4, -4]],
        "featureless": [[True, True], None],
        "leaf": [[True, True], [3, 3]],
        "mixed": [[False, True], [312, 323]],
    }


@pytest.mark.parametrize("format", SUFFIXES)
def test_special_names_are_escaped_and_stay_distinct(format):
    width = len(SPECIAL_NAMES)
    gains = [Predictor(width, 100.0 * kind, tuple(map(float, range(width)))) for kind in range(width)]
    classifiers = [Classifier(SPECIAL_NAMES, constant=True, gain_predictor=gain) for gain in gains]
    model = hx.Model("*/\n??/", '"\\', dict(zip(SPECIAL_NAMES, classifiers, strict=True)))
    results = export_and_run(
        model, format, dict.fromkeys(SPECIAL_NAMES, pd.DataFrame(np.eye(width), columns=SPECIAL_NAMES))
    )
    assert [results[kind].gains.tolist() for kind in SPECIAL_NAMES] == [
        [100 * k + f for f in range(width)] for k in range(width)
    ]
    if format != "onnx":
        assert re.fullmatch("[ -~\n]+", Path(f"model{SUFFIXES[format]}").read_text())


def test_c_and_cxx_call_two_models_by_named_indexes():
    hx.export(create_model(inline=INLINE._replace(features=("Size", "size"))), "c", "first.c")
    hx.export(create_model(inline=Classifier(constant=False)), "c", "2 nd.cpp")
    Path("main.cpp").write_text(
        '#include "first.h"\n#include "first.h"\n#include "2 nd.h"\n'
        "int main() { double row[FIRST_INLINE_WIDTH] = {}; row[FIRST_INLINE_SIZE] = 2; row[FIRST_INLINE_SIZE_2] = 9;\n"
        "return 10 * first_inline_answer(row) + int(first_inline_gain(row)) + model_2_nd_inline_answer(row); }\n"
    )
    subprocess.run(["clang", *STRICT_FLAGS, "first.c", "2 nd.cpp", "main.cpp", "-o", "main"], check=True)
    assert subprocess.run(["./main"]).returncode == 16


def test_onnx_score_matches_the_threshold_in_its_metadata():
    classifier = Classifier(("x",), Predictor(1, weights=(2.0,), logistic=True), 0.7)
    graph = onnx.load(hx.export(create_model(inline=classifier), "onnx", "model.onnx")[0])
    metadata = json.loads(graph.metadata_props[0].value)["kinds"]["inline"]
    assert (metadata["features"], metadata["threshold"]) == (["x"], 0.7)
    (scores,) = ReferenceEvaluator(graph).run(["inline_score"], {"inline_rows": np.array([[0.0], [1.0]])})
    assert scores == pytest.approx(expit([0, 2]))


def test_single_tree_is_exported_as_pruned_rules():
    boundary = float(np.nextafter(3.5 + 2**-23, 4))  # The first double that single precision distinguishes from 3.5.
    trees = {
        "roots": [0],
        "feature": [1, 0],
        "threshold": [math.nextafter(boundary, 0), math.inf],
        "missing_left": [1, 0],
    }
    trees |= {"left": [2, 3], "right": [1, 4], "leaves": [0.9, 0.1, 0.2]}
    classifier = Classifier(INLINE.features, Predictor(2, trees=TreeEnsemble.from_columns(trees)))
    assert (
        hx.export(create_model(inline=classifier), "rules", "rules.txt")[0]
        .read_text()
        .endswith(
            "kind inline:\n  answer:\n    compare in single precision\n"
            "    if size <= 3.5 or missing:\n      yes\n    else:\n      no\n"
        )
    )


@pytest.mark.parametrize(
    ("format", "out", "message"),
    [
        ("pickle", "out", "choose from onnx, llvm, c, rules"),
        ("rules", "model.json", "is a model"),
        ("onnx", "link", "is a model"),
        ("c", "copy.c", "is a model"),
        ("c", "user.c", "not generated by an export"),
        ("c", "new.h", "name the source"),
        ("c", 'a"\n.c', "cannot include"),
        ("llvm", "", "not a regular file"),
        ("llvm", "pipe", "not a regular file"),
        ("c", "absent/out.c", "No such file"),
    ],
)
def test_invalid_output_gives_a_one_line_error_and_changes_no_file(format, out, message):
    for name in ("model.json", "copy.h"):
        create_model(inline=INLINE).save(name)
    Path("link").symlink_to("model.json")
    Path("user.h").write_text("int user;")
    os.mkfifo("pipe")
    before = {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(hx.HeuristicsError, match=rf"\A.*{message}.*\Z"):
        hx.export("model.json", format, out)
    assert {path: path.is_file() and path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "must be a Model"),
        ("absent.json", "No such file"),
        (create_model(), "no classifiers"),
        (create_model(k=INLINE._replace(features=("a", "a"))), "twice"),
        (create_model(k=INLINE._replace(features=("a",))), "'width' is 2, expected 1"),
        (create_model(k=INLINE._replace(gain_predictor=Predictor(2, logistic=True))), "probability"),
        (
            create_model(
                k=INLINE._replace(predictor=Predictor(2, trees=TreeEnsemble.from_columns(STUMP | {"leaves": [1]})))
            ),
            "node index outside",
        ),
        (
            create_model(
                k=INLINE._replace(
                    predictor=Predictor(2, trees=TreeEnsemble.from_columns(STUMP | {"right": [1], "leaves": [1]}))
                )
            ),
            "share",
        ),
    ],
)
def test_invalid_model_is_rejected(model, message):
    with pytest.raises(hx.HeuristicsError, match=message):
        hx.export(model, "c", "out.c")


def test_command_replaces_generated_files_and_imports_no_other_format():
    create_model(inline=INLINE).save("model.json")
    hx.export(create_model(licm=INLINE), "c", "out.c")
    command = [sys.executable, "-Ximporttime", "-m", "heuristics", "export", "model.json", "--format=c", "--out=out.c"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == "Wrote out.c and out.h\n"
    assert "out_inline_answer" in Path("out.h").read_text()
    assert "typer" in process.stderr and not re.search("onnx|llvmlite|sklearn", process.stderr)
