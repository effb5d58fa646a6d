"""The model file, and the native code that is compiled from it."""

import codecs
import copy
import json
import math
import pickle
import subprocess
import sys
from array import array

import cloudpickle
import pytest

from heuristics.errors import HeuristicsError
from heuristics.model.classifier import Classifier
from heuristics.model.inputs import PredictorInput
from heuristics.model.layers import Layer
from heuristics.model.model import Model
from heuristics.model.native_library import load_native_functions
from heuristics.model.predictor import Predictor, TreeEnsemble

# 1 if size is at most 3 or is missing, else 0.
STUMP = {
    "roots": [0],
    "feature": [1],
    "threshold": [3],
    "missing_left": [1],
    "left": [1],
    "right": [2],
    "leaves": [1, 0],
}
GAIN = Predictor(2, bias=10, weights=(0, -1), scaling=(("div", (1, 0.5)),), replace_nan_with_zero=True)


def create_model(**changes):
    inline = Classifier(
        ("calls", "size"), Predictor(2, trees=TreeEnsemble.from_columns(STUMP | changes)), gain_predictor=GAIN
    )
    constants = {"licm": Classifier(constant=True), "merge": Classifier(constant=False)}
    return Model("x86_64", "-Oz", {"inline": inline, **constants}, {"seed": 0})


@pytest.fixture(autouse=True)
def library_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "llvm-heuristics" / "models"


@pytest.fixture
def model_path(tmp_path):
    create_model().save(tmp_path / "model.json")
    return tmp_path / "model.json"


def start_prediction_process(model_path, before="", after=""):
    answer = "assert Model.load(sys.argv[1]).predict_gain('inline', {'size': 2}) == 6"
    script = f"import sys\n{before}\nfrom heuristics.model.model import Model\n{answer}\n{after}"
    return subprocess.Popen([sys.executable, "-c", script, model_path], stderr=subprocess.PIPE)


def succeeds_without_stderr(process):
    return (process.communicate()[1].decode(), process.returncode) == ("", 0)


def test_loaded_model_predicts(model_path):
    model_path.write_bytes(codecs.BOM_UTF8 + model_path.read_bytes())
    model = Model.load(model_path)
    assert [model.answer("inline", row) for row in ({"size": 3}, {"size": 4}, {"other": 4})] == [True, False, True]
    assert [model.predict_gain("inline", row) for row in ({"size": 2}, {})] == [6, 10]
    for kind, expected in {"licm": True, "merge": False, "unknown": False}.items():
        assert model.is_enabled_for(kind) == model.answer(kind, {}) == model.score(kind, {}) == expected
        assert model.predict_gain(kind, {}) == 0


def test_different_models_have_different_keys_and_code():
    first, second = create_model(), create_model(threshold=[5])
    assert first.key == create_model().key != second.key
    assert not first.answer("inline", {"size": 4}) and second.answer("inline", {"size": 4})


def test_model_is_picklable_after_loading_native_code():
    model = create_model()
    assert model.answer("inline", {}) and pickle.loads(cloudpickle.dumps(model)).answer("inline", {})


def test_a_cached_model_needs_no_heavy_import_and_no_clang(model_path, library_directory, monkeypatch):
    assert all(map(succeeds_without_stderr, [start_prediction_process(model_path) for _ in range(3)]))
    assert len(list(library_directory.iterdir())) == 1
    monkeypatch.setenv("HEURISTICS_CLANG", "no-such-clang")
    modules = {"numpy", "pandas", "sklearn", "llvmlite", "dataclasses"}
    modules |= {"heuristics.model.inputs", "heuristics.model.layers"}
    import_check = f"assert not {modules} & set(sys.modules)"
    assert succeeds_without_stderr(start_prediction_process(model_path, after=import_check))


def test_code_generation_works_with_libllvm_loaded(model_path):
    load = "import ctypes, heuristics.llvm.toolchain as toolchain\n"
    load += "ctypes.CDLL(toolchain.find_toolchain().libllvm_path, ctypes.RTLD_GLOBAL)"
    assert succeeds_without_stderr(start_prediction_process(model_path, before=load))


@pytest.mark.parametrize(
    "corruption",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(len(data) - 900)],
    ids=["empty", "truncated", "zeroed"],
)
def test_corrupt_library_is_rebuilt(model_path, library_directory, corruption):
    assert succeeds_without_stderr(start_prediction_process(model_path))
    (library,) = library_directory.iterdir()
    expected = library.read_bytes()
    library.write_bytes(corruption(expected))
    assert succeeds_without_stderr(start_prediction_process(model_path))
    assert library.read_bytes() == expected


def test_missing_linker_falls_back_to_python_with_a_warning(monkeypatch, capsys):
    monkeypatch.setenv("HEURISTICS_CLANG", "no-such-clang")
    assert create_model().predict_gain("inline", {"size": 2}) == 6
    assert "no-such-clang" in capsys.readouterr().err


def test_invalid_trees_are_not_compiled():
    with pytest.raises(HeuristicsError):
        load_native_functions([Predictor(2, trees=TreeEnsemble.from_columns(STUMP | {"left": [0]}))])


@pytest.mark.parametrize(
    "corruption",
    [
        {"left": [0]},
        {"right": [3]},
        {"roots": [2**32 - 1]},
        {"feature": [2]},
        {"missing_left": []},
        {"leaves": [1]},
        {"leaves": [1, math.inf]},
        {"threshold": [math.nan]},
    ],
)
def test_corrupt_trees_are_rejected(corruption, model_path):
    create_model(**corruption).save(model_path)
    with pytest.raises(HeuristicsError, match="tree"):
        Model.load(model_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (pickle.dumps({}), "not valid JSON"),
        (b"[]", "'format' is missing"),
        (b'{"format": 3}', "upgrade"),
    ],
    ids=["empty", "nested", "pickle", "list", "newer"],
)
def test_non_model_file_is_rejected(content, message, model_path):
    model_path.write_bytes(content)
    with pytest.raises(HeuristicsError, match=message):
        Model.load(model_path)


def test_nonexistent_path_is_named_in_the_error(tmp_path):
    for action in (Model.load, create_model().save):
        with pytest.raises(HeuristicsError, match=r"absent/model\.json: No such file"):
            action(tmp_path / "absent" / "model.json")


def generate_mutations(value):
    """Yield copies of the JSON `value` in which one nested value is replaced."""
    yield from (None, True, -1, 0, 10**400, math.nan, "", "AA==", "é\n", [], [[]], {})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for replacement in generate_mutations(value[key]):
                changed = copy.copy(value)
                changed[key] = replacement
                yield changed


def test_mutated_field_is_rejected_in_one_line_or_gives_finite_scores(model_path):
    layer = Layer(array("d", [1, 2, 3, 4]), array("d", [5, 6]), "tanh")
    network = GAIN._replace(
        inputs=(PredictorInput(1, fill_value=2.0), PredictorInput(0, is_indicator=True)), layers=(layer,)
    )
    classifiers = create_model().classifiers | {"unroll": Classifier(("calls", "size"), network)}
    Model("x86_64", "-Oz", classifiers, {"seed": 0}).save(model_path)
    for record in generate_mutations(json.loads(model_path.read_bytes())):
        model_path.write_text(json.dumps(record))
        try:
            model = Model.load(model_path)
        except HeuristicsError as error:
            assert "\n" not in str(error)
            continue
        for classifier in model.classifiers.values():
            for predictor in filter(None, (classifier.predictor, classifier.gain_predictor)):
                assert math.isfinite(predictor.predict_row(classifier.build_row({"size": 4})))
