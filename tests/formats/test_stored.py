"""Files of each stored format. They must open in every later version, so they are never regenerated."""

from pathlib import Path

import pytest

import heuristics as hx

FIXTURE_DIRECTORY = Path(__file__).with_name("1")


def test_stored_run_loads_completely_and_reruns():
    run = hx.Run(FIXTURE_DIRECTORY / "run")
    assert (len(run.branch_points), run.branch_points["gain"].sum()) == (259, pytest.approx(-648))
    assert run.results["total_after"].item() == 996
    assert run.rerun(1)["matches"].tolist() == [True] * 5


def test_stored_model_predictions_are_unchanged():
    model = hx.Model.load(FIXTURE_DIRECTORY / "model.json")
    assert model.answer("inline", {"growth": -12, "is_force": 1})
    assert not model.answer("inline", {"growth": 80, "is_force": 1})
    assert model.predict_gain("inline", {"growth": 80, "is_force": 1}) == pytest.approx(-281.8, abs=0.01)


def test_stored_format_2_model_gives_the_scores_of_its_scikit_learn_pipeline():
    model = hx.Model.load(FIXTURE_DIRECTORY.with_name("2") / "model.json")
    scores = [model.score("inline", features) for features in ({"growth": -12}, {"growth": 80}, {"is_force": 1})]
    assert scores == pytest.approx([0.39063358933360187, -2.6501027631884724, 0.9921556905474744], abs=1e-12)
