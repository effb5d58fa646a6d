import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import heuristics as hx
from harness import LIBRARY, run_heuristics, write_file


@pytest.fixture
def run_copy(completed_run):
    return Path(shutil.copytree(completed_run.directory, "copy"))


def test_moved_run_reruns_without_sources_and_detects_modified_trial():
    hx.search(write_file("source/x.c", LIBRARY), "run", decisions="unroll,regalloc", strategy="priority", iterations=3)
    shutil.rmtree("source")
    Path("run").rename("moved")
    assert list(hx.Run("moved").rerun(1).matches) == [True] * 3
    trials = pd.read_parquet("moved/trials.parquet")
    trials.loc[1, "total"] -= 1
    trials.to_parquet("moved/trials.parquet")
    process = run_heuristics("rerun", "moved", "-j1")
    assert process.returncode == 1 and "2 of 3 trials match" in process.stdout


def test_explain_gives_the_source_line_and_the_bytes():
    text = "void note(int);\nvoid f(int *p) {\n  note(0);\n  for (int i = 0; i < 3; i++)\n    p[2 * i] = 0;\n}"
    run = hx.search(write_file("a<b>.c", text), decisions="unroll", jobs=1)
    (flip,) = (explanation := run.explain("a<b>.c")).flips
    assert flip.source.endswith("a<b>.c:4")
    assert flip.bytes == run.trials.total[0] - run.trials.total[1] > 0
    assert " phi " in flip.before and " phi " not in flip.after
    assert "a&lt;b&gt;.c" in explanation._repr_html_() and "a<b>" not in explanation._repr_html_()


def test_explain_selects_flips_by_function():
    text = "".join(f"void {name}(int *p) {{ for (int i = 0; i < 3; i++) p[2 * i] = 0; }}" for name in ("get", "put"))
    run = hx.search(write_file("x.c", text), decisions="unroll", jobs=1)
    flips = run.explain("x.c").flips
    assert len(flips) == 2
    assert run.explain("x.c", "p*").flips == [flip for flip in flips if "@put" in flip.after]


def test_unknown_module_error_lists_modules(completed_run):
    with pytest.raises(hx.HeuristicsError, match=r"not in this run.*library\.c"):
        completed_run.tree("other.c")


@pytest.mark.parametrize("name", ["manifest.json", "trials.parquet", "bitcode/*"])
def test_error_names_damaged_file(run_copy, name):
    for path in run_copy.glob(name):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(hx.HeuristicsError, match=r"copy/.*damaged"):
        hx.Run(run_copy).rerun(1)


def test_a_table_without_its_columns_is_damaged(run_copy):
    shutil.copy(run_copy / "branch_points.parquet", run_copy / "trials.parquet")
    with pytest.raises(hx.HeuristicsError, match="damaged"):
        hx.Run(run_copy).rerun(1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda manifest: manifest.pop("state"),
        lambda manifest: manifest.update(settings=None),
        lambda manifest: manifest["inputs"][0].pop("path"),
        lambda manifest: manifest["inputs"][0].update(kept=[["inline"]]),
        lambda manifest: manifest["results"][0].update(after=3),
        lambda manifest: manifest["settings"].update(exclude="main"),
        lambda manifest: manifest["limits"].update(budget="1"),
        lambda manifest: manifest["inputs"][0].update(colocated="main"),
        lambda manifest: manifest["inputs"][0].update(colocated=[1]),
    ],
)
def test_manifest_that_violates_schema_is_damaged(run_copy, damage):
    damage(manifest := json.loads((run_copy / "manifest.json").read_text()))
    write_file(run_copy / "manifest.json", json.dumps(manifest))
    with pytest.raises(hx.HeuristicsError, match="damaged"):
        hx.Run(run_copy)


def test_failures_are_read_from_table_and_damage_is_reported(completed_run):
    run = hx.Run(shutil.copytree(completed_run.directory, "copy"))
    assert run.failures.equals(completed_run.branch_points["failure"])
    (run.directory / "branch_points.parquet").write_bytes(b"PAR1")
    with pytest.raises(hx.HeuristicsError, match="missing or damaged"):
        len(run.failures)
