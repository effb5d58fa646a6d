"""Failures, invalid input, limits and user-defined strategies."""

import itertools
import os
import threading
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, create_constant_model, get_output, write_file
from heuristics.decisions.decision import LAST
from heuristics.objectives import state
from heuristics.objectives.comparison import Comparison
from heuristics.objectives.objective import Objective

pytestmark = pytest.mark.slow


def create_frame_decisions(inject_fault):
    """Return a decision that keeps the frame pointer, and calls `inject_fault` for the function `sum`."""

    class Frame(hx.Decision):
        kind, before = "frame", LAST

        def sites(self, function):
            return [function] if function.name in ("scale", "sum", "guard") else []

        def apply(self, function):
            function.set_attribute("frame-pointer", inject_fault() if function.name == "sum" else "all")

    return [Frame]


@pytest.mark.parametrize(
    ("inject_fault", "exact", "cause"),
    [
        (lambda: os.abort(), False, "crashed"),
        (lambda: "nonsense", True, "invalid IR"),
        (lambda: sum(itertools.repeat(0)), True, "did not finish"),
    ],
    ids=["abort", "invalid IR", "hang"],
)
def test_failed_flip_is_recorded_and_the_search_continues(inject_fault, exact, cause, monkeypatch):
    monkeypatch.setattr(state, "_MIN_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(state, "_TIMEOUT_FACTOR", 1)
    run = hx.search(
        write_file("x.c", LIBRARY), decisions=create_frame_decisions(inject_fault), strategy="each", exact=exact, jobs=1
    )
    points = run.branch_points.set_index("function")
    assert cause in points.failure["sum"]
    assert points.gain.isna().to_dict() == {"sum": True, "scale": False, "guard": False}


def test_unpicklable_decision_is_reported():
    lock = threading.Lock()
    with pytest.raises(hx.HeuristicsError, match=r"cannot be sent to a worker.*lock"):
        hx.search(write_file("x.c", LIBRARY), decisions=create_frame_decisions(lambda: str(lock)), jobs=1)


def test_custom_strategy_selects_the_flips():
    def label_sum(explorer):
        explorer.label([flip for flip in explorer.flips() if flip.site.function == "sum"])

    run = hx.search(write_file("x.c", LIBRARY), decisions="unroll", strategy=label_sum, jobs=1)
    assert set(run.branch_points.function) == {"sum"}


def test_flips_against_a_start_model_record_the_gain_of_yes():
    settings = {"decisions": "unroll", "strategy": "each", "exclude": ["scale", "traced"], "jobs": 1}
    runs = [
        hx.search(write_file("x.c", LIBRARY), start=start, **settings)
        for start in (None, create_constant_model("unroll"))
    ]
    stock, started = (run.branch_points.set_index(["function", "option"]).loc["sum", "full"] for run in runs)
    assert (stock.against, started.against) == (0, 1)
    assert started.gain == stock.gain != 0
    assert set(runs[1].branch_points.function) == {"sum"}
    assert runs[1].results.total_saved.item() >= 0


def test_ir_files_are_searched_like_their_source():
    source = write_file("x.c", LIBRARY)
    for name, form in (("ll/x.ll", "-S"), ("bc/x.bc", "-c")):
        flags = ("-Oz", "-fPIC", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
        get_output("clang", *flags, form, source, "-o", write_file(name, ""))
    write_file("empty/x.c", "")
    run = hx.search([source, "ll", "bc", "empty"], decisions="unroll", strategy="each", jobs=1)
    gains = run.branch_points.groupby("project").gain.apply(sorted)
    assert len(gains) == 3 and all(project_gains == gains["ll"] for project_gains in gains)
    assert run.results.total_saved["empty"] == 0


def test_file_that_does_not_compile_is_omitted_from_its_project(capsys):
    write_file("p/bad.c", "int x = ;")
    write_file("p/empty.c", "")
    run = hx.search("p", jobs=1)
    assert [entry["module"] for entry in run.manifest["inputs"]] == ["empty.c"]
    line, note = capsys.readouterr().err.splitlines()
    assert "no such decisions" in note
    assert "left out bad.c" in line and "expected expression" in line


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("x.c", b"int x = ;", "expected expression"),
        ("x.bc", b"BC\xc0\xde" + bytes(range(200)), "x.bc: .*truncated or corrupt"),
        ("x.ll", b"define i32 @f() { nonsense }", "expected instruction"),
        ("x.ll", b"define i32 @f() {\n%a = add i32 %b, 1\n%b = add i32 %a, 1\nret i32 %b }", "dominate"),
    ],
    ids=["source", "bitcode", "syntax", "invalid IR"],
)
def test_invalid_file_raises_a_single_line_error(name, data, cause):
    Path(name).write_bytes(data)
    with pytest.raises(hx.HeuristicsError, match=cause) as raised:
        hx.search(name, jobs=1)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"strategy": "lucky"}, "not a strategy"),
        ({"budget": float("nan")}, "budget"),
        ({"iterations": 0}, "iterations"),
        ({"jobs": 0}, "jobs"),
        ({"link": "clang -o {exe}"}, "must contain"),
    ],
)
def test_invalid_argument_is_named_in_the_error(settings, cause):
    with pytest.raises(hx.HeuristicsError, match=cause):
        hx.search(write_file("x.c", ""), **settings)


@pytest.mark.parametrize(("budget", "is_too_short"), [(0.01, True), (600, False)])
def test_budget_that_allows_no_flip_warns(budget, is_too_short, capsys):
    hx.search(write_file("x.c", LIBRARY), decisions="licm", budget=budget, jobs=1)
    assert ("left no time for a flip" in capsys.readouterr().err) == is_too_short


@pytest.mark.parametrize("limit", ["budget", "iterations"])
def test_run_of_a_custom_strategy_that_stops_on_a_limit_can_be_extended(limit):
    def label_until_limit(explorer):
        for index, flip in enumerate(explorer.flips()):
            # The reserve stops the strategy long before the scheduler would refuse a job.
            if explorer.seconds_left < 1000 * (index + 1) or index == explorer.iterations:
                return
            explorer.label([flip])

    def search_with(value):
        source = write_file("x.c", LIBRARY)
        return hx.search(source, "run", decisions="inline", strategy=label_until_limit, jobs=1, **{limit: value})

    run = search_with(2500 if limit == "budget" else 2)
    assert (run.manifest["state"], len(run.branch_points)) == ("at its limit", 2)
    run = search_with(10**6)
    assert run.manifest["state"] == "finished" and len(run.branch_points) > 2


@pytest.mark.parametrize("strategy", ["greedy", "each", lambda explorer: explorer.label(explorer.flips()[:1])])
def test_search_that_ends_within_its_limits_is_finished(strategy):
    run = hx.search(write_file("x.c", LIBRARY), decisions="licm", strategy=strategy, budget=600, iterations=999, jobs=1)
    assert run.manifest["state"] == "finished" and len(run.branch_points)


class ObjectBytes(Objective):
    name = "object bytes"

    def __init__(self, sign):
        self.sign = sign

    def compare(self, program, candidate, reference, plan):
        before, after = (
            sum(len(build.get(unit, unit.current).data) for unit in program.units) for build in (reference, candidate)
        )
        saved = self.sign * 100 * (1 - after / before)
        return Comparison(saved, saved, saved)


def test_custom_objective_needs_only_a_name_and_compare():
    source, settings = write_file("x.c", LIBRARY), {"decisions": "unroll", "iterations": 4, "jobs": 1}
    run = hx.search(source, "run", objective=ObjectBytes(-1), **settings)
    result = run.results.iloc[0]
    assert result["objective"] == "object bytes"
    assert result["saved"] > 0 and result["code_after"] > result["code_before"]
    assert run.rerun(1)["matches"].all()
    with pytest.raises(hx.HeuristicsError, match="plugins"):
        hx.search(source, "run", objective=ObjectBytes(1), **settings)
    with pytest.raises(hx.HeuristicsError, match="only in search"):
        hx.evaluate(run, source, objective=ObjectBytes(-1))
