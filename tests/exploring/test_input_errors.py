import json
import subprocess

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    create_constant_model,
    get_target_flags,
    get_total_size,
    run_launcher,
    write_file,
    write_program,
)
from heuristics.exploring.plugin_digest import compute_plugin_digest

pytestmark = pytest.mark.slow

SETTINGS = {"decisions": "inline", "strategy": "each", "jobs": 1}


def test_cross_compiler_name_selects_the_target():
    write_file("library.c", LIBRARY)
    entry = {"directory": ".", "file": "library.c", "command": "aarch64-linux-gnu-clang -Oz -c library.c"}
    run = hx.search(write_file("compile_commands.json", json.dumps([entry])), **SETTINGS)
    assert set(run.branch_points["target"]) == {"aarch64"}


@pytest.mark.parametrize(("mode", "name"), [("-S", "other.ll"), ("-c", "other.bc")])
def test_ir_for_another_target_is_rejected(mode, name):
    source = write_file("library.c", LIBRARY)
    subprocess.run(
        ["clang", *get_target_flags("aarch64-linux-gnu"), "-Oz", mode, "-emit-llvm", source, "-o", name], check=True
    )
    with pytest.raises(hx.HeuristicsError, match="IR for aarch64"):
        hx.search(name, **SETTINGS)


def test_file_that_the_link_discards_has_no_gain():
    write_file("app/main.c", "int main(void) { return 0; }")
    write_file("app/dead.c", LIBRARY)
    link = "clang {objects} -Wl,--gc-sections -o {exe}"
    points = hx.search("app", link=link, flags=["-fno-function-sections"], **SETTINGS).branch_points
    assert points["changed"].any()
    assert not points["gain"].any()


def test_failed_link_command_leaves_the_directory_reusable():
    with pytest.raises(hx.HeuristicsError, match="--link failed"):
        hx.search(write_program(), "run", link="clang -lnothing {objects} -o {exe}", **SETTINGS)
    assert (
        hx.search("program", "run", link="clang {objects} -o {exe}", **SETTINGS).results["how"].item() == "custom link"
    )


def test_file_that_fails_code_generation_is_omitted(capsys):
    write_file(write_program() / "broken.c", 'void broken(void) { __asm__("nonsense"); }')
    run = hx.search("program", **SETTINGS)
    assert "left out broken.c" in capsys.readouterr().err
    assert set(run.rerun(1).query("matches")["module"]) == {"library.c", "main.c"}


def test_start_model_decides_the_kinds_that_are_not_flipped():
    run = hx.search(write_program(), start=create_constant_model("licm"), **SETTINGS)
    assert set(run.branch_points["kind"]) == {"inline"}
    assert run.trials["yeses"].str.contains("licm").any()


def test_editing_a_constant_that_a_plugin_reads_changes_the_digest():
    def define_function(text):
        exec(text, names := {"__name__": "cell"})
        return names["feature"]

    text = "K = 1\ndef helper(): return K\ndef feature(site): return helper()"
    assert (
        compute_plugin_digest(define_function(text))
        == compute_plugin_digest(define_function(text))
        != compute_plugin_digest(define_function(text.replace("1", "7")))
    )


def test_replay_with_other_flags_warns_and_does_not_increase_size(completed_run):
    source, flags = completed_run.directory.parent / "program" / "library.c", ["-Oz", "-fno-asynchronous-unwind-tables"]
    _, stderr = run_launcher(["--replay", completed_run.directory], *flags, source)
    subprocess.run(["clang", *flags, "-c", source, "-o", "clang.o"], check=True)
    assert "-fno-asynchronous-unwind-tables" in stderr
    assert get_total_size("ours.o") <= get_total_size("clang.o")
