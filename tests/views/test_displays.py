"""Tables display their units, and plots validate their arguments."""

import pickle

import pandas as pd
import pytest

import heuristics as hx
from heuristics.model.classifier import Classifier

MODEL = hx.Model("x86_64", "-Oz", {"licm": Classifier(constant=True), "a<i>": Classifier(constant=False)})
POINTS = pd.DataFrame({"kind": ["licm", "licm"], "gain": [3, -1]})
TABLE = pd.DataFrame({"saved": [1.5]})


def test_sizes_table_displays_units(completed_run):
    units = "Bytes: code_before, code_after, total_before, total_after. Percent: code_saved, total_saved."
    for result in (completed_run, completed_run.results, pd.concat([completed_run.results] * 2)):
        assert units in repr(result)
        assert units in result._repr_html_()


def test_units_follow_the_selected_columns(completed_run):
    table = pickle.loads(pickle.dumps(completed_run.results))
    assert repr(table[["code_saved"]]).endswith("\nPercent: code_saved.")
    assert repr(table[["how"]]) == repr(pd.DataFrame(table[["how"]]))
    assert table.to_csv().startswith("project,code_before,code_after,code_saved,")


def test_model_displays_constants_and_validation():
    model = hx.shipped_model("x86_64")
    markup, row = model._repr_html_(), hx.validation(model).loc["inline"]
    assert "<td>{classifier:,.0f} ({classifier_low:,.0f} to {classifier_high:,.0f})</td>".format(**row) in markup
    assert "Bytes saved on held-out" in markup
    assert "Constant, always yes: licm<br>Constant, always no: a&lt;i&gt;</p></div>" in MODEL._repr_html_()


def test_model_without_intervals_displays_totals():
    report = {"rows": 9, "classifier": 1.25, "always_yes": -3, "always_no": 0, "best_possible": 4, "used": "always no"}
    model = hx.Model("x86_64", "-Os", MODEL.classifiers, {"objective": "time", "validation": {"a<i>": report}})
    markup = model._repr_html_()
    assert "<td>-3.0</td>" in markup
    assert "Percent of time saved on held-out questions." in markup
    assert "<i>" not in markup


def test_plots_accept_a_run(completed_run):
    titles = {axes.get_title("left").split(":")[0] for axes in hx.plot_gains(completed_run).axes}
    assert titles == set(completed_run.branch_points.dropna(subset="gain")["kind"])
    model = hx.Model("x86_64", "-Oz", {"inline": Classifier(constant=True)})
    point_count = completed_run.branch_points.query("kind == 'inline'")["gain"].count()
    assert f"{point_count} points" in hx.plot_rules(model, "inline", completed_run).axes[0].texts[0].get_text()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("plot_gains", {"branch_points": None}, "not NoneType"),
        ("plot_gains", {"branch_points": "runs/first"}, "not str"),
        ("plot_gains", {"branch_points": POINTS["gain"]}, "not Series"),
        ("plot_gains", {"branch_points": TABLE}, "column 'gain'"),
        ("plot_gains", {"branch_points": POINTS.assign(gain="high")}, "only numbers"),
        ("plot_gains", {"branch_points": POINTS, "by": "projects"}, "by is 'projects'"),
        ("plot_gains", {"branch_points": POINTS, "by": ["kind"]}, "by is"),
        ("plot_gains", {"branch_points": pd.DataFrame({"gain": range(500)}), "by": "gain"}, "500 values"),
        ("plot_heat_map", {"table": [[1]]}, "not list"),
        ("plot_heat_map", {"table": POINTS}, "only numbers"),
        ("plot_heat_map", {"table": TABLE.head(0)}, "empty"),
        ("plot_heat_map", {"table": TABLE, "title": TABLE}, "title"),
        ("plot_heat_map", {"table": TABLE, "limit": "5"}, "limit"),
        ("plot_heat_map", {"table": TABLE, "limit": -1}, "limit"),
        ("plot_rules", {"model": "model.json", "kind": "licm", "branch_points": POINTS}, "not str"),
        ("plot_rules", {"model": MODEL, "kind": ["licm"], "branch_points": POINTS}, "choose from licm"),
        ("plot_rules", {"model": MODEL, "kind": "licm", "branch_points": POINTS[["gain"]]}, "column 'kind'"),
        ("plot_rules", {"model": MODEL, "kind": "licm", "branch_points": POINTS.assign(kind="x")}, "no measured rows"),
    ],
)
def test_invalid_plot_argument_raises_heuristics_error(name, arguments, message):
    with pytest.raises(hx.HeuristicsError, match=message):
        getattr(hx, name)(**arguments)
