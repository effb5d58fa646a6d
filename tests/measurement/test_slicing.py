"""Slices measure a plugin's flips as whole compiles do."""

from pandas.testing import assert_series_equal

import heuristics as hx


class ColdCall(hx.Decision):
    kind = "coldcall"
    before = hx.FIRST

    def sites(self, function):
        return [call for call in function.calls if call.callee and not call.callee.is_intrinsic]

    def apply(self, call):
        call.set_attribute("cold")


SOURCE = """\
void note(int), fail(int);
__attribute__((noinline)) static void report(int code) { fail(code); note(code); }
int check(int a, int b) {
    if (a > b) { report(a); a = a * 3 + b; note(a); }
    for (int i = 0; i < b; i++) if (i & a) { note(i); a ^= i; } else report(i);
    return a;
}
"""


def test_gains_of_call_site_attributes_equal_exact_gains(tmp_path):
    (source := tmp_path / "x.c").write_text(SOURCE)
    sliced, exact = (
        hx.search(source, decisions=[ColdCall], strategy="each", exact=exact, jobs=1).branch_points
        for exact in (False, True)
    )
    assert_series_equal(sliced["gain"], exact["gain"])
    # A cold call in `report` makes `report` itself cold, which changes its caller.
    methods = sliced[sliced["gain"] != 0].groupby("function")["method"].agg(set).to_dict()
    assert methods == {"check": {"slice"}, "report": {"exact"}}
