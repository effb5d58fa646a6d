"""Building with a run or a model."""

import json
from functools import partial
from importlib.resources import files
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    SiteMatchPolicy,
    assert_error_line,
    compile_with_clang,
    compile_with_policy,
    create_constant_model,
    get_output,
    get_target_flags,
    get_total_size,
    link_and_run,
    load_source,
    run_heuristics,
    run_in_child,
    run_launcher,
    write_file,
    write_program,
)
from heuristics.compiling.build import build
from heuristics.compiling.policy import Policy
from heuristics.decisions.decision import Site
from heuristics.decisions.merge import Fuse, Merge
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.llvm.elf.reader import Elf
from heuristics.model.classifier import Classifier
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy
from heuristics.model.predictor import Predictor
from heuristics.results.manifest import read_manifest

pytestmark = pytest.mark.slow


def test_a_replay_gives_the_searched_size_and_a_working_program(completed_run):
    sources = sorted(write_program().iterdir())
    objects = [f"{source.stem}.o" for source in sources]
    for source, name in zip(sources, objects, strict=True):
        data, stderr = run_launcher(["--replay", completed_run.directory], *DEFAULT_FLAGS, source)
        Path(name).write_bytes(data)
        assert stderr == ""
    get_output("clang", "-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,--gc-sections", *objects, "-o", "linked")
    result = completed_run.results.iloc[0]
    assert get_total_size("linked") == result.total_after < result.total_before
    assert link_and_run(*objects) == link_and_run(*sources)


def test_replay_warns_of_changed_source(completed_run):
    _, stderr = run_launcher(
        ["--replay", completed_run.directory], *DEFAULT_FLAGS, write_file("library.c", "int other;")
    )
    assert "has changed since the search" in stderr and "only if it is smaller" in stderr


def test_replay_under_strict_rejects_source_not_in_run(completed_run):
    process = run_heuristics(
        "cc", "--strict", "--replay", completed_run.directory, "clang", "-Oz", "-c", write_file("other.c", "int x;")
    )
    assert "not in the run" in assert_error_line(process)


def test_excluded_functions_are_unchanged():
    create_constant_model("unroll").save("model.json")
    baseline = compile_with_clang("-Oz", write_file("x.c", LIBRARY))
    assert run_launcher(["--model", "model.json"], "-Oz", "x.c")[0] != baseline
    assert run_launcher(["--model", "model.json", "--exclude", "s*", "--exclude", "tr*"], "-Oz", "x.c")[0] == baseline


@pytest.mark.parametrize("tries", [[], ["--tries", 1], ["--tries", 3]], ids=["default", "1 try", "3 tries"])
def test_size_check_rejects_larger_object(tries):
    create_constant_model("unroll").save("model.json")
    compile_with_clang("-Oz", write_file("x.c", LIBRARY))
    run_launcher(["--model", "model.json"], "-Oz", "x.c")
    assert get_total_size("ours.o") > get_total_size("clang.o")
    create_constant_model("unroll", objective="size").save("model.json")
    assert run_launcher(["--model", "model.json", *tries], "-Oz", "-g", "x.c") == (
        compile_with_clang("-Oz", "-g", "x.c"),
        "",
    )


def test_baseline_is_not_compiled_when_no_site_is_accepted():
    recipe, bitcode = load_source(write_file("x.c", LIBRARY))
    result = run_in_child(partial(build, recipe, bitcode, Policy(), get_baseline=Path("absent.o").read_bytes))
    assert result.data == compile_with_clang("-Oz", "x.c")


@pytest.mark.parametrize("options", [[], ["--tries", 1]], ids=["default", "1 try"])
def test_a_replay_reports_an_unapplied_yes_in_one_line_and_keeps_the_others(completed_run, options):
    source = write_program() / "library.c"
    expected, _ = run_launcher(["--replay", completed_run.directory], *DEFAULT_FLAGS, source)
    manifest = read_manifest(completed_run.directory)
    (sites,) = (entry["kept"] for entry in manifest["inputs"] if entry["module"] == "library.c")
    sites.append(list(Site(*sites[0])._replace(host="absent")))
    write_file("run/manifest.json", json.dumps(manifest))
    data, stderr = run_launcher(["--replay", "run", *options], *DEFAULT_FLAGS, source)
    assert data == expected != compile_with_clang(*DEFAULT_FLAGS, source)
    (line,) = stderr.splitlines()
    assert f"1 of the run's {len(sites)} decisions no longer match or are declined as unsafe" in line


@pytest.mark.parametrize("tries", [[], ["--tries", 2]], ids=["default", "2 tries"])
def test_a_model_for_size_keeps_a_smaller_object(tries):
    create_constant_model("inline", objective="size").save("model.json")
    compile_with_clang("-Oz", write_file("x.c", LIBRARY))
    run_launcher(["--model", "model.json", *tries], "-Oz", "x.c")
    assert get_total_size("ours.o") < get_total_size("clang.o")


@pytest.mark.parametrize("flags", [["-Os"], ["-Oz", *get_target_flags("aarch64-linux-gnu")]], ids=["level", "target"])
def test_target_or_level_mismatch_warns_and_does_not_increase_size(flags):
    create_constant_model("unroll", objective="size").save("model.json")
    compile_with_clang(*flags, write_file("x.c", LIBRARY))
    (line,) = run_launcher(["--model", "model.json"], *flags, "x.c")[1].splitlines()
    assert "the model is for x86_64 -Oz" in line
    assert get_total_size("ours.o") <= get_total_size("clang.o")


def test_a_model_that_needs_a_plugins_feature_is_refused_without_it():
    Model("x86_64", "-Oz", {"unroll": Classifier(("custom_feature",), constant=True)}, {"objective": "time"}).save(
        "model.json"
    )
    plugin = write_file(
        "plugin.py", "import heuristics as hx\n@hx.feature('unroll')\ndef custom_feature(site): return 1"
    )
    process = run_heuristics("cc", "--model", "model.json", "clang", "-Oz", "-c", write_file("x.c", LIBRARY))
    assert "needs the feature 'custom_feature'" in assert_error_line(process)
    assert run_launcher(["--model", "model.json", "--plugin", plugin], "-Oz", "x.c")[0] != compile_with_clang(
        "-Oz", "x.c"
    )


def test_the_shipped_model_is_the_default():
    sources = sorted(write_program().iterdir())
    shipped = files("heuristics") / "data/models/x86_64.json"
    assert run_launcher([], "-Oz", sources[0]) == (run_launcher(["--model", shipped], "-Oz", sources[0])[0], "")
    assert link_and_run("ours.o", sources[1]) == link_and_run(*sources)
    assert "Saved: " in run_heuristics("evaluate", "program", "-j1").stdout


def test_divergent_merges_are_kept_only_if_object_shrinks():
    source = hx.corpus("samples/geometry")[0].sources[-1].path
    plugin = "from heuristics.decisions.registry import *\nfor kind in select_decisions('merge'):"
    write_file("eager.py", f"{plugin} kind.decision.max_loss_ratio = 1e9; register(kind.decision)")
    create_constant_model("merge").save("yes.json")
    checked = Elf(run_launcher(["--model", "yes.json", "--plugin", "eager.py"], "-Oz", source)[0]).size.total
    unchecked = Elf(compile_with_policy(source, SiteMatchPolicy(), [Merge(), Fuse()]).data).size.total
    assert checked <= 1.05 * Elf(compile_with_clang("-Oz", source)).size.total < unchecked


SIMILAR_FUNCTIONS = """
void note(int);
#define WORK note(a * 3); note(b ^ a); note(a - b * 7); note(b >> 2); note(a | 9); note(b * b); note(a / 5);
int first(int a, int b) { WORK if (a > b) note(1); WORK return a; }
long second(int b, char c, int a) { WORK while (c--) note(a); WORK return b; }
"""


def test_aligned_merges_require_second_try():
    recipe, bitcode = load_source(write_file("x.c", SIMILAR_FUNCTIONS), "merge")
    first_try, second_try = (
        run_in_child(partial(build, recipe, bitcode, ModelPolicy(create_constant_model("merge")), tries))
        for tries in (1, 2)
    )
    assert not first_try.yeses and {site.option for site in second_try.yeses} == {"aligned"}


@pytest.mark.parametrize("sections", [(), ("-ffunction-sections", "-fdata-sections")])
def test_third_try_keeps_smaller_variant_of_each_function(sections):
    """The model is equally uncertain of every rejection. Of the first sites here, some gain and some lose."""
    predictor = Predictor(1, bias=0.4)
    model = Model("x86_64", "-Oz", {"passes": Classifier(("option_frame_pointer_keep",), predictor, 0.5)})
    (source,) = (source.path for source in hx.corpus("samples/json")[0].sources if source.name == "json.c")
    recipe, bitcode = load_source(source, "passes", ("-Oz", *sections))
    never, always, mixed = (
        Elf(run_in_child(partial(build, recipe, bitcode, policy, tries)).data).size.total
        for policy, tries in [(Policy(), 1), (SiteMatchPolicy(name="frame-pointer"), 1), (ModelPolicy(model), 3)]
    )
    assert mixed < min(never, always)
