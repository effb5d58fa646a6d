"""Searching `merge` and `outline`."""

import hashlib

import pytest

import heuristics as hx
from harness import compile_with_policy, create_constant_model, run_launcher, write_file
from heuristics.compiling.policy import Policy
from heuristics.compiling.stages import Stage

pytestmark = pytest.mark.slow

SITE_COLUMNS = ["module", "function", "kind", "site", "option"]
SOURCE = "void say(long), shout(long);\n#define WORK(x) say(x * 3); say(x + 11); shout(x ^ 5); say(x / 3);\n"
SOURCE += "".join(
    f"static __attribute__((noinline)) int f{n}(int a) {{ WORK(a) {statement}; WORK(a) return a; }}\n"
    f"int g{n}(int a) {{ WORK(a) return f{n}(a) + f{n}({n}); }}\n"
    for n, statement in enumerate(("say(5)", "say(5)", "shout(9)", "if (a) say(a)", "while (a > 5) say(a--)"))
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shared")
    return hx.search(write_file(directory / "x.c", SOURCE), directory / "run", decisions="inline,merge,outline", jobs=1)


def test_search_shares_code_and_replay_reproduces_its_object(run):
    (entry,) = run.manifest["inputs"]
    assert {site[0] for site in entry["kept"]} & {"merge", "outline"}
    assert run.results["code_saved"].item() > 30
    assert run.rerun(1)["matches"].all()
    data, stderr = run_launcher(["--replay", run.directory], *entry["flags"], run.directory.parent / "x.c")
    assert stderr == ""
    (best_trial,) = run.trials.nsmallest(1, "total").itertuples()
    assert hashlib.sha256(data).hexdigest() == best_trial.digest


@pytest.mark.parametrize("starts_with_sharing", [False, True])
def test_slice_gains_equal_exact_gains(starts_with_sharing):
    source, start = (
        write_file("x.c", SOURCE),
        create_constant_model("merge", "outline") if starts_with_sharing else None,
    )
    sliced, exact = (
        hx.search(
            source, decisions="inline,merge,outline", strategy="each", exact=exact, start=start, jobs=1
        ).branch_points
        for exact in (False, True)
    )
    pairs = sliced.merge(exact, on=SITE_COLUMNS).query("kind != 'inline' or @starts_with_sharing")
    assert len(pairs) >= 3
    assert (pairs["gain_x"] - pairs["gain_y"]).abs().max() == 0


def test_slice_gains_after_sharing_equal_exact_gains():
    def label_final_flips(explorer):
        flips = [flip for flip in explorer.flips() if flip.moves[0].flips[0].stage == Stage.FINISH]
        explorer.label([flip for flip in flips if flip.site.function][:24])

    source, start = write_file("x.c", SOURCE), create_constant_model("merge", "outline")
    sliced, exact = (
        hx.search(
            source, decisions="passes", strategy=label_final_flips, exact=exact, start=start, jobs=1
        ).branch_points
        for exact in (False, True)
    )
    assert set(sliced["method"]) == {"slice"}
    assert sliced[sliced["function"].str.startswith(("merged.", "outlined."))]["gain"].any()
    assert list(sliced["gain"]) == list(exact["gain"])


def test_every_feature_is_described(run):
    points = run.branch_points.query("kind != 'inline'").dropna(axis="columns", how="all")
    names = {name for name in points.columns[points.columns.get_loc("llvm") + 1 :] if not name.startswith("option_")}
    assert {"estimated_saving", "thunks"} <= names <= hx.describe_features().keys()


def test_merge_candidate_is_shown_side_by_side():
    run = hx.search(write_file("x.c", SOURCE), decisions="merge", strategy="each", jobs=1)
    points = run.branch_points
    view = run.side_by_side(points.query("option == 'aligned' and unshared_steps > 2").iloc[0])
    assert any(all("@say" in cell for cell in row) for row in view.rows)
    assert not all(map(all, view.rows))
    assert "&lt;b&gt;" in view._replace(names=["<b>", "g"])._repr_html_()
    with pytest.raises(hx.HeuristicsError, match="no candidate"):
        run.side_by_side(points.iloc[0].replace({"merge": "inline"}))


def test_hooks_without_yeses_do_not_change_merging():
    """The tag of a hook stays on an invoke that becomes a call. A search has more hooks than its replay."""
    (source,) = (source.path for source in hx.corpus("samples/ledger")[0].sources if source.name == "report.cpp")
    assert (
        compile_with_policy(source, hx.Always("merge"), "merge").data
        == compile_with_policy(source, MergeOnlyPolicy(), "inline,merge").data
    )


class MergeOnlyPolicy(Policy):
    def decide(self, query):
        return query.site.kind == "merge" and query.worth_asking
