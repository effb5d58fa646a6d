import pytest

import heuristics as hx
from harness import LIBRARY, optimise_source
from heuristics.decisions.decision import LAST
from heuristics.decisions.speculate import Speculate


@pytest.mark.parametrize(("limits", "is_hoisted"), [({}, True), ({"max_cost": 1}, False), ({"max_left": 1}, False)])
def test_the_rule_hoists_only_within_its_limits(limits, is_hoisted):
    rule = Speculate(before=LAST, **limits)
    entry_block = optimise_source(LIBRARY, hx.Always(rule), [rule]).body("guard").split("br i1")[0]
    assert (" mul " in entry_block) == is_hoisted
