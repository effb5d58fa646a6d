"""A search checks the slice labels of user-defined decisions against full compiles."""

import pytest

import heuristics as hx
from harness import LIBRARY, write_file

pytestmark = pytest.mark.slow

SOURCE = f"""{LIBRARY}
__attribute__((noinline)) int callee(int a) {{ return a * 3; }}
int caller(int a) {{ return callee(a) + 1; }}
"""


def create_decision(*, reports_callees):
    """Return a decision that changes the callees of its site. Its `touches` is right only if `reports_callees`."""

    class OmitFramePointer(hx.Decision):
        kind, before = "frames", hx.LAST

        def sites(self, function):
            return [function]

        def apply(self, function):
            for call in function.calls:
                if call.callee.is_defined:
                    call.callee.set_attribute("frame-pointer", "none")

        def touches(self, function):
            return [function.name, *(call.callee.name for call in function.calls if reports_callees)]

    return OmitFramePointer


def run_search(decisions, **settings):
    settings = {"strategy": "each", "jobs": 1, "flags": ["-fno-omit-frame-pointer"]} | settings
    return hx.search(write_file("x.c", SOURCE), decisions=decisions, **settings)


def get_gains(points):
    return points.set_index(["kind", "function", "site", "option"]).gain.to_dict()


def test_wrong_labels_switch_only_that_kind_to_full_compiles(capsys):
    decision = create_decision(reports_callees=False)
    points = run_search([decision, "unroll"]).branch_points
    (line,) = capsys.readouterr().err.splitlines()
    assert "fast labels of 'frames' differ from whole compiles" in line
    own_points, built_in_points = points[points.kind == "frames"], points[points.kind == "unroll"]
    assert (set(own_points.method), set(built_in_points.method)) == ({"exact"}, {"slice"})
    assert own_points.gain.any() and get_gains(own_points) == get_gains(
        run_search([decision], exact=True).branch_points
    )
    assert get_gains(built_in_points) == get_gains(run_search("unroll").branch_points)
    assert not capsys.readouterr().err


def test_right_labels_stay_fast(capsys):
    points = run_search([create_decision(reports_callees=True)]).branch_points
    assert set(points.method) == {"slice"} and points.gain.any() and not capsys.readouterr().err


def test_extended_search_equals_an_uninterrupted_one():
    decisions = [create_decision(reports_callees=False)]
    assert len(run_search(decisions, out="run", iterations=1).branch_points) == 1
    extended = run_search(decisions, out="run", iterations=100, jobs=2).branch_points
    assert set(extended.method) == {"exact"} and extended.equals(run_search(decisions).branch_points)


def test_flips_against_a_yes_of_a_switched_kind_get_full_compiles():
    def label_after_yes(explorer):
        (flip,) = (flip for flip in explorer.flips() if flip.site[:2] == ("frames", "caller"))
        assert explorer.keep_better({flip.unit: explorer.compile({flip.unit: [flip.site]})[flip.unit].value})
        explorer.label([flip for flip in explorer.flips() if flip.site.kind == "licm"])

    points = run_search([create_decision(reports_callees=False), "licm"], strategy=label_after_yes).branch_points
    assert set(points.method) == {"exact"}
