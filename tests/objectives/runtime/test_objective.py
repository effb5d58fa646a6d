"""Searching and evaluating with objectives that run the program."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

import heuristics as hx
from harness import (
    assert_error_line,
    compile_with_clang,
    create_constant_model,
    get_output,
    run_heuristics,
    run_launcher,
    write_file,
)
from heuristics.decisions.unroll import UnrollWhatFolds
from heuristics.llvm.binding.capi import api

pytestmark = pytest.mark.slow

# LLVM unrolls the hot loop by less than it could. The cold loop is the same, but runs once.
PROGRAM = """\
int printf(const char *, ...);
#define MIX(name) __attribute__((noinline)) unsigned name(unsigned value, int count) { \\
    for (int i = 0; i < count; i++) { value = value * 31 + 7; __asm__ volatile("" : "+r"(value)); } \\
    return value; }
MIX(cold)
MIX(hot)
int main(int count, char **args) { printf("%u %u %s\\n", cold(1, count), hot(2, count * 3000000), args[0]); }
"""
needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")


def search(out=None, **settings):
    settings = {"decisions": "unroll", "objective": "time", "run": "{exe}", "jobs": 1} | settings
    return hx.search(write_file("x.c", PROGRAM), out, **settings)


def get_file_size(program):
    return program.path.stat().st_size


def count_instructions(*inputs):
    get_output("clang", *inputs, "-o", "count_instructions")
    options = ("--tool=callgrind", "--callgrind-out-file=/dev/null")
    report = subprocess.run(["valgrind", *options, "./count_instructions"], capture_output=True, text=True).stderr
    return int(report.split("Collected : ")[1].split()[0])


@needs_valgrind
def test_instruction_saving_matches_a_real_build():
    run = search("run", objective="instructions", iterations=4)
    result = run.results.iloc[0]
    run_launcher(["--replay", "run"], "-O3", "-fPIC", "x.c")
    assert result["saved"] > 10
    assert result["saved"] == pytest.approx(
        100 * (1 - count_instructions("ours.o") / count_instructions("-O3", "x.c")), abs=0.5
    )
    assert run.rerun(1)["matches"].all()
    assert "smallest" in assert_error_line(
        run_heuristics("cc", "--replay", "run", "--tries", "2", "clang", "-O3", "-c", "x.c")
    )


@pytest.mark.parametrize("run", ["{exe}", "sh -c '{exe} | cat'"])
def test_only_hot_code_is_timed_and_each_gain_has_its_interval(run):
    points = search(strategy="each", run=run).branch_points
    assert set(points["function"]) == {"hot"}
    assert set(points["objective"]) == {"time"}
    assert points.eval("gain_low <= gain <= gain_high").all()
    assert points.eval("gain_low < gain_high").sum() >= 2
    assert hx.train(points).objective == "time"


@pytest.mark.parametrize("name", ["x.c", "caf\u00e9: 1.c"])
def test_hot_code_is_found_outside_the_working_directory(name, tmp_path_factory, capsys):
    source = write_file(tmp_path_factory.mktemp("sources") / name, PROGRAM)
    run = hx.search(source, decisions="unroll", objective=get_file_size, run="{exe}", strategy="each", jobs=1)
    assert set(run.branch_points["function"]) == {"hot"}
    assert capsys.readouterr().err == ""


def test_profile_that_matches_no_source_file_is_reported_and_ignored(capsys):
    write_file("main.c", PROGRAM)
    get_output("clang", "-O2", "-g", "-c", "main.c")
    source = write_file("unused.c", PROGRAM.partition("MIX(cold)")[0] + "MIX(unused)")
    settings = {"objective": get_file_size, "run": "{exe}", "link": "clang main.o {objects} -o {exe}"}
    run = hx.search(source, decisions="unroll", strategy="each", iterations=2, jobs=1, **settings)
    assert "matches none of its source files (the top sample is in hot)" in capsys.readouterr().err
    assert set(run.branch_points["function"]) == {"unused"}


def test_profile_without_a_hot_site_is_reported(capsys):
    class OnlyCold(CorruptMultiply):
        def sites(self, function):
            return super().sites(function) if function.name == "cold" else []

    assert search(decisions=[OnlyCold], objective=get_file_size).branch_points.empty
    assert "no site of the selected decisions with 1% of the samples" in capsys.readouterr().err


def test_only_the_hot_template_instance_is_timed():
    text = """template <int N> __attribute__((noinline)) int spin(int count) {
        int value = N; for (int i = 0; i < count; i++) { value *= 3; asm volatile("" : "+r"(value)); } return value; }
        int main(int count, char **) { return !(spin<1>(count) + spin<2>(count * 3000000)); }"""
    run = hx.search(
        write_file("x.cpp", text), decisions="unroll", objective="time", run="{exe}", strategy="each", jobs=1
    )
    assert set(run.branch_points["function"]) == {"_Z4spinILi2EEii"}


def test_identical_code_is_never_run():
    def log_run(program):
        with open("runs.log", "a") as file:
            file.write("run\n")
        return 1

    source = write_file("x.c", PROGRAM)
    table = hx.evaluate(hx.Always(), source, objective=log_run, run="{exe}", jobs=1)
    assert table["saved"].item() == 0
    assert not Path("runs.log").exists()
    hx.evaluate(hx.Always("passes"), source, objective=log_run, run="{exe}", jobs=1)
    assert Path("runs.log").exists()


@pytest.mark.parametrize("strategy", ["greedy", "priority"])
def test_custom_fitness_function_directs_the_search(strategy):
    def invert_file_size(program):
        return 1e9 / get_file_size(program)

    run = search(objective=invert_file_size, strategy=strategy, iterations=5)
    result = run.results.iloc[0]
    assert result["objective"] == "invert_file_size"
    assert result["code_after"] > result["code_before"]
    assert result["saved_low"] == result["saved"] > 0


class CorruptMultiply(hx.Decision):
    kind, before = "corrupt", hx.LAST

    def sites(self, function):
        return [instruction for instruction in function.instructions if instruction.opcode == "mul"][:1]

    def apply(self, multiplication):
        api.SetOperand(multiplication.ref, 1, api.ConstInt(multiplication.type_ref, 1, False))


def test_candidate_with_different_output_fails_regardless_of_fitness():
    run = search(decisions=[CorruptMultiply], objective=get_file_size)
    assert set(run.branch_points["failure"]) == {"its output differs from the baseline's"}
    assert run.manifest["inputs"][0]["kept"] == []
    with pytest.raises(hx.HeuristicsError, match="output differs"):
        hx.evaluate(hx.Always(CorruptMultiply), "x.c", objective="time", run="{exe}", jobs=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--objective", "speed"], "'speed' is not an objective"),
        (["--objective", "time"], "say how to run"),
        (["--run", "{exe}"], "add --objective time"),
        (["--objective", "time", "--run", "./a.out"], "must contain {exe}"),
        (["--objective", "time", "--run", "sh -c '{exe}; echo broken >&2; exit 3'"], "status 3: broken"),
        (["--objective", "time", "--run", "sh -c '{exe}; echo $$'"], "differs from run to run"),
    ],
)
def test_untimeable_program_is_rejected_and_the_directory_stays_usable(options, cause):
    arguments = ["search", write_file("x.c", PROGRAM), "--out", "run", "--decisions", "licm", "-j", "1"]
    assert cause in assert_error_line(run_heuristics(*arguments, *options))
    assert search("run", decisions="licm").manifest["state"] == "finished"


def test_evaluate_command_reports_an_interval():
    create_constant_model("passes", level="-O3").save("model.json")
    options = ["--model", "model.json", "--objective", "time", "--run", "{exe}", "--json", "-j", "1"]
    report = json.loads(run_heuristics("evaluate", write_file("x.c", PROGRAM), *options).stdout)
    assert report["saved_low"] < report["saved"] < report["saved_high"]


def test_database_entry_keeps_its_level_and_defaults_to_O3():
    files = {"x.c": "-Oz", "y.c": "-g"}
    write_file("x.c", PROGRAM), write_file("y.c", "int y;")
    entries = [{"directory": ".", "file": name, "command": f"cc {flag} -c {name}"} for name, flag in files.items()]
    database = write_file("compile_commands.json", json.dumps(entries))
    run = hx.search(database, decisions="licm", objective="time", run="{exe}", jobs=1)
    assert [entry["flags"] for entry in run.manifest["inputs"]] == [["-Oz"], ["-g", "-O3"]]


def test_function_is_searched_in_the_jit():
    ir = get_output(
        "clang", "-O3", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", write_file("x.c", PROGRAM), "-o-"
    )

    def call_function(engine):
        return ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_uint, ctypes.c_int)(engine.get_function_address("hot"))(2, 9999)

    settings = {"objective": "time", "run": call_function, "strategy": "each", "jobs": 1}
    points = hx.search(binding.parse_assembly(ir), decisions=["unroll", CorruptMultiply], **settings).branch_points
    assert points.query("kind == 'unroll'")["gain"].any()
    assert points.query("failure != ''")[["kind", "function"]].values.tolist() == [["corrupt", "hot"]]


def test_stock_rule_model_and_run_compare_in_one_table(completed_run):
    policies = {"stock": hx.Always(), "rule": hx.Always(UnrollWhatFolds(0, 500)), "model": hx.train(completed_run)}
    inputs = [entry["path"] for entry in completed_run.manifest["inputs"]]
    table = hx.evaluate(policies | {"search": completed_run}, inputs, jobs=1).droplevel("project")
    assert table.index.tolist() == ["stock", "rule", "model", "search"]
    assert table["total_after"]["stock"] == table["total_before"]["stock"] < table["total_after"]["rule"]
    assert table["total_after"]["search"] == completed_run.results["total_after"].item()


def test_sweep_has_a_row_for_each_combination():
    source = write_file("x.c", "void note(int); void f(void) { for (int i = 0; i < 20; i++) note(i); }")
    table = hx.sweep(UnrollWhatFolds, source, {"least_removed": [0, 99], "most_instructions": [5, 500]}, jobs=1)
    grown = table.query("total_saved < 0")
    assert len(table) == 4
    assert grown[["least_removed", "most_instructions", "yeses"]].values.tolist() == [[0, 500, 1]]


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_stock_equals_clang_at_speed_levels(level):
    source = hx.corpus("kernels/dct")[0].sources[0].path
    assert run_launcher(["--stock"], level, source)[0] == compile_with_clang(level, source)


def test_run_is_replayed_evaluated_and_shown_at_its_level(capsys):
    write_file(
        "plugin.py", "import heuristics as hx\n@hx.objective\ndef inverse_size(p): return 1e9 / p.path.stat().st_size"
    )
    options = [
        "--plugin",
        "plugin.py",
        "--objective",
        "inverse_size",
        "--run",
        "{exe}",
        "--decisions",
        "unroll",
        "-j",
        "1",
    ]
    assert (
        run_heuristics(
            "search", write_file("x.c", PROGRAM), "--out", "run", *options, "--", "-O2", "-fno-pic"
        ).returncode
        == 0
    )
    run = hx.Run("run")
    assert run_launcher(["--replay", "run"], "-O2", "-fPIC", "-fno-pic", "x.c")[1] == ""
    assert hx.evaluate(run, "x.c", flags=["-fno-pic"], jobs=1)["code_after"].item() == run.results["code_after"].item()
    assert capsys.readouterr().err == ""
    hx.evaluate(run, "x.c", flags=["-Os"], jobs=1)
    assert "differ in -O2 -Os" in capsys.readouterr().err
    saved = f"{run.results['saved'].item():.1f}% of inverse_size"
    assert saved in repr(run.tree("x.c"))
    assert saved in repr(run.explain("x.c"))


def test_extended_search_discards_measurements_of_another_workload():
    def sum_file_sizes(program):
        return np.int64(get_file_size(program) + len(Path("input").read_text()))

    def search_gains(text, iterations):
        write_file("input", text)
        settings = {"objective": sum_file_sizes, "run": "sh -c '{exe}; cat input'", "strategy": "each"}
        return search("run", iterations=iterations, **settings).branch_points["gain"]

    assert search_gains("", 3).min() < -0.1
    assert -0.01 < search_gains("x" * 10**7, 4).min() < 0


def test_jit_crash_is_not_attributed_to_llvm():
    def call_function(engine):
        return ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("misspelt"))()

    with pytest.raises(hx.HeuristicsError, match="check its name"):
        hx.search(binding.parse_assembly("define i32 @f() { ret i32 1 }"), objective="time", run=call_function, jobs=1)


@pytest.mark.parametrize("objective", ["time", get_file_size])
def test_custom_strategy_can_measure_moves_under_a_runtime_objective(objective):
    observed = {}

    def measure_moves(explorer):
        moves = [move for flip in explorer.flips() for move in flip.moves]
        for move, change in explorer.measure(moves).items():
            assert change.trial.yeses == (move.flips[0].site,)
            observed[move] = explorer.compute_gain({move: change})
        labels = explorer.label(explorer.flips())
        assert [result.gain for result in labels.values()] == list(observed.values())

    assert len(search(objective=objective, strategy=measure_moves).branch_points) == len(observed)
    assert any(observed.values())
