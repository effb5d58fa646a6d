"""Exporting a run's decisions, and replaying and evaluating that file."""

import json
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    assert_error_line,
    compile_with_clang,
    get_output,
    get_total_size,
    run_heuristics,
    run_launcher,
    write_file,
    write_program,
)
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.results.decisions_file import read_decisions
from lto_links import link_plain, link_with_launcher, read_loaded_sections

pytestmark = pytest.mark.slow

FILE = "app.decisions.json"
UNRELATED = (
    LIBRARY.replace("mix", "blend").replace("scale", "resize").replace("pick", "choose").replace("traced", "logged")
)


@pytest.fixture
def exported(completed_run):
    hx.export(completed_run, "decisions", FILE)
    return json.loads(Path(FILE).read_text())


def count_decisions(record):
    return sum(map(len, record["yeses"].values()))


def test_file_is_sorted_has_no_paths_and_holds_every_kept_yes(completed_run, exported):
    text = Path(FILE).read_text()
    assert "/" not in text and list(exported["sources"]) == ["library.c", "main.c"]
    assert all(list(source["yeses"]) == sorted(source["yeses"]) for source in exported["sources"].values())
    for stored, entry in zip(read_decisions(FILE)["inputs"], completed_run.manifest["inputs"], strict=True):
        assert sorted(stored["kept"]) == sorted(entry["kept"])
    manifest = json.loads((completed_run.directory / "manifest.json").read_text())
    manifest["inputs"].reverse()
    for entry in manifest["inputs"]:
        entry["kept"].reverse()
        entry |= {"path": "/elsewhere/x.c", "project": "other", "flags": ["-I/elsewhere", *entry["flags"]]}
    write_file("reordered/manifest.json", json.dumps(manifest))
    assert run_heuristics("export", "reordered", "--format", "decisions", "--out", "again.json").returncode == 0
    assert Path("again.json").read_text() == text


def test_another_checkout_gets_the_searched_size(completed_run, exported):
    source = write_program("checkout") / "library.c"
    expected = run_launcher(["--replay", completed_run.directory], *DEFAULT_FLAGS, source)[0]
    assert run_launcher(["--replay", FILE], *DEFAULT_FLAGS, "-MD", source) == (expected, "")
    assert expected != compile_with_clang(*DEFAULT_FLAGS, source)
    assert FILE in Path("ours.d").read_text() and "x86_64" in Path("ours.d").read_text()
    sizes = hx.evaluate(FILE, "checkout", jobs=1)
    assert sizes.total_after.item() == completed_run.results.total_after.item()
    assert hx.headline(sizes)["decisions_matched"] == 100


@pytest.mark.parametrize("name", ["new.c", "library.c"])
def test_a_source_that_is_not_covered_gets_the_shipped_model(exported, name):
    arguments = [*DEFAULT_FLAGS, write_file(name, UNRELATED)]
    expected = run_launcher([], *arguments)
    assert run_launcher(["--replay", FILE], *arguments) == expected
    assert expected[0] != compile_with_clang(*arguments)


def test_a_source_that_is_not_covered_keeps_the_exclusions(exported):
    exported["settings"]["exclude"] = ["*"]
    write_file(FILE, json.dumps(exported))
    arguments = [*DEFAULT_FLAGS, write_file("new.c", UNRELATED)]
    assert run_launcher(["--replay", FILE], *arguments)[0] == compile_with_clang(*arguments)


def test_an_edited_source_keeps_its_decisions_without_a_warning(exported):
    arguments = [*DEFAULT_FLAGS, write_file("src/library.c", LIBRARY)]
    expected = run_launcher(["--replay", FILE], *arguments)
    write_file("src/library.c", f"/* A comment. */\n{LIBRARY}")
    assert run_launcher(["--replay", FILE], *arguments) == expected != run_launcher([], *arguments)


def test_evaluate_reports_the_share_of_decisions_that_match(exported):
    exported["sources"]["deleted.c"] = {"sha256": "", "yeses": {"gone": [["inline", "all calls", "force"]]}}
    exported["sources"]["library.c"]["yeses"]["renamed"] = [["inline", "all calls", "force"]]
    write_file(FILE, json.dumps(exported))
    stored_count = sum(map(count_decisions, exported["sources"].values()))
    process = run_heuristics("evaluate", write_program(), "--model", FILE, "--json", "-j1")
    report = json.loads(process.stdout)
    assert report["decisions_matched"] == round(100 * (stored_count - 2) / stored_count, 2)
    assert report["projects"][0]["stored_decisions"] == stored_count


def test_json_gives_the_change_in_each_file_and_function(exported):
    source = write_program() / "library.c"
    report = json.loads(run_heuristics("evaluate", "program", "--replay", FILE, "--json", "-j1").stdout)
    compile_with_clang(*DEFAULT_FLAGS, source)
    run_launcher(["--replay", FILE], *DEFAULT_FLAGS, source)
    (file_row,) = (row for row in report["files"] if row["file"] == "library.c")
    assert file_row["total_change"] == get_total_size("ours.o") - get_total_size("clang.o") < 0
    rows = [row for row in report["functions"] if row["file"] == "library.c"]
    for column, path in ("code_before", "clang.o"), ("code_after", "ours.o"):
        symbols = map(str.split, get_output("llvm-nm", "--print-size", "--defined-only", path).splitlines())
        expected = {name: int(size, 16) for _, size, kind, name in symbols if kind in "tT"}
        assert {row["function"]: row[column] for row in rows if row[column]} == expected
    assert sum(row["code_change"] for row in rows) == file_row["code_change"]
    assert rows == sorted(rows, key=lambda row: row["code_change"])


def test_tables_of_several_policies_are_indexed_by_policy(exported):
    sizes = hx.evaluate({"replay": FILE, "stock": lambda query: False}, write_program(), decisions="inline", jobs=1)
    assert sizes.by_function.loc["replay"].code_change.any() and not sizes.by_function.loc["stock"].code_change.any()
    assert sorted(sizes.by_file.loc["stock"].file) == ["library.c", "main.c"]


def test_a_link_replays_the_file_and_another_program_gets_the_shipped_model():
    sources = sorted(write_program().iterdir())
    # Exported functions are not all inlined into main.
    link_with_launcher(["--budget=3", "--out=run"], "-rdynamic", *sources, output="app")
    hx.export("run", "decisions", FILE)
    assert "/" not in Path(FILE).read_text()
    sources = sorted(write_program("checkout").iterdir())
    actual = read_loaded_sections(link_with_launcher(["--replay", FILE], "-rdynamic", *sources))
    assert actual == read_loaded_sections("app") != read_loaded_sections(link_plain("-rdynamic", *sources))
    source = write_file("other.c", "int puts(const char *); int run(void) { return puts(0) + puts(0); }")
    expected = read_loaded_sections(link_with_launcher([], "-shared", source))
    assert read_loaded_sections(link_with_launcher(["--replay", FILE], "-shared", source)) == expected


DAMAGES = {
    "truncated": lambda text: text[:-20],
    "merge conflict": lambda text: text.replace(' "sources"', '<<<<<<< HEAD\n "sources"'),
    "no header": lambda text: "[]",
    "newer format": lambda text: text.replace('"format": 1', '"format": 2'),
    "short site": lambda text: text.replace('["inline","all calls",', "["),
    "unknown kind": lambda text: text.replace('["inline"', '["inlined"'),
    "both sides of a merge": lambda text: text.replace('"exclude": []', '"exclude": ["first"], "exclude": []'),
    "wrong type": lambda text: text.replace('"exclude": []', '"exclude": 1'),
    "unsafe flag": lambda text: text.replace('"-Oz"', '"-Oz","-fplugin=x.so"'),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_is_refused_by_name(exported, damage):
    write_file(FILE, damage(Path(FILE).read_text()))
    source = write_file("other.c", "int x;")
    assert FILE in assert_error_line(run_heuristics("cc", "--replay", FILE, "clang", "-Oz", "-c", source))
    with pytest.raises(hx.HeuristicsError, match=FILE):
        hx.evaluate(FILE, source, jobs=1)


def test_export_needs_a_run_and_keeps_its_manifest(completed_run):
    run = shutil.copytree(completed_run.directory, "run")
    with pytest.raises(hx.HeuristicsError, match="needs a run"):
        hx.export(hx.shipped_model("x86_64"), "decisions", FILE)
    with pytest.raises(hx.HeuristicsError, match="choose another name"):
        hx.export(run, "decisions", "run/manifest.json")
