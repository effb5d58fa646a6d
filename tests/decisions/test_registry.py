import pytest

import heuristics as hx
from harness import LIBRARY, load_source, run_in_child, write_file
from heuristics.compiling.build import prepare_bitcode
from heuristics.compiling.policy import Policy
from heuristics.decisions import registry
from heuristics.decisions.decision import DecisionContext
from heuristics.decisions.options.function_passes import RunCleanupPass
from heuristics.decisions.registry import select_decisions
from heuristics.measurement.trial import run_trial
from heuristics.support.schema import METADATA_COLUMNS, RUNTIME_COLUMNS


def test_every_built_in_feature_is_described():
    recipe, bitcode = load_source(write_file("x.c", LIBRARY))
    trace = run_in_child(
        lambda: run_trial(recipe, prepare_bitcode(recipe.setup, bitcode), Policy(), record_trace=True).trace
    )
    kind_tables = [item for tables in trace.feature_tables.values() for item in tables.items()]
    assert {kind for kind, _ in kind_tables} >= {"inline", "licm", "unroll", "speculate", "regalloc", "passes"}
    tables = (*(table for _, table in kind_tables), *(table for _, table in trace.function_feature_tables.values()))
    rows = [table.names.split("\0") for table in tables]
    names = {name for row in rows for name in row if not name.startswith("option_")}
    assert names - hx.describe_features().keys() == set()
    assert names.isdisjoint(METADATA_COLUMNS)


def test_kind_order_is_independent_of_the_spec():
    assert list_decision_types("unroll, inline") == list_decision_types(["inline", "unroll"])


def test_only_a_decision_can_be_registered():
    with pytest.raises(hx.HeuristicsError, match="must be a Decision"):
        hx.register(dict)


@pytest.fixture
def isolated_registry(monkeypatch):
    monkeypatch.setattr(registry, "_FACTORIES_BY_KIND", dict(registry._FACTORIES_BY_KIND))


def list_decision_types(selection):
    return [type(kind.decision) for kind in select_decisions(selection)]


class PerFunction(hx.Decision):
    kind, before = "per_function", hx.LAST

    def sites(self, function):
        return [function]


class Stateful(PerFunction):
    def __init__(self, *names):
        self.names = list(names)


def test_each_compile_gets_a_new_instance_with_its_context():
    prototype = Stateful("initial")
    contexts = [DecisionContext(None, is_included, set(), None) for is_included in (False, True)]
    for kind in select_decisions(["inline", prototype]):
        first, second = (kind.create_instance(context).decision for context in contexts)
        assert [first.context, second.context] == contexts
        assert not hasattr(kind.decision, "context")
    first.names.append("changed")
    assert second.names == prototype.names == ["initial"]


@pytest.mark.parametrize("name", ["passes", "merge", "licm"])
def test_unrelated_decision_cannot_take_a_built_in_kind(isolated_registry, name):
    expected, decision = list_decision_types(name), type("Unrelated", (PerFunction,), {"kind": name})
    with pytest.raises(hx.HeuristicsError, match=f"Unrelated has the built-in kind '{name}'"):
        hx.register(decision)
    with pytest.raises(hx.HeuristicsError, match="built-in kind"):
        select_decisions([name, decision])
    assert list_decision_types(name) == expected


def test_subclass_replaces_only_its_base_and_can_be_redefined(isolated_registry):
    built_in = list_decision_types("passes")
    for _ in range(2):
        subclass = type("Custom", (RunCleanupPass,), {})
        expected = [subclass if base is RunCleanupPass else base for base in built_in]
        assert list_decision_types(["passes", subclass]) == expected
        hx.register(subclass)
        assert list_decision_types("passes") == expected


def test_added_kind_can_be_redefined(isolated_registry):
    hx.register(PerFunction)
    redefined = hx.register(type("PerFunction", (PerFunction,), {}))
    assert list_decision_types("per_function") == [redefined]


@pytest.mark.parametrize("name", [*METADATA_COLUMNS, *RUNTIME_COLUMNS])
def test_added_feature_cannot_be_named_like_a_column(name):
    def compute(loop):
        return 1

    compute.__name__ = name
    with pytest.raises(hx.HeuristicsError, match=f"feature '{name}' of kind 'licm'"):
        hx.feature("licm")(compute)


def test_decision_feature_cannot_be_named_like_a_column():
    class Reserved(PerFunction):
        def features(self, function):
            return {"size": 1, "gain": 2}

    with pytest.raises(hx.HeuristicsError, match="feature 'gain' of kind 'per_function'"):
        hx.search(write_file("x.c", LIBRARY), decisions=[Reserved], jobs=1)
