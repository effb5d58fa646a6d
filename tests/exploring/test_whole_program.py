"""Searches and evaluations of whole programs, against plain LTO links."""

import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import assert_error_line, get_output, get_target_flags, get_total_size, run_heuristics, write_file
from heuristics.llvm.elf.reader import Elf
from lto_links import (
    LTO_FLAGS,
    PRELUDE,
    WORK,
    get_forcing_options,
    link_plain,
    link_with_launcher,
    read_loaded_sections,
)

pytestmark = pytest.mark.slow
BASELINE_FLAGS = ("-Wl,--gc-sections,--icf=safe", "-lm", "-pthread")
# In each file, LLVM keeps `pick` as a function, although inlining it would remove the arrays.
PART = """\
int putchar(int);
static int pick(const int *p) {{ putchar(p[{index}]); putchar(p[2]); putchar(p[4]); return p[{index}] + p[2]; }}
__attribute__((noinline)) int {name}(int a) {{
    int one[6] = {{a + 48, a + 49, 65, a, a + 50, a * 3}}, other[6] = {{a + 51, a + 52, 66, a * 5, 67, a}};
    return pick(one) * pick(other);
}}
"""
MAIN = 'int first(int), second(int); int main(int n, char **v) { printf("%d", first(n) + work() + second(n)); }'


def write_sources():
    return [
        write_file("program/first.c", PART.format(name="first", index=0)),
        write_file("program/second.c", PART.format(name="second", index=1)),
        write_file("program/main.c", PRELUDE + MAIN),
        write_file("program/work.c", WORK),
    ]


def measure_file(path):
    return Elf(Path(path).read_bytes()).size.total


@pytest.mark.parametrize("lto_flag", ["-flto", "-flto=thin"])
def test_search_at_the_link_survives_link_order_and_edits(lto_flag):
    get_output("clang", "-Oz", lto_flag, "-c", *write_sources())
    objects = ["first.o", "second.o", "main.o", "work.o"]
    link_with_launcher([*get_forcing_options("inline"), "--budget=60", "--out=run"], *objects, output="app")
    assert get_output("./app") == get_output(f"./{link_plain(*objects)}")
    run = hx.Run("run")
    assert list(run.results.iloc[0][["total_before", "total_after"]]) == [measure_file("plain"), measure_file("app")]
    (entry,) = run.manifest["inputs"]
    assert len({site[4] for site in entry["kept"] if site[0] == "inline" and site[4].startswith("pick")}) == 2

    assert read_loaded_sections(link_with_launcher(["--replay=run"], *objects)) == read_loaded_sections("app")
    # A warning about sites that were not found would fail the link's assertion.
    extra = PART.format(name="extra", index=3).replace("static int", "__attribute__((noinline)) static int")
    get_output("clang", "-Oz", lto_flag, "-c", write_file("extra.c", extra))
    edited = ["extra.o", *reversed(objects), "-Wl,-u,extra"]
    saved_bytes = get_total_size(link_plain(*edited)) - get_total_size(link_with_launcher(["--replay=run"], *edited))
    assert saved_bytes > 0
    assert get_output("./ours") == get_output("./app")


def test_project_with_flto_is_one_module_and_reruns_from_its_directory():
    sources = write_sources()
    run = hx.search("program", "run", flags=["-flto"], decisions="inline,regalloc", jobs=1)
    (row,) = run.results.itertuples()
    assert row.total_before == measure_file(link_plain("-fPIC", *sources, *BASELINE_FLAGS))
    assert row.total_after == measure_file(link_with_launcher(["--replay=run"], "-fPIC", *sources, *BASELINE_FLAGS))
    assert row.total_after < row.total_before
    table = hx.evaluate({"stock": hx.Always(), "run": run, "model": None}, "program", flags=["-flto"], jobs=1)
    assert list(table["total_after"][:2]) == [row.total_before, row.total_after]
    assert table["total_after"].iloc[2] <= row.total_before
    assert hx.search("program", "run", flags=["-flto"], decisions="inline,regalloc", jobs=1).manifest == run.manifest

    shutil.rmtree("program")
    stored = hx.Run(shutil.move("run", "moved"))
    assert stored.rerun(jobs=1)["matches"].all()
    assert "pick" in str(stored.explain("program")) and len(stored.tree("program").leaves) == len(stored.trials)


def test_library_without_main_is_linked_as_a_shared_library():
    flags = ["-flto", *get_target_flags("aarch64-linux-gnu")]
    table = hx.evaluate(hx.Always("inline"), write_file("work.c", WORK), flags=flags, jobs=1)
    assert table["yeses"].sum() > 1 and table["total_before"].sum() != table["total_after"].sum() > 0


@pytest.mark.parametrize(
    ("options", "cause"), [("--budget=5", "both --budget and --out"), ("--budget=5 --out=run --stock", "--stock")]
)
def test_incomplete_search_options_are_errors(options, cause):
    assert cause in assert_error_line(run_heuristics("cc", *options.split(), "clang", *LTO_FLAGS, "a.o"))


@pytest.mark.skipif(not all(map(shutil.which, ("qemu-arm", "arm-none-eabi-gcc"))), reason="needs QEMU and newlib")
def test_search_for_cycles_runs_the_whole_program():
    loop = "for (int i = 0; i < 6; i++) sink = sink + i;"
    write_file("program/work.c", f"volatile int sink; int work(void) {{ {loop} return 0; }}")
    write_file("program/main.c", "int work(void); int main(void) { for (int i = 0; i < 99; i++) work(); }")
    flags = ["-flto", "--target=arm-none-eabi", "-mcpu=cortex-m4", "-Oz"]
    run = hx.search("program", flags=flags, objective="cycles", decisions="unroll", jobs=1)
    assert run.branch_points["gain"].max() > 0 and not run.failures.any()
    assert run.results["cycles_after"].sum() < run.results["cycles_before"].sum()


def test_link_with_a_tiny_budget_saves_as_much_as_one_without():
    get_output("clang", "-Oz", "-flto", "-c", *write_sources())
    objects = ["first.o", "second.o", "main.o", "work.o"]
    process = run_heuristics("cc", "--strict", "--budget=0.1", "--out=run", "clang", *LTO_FLAGS, *objects, "-o", "app")
    assert process.returncode == 0, process.stderr
    assert measure_file("app") <= measure_file(link_with_launcher([], *objects)) < measure_file(link_plain(*objects))
