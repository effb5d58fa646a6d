"""Reading unrelated files as one project each."""

import json

import pytest

import heuristics as hx
from harness import LIBRARY, create_constant_model, get_output, run_heuristics, write_file
from heuristics.inputs.loader import read_inputs


def test_each_source_and_each_unrelated_ir_file_is_a_project():
    for name in ("a.c", "a.bc", "sub/a.cpp", "b.bc", "b.ll", "c.ll"):
        write_file(f"corpus/{name}", "")
    projects = read_inputs(["corpus", write_file("other/a.c", "")], per_file=True)
    expected = ["corpus/a.c", "corpus/b.bc", "corpus/c.ll", "corpus/sub/a.cpp", "other/a.c"]
    assert [project.name for project in projects] == expected
    assert all(len(project.sources) == 1 for project in projects)


@pytest.mark.slow
def test_files_that_define_the_same_symbols_are_searched_and_evaluated_separately():
    bitcode_flags = ["-Oz", "-fPIC", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    get_output("clang", *bitcode_flags, write_file("corpus/a.c", LIBRARY), "-o", "corpus/b.bc")
    process = run_heuristics("search", "corpus", "--per-file", "--decisions", "inline", "--out", "run", "-j", 1)
    assert process.returncode == 0, process.stderr
    run = hx.Run("run")
    assert set(run.branch_points.project) == {"corpus/a.c", "corpus/b.bc"}
    assert set(run.results.how) == {"shared library"} and (run.results.total_saved > 0).all()
    assert list(hx.evaluate(run, "corpus", per_file=True, jobs=1).total_after) == list(run.results.total_after)
    create_constant_model().save("model.json")
    process = run_heuristics("evaluate", "corpus", "--per-file", "--model", "model.json", "--json", "-j", 1)
    assert [row["project"] for row in json.loads(process.stdout)["projects"]] == list(run.results.index)
