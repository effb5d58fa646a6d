import pytest

import heuristics as hx
from harness import LIBRARY, TARGETS, get_target_flags, write_file

pytestmark = pytest.mark.slow

SITE = ["function", "kind", "site", "option"]


@pytest.mark.parametrize("target", TARGETS[1:])
def test_labels_equal_exact_labels_on_other_targets(target):
    settings = {"decisions": "inline,licm", "strategy": "each", "flags": get_target_flags(target), "jobs": 1}
    source = write_file("library.c", LIBRARY)
    fast, exact = hx.search(source, **settings), hx.search(source, exact=True, **settings)
    assert fast.results["how"].item() == "shared library"
    assert exact.branch_points["gain"].any()
    assert fast.branch_points.set_index(SITE)["gain"].to_dict() == exact.branch_points.set_index(SITE)["gain"].to_dict()


def test_empty_link_falls_back_to_object_sizes():
    run = hx.search(write_file("library.c", LIBRARY), decisions="inline", flags=["-fvisibility=hidden"], jobs=1)
    assert run.results["how"].item() == "objects"
    assert 0 < run.results["total_after"].item() < run.results["total_before"].item()
