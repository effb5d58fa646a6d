"""Each benchmark imports, and each one that is a script parses its command line. Stored figures resume."""

import importlib
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from harness import get_output

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
LIBRARY_MODULES = (
    "common",
    "every_candidate",
    "link_measurements",
    "linked_programs",
    "measurements",
    "peers",
    "stock_features",
    "timed_programs",
)
SCRIPTS = sorted(path.stem for path in BENCHMARKS.glob("*.py") if path.stem not in LIBRARY_MODULES)


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_prints_help(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [f"{name}.py", "--help"])
    monkeypatch.setattr(sys, "path", [str(BENCHMARKS), *sys.path])
    with pytest.raises(SystemExit) as exit_info:
        runpy.run_path(str(BENCHMARKS / f"{name}.py"), run_name="__main__")
    assert exit_info.value.code == 0
    assert "--help" in capsys.readouterr().out


def test_library_modules_import_without_opentuner():
    """Use a child process, because `every_candidate` modifies the decision registry."""
    script = f"import sys, {', '.join(LIBRARY_MODULES)}; print('opentuner' in sys.modules)"
    assert get_output(sys.executable, "-c", script, cwd=BENCHMARKS) == "False\n"


@pytest.fixture
def create_measurement(tmp_path, monkeypatch):
    """Return a factory of measurements of the programs a, b and c, which store their rows under `tmp_path`."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module("measurements")
    monkeypatch.setattr(module, "RESULTS_DIRECTORY", tmp_path / "results")

    def create(compute_size, model_key="first"):
        def measure_program(name):
            return pd.DataFrame({"size": [compute_size(name)]}, [name])

        return module.Measurement("split/method", lambda: {n: n for n in "abc"}, measure_program, lambda: model_key)

    return create


def test_a_failed_measurement_keeps_the_finished_programs(create_measurement):
    with pytest.raises(KeyError):
        create_measurement({"a": 1}.__getitem__).load_or_measure()
    assert create_measurement(lambda _: 2).load_or_measure()["size"].to_dict() == {"a": 1, "b": 2, "c": 2}


def test_discarded_rows_and_rows_of_another_model_are_measured_again(create_measurement):
    create_measurement(lambda _: 1).measure_missing()
    (measurement := create_measurement(lambda _: 2)).discard_rows(["b"])
    assert measurement.load_or_measure()["size"].tolist() == [1, 2, 1]
    assert create_measurement(lambda _: 3, "second").load_or_measure()["size"].tolist() == [3, 3, 3]


def test_a_program_that_another_process_measures_is_skipped(create_measurement):
    measurement = create_measurement(lambda _: 1)
    with FileLock("runs/figures/locks/split/method/program-b"):
        measurement.measure_missing()
    assert list(measurement.read_rows().index) == ["a", "c"]
