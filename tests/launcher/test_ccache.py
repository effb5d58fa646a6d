"""The launcher with real ccache."""

import os
import shutil
from pathlib import Path

import pytest

from harness import (
    LIBRARY,
    MAIN,
    assert_error_line,
    compile_with_clang,
    create_constant_model,
    get_output,
    run_heuristics,
    run_launcher,
    run_process,
    write_file,
)
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.results.manifest import read_manifest, write_manifest
from profiled import create_profile

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is not installed")]

MODEL = "my model.json"


@pytest.fixture(autouse=True)
def _use_private_cache(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CCACHE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CCACHE_CONFIGPATH", os.devnull)
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")  # The sources were just written.
    write_file("library.c", LIBRARY)


def compile_file(*command):
    process = run_process(*command, "-c", "library.c", "-o", "cached.o")
    assert (process.returncode, process.stderr) == (0, "")
    return Path("cached.o").read_bytes()


def count_hits(mode="direct"):
    statistics = dict(map(str.split, get_output("ccache", "--print-stats").splitlines()))
    return int(statistics[f"{mode}_cache_hit"])


@pytest.mark.parametrize(
    ("position", "setting"),
    [
        ("before", None),
        ("before", "NODIRECT"),
        ("before", "DEPEND"),
        ("before", "NOCPP2"),
        ("after", None),
        ("symlink", None),
    ],
)
def test_unchanged_model_hits_cache_and_changed_model_misses(position, setting, monkeypatch):
    create_constant_model("unroll").save(MODEL)
    unrolled, baseline = run_launcher(["--model", MODEL], "-Oz", "library.c")[0], compile_with_clang("-Oz", "library.c")
    command = {
        "before": ["ccache", "heuristics", "cc", "--strict", f"--model={MODEL}", "clang"],
        "after": ["heuristics", "cc", "--strict", "--model", MODEL, "ccache", shutil.which("clang")],
        "symlink": ["heuristics", "cc", "--strict", "--model", MODEL, "clang"],
    }[position] + ["-Oz", "-MD"]
    if position == "symlink":
        Path("links").mkdir()
        Path("links/clang").symlink_to(shutil.which("ccache"))
        monkeypatch.setenv("PATH", os.path.abspath("links"), prepend=os.pathsep)
    if setting:
        monkeypatch.setenv(f"CCACHE_{setting}", "1")
    assert compile_file(*command) == compile_file(*command) == unrolled != baseline
    assert count_hits("preprocessed" if setting == "NODIRECT" else "direct") == 1
    assert r"my\ model.json" in Path("cached.d").read_text()
    create_constant_model().save(MODEL)
    assert compile_file(*command) == baseline


def test_changed_run_misses_cache(completed_run):
    manifest = read_manifest(completed_run.directory)
    Path("run").mkdir()
    write_manifest(Path("run"), manifest)
    command = ["ccache", "heuristics", "cc", "--replay", "run", "clang", *DEFAULT_FLAGS]
    baseline = compile_with_clang(*DEFAULT_FLAGS, "library.c")
    assert compile_file(*command) == compile_file(*command) != baseline
    assert count_hits() == 1
    write_manifest(Path("run"), manifest | {"inputs": [entry | {"kept": []} for entry in manifest["inputs"]]})
    assert compile_file(*command) == baseline


def test_preprocessed_source_never_gets_stale_object():
    get_output("clang", "-E", "library.c", "-o", "library.i")
    command = ["heuristics", "cc", "--strict", "--model", MODEL, "ccache", "clang", "-Oz", "-c", "library.i"]
    for model in (create_constant_model("unroll"), create_constant_model()):
        model.save(MODEL)
        get_output(*command)
    assert Path("library.o").read_bytes() == compile_with_clang("-Oz", "library.i")


def test_changed_plugin_misses_cache():
    command = ["heuristics", "cc", "--plugin", write_file("plugin.py", ""), "ccache", "clang", "-Oz"]
    compile_file(*command)
    write_file("plugin.py", "open('loaded', 'w')")
    compile_file(*command)
    assert Path("loaded").exists()


def test_shipped_model_is_part_of_cache_key(monkeypatch):
    monkeypatch.setenv("CCACHE_DEBUG", "1")
    compile_file("ccache", "heuristics", "cc", "clang", "-Oz")
    (key_input,) = Path().glob("cached.o.*input-text")
    assert "data/models/x86_64.json" in key_input.read_text(errors="replace")


def test_preprocessor_output_outside_ccache_lookup_is_unchanged():
    expected = get_output("clang", "-E", "library.c")
    assert get_output("ccache", "heuristics", "cc", "clang", "-E", "library.c") == expected
    assert get_output("heuristics", "cc", "ccache", "clang", "-E", "library.c") == expected


def test_ccache_without_a_compiler_is_an_error():
    assert "must be followed by the compiler" in assert_error_line(run_heuristics("cc", "ccache", "-c", "library.c"))


def test_unchanged_profile_hits_cache_and_changed_profile_misses():
    create_constant_model("goal", level="-Os").save(MODEL)
    main = write_file("main.c", MAIN)
    command = "ccache", "heuristics", "cc", f"--model={MODEL}", "clang", "-Os", create_profile("-Os", "library.c", main)
    first = compile_file(*command)
    assert (compile_file(*command), count_hits()) == (first, 1)
    create_profile("-Os", "library.c", write_file(main, MAIN.replace("guard(5, 6)", "0")))
    assert compile_file(*command) != first
