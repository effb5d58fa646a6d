"""Features that users add, and the site types that those receive."""

from collections import Counter, defaultdict

import pytest

import heuristics as hx
from harness import LIBRARY, RARE_SITES, load_source, run_in_child, write_file
from heuristics.compiling.build import prepare_bitcode
from heuristics.compiling.policy import Policy
from heuristics.decisions import registry
from heuristics.llvm.loops import Loop
from heuristics.measurement.trial import run_trial
from heuristics.model.classifier import Classifier

pytestmark = pytest.mark.slow

DIVIDING_LOOP = "void divide(int *p, int n, int a, int b) { for (int i = 0; i < n; i++) p[i] /= a * b; }\n"


@pytest.fixture(autouse=True)
def isolate_added_features(monkeypatch):
    monkeypatch.setattr(registry, "_ADDED_FEATURES", defaultdict(dict))


def divisions(loop):
    return sum(instruction.opcode.endswith("div") for instruction in loop.instructions)


def list_feature_rows(source, kinds, level="-Oz"):
    recipe, bitcode = load_source(source, kinds, [level])
    trace = run_in_child(
        lambda: run_trial(recipe, prepare_bitcode(recipe.setup, bitcode), Policy(), record_trace=True).trace
    )
    return [(record.site, trace.get_features(record)) for record in trace.decisions if record.site.function]


@pytest.mark.parametrize("kind", ["licm", "unroll", "passes"])
def test_loop_kinds_share_one_interface(kind):
    hx.feature(kind)(divisions)

    @hx.feature(kind)
    def nesting(site):
        return {"depth": site.depth, "inner": len(site.inner_loops)} if isinstance(site, Loop) else {}

    rows = list_feature_rows(write_file("x.c", DIVIDING_LOOP), kind, "-O3")
    # By the time that values are sunk, the vectoriser has made a different loop.
    loop_rows = [row for site, row in rows if "loop 1" in site.name and site.option != "sink"]
    assert loop_rows and {(row["divisions"], row["depth"], row["inner"]) for row in loop_rows} == {(1, 1, 0)}


def test_every_built_in_site_has_instructions_and_a_location():
    def inspect_site(site):
        return {"opcode_count": len({value.opcode for value in site.instructions}), "line": len(site.location)}

    for kind in registry.BUILT_IN_FACTORIES:
        hx.feature(kind)(inspect_site)
    (source,) = (source.path for source in hx.corpus("samples/vm")[0].sources if source.name == "compiler.c")
    rows = list_feature_rows(source, None) + list_feature_rows(write_file("x.c", LIBRARY + RARE_SITES), None)
    assert {site.kind for site, _ in rows} == registry.BUILT_IN_FACTORIES.keys() - {"regalloc", "compact", "goal"}
    assert all(row["opcode_count"] for _, row in rows)


def test_keys_of_a_dict_become_columns():
    @hx.feature("unroll")
    def opcodes(loop):
        return Counter(f"count_{instruction.opcode}" for instruction in loop.instructions)

    source = write_file("x.c", DIVIDING_LOOP + LIBRARY)
    points = hx.search(source, decisions="unroll", strategy="each", jobs=1).branch_points
    assert set(points.function[points.count_sdiv == 1]) == {"divide"} and "opcodes" not in points
    assert points.count_sdiv[points.function != "divide"].isna().all()


def test_model_is_refused_unless_a_dict_can_supply_its_feature():
    model = hx.Model("x86_64", "-Oz", {"unroll": Classifier(("key",), constant=True)}, {"objective": "time"})
    source = write_file("x.c", LIBRARY)
    hx.feature("unroll")(divisions)
    with pytest.raises(hx.HeuristicsError, match="needs the feature 'key'"):
        hx.evaluate(model, source, jobs=1)
    hx.feature("unroll")(lambda loop: {"key": 1})
    assert hx.evaluate(model, source, jobs=1).yeses.item() > 0


def test_function_cannot_be_named_like_a_built_in_feature():
    def loop_depth(loop):
        return 7

    with pytest.raises(hx.HeuristicsError, match="'loop_depth' of kind 'licm' has the name of a built-in feature"):
        hx.feature("licm")(loop_depth)


@pytest.mark.parametrize(
    ("kind", "result", "message"),
    [
        ("licm", {"loop_depth": 1}, "name of a built-in feature"),
        ("regalloc", {"is_file_wide": 0}, "name of a built-in feature"),
        ("licm", {"gain": 1}, "reserved column name"),
        ("licm", {"divisions": 1}, "already has a feature 'divisions'"),
        ("licm", None, "must return a number"),
        ("licm", {"name": "text"}, "must return a number"),
        ("licm", {1: 1}, "must return a number"),
    ],
)
def test_invalid_result_is_rejected(kind, result, message):
    hx.feature(kind)(divisions)
    hx.feature(kind)(lambda site: result)
    with pytest.raises(hx.HeuristicsError, match=message):
        list_feature_rows(write_file("x.c", LIBRARY), kind)


class ColdBlock(hx.Decision):
    kind, before = "cold_block", hx.FIRST

    def sites(self, function):
        return [block for block in function.blocks if any(value.is_call for value in block.instructions)]

    def features(self, block):
        return {"divisions": 0}

    def apply(self, block):
        for call in block.instructions:
            if call.is_call:
                call.set_attribute("noinline")


def test_added_feature_cannot_shadow_a_feature_of_a_users_decision():
    registry._ADDED_FEATURES[ColdBlock.kind]["divisions"] = divisions
    with pytest.raises(hx.HeuristicsError, match="kind 'cold_block' already has a feature 'divisions'"):
        list_feature_rows(write_file("x.c", LIBRARY), [ColdBlock])


def test_block_can_be_a_site():
    points = hx.search(write_file("x.c", LIBRARY), decisions=[ColdBlock], strategy="each", jobs=1).branch_points
    gains = points.set_index(["function", "site"]).gain
    assert gains.index.is_unique and gains["second", "block 1"] < 0 == gains["guard", "block 2"]
