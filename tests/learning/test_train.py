"""The public functions `train`, `refine` and `validation`."""

import pytest

import heuristics as hx
from harness import write_program


def test_run_directory_and_table_train_the_same_model(completed_run):
    models = [hx.train(source) for source in (completed_run, completed_run.directory, [completed_run.branch_points])]
    assert len({model.key for model in models}) == 1
    assert set(hx.validation(models[0]).index) == set(completed_run.branch_points.kind)


def test_refine_labels_the_model_trajectory(completed_run):
    points = completed_run.branch_points
    mislabelled = points[points.kind == "unroll"].assign(gain=1000.0)
    model = hx.refine(mislabelled, write_program(), out="rounds", jobs=1)
    labelled = hx.Run("rounds/round-1").branch_points
    assert set(labelled.kind) == {"unroll"} and labelled.against.max() > 0
    assert model.provenance["rows"] == len(mislabelled.drop_duplicates()) + len(labelled)


def test_empty_training_data_is_rejected():
    with pytest.raises(hx.HeuristicsError, match="no measured branch points"):
        hx.train([])
