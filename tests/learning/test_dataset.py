"""`load_dataset` reads every source, and has one row per question. `Model.predict` answers its tables."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import heuristics as hx
from harness import assert_error_line, get_output, run_heuristics, write_file
from heuristics.learning.dataset import DATASET_DIRECTORY
from heuristics.model.classifier import Classifier

pytestmark = pytest.mark.slow

QUESTION_KEY = ["project", "module", "site", "option", "against"]
WHEEL_SAMPLE = """\
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.tree import DecisionTreeClassifier

import heuristics as hx

dataset = hx.load_dataset("x86_64", kind="inline")
classifier = hx.GainClassifier(DecisionTreeClassifier())
search = GridSearchCV(classifier, {"estimator__max_depth": [3, 6]}, cv=GroupKFold(3))
search.fit(dataset.data, dataset.target, groups=dataset.groups)
print(hx.__file__, search.best_score_, hx.shipped_model("x86_64").target, sep="\\n")
"""


@pytest.fixture(scope="module")
def regalloc():
    return hx.load_dataset("x86_64", kind="regalloc")


@pytest.fixture(scope="module")
def licm():
    return hx.load_dataset("thumb", kind="licm")


def test_file_wide_question_is_the_sum_of_its_functions(regalloc):
    questions = regalloc.frame.groupby(QUESTION_KEY, sort=False)
    assert len(regalloc.frame) == 29_188
    assert regalloc.target.clip(lower=0).sum() == 6342
    np.testing.assert_allclose(regalloc.target, questions["gain"].sum(), atol=1e-6)
    assert list(regalloc.data["function_calls"]) == list(questions["function_calls"].sum())
    assert list(regalloc.groups) == list(regalloc.frame.loc[regalloc.data.index, "project"])
    assert set(regalloc.data.filter(regex="^option_|is_file_wide").sum(axis="columns")) == {2}


def test_repeated_measurement_of_a_file_is_a_separate_question(regalloc):
    dataset = hx.load_dataset([regalloc, regalloc.frame.assign(gain=lambda frame: frame.gain + 1)])
    assert len(dataset.target) == 2 * len(regalloc.target)
    assert list(dataset.target[: len(regalloc.target)]) == list(regalloc.target)


def test_failed_and_duplicate_rows_are_only_in_the_frame(licm):
    dataset = hx.load_dataset(pd.concat([licm.frame, licm.frame, licm.frame.assign(gain=np.nan)]))
    assert len(dataset.frame) == 3 * len(licm.frame)
    pd.testing.assert_frame_equal(dataset.data, licm.data)
    assert dataset.data.notna().any().all()


def test_all_sources_give_the_same_dataset(completed_run):
    completed_run.branch_points.to_parquet("points.parquet")
    expected = completed_run.branch_points.query("kind == 'inline'")["gain"]
    for source in (
        completed_run,
        completed_run.directory,
        completed_run.branch_points,
        "points.parquet",
        [Path("points.parquet")],
    ):
        assert list(hx.load_dataset(source, kind="inline").target) == list(expected) != []


def test_only_a_run_directory_shadows_a_shipped_name(completed_run, licm):
    Path("thumb").mkdir()
    assert hx.load_dataset("thumb", kind="licm").target.equals(licm.target)
    Path("aarch64").symlink_to(completed_run.directory)
    assert hx.load_dataset("aarch64").frame.equals(completed_run.branch_points)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("riscv", None, r"shipped dataset \(aarch64, .*thumb, .*x86_64"),
        ("thumb", "inlining", "kind='inlining': choose from inline, licm"),
        ("text.parquet", None, "cannot read text.parquet as a Parquet file"),
        ("other.parquet", "licm", "lack the columns project"),
        (3, None, "not int"),
    ],
)
def test_invalid_source_is_rejected(source, kind, message):
    write_file("text.parquet", "text")
    pd.DataFrame({"gain": [1.0]}).to_parquet("other.parquet")
    with pytest.raises(hx.HeuristicsError, match=message):
        hx.load_dataset(source, kind=kind)


def test_train_command_takes_a_parquet_file(licm):
    licm.frame.to_parquet("licm.parquet")
    assert run_heuristics("train", "licm.parquet", "--out", "model.json").returncode == 0
    assert hx.Model.load("model.json").key == hx.train(licm).key
    line = assert_error_line(run_heuristics("train", "aarch64", "licm.parquet", "--out", "model.json"))
    assert "mix the targets aarch64 and thumb" in line


def test_table_prediction_matches_single_answers():
    model, frame = hx.shipped_model("x86_64"), hx.load_dataset("thumb").frame.query("is_file_wide != 1")[::20]
    expected = [model.answer(row["kind"], row) for row in frame.to_dict("records")]
    is_known = frame.filter(like="option_").dropna(axis="columns", how="all").isna().all(axis="columns")
    answers = model.predict(frame)
    assert answers.index.equals(frame.index) and 0 < answers.sum() < len(frame)
    assert list(answers[is_known]) == list(np.array(expected)[is_known])


def test_features_are_predicted_by_name_with_an_unsaved_estimator():
    dataset = hx.load_dataset("thumb", kind="merge")
    frame = dataset.frame.assign(gain=np.where(dataset.data.iloc[:, 0] > dataset.data.iloc[:, 0].median(), 9.0, -9.0))
    model = hx.train(frame[[*frame.columns[:16], dataset.data.columns[0]]], KNeighborsClassifier(1))
    assert model.predict(dataset.data.iloc[:, ::-1]).tolist() == (frame.gain > 0).tolist()


def test_file_wide_question_is_predicted_from_its_functions():
    model, dataset = hx.shipped_model("x86_64"), hx.load_dataset("x86_64", kind="passes")
    frame = dataset.frame.query("is_file_wide == 1 and project == 'lua'")
    answers = model.predict(frame)
    assert 0 < answers.sum() < len(frame)
    for _, rows in frame.groupby(QUESTION_KEY):
        assert set(answers[rows.index]) == {model.predict_file_gain("passes", {}, rows.to_dict("records")) > 0}
    with pytest.raises(hx.HeuristicsError, match=r"dataset\.frame"):
        model.predict(dataset.data, "passes")


def test_option_that_training_lacked_is_predicted_no():
    model = hx.Model("x86_64", "-Oz", {"passes": Classifier(("option_a",), constant=True)})
    assert list(model.predict(pd.DataFrame({"option_a": [1, None], "option_b": [None, 1]}))) == [True, False]


@pytest.mark.parametrize(
    ("table", "kind", "message"),
    [
        (pd.DataFrame({"x": [1]}), None, "pass kind"),
        (pd.DataFrame({"x": [1]}), "inlining", "no classifier for kind='inlining'"),
        (pd.DataFrame({"x": [1]}), "inline", "none of the features"),
        (pd.DataFrame({"kind": ["licm"]}), "inline", "other kinds"),
        (np.zeros((1, 1)), "inline", "must be a DataFrame"),
    ],
)
def test_invalid_table_is_rejected(table, kind, message):
    with pytest.raises(hx.HeuristicsError, match=message):
        hx.shipped_model("thumb").predict(table, kind)


def test_wheel_contains_the_datasets_and_runs_a_grid_search(tmp_path, monkeypatch):
    get_output(sys.executable, "-m", "pip", "wheel", "--no-deps", Path(__file__).parents[2])
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        tables = {Path(name).stem: archive.read(name) for name in archive.namelist() if name.endswith(".parquet")}
    assert tables == {path.stem: path.read_bytes() for path in DATASET_DIRECTORY.glob("*.parquet")}
    get_output(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", "site", wheel)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    package, score, target = get_output(sys.executable, write_file("sample.py", WHEEL_SAMPLE)).splitlines()
    assert Path(package).is_relative_to(tmp_path / "site")
    assert 0 < float(score) < 1 and target == "x86_64"
