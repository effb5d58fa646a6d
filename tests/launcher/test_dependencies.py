"""Models, runs and plugins in dependency files."""

import os
import shutil
import time
from pathlib import Path

import pytest

from harness import LIBRARY, create_constant_model, get_output, run_heuristics, write_file

COMPILE_COMMAND = (
    "heuristics cc --strict --model 'my models/a.json' --plugin plugin.py clang -Oz -MMD -MP -c x.c -o x.o"
)
BUILD_FILES = {
    "make": ("Makefile", f"x.o: x.c\n\t{COMPILE_COMMAND}\n-include x.d\n"),
    "ninja": (
        "build.ninja",
        f"rule cc\n  command = {COMPILE_COMMAND}\n  depfile = x.d\n  deps = gcc\nbuild x.o: cc x.c\n",
    ),
}


@pytest.mark.parametrize("tool", BUILD_FILES)
def test_a_changed_model_or_plugin_rebuilds_the_object(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    write_file(*BUILD_FILES[tool])
    write_file("x.c", LIBRARY)
    Path("my models").mkdir()
    create_constant_model("unroll").save("my models/a.json")
    write_file("plugin.py", "")
    assert COMPILE_COMMAND in get_output(tool)
    for changed_path in ("my models/a.json", "plugin.py"):
        assert COMPILE_COMMAND not in get_output(tool)
        os.utime(changed_path, ns=(time.time_ns(),) * 2)
        assert COMPILE_COMMAND in get_output(tool)


def test_the_shipped_model_is_a_dependency_with_a_phony_target():
    rules = run_heuristics("cc", "clang", "-MM", "-MP", write_file("x.c", "")).stdout
    assert rules.count("data/models/x86_64.json") == 2 and "x86_64.json:\n" in rules


def test_a_file_that_is_not_yet_in_the_run_depends_on_the_run(completed_run):
    process = run_heuristics(
        "cc", "--replay", completed_run.directory, "clang", "-Oz", "-MD", "-c", write_file("other.c", "int x;")
    )
    assert "not in the run" in process.stderr
    assert f"{completed_run.directory}/manifest.json" in Path("other.d").read_text()
