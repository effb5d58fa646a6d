"""Every name and digest that is stored. The literals here must not change when Python names do."""

import inspect
import json
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, write_file
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline
from heuristics.decisions.registry import DEFAULT_RUNTIME_KINDS, select_decisions
from heuristics.decisions.speculate import Speculate
from heuristics.decisions.unroll import UnrollWhatFolds
from heuristics.exploring.plugin_digest import compute_plugin_digest
from heuristics.exploring.search import STRATEGIES
from heuristics.exploring.stable_ids import STABLE_IDS, get_stable_id
from heuristics.objectives.registry import select_objective
from heuristics.transforms.costs import instruction_counts
from heuristics.transforms.numbering import NUMBERING_IDS, by_value, exact, get_numbering_id, structural
from heuristics.transforms.outlining.search import Outlining
from heuristics.transforms.speculation import flat_costs

STORED = Path(__file__).with_name("1")
KINDS = "inline,licm,unroll,speculate,merge,outline,regalloc,passes"
BRANCH_POINT_COLUMNS = (
    "project module function kind site option gain label changed method against trial failure target level llvm"
)
SETTINGS_KEYS = "decisions flipped strategy exact seed exclude start link plugins"


class CustomSpeculate(Speculate):
    kind = "custom"


@pytest.fixture
def _renamed_built_ins():
    names = {definition: definition.__name__ for definition in STABLE_IDS}
    for definition in names:
        definition.__name__ = "renamed"
    yield
    for definition, name in names.items():
        definition.__name__ = name


@pytest.mark.usefixtures("_renamed_built_ins")
def test_ids_do_not_follow_python_names():
    assert [get_stable_id(STRATEGIES[name]) for name in STRATEGIES] == ["greedy", "priority", "each"]
    assert list(map(get_numbering_id, (exact, structural, by_value))) == ["exact", "structural", "by_value"]
    assert len(NUMBERING_IDS) == 3


@pytest.mark.usefixtures("_renamed_built_ins")
@pytest.mark.parametrize(
    ("strategy", "objective", "decisions", "expected"),
    [
        ("greedy", "size", KINDS, "7a951e77c533d8ce"),
        ("priority", "size", KINDS, "699c4e35d6973a1c"),
        ("each", "size", KINDS, "045984eb3a15ff48"),
        ("greedy", "time", DEFAULT_RUNTIME_KINDS, "c0adbc4646ba2a29"),
        ("greedy", "instructions", DEFAULT_RUNTIME_KINDS, "bf6bc178ae22090f"),
        ("greedy", "size", [UnrollWhatFolds(60, 30)], "ab49fa35ace88e46"),
        ("greedy", "size", [Outline(Outlining([structural]), instruction_counts)], "1819506abda1de98"),
        ("greedy", "size", [Merge(structural, max_loss_ratio=1)], "134620c58a8e7902"),
        ("greedy", "size", [Speculate(3, 2, flat_costs)], "09337d66bd9162d5"),
        ("greedy", "size", [CustomSpeculate(3)], "417fd61113fc0339"),
    ],
)
def test_plugins_digest_equals_that_of_the_first_release(strategy, objective, decisions, expected):
    measure = [] if objective == "size" else [select_objective(objective, "{exe}").metric.measure]
    assert compute_plugin_digest(STRATEGIES[strategy], *measure, *select_decisions(decisions)) == expected


@pytest.mark.parametrize("decision_class", [Merge, Fuse, Outline, Speculate, UnrollWhatFolds, CustomSpeculate])
def test_every_constructor_parameter_changes_the_digest(decision_class):
    parameters = inspect.signature(decision_class).parameters
    digests = {compute_plugin_digest(decision_class(**{name: 12345})) for name in parameters}
    assert len(digests | {compute_plugin_digest(decision_class())}) == len(parameters) + 1


def test_attribute_of_a_user_subclass_changes_the_digest():
    decision = CustomSpeculate()
    decision.threshold = 1
    assert compute_plugin_digest(decision) != compute_plugin_digest(CustomSpeculate())


def test_new_built_in_decision_leaves_the_digest_unchanged(monkeypatch):
    kinds = select_decisions("unroll")
    expected = compute_plugin_digest(kinds[0])
    monkeypatch.delitem(STABLE_IDS, type(kinds[1].decision))
    assert compute_plugin_digest(*kinds) == expected


def test_configured_instance_of_a_new_built_in_changes_the_digest(monkeypatch):
    monkeypatch.delitem(STABLE_IDS, Speculate)
    assert len({compute_plugin_digest(*select_decisions([Speculate(cost)])) for cost in (1, 2)}) == 2


def test_keys_and_columns_of_a_run_for_size():
    run = hx.search(write_file("x.c", LIBRARY), "run", decisions="inline", jobs=1)
    manifest = json.loads(Path("run/manifest.json").read_text())
    assert " ".join(manifest) == "format state llvm settings limits inputs results cpu_seconds"
    assert " ".join(manifest["settings"]) == SETTINGS_KEYS
    assert " ".join(manifest["limits"]) == "budget iterations"
    assert " ".join(manifest["inputs"][0]) == "project module path sha256 flags bitcode best kept"
    assert " ".join(manifest["results"][0]) == "project how before after"
    assert (manifest["format"], manifest["state"]) == (1, "finished")
    assert ["inline", "mix", "all calls", "force", "mix"] in manifest["inputs"][0]["kept"]
    code, total = manifest["results"][0]["before"]
    assert code < total
    assert {path.name for path in Path("run").glob("[!.]*")} == {path.name for path in (STORED / "run").iterdir()}
    assert " ".join(run.branch_points).startswith(f"{BRANCH_POINT_COLUMNS} ")
    assert " ".join(run.trials) == "project module trial code total gain questions yeses positions digest"
    assert " ".join(run.results) == "code_before code_after code_saved total_before total_after total_saved how"
    assert " ".join(run.stack_frames) == "project module function before after change dynamic"
    assert " ".join(run.explain("x.c").table) == "site source bytes before after measured"
    assert " ".join(run.rerun(1)) == "project module trial code total code_again total_again matches declined"


def test_keys_and_columns_of_a_run_for_speed():
    source = write_file("speed.c", (STORED / "sources" / "speed.c").read_text())
    run = hx.search(source, decisions="unroll", objective="instructions", run="{exe}", iterations=1, jobs=1)
    assert " ".join(run.manifest["settings"]) == f"{SETTINGS_KEYS} objective run"
    expected = "project how before after objective saved saved_low saved_high cost_before pairs"
    assert " ".join(run.manifest["results"][0]) == expected
    assert " ".join(run.branch_points).startswith(f"{BRANCH_POINT_COLUMNS} objective gain_low gain_high ")


def test_feature_names_of_the_first_release_are_still_described():
    assert set((STORED / "features.txt").read_text().split()) <= set(hx.describe_features().keys())


def test_saving_a_stored_model_keeps_its_keys_and_digest():
    model = hx.Model.load(STORED / "model.json")
    model.save("model.json")
    assert json.loads(Path("model.json").read_text()) == json.loads((STORED / "model.json").read_text())
    # A run stores this as `settings.start`.
    assert model.key == "18e83f12360b7ecfaad27550c293c6b677a27c5b72c17d537b613fceb66f6444"
