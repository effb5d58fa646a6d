import pytest

import heuristics as hx
from harness import SiteMatchPolicy, optimise_source
from heuristics.compiling.policy import Policy

NORETURN_SOURCE = """
void note(int); _Noreturn void stop(int);
void spins(int a) { for (;;) note(a); }
void dies(int a) { note(a); stop(a); }
static void inlined_and_dies(int a) { note(a); stop(1); }
int returns(int a) { if (a) inlined_and_dies(a); return a; }
"""


class NoOpDecision(hx.Decision):
    kind = "visit"

    def __init__(self, before):
        self.before = before

    def sites(self, function):
        return [function]

    def apply(self, function):
        pass


@pytest.mark.parametrize("before", ["licm", "inline"])
def test_hooks_run_once_per_function_including_noreturn(before):
    optimised = optimise_source(NORETURN_SOURCE, SiteMatchPolicy(), [NoOpDecision(before)])
    assert sorted(site.function for site in optimised.yeses) == ["dies", "inlined_and_dies", "returns", "spins"]


def test_hooks_do_not_change_the_ir():
    assert (
        optimise_source(NORETURN_SOURCE, SiteMatchPolicy(), [NoOpDecision("licm")]).text
        == optimise_source(NORETURN_SOURCE, Policy(), []).text
    )


def test_exception_in_hook_propagates():
    class RaisingPolicy(Policy):
        def decide(self, query):
            raise ValueError("error in policy")

    with pytest.raises(hx.HeuristicsError, match="error in policy"):
        optimise_source(NORETURN_SOURCE, RaisingPolicy(), [NoOpDecision("licm")])
