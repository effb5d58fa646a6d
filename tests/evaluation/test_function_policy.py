"""`evaluate` with a plain function as the policy."""

import pytest

import heuristics as hx
from harness import CASES, LIBRARY, compile_with_policy, write_file, write_program
from heuristics.compiling.function_policy import FunctionPolicy

pytestmark = pytest.mark.slow


def test_functions_match_the_equivalent_constants():
    kind = "unroll"  # A closure reaches the workers by value, as a notebook's function does.
    policies = {"yes": lambda query: query.kind == kind, "constant": hx.Always(kind), "no": lambda query: None}
    table = hx.evaluate(policies, write_program(), jobs=1).droplevel(1)
    assert table.loc["yes"].equals(table.loc["constant"]) and table.yeses["yes"] > 0
    assert (table.yeses["no"], table.total_after["no"]) == (0, table.total_before["no"])


def test_query_has_the_sites_and_features_of_the_branch_points(tmp_path):
    def record_query(query):
        with open(tmp_path / "queries", "a") as file:
            size = query.features["loop_instructions"]
            print(query.site.function, query.site.name, query.option, float(size), file=file)
        assert query.subject.function.name == query.site.function and query.function_features == {}

    source = write_file("x.c", LIBRARY)
    hx.evaluate(record_query, source, decisions="unroll", jobs=1)
    points = hx.search(source, decisions="unroll", strategy="each", jobs=1).branch_points
    expected = [f"{row.function} {row.site} {row.option} {row.loop_instructions}" for row in points.itertuples()]
    assert expected and sorted((tmp_path / "queries").read_text().splitlines()) == sorted(expected)


def test_file_wide_query_has_the_features_of_each_function():
    def decide(query):
        return query.option == "basic" and query.function_features["sum"]["function_loops"] == 1

    assert hx.evaluate(decide, write_file("x.c", LIBRARY), decisions="regalloc", jobs=1).yeses.item() == 1


def test_function_cannot_change_a_protected_function():
    source = write_file("x.c", (CASES / "calloc/alloc.c").read_text() + LIBRARY)
    yeses = compile_with_policy(source, FunctionPolicy(lambda query: True)).yeses
    assert yeses and "calloc" not in {site.function for site in yeses}


def test_exception_in_the_function_is_reported():
    def read_missing_feature(query):
        return query.features["missing"]

    with pytest.raises(hx.HeuristicsError, match=r"KeyError in read_missing_feature .*'missing'"):
        hx.evaluate(read_missing_feature, write_program(), decisions="inline", jobs=1)


def test_decision_class_is_not_taken_for_a_function():
    with pytest.raises(hx.HeuristicsError, match=r"hx\.Always\(decision\)"):
        hx.evaluate(hx.Decision, write_program())


def test_decisions_requires_a_function():
    with pytest.raises(hx.HeuristicsError, match="decisions applies only"):
        hx.evaluate(hx.Always("unroll"), write_program(), decisions="licm")
