"""What a search for size starts from, falls back to, and restarts with."""

import json
import math
import time

import pytest

import heuristics as hx
from harness import LIBRARY, create_constant_model, get_output, get_total_size, write_file
from heuristics.compiling.policy import Replay
from heuristics.compiling.stages import Stage
from heuristics.decisions.decision import FIRST, Decision
from heuristics.exploring.explorer import FlipResult
from heuristics.exploring.strategies.combination import combine_flips
from heuristics.exploring.strategies.history import FlipHistory
from heuristics.exploring.strategies.ordering import get_flip_group
from heuristics.exploring.strategies.rounds import RoundRunner
from heuristics.measurement.full_compile import WHOLE_FILE, Change
from heuristics.objectives import state
from heuristics.objectives.size import batching
from heuristics.support.package_data import DATA_DIRECTORY
from lto_links import PRELUDE, link_plain, link_with_launcher

pytestmark = pytest.mark.slow

# `main` calls every function, so any two merges are connected through it.
PROGRAM = PRELUDE + "".join(
    f'__attribute__((noinline)) static int f{n}(int a) {{ printf("%d", a * 3); printf("%d ", a + {n // 2}); '
    f'printf("%x", a {"^|&"[n // 2]} 5); printf("%d", a / {n + 3}); return printf("%d %d", a, {n}); }}\n'
    for n in range(6)
)
PROGRAM += "int main(int n, char **v) { f0(n); f1(n); f2(n); f3(n); f4(n); f5(n); }"
LINK_FLAGS = ("-fPIC", "-Wl,--gc-sections,--icf=safe", "-lm", "-pthread")


def test_search_that_ends_in_a_worse_state_returns_the_result_of_the_shipped_model(monkeypatch):
    def discard_all_yeses(runner, *_):
        runner.explorer.commit_outcomes(runner.explorer.compile({runner.explorer.units[0]: []}))
        return False

    monkeypatch.setattr(RoundRunner, "run_round", discard_all_yeses)
    monkeypatch.setattr("heuristics.exploring.strategies.greedy._restart", lambda *_, **__: None)
    source = write_file("x.c", PROGRAM)
    hx.search(source, "run", flags=["-flto"], jobs=1)
    model_bytes = get_total_size(link_with_launcher([], source, *LINK_FLAGS))
    replayed_bytes = get_total_size(link_with_launcher(["--replay=run"], source, *LINK_FLAGS))
    assert replayed_bytes <= model_bytes < get_total_size(link_plain(source, *LINK_FLAGS))
    assert get_output("./ours") == get_output("./plain")


@pytest.mark.parametrize("names_model", [False, True])
def test_search_at_a_link_starts_from_the_checked_result_of_cc(names_model, monkeypatch):
    trials = []

    def record_start(runner, *_):
        (unit,) = runner.explorer.units
        trials.extend([unit.current, runner.explorer.compile({unit: unit.current.yeses})[unit].value])
        return False

    monkeypatch.setattr(RoundRunner, "run_round", record_start)
    monkeypatch.setattr("heuristics.exploring.starting_trials._MIN_EXTENDING_COST", math.inf)
    monkeypatch.setattr("heuristics.exploring.strategies.greedy._MIN_FIRST_RESTART_COST", math.inf)
    sources, start = sorted((DATA_DIRECTORY / "samples" / "json").glob("*.c")), hx.shipped_model("x86_64", lto=True)
    hx.search(sources, "run", flags=["-flto"], start=start if names_model else None, jobs=1)
    model_bytes = get_total_size(link_with_launcher([], *sources, *LINK_FLAGS))
    assert get_total_size(link_with_launcher(["--replay=run"], *sources, *LINK_FLAGS)) == model_bytes
    first_trial, replayed_trial = trials[:2]
    assert first_trial.trace.checked_sites and first_trial.digest == replayed_trial.digest


def test_search_starts_from_a_model_that_takes_longer_than_a_flip_may(monkeypatch):
    class SlowDecision(Decision):
        kind, before = "speculate", FIRST

        def sites(self, function):
            return [function] if function.name == "sum" else []

        def apply(self, function):
            deadline = time.process_time() + 2.5
            while time.process_time() < deadline:
                pass

    monkeypatch.setattr(state, "_MIN_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(state, "_TIMEOUT_FACTOR", 0)
    monkeypatch.setattr(RoundRunner, "run_round", lambda *_: False)
    monkeypatch.setattr("heuristics.exploring.strategies.greedy._restart", lambda *_, **__: None)
    model = create_constant_model("speculate")
    run = hx.search(write_file("x.c", LIBRARY), decisions=[SlowDecision], start=model, jobs=1)
    assert run.trials["yeses"].str.contains("speculate").any()


def run_on_library(strategy):
    hx.search(write_file("x.c", LIBRARY), strategy=strategy, jobs=1)


def test_gaining_flip_that_a_combination_omits_is_measured_in_the_next_round(monkeypatch):
    gaining_sites = []

    def omit_all_flips(_, results, __):
        gaining_sites.append({flip.site for flip, result in results.items() if result.gain > 0})
        return []

    def run_two_rounds(explorer):
        runner = RoundRunner(explorer, FlipHistory())
        for _ in range(2):
            runner.run_round(lambda flip: flip.site.kind == "inline")

    monkeypatch.setattr("heuristics.exploring.strategies.rounds.combine_flips", omit_all_flips)
    run_on_library(run_two_rounds)
    assert gaining_sites[1] == gaining_sites[0] != set()


def test_alternatives_with_the_same_option_are_in_different_groups():
    def group_flips(explorer):
        flips = [flip for flip in explorer.flips() if flip.site.function == "scale" and flip.site.option == "skip"]
        assert len(set(map(get_flip_group, flips))) == len(flips) > 1

    run_on_library(group_flips)


@pytest.mark.parametrize(("file_gain", "expected"), [(30, {"", "sum"}), (15, {"scale", "sum"})])
def test_flip_is_not_combined_with_a_back_end_option_that_resizes_its_function(file_gain, expected):
    def combine(explorer):
        results = {}
        for function, resized_name, gain in [("", "scale", file_gain), ("scale", "scale", 20), ("sum", "sum", 5)]:
            flip = next(flip for flip in explorer.flips() if flip.site.function == function)
            atom = flip.unit.current.atoms[resized_name]
            atoms = {resized_name: atom._replace(total_bytes=atom.total_bytes - gain)}
            change = Change(atoms, frozenset([function]) if function else WHOLE_FILE, "slice")
            results[flip] = FlipResult({flip.moves[0]: change}, gain)
        moves = [move for candidate in combine_flips(explorer, results, math.inf) for move in candidate.changes]
        assert {move.sites[0].function for move in moves} == expected

    run_on_library(combine)


def test_combining_measures_nothing_after_its_deadline():
    def combine(explorer):
        results = explorer.label([flip for flip in explorer.flips() if flip.site.kind == "inline"])
        results = {flip: result._replace(gain=1) for flip, result in results.items()}
        measure, changes = explorer.measure, {}
        explorer.measure = lambda *args, **keywords: changes.update(measure(*args, **keywords)) or {}
        for seconds in (0, math.inf):
            combine_flips(explorer, results, seconds)
            assert bool(changes) == bool(seconds)

    run_on_library(combine)


def test_extended_search_keeps_what_the_shorter_search_found():
    def gain_only_at_first(explorer):
        if explorer.iterations == 1:
            results, (unit,) = explorer.label(explorer.flips()[1:]), explorer.units
            best_flip = max(results, key=lambda flip: results[flip].gain)
            explorer.keep_better({unit: explorer.compile({unit: [best_flip.site]})[unit].value})

    settings = {"decisions": "inline,passes", "strategy": gain_only_at_first, "jobs": 1}
    source = write_file("x.c", LIBRARY)
    short_saving = hx.search(source, "run", iterations=1, **settings).results["total_saved"].item()
    extended = hx.search(source, "run", iterations=2, **settings)
    assert extended.manifest["limits"]["iterations"] == 2
    assert extended.results["total_saved"].item() == short_saving > 0
    assert extended.rerun(1)["matches"].all()


def test_restart_measures_candidates_in_unshared_code_and_then_shares_code_again():
    run = hx.search(write_file("x.c", PROGRAM), flags=["-flto"], decisions="merge,inline", jobs=1)
    merge_counts = [sum(site[0] == "merge" for site in json.loads(yeses)) for yeses in run.trials["yeses"]]
    merges = run.branch_points.query("kind == 'merge'")
    reference_counts = [merge_counts[number] for number in merges["against"]]
    assert reference_counts[0] > 0 and 0 in reference_counts and reference_counts[-1] > 0
    assert any(site[0] == "merge" for site in run.manifest["inputs"][0]["kept"])
    assert run.rerun(1)["matches"].all()


def test_trial_that_reuses_earlier_stages_has_the_trace_of_a_full_trial():
    class FullyTracedReplay(Replay):
        pass

    traces = []

    def compile_late_flip(explorer):
        (unit,) = explorer.units
        site = next(flip.site for flip in explorer.flips() if flip.record.stage == Stage.FINISH and flip.site.function)
        for index, policy in enumerate((Replay([site]), FullyTracedReplay([site]))):
            traces.append(explorer.compile_with_policies({unit: (policy, index)})[unit].value.trace)
        assert traces[0].feature_tables[Stage.SIMPLIFY] is unit.current.trace.feature_tables[Stage.SIMPLIFY]

    hx.search(write_file("x.c", LIBRARY), strategy=compile_late_flip, jobs=1)
    assert traces[0] == traces[1] and {record.stage for record in traces[0].decisions} > {Stage.FINISH}


def test_flips_of_one_module_are_divided_among_several_jobs(monkeypatch):
    monkeypatch.setattr(batching, "_MIN_BYTES_PER_JOB", 1)
    job_counts = []

    def count_jobs(explorer):
        moves = [flip.moves[0] for flip in explorer.flips()]
        job_counts.append(len(batching._partition_into_batches(moves, allow_estimates=False, is_exact=False)))

    hx.search(write_file("x.c", PROGRAM), flags=["-flto"], decisions="merge", strategy=count_jobs, jobs=1)
    assert 2 <= job_counts[0] <= 4
