"""When the launcher or the optimiser fails, the original command runs."""

import os
from pathlib import Path

import pytest

from harness import LIBRARY, assert_error_line, compile_with_clang, run_heuristics, run_process, write_file
from heuristics.model.classifier import Classifier
from heuristics.model.model import Model

FAULTS = {
    "ZeroDivisionError": "1 / 0",
    "SIGKILL": "os.kill(os.getpid(), 9)",
    "did not finish": "resource.setrlimit(resource.RLIMIT_CPU, (1, 9)); sum(range(10**12))",
}


def write_faulty_plugin(statement):
    """Write a model whose feature runs `statement`, and return the launcher options that select it."""
    Model("x86_64", "-Oz", {"unroll": Classifier(("custom_feature",), constant=True)}).save("model.json")
    text = f"import os, resource, heuristics as hx\n@hx.feature('unroll')\ndef custom_feature(site): {statement}"
    return ["--model", "model.json", "--plugin", write_file("plugin.py", text)]


@pytest.mark.parametrize("cause", FAULTS)
def test_optimiser_fault_gives_clang_object_and_one_warning(cause):
    text = f"#warning once\n{LIBRARY}"
    arguments = ["clang", "-Oz", "-xc", "-c", "-", "-o"]
    process = run_heuristics("cc", *write_faulty_plugin(FAULTS[cause]), *arguments, "actual.o", input=text)
    line, clang_stderr = process.stderr.split("\n", 1)
    assert cause in line and "unchanged" in line
    assert (process.returncode, clang_stderr) == (0, run_process(*arguments, "expected.o", input=text).stderr)
    assert Path("actual.o").read_bytes() == Path("expected.o").read_bytes()


def test_fault_under_strict_is_error_and_leaves_no_file(tmp_path, monkeypatch):
    options = [*write_faulty_plugin(FAULTS["SIGKILL"]), "clang", "-Oz", "-c", write_file("x.c", LIBRARY)]
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    original_files = set(os.listdir())
    assert "SIGKILL" in assert_error_line(run_heuristics("cc", "--strict", *options))
    assert set(os.listdir()) == original_files


def test_launcher_exception_gives_clang_object(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    arguments = ["cc", "--stock", "clang", "-Oz", "-c", write_file("x.c", LIBRARY)]
    run_heuristics(*arguments, "-o", "first.o")
    for entry in Path("cache").glob("*/setups/*.json"):
        entry.write_text("7")
    (line,) = run_heuristics(*arguments).stderr.splitlines()
    assert "TypeError" in line
    assert Path("x.o").read_bytes() == compile_with_clang("-Oz", "x.c")


def test_response_file_that_is_a_pipe_falls_back_to_clang():
    write_file("x.c", LIBRARY)
    process = run_heuristics("cc", "--stock", "clang", "@/dev/stdin", input="-Oz -c x.c")
    assert "response file '/dev/stdin' is not a regular file" in process.stderr
    assert Path("x.o").read_bytes() == compile_with_clang("-Oz", "x.c")
