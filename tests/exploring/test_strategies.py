import json

import pytest
from pandas.testing import assert_frame_equal

import heuristics as hx
from harness import LIBRARY, write_file, write_program
from heuristics.exploring import slice_check
from heuristics.exploring.strategies.model_prior import predict_gain_probability
from heuristics.llvm.binding.capi import api

pytestmark = pytest.mark.slow

KINDS = "inline,licm,unroll"


def test_slices_agree_with_full_compiles():
    (source,) = (source.path for source in hx.corpus("samples/json")[0].sources if source.name == "json.c")
    settings = {"decisions": f"{KINDS},speculate", "strategy": "each", "iterations": 30, "jobs": 1}
    fast, exact = (hx.search(source, exact=exact, **settings).branch_points for exact in (False, True))
    pairs = fast.merge(exact, on=["kind", "function", "site", "option"], validate="1:1")
    assert len(pairs) == 30 and set(exact.method) == {"exact"} and (fast.method != "exact").mean() > 0.8
    nonzero = pairs[(pairs.gain_x != 0) | (pairs.gain_y != 0)]
    assert len(nonzero) >= 10 and (nonzero.gain_x == nonzero.gain_y).mean() >= 0.95


@pytest.fixture(scope="module")
def priority_run(tmp_path_factory):
    source = write_file(tmp_path_factory.mktemp("priority") / "x.c", LIBRARY)
    return hx.search(source, decisions=KINDS, strategy="priority", iterations=13, jobs=1)


def test_priority_replays_a_prefix_and_flips_one_decision(priority_run):
    paths = [
        list(zip(json.loads(trial.yeses), trial.positions.tolist(), strict=True))
        for trial in priority_run.trials.itertuples()
    ]
    assert len(paths) == 13 and paths[0] == []
    for number, path in enumerate(paths[1:], 1):
        assert path[:-1] in paths[:number] and path not in paths[:number]
        assert [position for _, position in path] == sorted({position for _, position in path})
    assert max(map(len, paths)) > 1


def test_priority_selects_kinds_round_robin(priority_run):
    assert list(priority_run.branch_points.kind[:6]) == KINDS.split(",") * 2


def test_priority_keeps_its_best_leaf(priority_run):
    assert (
        priority_run.manifest["inputs"][0]["best"]
        == priority_run.tree("x.c").best.trial
        == priority_run.trials.gain.idxmax()
        != 0
    )
    assert len(priority_run.tree("x.c", iterations=4).leaves) == 4


def test_greedy_saves_at_least_what_its_best_single_flip_does(completed_run):
    result = completed_run.results.iloc[0]
    points = hx.search(write_program(), decisions=KINDS, strategy="each").branch_points
    assert result.total_before - result.total_after >= points.gain.max() - 4 > 0


def test_greedy_applies_predicted_flips_in_one_compile_before_measuring():
    run = hx.search("samples/json", decisions="inline,passes", iterations=1, jobs=1)
    first = run.trials[run.trials.module == "json.c"].iloc[1]
    assert len(json.loads(first.yeses)) > 5 and first.gain > 0


def test_greedy_keeps_the_baseline_where_every_flip_loses():
    run = hx.search(
        write_file("x.c", "void g(int); void f() { for (int i = 0; i < 9; i++) g(i); }"), decisions="unroll"
    )
    assert (run.branch_points.gain <= 0).all() and run.branch_points.gain.any()
    assert (run.results.total_saved.item(), run.manifest["inputs"][0]["kept"]) == (0, [])


@pytest.mark.parametrize(("strategy", "iterations"), [("greedy", 14), ("priority", 4)])
def test_worker_count_does_not_change_the_result(strategy, iterations):
    settings = {"strategy": strategy, "iterations": iterations, "seed": 3}
    serial, parallel = (hx.search(write_program(), jobs=jobs, **settings) for jobs in (1, 2))
    assert len(serial.branch_points) >= iterations
    assert_frame_equal(serial.branch_points, parallel.branch_points)
    assert_frame_equal(serial.trials, parallel.trials)


class DropGuards(hx.Decision):
    """Shrinks a function. At `false_best` it also enlarges `victim`, which `touches` omits and slices miss."""

    kind, before = "guards", hx.LAST

    def sites(self, function):
        return [] if function.name == "victim" else [function]

    def apply(self, function):
        function.set_attribute("frame-pointer", "none")
        if function.name == "false_best":
            function.remove_attribute("sspreq")
            if victim := api.GetNamedFunction(api.GetGlobalParent(function.ref), b"victim"):
                type(function)(victim).set_attribute("patchable-function-entry", "200")


def test_greedy_keeps_the_other_gains_when_its_best_estimate_is_wrong(monkeypatch):
    monkeypatch.setattr(slice_check, "_SLICE_SAMPLE_SIZE", 0)  # A sample can miss the faulty site.
    names = ["false_best", "second", "third", "victim"]
    source = write_file("x.c", "".join(f"int {name}(int x) {{ return x * 3 + {len(name)}; }}" for name in names))
    settings = {"decisions": [DropGuards], "flags": ["-fstack-protector-all", "-fno-omit-frame-pointer"], "jobs": 1}
    run, exact = hx.search(source, **settings), hx.search(source, strategy="each", exact=True, **settings)
    estimates = run.branch_points.query("against == 0").groupby("function")["gain"].first()
    assert estimates.idxmax() == "false_best"
    assert exact.branch_points.set_index("function")["gain"]["false_best"] < 0 < estimates["false_best"]
    assert {site[1] for site in run.manifest["inputs"][0]["kept"]} == {"second", "third"}


@pytest.mark.parametrize(("level", "has_prior"), [("-Oz", True), ("-Os", True), ("-O2", False)])
def test_shipped_model_is_the_prior_only_at_size_levels(level, has_prior):
    probabilities = set()

    def collect_probabilities(explorer):
        probabilities.update(map(predict_gain_probability, explorer.flips()))

    hx.search(write_file("x.c", LIBRARY), decisions="inline", strategy=collect_probabilities, flags=[level], jobs=1)
    assert probabilities and (len(probabilities) > 1) == has_prior
