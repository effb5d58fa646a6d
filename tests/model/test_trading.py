"""Models that trade flash against cycles: training at any weight, ranked chains, retries, and the shipped ones."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import heuristics as hx
from harness import (
    LIBRARY,
    compile_with_clang,
    get_target_flags,
    optimise_source,
    run_heuristics,
    run_launcher,
    write_file,
)
from heuristics.model.classifier import Classifier
from heuristics.model.policy import ModelPolicy
from heuristics.model.predictor import Predictor

COUNTED_LOOP = "void note(int); void f(int *p, int n) { for (int i = 0; i < n; i++) note(p[i]); *p = 0; }"


def create_branch_points():
    """Each loop has a chain of two options. Both save 1% of the cycles, for 2% and for 10% of the flash."""
    site = {"module": "x.c", "kind": "unroll", "site": "loop 1", "target": "thumb", "level": "-O2", "llvm": "22"}
    rows = [
        site | {"project": f"p{loop % 4}", "function": f"f{loop}", "chain_position": position, "size_gain": size_gain}
        for loop in range(20)
        for position, size_gain in enumerate((-10.0, -2.0))
    ]
    return pd.DataFrame(rows).assign(objective="cycles", cost_gain=1.0, gain=1.0, size_weight=0.0)


@pytest.mark.parametrize(("size_weight", "expected_gain"), [(0.05, 18), (0.2, 12), (1, 0)])
def test_one_table_trains_any_weight_and_each_chain_counts_once(size_weight, expected_gain):
    hx.train(create_branch_points(), DecisionTreeRegressor(), size_weight=size_weight).save("model.json")
    model = hx.Model.load("model.json")
    assert model.size_weight == size_weight
    assert hx.validation(model).loc["unroll", "best_possible"] == pytest.approx(expected_gain)
    assert model.predict_cost_gain("unroll", {"chain_position": 1}) == pytest.approx(1)
    dataset = hx.load_dataset(create_branch_points(), size_weight=size_weight)
    if size_weight > 0.1:
        assert dataset.target[model.predict(dataset.frame)].sum() == pytest.approx(expected_gain)


@pytest.mark.parametrize(("size_weight", "message"), [(-1, "0 or more"), (0.2, "needs branch points with cost_gain")])
def test_size_weight_is_checked(size_weight, message):
    with pytest.raises(hx.HeuristicsError, match=message):
        hx.train(create_branch_points().drop(columns="cost_gain"), size_weight=size_weight)


def create_linear_model(weights, cost_bias=0.0):
    """The score of an option is the sum of its features times `weights`."""
    predictor, cost = Predictor(len(weights), weights=tuple(weights.values())), Predictor(len(weights), bias=cost_bias)
    classifier = Classifier(tuple(weights), predictor, 0.0, cost_predictor=cost)
    return hx.Model("x86_64", "-O2", {"unroll": classifier}, {"objective": "cycles", "size_weight": 0.2})


def test_model_takes_the_best_option_of_a_chain_and_not_the_first():
    policy = ModelPolicy(create_linear_model({"copies": 1.0, "keeps_exits": 10.0}))
    assert [site.option for site in optimise_source(COUNTED_LOOP, policy, "unroll", flags=["-O2"]).yeses] == [
        "x4-exits"
    ]


@pytest.mark.parametrize(("cost_bias", "is_rolled"), [(1.0, False), (-1.0, True)])
def test_tries_drops_a_yes_only_if_that_is_predicted_to_be_no_slower(cost_bias, is_rolled):
    create_linear_model({"is_peel": 3.0}, cost_bias).save("model.json")
    stock = compile_with_clang("-O2", write_file("x.c", COUNTED_LOOP))
    command = ("cc", "--strict", "--model", "model.json", "--tries", "3", "clang", "-O2", "-c", "x.c")
    assert run_heuristics(*command).stderr == ""
    assert (len(Path("x.o").read_bytes()) <= len(stock)) == is_rolled


def test_tries_never_replaces_one_option_of_a_chain_by_another():
    create_linear_model({"copies": 1.0}, cost_bias=-1.0).save("model.json")
    flags = ("-O2", write_file("x.c", COUNTED_LOOP))
    first, best = (run_launcher(["--model", "model.json", "--tries", tries], *flags)[0] for tries in "13")
    assert first == best != compile_with_clang(*flags)


@pytest.mark.parametrize(("target", "level"), [("x86_64-linux-gnu", "-O2"), ("thumbv7m-none-eabi", "-O3")])
def test_speed_level_without_a_model_goes_to_clang_with_one_line(target, level):
    flags = (level, *get_target_flags(target), write_file("x.c", LIBRARY))
    (line,) = run_heuristics("cc", "clang", *flags, "-c").stderr.splitlines()
    assert "no model is shipped for" in line and level in line
    assert Path("x.o").read_bytes() == compile_with_clang(*flags)


def test_no_classifier_of_the_three_is_a_constant():
    model = hx.shipped_model("thumb", "-O2")
    assert (model.level, model.objective, model.size_weight) == ("-O2", "cycles", 0.2)
    assert all(model.classifiers[kind].predictor for kind in ("inline", "unroll", "licm"))


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_shipped_model_saves_flash_and_keeps_the_output(level):
    """`evaluate` raises an error if the output differs."""
    (result,) = hx.evaluate(None, "embedded/bch", objective="cycles", flags=[level], jobs=1).itertuples()
    assert result.yeses and result.flash_after < result.flash_before and result.gain > 0


@pytest.mark.slow
def test_flag_variants_agree_with_evaluate_and_are_plotted():
    table = hx.compare_flags({"clang: -Oz": ["-Oz"]}, "embedded/g722", jobs=1)
    baseline = hx.evaluate(hx.Always(), "embedded/g722", objective="cycles", flags=["-Oz"], jobs=1).iloc[0]
    row = table.iloc[0]
    assert (row.flash_after, row.cycles_after) == (baseline.flash_before, baseline.cycles_before)
    ((point,),) = (collection.get_offsets() for collection in hx.plot_frontier(table).axes[0].collections)
    expected = [100 * row.flash_after / row.flash_before, 100 * row.cycles_after / row.cycles_before]
    assert list(point) == pytest.approx(expected) and expected[0] < 100
