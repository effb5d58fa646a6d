"""`headline` reports the mean over projects, and how much it varies between them."""

import math

import numpy as np
import pytest
from scipy import stats

import heuristics as hx
from heuristics.results.summary import build_sizes_table

SIZES_AFTER = np.random.default_rng(0).integers(800, 1020, 15)
SIZES = build_sizes_table(
    {"project": str(index), "before": (500, 1000), "after": (after - 500, after)}
    for index, after in enumerate(SIZES_AFTER)
)


def test_interval_matches_scipy():
    summary = hx.headline(SIZES)
    assert list(summary)[:3] == ["code_saved", "total_saved", "worst_total_saved"]
    for name, ratios in (("code", (SIZES_AFTER - 500) / 500), ("total", SIZES_AFTER / 1000)):
        best, worst = stats.bootstrap([ratios], stats.gmean, method="percentile", rng=1).confidence_interval
        assert summary[f"{name}_saved_low"] == pytest.approx(100 * (1 - worst), abs=0.4)
        assert summary[f"{name}_saved_high"] == pytest.approx(100 * (1 - best), abs=0.4)
        assert summary[f"median_{name}_saved"] == SIZES[f"{name}_saved"].median()
        assert summary[f"worst_{name}_saved"] == SIZES[f"{name}_saved"].min()


def test_interval_does_not_depend_on_the_order_of_projects():
    assert hx.headline(SIZES[::-1]) == hx.headline(SIZES)


def test_single_project_has_no_interval():
    assert math.isnan(hx.headline(SIZES[:1])["total_saved_low"])


def test_runtime_has_a_measurement_interval_and_a_project_interval():
    saved = SIZES["total_saved"]
    summary = hx.headline(SIZES.assign(saved=saved, saved_low=saved, saved_high=saved))
    assert list(summary)[3:6] == ["saved", "saved_low", "saved_high"]
    assert summary["saved_low"] == summary["saved_high"]
    assert summary["saved_bootstrap_low"] == summary["total_saved_low"] < summary["saved"]
