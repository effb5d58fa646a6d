"""`heuristics cc` under -fprofile-use and -fprofile-generate, against clang's bytes and diagnostics."""

import re
from pathlib import Path

import pytest

from harness import (
    compile_with_clang,
    create_constant_model,
    disassemble_bitcode,
    get_output,
    load_source,
    run_heuristics,
    run_in_child,
    run_launcher,
    run_process,
    write_file,
)
from heuristics.compiling.build import run_pipeline
from heuristics.compiling.policy import Policy
from profiled import FRONT_END, IR_LEVEL, SOURCE, write_profiled_program


def read_counts(ir):
    """Return the text of the `!prof` nodes of each function of `ir`, in order."""
    nodes = dict(re.findall(r"^(!\d+) = (.*)", ir, re.MULTILINE))
    bodies = re.findall(r"^define [^@\n]*@(\w+)(.*?)^}", ir, re.MULTILINE | re.DOTALL)
    return {name: [nodes[node] for node in re.findall(r"!prof (!\d+)", body)] for name, body in bodies}


def use_goal_model():
    create_constant_model("goal", level="-Os").save("model.json")
    return ["--model", "model.json"]


@pytest.mark.parametrize("level", ["-Oz", "-Os", "-O2"])
def test_every_function_gets_the_counts_that_clang_gives_it(level):
    flags = write_profiled_program(level)
    expected = read_counts(get_output("clang", *flags, "app.c", "-S", "-emit-llvm", "-o", "-"))
    recipe, bitcode = load_source("app.c", flags=flags)
    result = run_in_child(lambda: run_pipeline(recipe, bitcode, Policy()))
    assert expected["transform"][0] == '!{!"function_entry_count", i64 50}'
    assert read_counts(disassemble_bitcode(result.bitcode)) == expected


@pytest.mark.parametrize(
    ("instrumentation", "output", "flag"),
    [
        (IR_LEVEL, "profiles/default.profdata", "-fprofile-use=profiles"),
        (IR_LEVEL, "default.profdata", "-fprofile-use"),
        (FRONT_END, "app.profdata", "-fprofile-instr-use=app.profdata"),
    ],
)
def test_stock_gives_the_bytes_of_clang(instrumentation, output, flag):
    write_profiled_program(output=output, instrumentation=instrumentation)
    expected = compile_with_clang("-Os", flag, "app.c")
    assert b".text.unlikely" in expected
    assert run_launcher(["--stock"], "-Os", flag, "app.c") == (expected, "")


@pytest.mark.parametrize("instrumentation", [IR_LEVEL, FRONT_END])
def test_instrumented_builds_go_to_clang_in_silence(instrumentation):
    write_file("app.c", SOURCE)
    assert run_launcher([], "-Os", instrumentation, "app.c") == (
        compile_with_clang("-Os", instrumentation, "app.c"),
        "",
    )


@pytest.mark.parametrize(
    ("instrumentation", "warning_flags"), [(IR_LEVEL, []), (IR_LEVEL, ["-Werror"]), (FRONT_END, [])]
)
def test_a_stale_profile_gets_the_diagnostics_of_clang(instrumentation, warning_flags):
    flags = [*write_profiled_program(instrumentation=instrumentation), *warning_flags, "-Wall", "-c", "app.c"]
    write_file("app.c", SOURCE.replace("report_once(3);", "int unused; if (total & 1) report_once(3);"))
    flags += ["-Wno-unused"] if warning_flags else []
    expected = run_process("clang", *flags, "-o", "clang.o")
    actual = run_heuristics("cc", "--strict", *use_goal_model(), "clang", *flags, "-o", "ours.o")
    assert re.search("hash mismatch|out of date", expected.stderr)
    assert (actual.returncode, actual.stderr) == (expected.returncode, expected.stderr)
    assert warning_flags or Path("ours.o").read_bytes() != Path("clang.o").read_bytes()


@pytest.mark.parametrize("kept_share", [0, 0.5, None])
def test_a_damaged_or_missing_profile_gets_the_diagnostics_of_clang(kept_share):
    flags, path = [*write_profiled_program(), "-c", "app.c"], Path("app.profdata")
    if kept_share is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: int(kept_share * path.stat().st_size)] + b"damage")
    expected, actual = (
        run_process("clang", *flags),
        run_heuristics("cc", "--strict", *use_goal_model(), "clang", *flags),
    )
    assert expected.returncode
    assert (actual.returncode, actual.stderr) == (expected.returncode, expected.stderr)


@pytest.mark.parametrize("lto_flags", [[], ["-flto"]])
def test_the_dependency_file_names_the_profile(lto_flags):
    run_launcher(use_goal_model(), *write_profiled_program(), *lto_flags, "-MD", "app.c")
    assert "app.profdata" in Path("ours.d").read_text()


def test_a_context_sensitive_profile_goes_to_clang_with_the_reason():
    flags = write_profiled_program(output="first.profdata")
    get_output("clang", *flags, "-fcs-profile-generate=.", "app.c", "-o", "instrumented")
    get_output("./instrumented")
    get_output("llvm-profdata", "merge", "first.profdata", *Path().glob("default*.profraw"), "-o", "second.profdata")
    completed = run_heuristics("cc", "clang", "-Os", "-fprofile-use=second.profdata", "-c", "app.c")
    assert "-fprofile-use=second.profdata names a context-sensitive profile" in completed.stderr
    assert Path("app.o").read_bytes() == compile_with_clang("-Os", "-fprofile-use=second.profdata", "app.c")
