import json
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    compile_with_clang,
    create_constant_model,
    get_output,
    get_target_flags,
    get_total_size,
    run_heuristics,
    run_launcher,
    write_file,
    write_program,
)
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.llvm.linking import linker
from heuristics.results.manifest import read_manifest

pytestmark = pytest.mark.slow

LINK = "clang -fuse-ld=lld -Wl,--gc-sections {objects} -o {exe}"


@pytest.mark.parametrize("link", [None, LINK])
def test_sizes_match_real_build_with_launcher(link):
    create_constant_model("unroll").save("model.json")
    sources = sorted(write_program().iterdir())
    for source in sources:
        Path(f"{source.stem}.o").write_bytes(run_launcher(["--model", "model.json"], *DEFAULT_FLAGS, source)[0])
    link_command = ["clang", "-fuse-ld=lld", "-Wl,--gc-sections", *([] if link else ["-shared", "-nostdlib"])]
    get_output(*link_command, *DEFAULT_FLAGS, *sources, "-o", "before")
    get_output(*link_command, "library.o", "main.o", "-o", "after")
    result = hx.evaluate("model.json", "program", link=link, jobs=1).loc["program"]
    assert result.total_after - result.total_before == get_total_size("after") - get_total_size("before") > 0
    assert result.yeses > 0 and result.how == ("custom link" if link else "shared library")


def test_a_model_that_always_says_no_saves_nothing():
    result = hx.evaluate(create_constant_model(), write_program(), jobs=1).loc["program"]
    assert (result.total_after, result.yeses) == (result.total_before, 0)


def test_a_model_for_size_is_checked_against_clang_and_a_constant_is_not():
    policies = {"model": create_constant_model("unroll", objective="size"), "constant": hx.Always("unroll")}
    saved = hx.evaluate(policies, write_program(), jobs=1).total_saved
    assert saved["model"].item() == 0 > saved["constant"].item()


def test_level_mismatch_warns_once_and_does_not_increase_size(capsys):
    sizes = hx.evaluate(create_constant_model("unroll", level="-Os", objective="size"), write_program(), jobs=1)
    assert capsys.readouterr().err.count("the model is for x86_64 -Os, not x86_64 -Oz") == 1
    assert sizes.total_saved.item() >= 0


def test_tries_must_be_positive():
    with pytest.raises(hx.HeuristicsError, match="at least 1"):
        hx.evaluate(create_constant_model(), write_program(), tries=-1)


def copy_run(run, objective):
    """Write a copy of the manifest of `run` that claims to be for `objective`, and return its directory."""
    manifest = read_manifest(run.directory)
    manifest["settings"]["objective"] = objective
    write_file("run/manifest.json", json.dumps(manifest))
    return "run"


@pytest.mark.parametrize("objective", ["size", "time"])
@pytest.mark.parametrize(
    ("name", "text", "flags", "warning"),
    [
        ("library.c", LIBRARY, ["-Oz"], ""),
        ("library.c", LIBRARY.replace("i < 6", "i < 9"), ["-Oz"], "has changed since the search"),
        ("library.c", LIBRARY, ["-O2", "-g"], "differ in -O2 -Oz"),
        ("other.c", LIBRARY + "int other;", ["-O2"], "not in the run"),
    ],
    ids=["unchanged", "changed source", "different flags", "not in the run"],
)
def test_evaluate_and_replay_give_identical_objects(
    name, text, flags, warning, objective, completed_run, monkeypatch, capsys
):
    run, link_objects, linked_objects = copy_run(completed_run, objective), linker.link_objects, []

    def record_and_link(setup, objects, command):
        linked_objects.extend(objects)
        return link_objects(setup, objects, command)

    monkeypatch.setattr(linker, "link_objects", record_and_link)
    hx.evaluate(run, write_file(name, text), flags=flags, jobs=1)
    arguments = [*DEFAULT_FLAGS, *flags, name]
    process = run_heuristics("cc", "--replay", run, "clang", *arguments, "-c", "-o", "replayed.o")
    baseline, evaluated = linked_objects
    assert baseline == compile_with_clang(*arguments)
    assert evaluated == Path("replayed.o").read_bytes()
    evaluate_stderr = capsys.readouterr().err
    for stderr in (evaluate_stderr, process.stderr):
        assert warning in stderr and bool(stderr) == bool(warning)
    if name == "other.c":
        assert evaluated == baseline and "counts as clang's own object" in evaluate_stderr
    elif "-Oz" in flags:
        assert evaluated != baseline


def test_tries_is_rejected_for_run_with_other_objective(completed_run):
    with pytest.raises(hx.HeuristicsError, match=r"tries=2 keeps the smallest object.*chosen for time"):
        hx.evaluate(copy_run(completed_run, "time"), write_program(), tries=2)


def test_target_without_shipped_model_is_an_error():
    with pytest.raises(hx.HeuristicsError, match="no model is shipped"):
        hx.evaluate(None, write_file("x.c", LIBRARY), flags=get_target_flags("mipsel-linux-gnu"), jobs=1)
