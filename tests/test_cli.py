import json
import os
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, assert_error_line, compile_with_clang, run_heuristics, run_launcher, write_file

pytestmark = pytest.mark.slow

PLUGIN = """
import heuristics as hx

@hx.feature("unroll")
def name_length(site):
    return len(site.function.name)

@hx.register
class Frame(hx.Decision):
    kind, before = "frame", "codegen"

    def sites(self, function):
        return [function]

    def apply(self, function):
        function.set_attribute("frame-pointer", "all")
"""


def get_cli_output(line):
    """Run the `heuristics` command `line`, which must succeed without a warning, and return its output."""
    process = run_heuristics(*line.split())
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_search_train_and_evaluate_with_a_plugin_and_flags():
    write_file("x.c", f"#ifdef ENABLED\n{LIBRARY}#endif")
    write_file("plugin.py", PLUGIN)
    get_cli_output("search x.c --out run --decisions unroll,frame --strategy each --plugin plugin.py -j1 -- -DENABLED")
    points = hx.Run("run").branch_points
    unrolled = points[points.kind == "unroll"]
    assert list(unrolled.name_length) == list(unrolled.function.str.len()) != []
    assert points[points.kind == "frame"].gain.min() < 0
    hx.Run("run").branch_points.assign(gain=1.0).to_parquet("run/branch_points.parquet")
    assert "always yes" in get_cli_output("train run --out model.json")
    # These decisions enlarge the object, which the size check would reject in a model for size.
    model = hx.Model.load("model.json")
    hx.Model(model.target, model.level, model.classifiers, {"objective": "time"}).save("model.json")
    report = json.loads(get_cli_output("evaluate x.c --model model.json --plugin plugin.py --json -j1 -- -DENABLED"))
    (project,) = report["projects"]
    assert project["total_after"] > project["total_before"]
    arguments = ["-Oz", "-DENABLED", "x.c"]
    assert run_launcher(["--model", "model.json", "--plugin", "plugin.py"], *arguments)[0] != compile_with_clang(
        *arguments
    )
    assert "load its plugin" in assert_error_line(
        run_heuristics("cc", "--model", "model.json", "clang", "-c", *arguments)
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("search absent.c --out run", "absent.c does not exist"),
        ("search x.c --out run", "x.c:1:9: error: expected expression"),
        ("search x.c --out run --decisions inlining", "'inlining' is not a kind of decision"),
        ("search x.c --out run --plugin x.c", "the plugin x.c failed"),
        ("evaluate x.c --model x.c", "cannot load the model x.c"),
        ("train . --out x.c", "x.c exists, and is not a model"),
        ("rerun .", "not a run directory"),
    ],
)
def test_invalid_input_gives_single_error_line(line, cause):
    write_file("x.c", "int x = ;")
    assert cause in assert_error_line(run_heuristics(*line.split()))
    assert Path("x.c").read_text() == "int x = ;"


def test_missing_clang_error_names_remedy():
    process = run_heuristics(
        "search", write_file("x.c", ""), "--out", "run", env=os.environ | {"HEURISTICS_CLANG": "no-such-clang"}
    )
    assert "no-such-clang was not found: run `make env`" in assert_error_line(process)
