import pytest

from harness import SiteMatchPolicy, optimise_source

SUM = """{0} sum(const {0} *values, int n) {{
    {0} total = 0;
    {1} for (int i = 0; i < n; i++) total += values[i];
    return total;
}}"""


@pytest.mark.parametrize(("element", "vector"), [("int", "<16 x i32>"), ("float", None)])
def test_a_width_is_forced_only_where_it_cannot_change_a_result(element, vector):
    result = optimise_source(SUM.format(element, ""), SiteMatchPolicy(option="x16"), "passes", flags=["-O2"])
    assert (vector in result.text) if vector else (" x float>" not in result.text)


@pytest.mark.parametrize(("pragma", "level"), [('_Pragma("clang loop vectorize(disable)")', "-O2"), ("", "-Oz")])
def test_a_loop_with_a_pragma_or_built_for_size_gets_no_hint(pragma, level):
    assert not optimise_source(SUM.format("int", pragma), SiteMatchPolicy(option="x16"), "passes", flags=[level]).yeses
