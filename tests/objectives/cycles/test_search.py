"""Labels in bulk against `exact=True`, and searches and evaluations of cycles."""

import pandas as pd
import pytest

import heuristics as hx
from harness import create_constant_model, run_heuristics, write_file
from heuristics.execution.pool import WorkerPool

pytestmark = pytest.mark.slow

M4 = ["--target=arm-none-eabi", "-mcpu=cortex-m4"]
KEY = ["module", "function", "kind", "site", "option"]
LIBRARY = """\
static unsigned state;
__attribute__((noinline)) static void note(unsigned value) { state = state * 33 + value; }
static unsigned mix(unsigned a, unsigned b) { note(a); return (a ^ b >> 3) * 31 + b % 7; }
unsigned hash(const char *text) {
    unsigned sum = 0;
    while (*text) sum = mix(sum, *text++);
    return sum;
}
unsigned finish(unsigned value) { return mix(value, state) + hash("constant"); }
static void clear(char *bytes, int count) { for (int i = 0; i < count; i++) bytes[i] = 0; }
void reset(char *bytes, int count) { clear(bytes, 3); clear(bytes + 4, count); }
unsigned cold(const unsigned *values, int count) {
    unsigned sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}
int discarded(const int *values, int count) {
    int product = 1;
    for (int i = 0; i < count; i++) product *= values[i];
    return product;
}
"""
MAIN = """\
int printf(const char *, ...);
unsigned hash(const char *), finish(unsigned), cold(const unsigned *, int);
void reset(char *, int);
unsigned values[40];
__attribute__((noinline)) static void fill(int count, unsigned a, unsigned b) {
    for (int i = 0; i < count; i++) values[i] = a / b + i;
}
int main(int count, char **arguments) {
    char text[32] = "the text that is hashed";
    fill(39 + count, hash(text), 2 + count);
    reset(text, 10 + count);
    printf("%u %u\\n", finish(values[39]), count > 1 ? cold(values, count) : 0);
}
"""
# Each caller fails in its own way unless `is_constant` is inlined into it.
FAILING = """\
int puts(const char *);
volatile int counter;
const char *message;
int is_constant(int value) { counter++; counter++; return __builtin_constant_p(value); }
__attribute__((noinline)) void hang(void) { if (!is_constant(1)) for (;;) counter++; }
__attribute__((noinline)) void crash(void) { if (!is_constant(2)) __builtin_trap(); }
__attribute__((noinline)) void print(void) { message = is_constant(3) ? "same" : "different"; }
static int advance(int value) { counter += value; return counter * 3; }
__attribute__((noinline)) void succeed(void) { counter = advance(1) + advance(2); }
int main(void) { hang(); crash(); print(); succeed(); puts(message); }
"""


class MinimiseSize(hx.Decision):
    kind, before = "minimise", hx.FIRST

    def sites(self, function):
        return [function]

    def apply(self, function):
        function.set_attribute("minsize")


def write_program(directory):
    write_file(directory / "library.c", LIBRARY)
    write_file(directory / "main.c", MAIN)
    return directory


def search_cycles(inputs, out=None, **arguments):
    defaults = {"decisions": "inline,licm,unroll", "strategy": label_basic_options, "flags": M4, "size_weight": 0.2}
    return hx.search(inputs, out, objective="cycles", jobs=1, **defaults | arguments)


def label_basic_options(explorer):
    explorer.label([flip for flip in explorer.flips() if flip.site.option in ("", "force", "forbid", "never", "x2")])


def label_sample(explorer):
    flips = explorer.flips()
    explorer.label(explorer.random.sample(flips, min(len(flips), 8)))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return write_program(tmp_path_factory.mktemp("program"))


@pytest.fixture(scope="module")
def labelled_run(program):
    return search_cycles(program)


def assert_labels_equal(bulk, exact):
    assert set(bulk["method"]) == {"bulk"}
    assert set(exact["method"]) == {"exact"}
    assert (exact["cycles_saved"] != 0).any()
    bulk, exact = (table.set_index(KEY).sort_index() for table in (bulk, exact))
    pd.testing.assert_series_equal(bulk["cycles_saved"], exact["cycles_saved"])
    # A slice does not show where a revived function goes, which determines its padding.
    assert list(bulk["bytes_saved"]) == pytest.approx(list(exact["bytes_saved"]), abs=4)


def test_bulk_labels_equal_exact_labels(program, labelled_run):
    assert set(labelled_run.branch_points["kind"]) == {"inline", "licm", "unroll"}
    assert_labels_equal(labelled_run.branch_points, search_cycles(program, exact=True).branch_points)


@pytest.mark.parametrize(
    "arguments",
    [
        {"flags": ["--target=arm-none-eabi", "-mcpu=cortex-m0plus", "-Os", "-fno-function-sections"]},
        {"flags": [*M4, "-O3"], "decisions": "passes,unroll"},
        {"start": create_constant_model("inline", target="thumbv7em", level="-O2")},
        {"decisions": [MinimiseSize]},
    ],
    ids=["one section", "passes", "start model", "user kind"],
)
def test_bulk_labels_equal_exact_labels_in_other_settings(program, arguments):
    runs = (search_cycles(program, strategy=label_sample, exact=exact, **arguments) for exact in (False, True))
    assert_labels_equal(*(run.branch_points for run in runs))


def test_a_branch_point_records_the_parts_of_its_gain(labelled_run):
    points, result = labelled_run.branch_points, labelled_run.results.iloc[0]
    assert list(points["cost_gain"]) == pytest.approx(list(100 * points["cycles_saved"] / result["cycles_before"]))
    assert list(points["size_gain"]) == pytest.approx(list(100 * points["bytes_saved"] / result["flash_before"]))
    assert list(points["gain"]) == pytest.approx(list(points["cost_gain"] + 0.2 * points["size_gain"]))
    assert set(points.query("function == 'fill'")["executions"]) == {1}
    assert "discarded" not in set(points["function"])
    cold = points.query("function == 'cold'")
    assert set(cold["executions"]) == set(cold["cycles_saved"]) == {0}
    assert (cold["bytes_saved"] != 0).any()


def test_without_a_size_weight_cold_sites_are_not_flipped(program):
    functions = set()
    search_cycles(
        program, size_weight=0, strategy=lambda explorer: functions.update(f.site.function for f in explorer.flips())
    )
    assert "fill" in functions
    assert "cold" not in functions


def test_labelling_without_time_starts_no_flip(program):
    run = search_cycles(program, strategy=lambda explorer: explorer.label(explorer.flips(), 0))
    assert run.branch_points.empty
    assert run.manifest["state"] == "at its limit"


def test_failing_flips_are_isolated_from_the_others():
    points = search_cycles(write_file("failing.c", FAILING), decisions="inline").branch_points
    failures = points.query("option == 'forbid'").groupby("function")["failure"].first()
    assert "did not finish in" in failures["hang"]
    assert "crashed" in failures["crash"]
    assert "output differs" in failures["print"]
    assert list(points.query("function == 'succeed'")["cycles_saved"] < 0) == [True, True]
    assert points.query("failure != ''")[["gain", "cost_gain", "size_gain"]].isna().all(axis=None)


def test_an_interrupted_search_resumes_from_its_journal(program, labelled_run, monkeypatch):
    job_names, run_jobs = [], WorkerPool.run

    def record_jobs(pool, jobs, **options):
        return run_jobs(pool, (job for job in jobs if not job_names.append(job[1].func.__name__)), **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("heuristics.exploring.session.finish_run", interrupt)
        search_cycles(program, "run")
    monkeypatch.setattr(WorkerPool, "run", record_jobs)
    pd.testing.assert_frame_equal(search_cycles(program, "run").branch_points, labelled_run.branch_points)
    assert set(job_names) == {"_load_module", "profile_baseline"}


def test_a_greedy_search_replays_with_its_gain(program):
    options = ["--objective", "cycles", "--size-weight", "0.2", "--decisions", "unroll", "-j", "1", "--out", "run"]
    completed = run_heuristics("search", program, *options, "--exclude", "[!cf]*", "--", *M4)
    assert "of estimated cycles" in completed.stdout, completed.stderr
    run = hx.Run("run")
    searched = run.results.iloc[0]
    assert searched["gain"] >= run.branch_points.query("against == 0")["gain"].max() > 0
    assert run.rerun(1)["matches"].all()
    evaluated = hx.evaluate({"search": run, "stock": hx.Always()}, program, objective="cycles", flags=M4, jobs=1)
    columns = ["flash_before", "flash_after", "cycles_before", "cycles_after", "size_weight", "gain"]
    assert list(evaluated.loc["search"].iloc[0][columns]) == list(searched[columns])
    assert list(evaluated.loc["stock"].iloc[0][["yeses", "size_weight", "gain"]]) == [0, 0.2, 0]


def test_a_size_weight_trades_any_cost_for_bytes(program):
    def count_nothing(_):
        return 1.0

    arguments = {
        "objective": count_nothing,
        "run": "{exe}",
        "size_weight": 0.5,
        "flags": ["-O2", "-fno-vectorize"],
        "jobs": 1,
    }
    run = hx.search(program, decisions="unroll", exclude="[!c]*", **arguments)
    points, result = run.branch_points, run.results.iloc[0]
    assert set(points["cost_gain"]) == {0}
    assert list(points["gain"]) == pytest.approx(list(50 * points["bytes_saved"] / result["total_before"]))
    assert result["gain"] == pytest.approx(50 * (1 - result["total_after"] / result["total_before"]))
    assert result["gain"] > 0
    assert hx.evaluate(run, program, **arguments).iloc[0]["gain"] == pytest.approx(result["gain"])
