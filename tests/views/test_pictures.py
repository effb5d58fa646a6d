"""Plots match their data, and display user-defined text literally."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import heuristics as hx
from heuristics.decisions.decision import Site
from heuristics.views.explanation import AcceptedFlip, Explanation
from heuristics.views.search_tree import Leaf, Tree

PNG_SIGNATURE = b"\x89PNG"
INVALID_MATHTEXT = r"a$\nonsense{$b"


@pytest.fixture
def points():
    """Branch points at which yes saves 10 bytes where `size` is small or missing, and loses 20 elsewhere."""
    size = np.tile([1, 2, 3, 7, 8, 9, np.nan], 12)
    record = {"module": "m.c", "kind": "inline", "target": "x86_64", "level": "-Oz", "llvm": "22"}
    varying = {"project": np.repeat(list("abc"), 28), "function": [f"f{number}" for number in range(len(size))]}
    return pd.DataFrame(record | varying | {"size": size, "gain": np.where(size > 5, -20.0, 10.0)})


def get_texts(picture):
    return [text.get_text() for axes in picture.axes for text in axes.texts]


def test_rule_plot_shows_conditions_and_gains(points):
    model = hx.train(points, DecisionTreeClassifier(max_depth=3))
    assert set(get_texts(hx.plot_rules(model, "inline", points))) == {
        "all\n84 points, -240 bytes",
        "size ≤ 5 or missing\n48 points, +480 bytes\nanswer YES",
        "size > 5\n36 points, -720 bytes\nanswer no",
    }


def test_rule_plot_matches_model_answers(points):
    points["gain"] += np.random.default_rng(0).integers(-15, 15, len(points))
    points["noise"] = np.random.default_rng(1).random(len(points))
    model = hx.train(points, DecisionTreeClassifier(max_depth=4))
    boxes = "|".join(get_texts(hx.plot_rules(model, "inline", points)))
    plotted_gain = sum(map(int, re.findall(r"([-+]\d+) bytes\nanswer YES", boxes)))
    assert plotted_gain == sum(row["gain"] for row in points.to_dict("records") if model.answer("inline", row)) > 0


def test_constant_is_plotted_as_a_single_rule(points):
    negative_points = points[points["gain"] < 0]
    assert get_texts(hx.plot_rules(hx.train(negative_points), "inline", negative_points)) == [
        "all\n36 points, -720 bytes\nanswer no"
    ]


def test_rule_plot_requires_a_tree_for_the_kind(points):
    model = hx.train(points, LogisticRegression())
    with pytest.raises(hx.HeuristicsError, match="DecisionTreeClassifier"):
        hx.plot_rules(model, "inline", points)
    with pytest.raises(hx.HeuristicsError, match="choose from inline"):
        hx.plot_rules(model, "licm", points)


def test_gain_histogram_bin_counts():
    points = pd.DataFrame({"kind": "licm", "gain": [-300, -4, 0, 0, 0.5, 4, 5, 256, np.nan]})
    (axes,) = hx.plot_gains(points).axes
    assert [bar.get_height() for bar in axes.patches] == [1, 0, 0, 0, 1, 2, 2, 1, 0, 1, 0]
    with pytest.raises(hx.HeuristicsError, match="no measured"):
        hx.plot_gains(points.tail(1))


def test_heat_map_is_centred_on_zero_and_omits_nan():
    picture = hx.plot_heat_map(pd.DataFrame([[0.5, -2], [0, np.nan]]))
    assert get_texts(picture) == ["+0.50", "-2.00", "0"]
    assert picture.axes[0].images[0].get_clim() == (-2, 2)


def test_names_are_escaped_in_plots(points):
    points = points.rename(columns={"size": INVALID_MATHTEXT}).assign(kind=INVALID_MATHTEXT)
    table = pd.DataFrame({INVALID_MATHTEXT: [1]}).rename_axis(INVALID_MATHTEXT)
    site = Site(INVALID_MATHTEXT, "f", "loop 1", "", "f")
    pictures = [
        hx.plot_gains(points),
        hx.plot_heat_map(table, INVALID_MATHTEXT),
        hx.plot_rules(hx.train(points, DecisionTreeClassifier()), INVALID_MATHTEXT, points),
        Tree(INVALID_MATHTEXT, [Leaf(0, 0, 3, ()), Leaf(1, 5, 2, ((1, site),))]),
    ]
    assert all(picture._repr_png_().startswith(PNG_SIGNATURE) for picture in pictures)


def test_names_are_escaped_in_html():
    explanation = Explanation("<i>.c", [AcceptedFlip("f<i>", "a<i>b", 3, "<i>", "<i> 2")])
    assert "<i>" not in explanation._repr_html_()
