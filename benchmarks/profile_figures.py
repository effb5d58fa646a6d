"""Time the profile-guided x86-64 models and a search, and write the tables into the docs.

Executables and each program's results are stored as they finish, so the command is resumable. To measure again, delete
results/profile/ and runs/timed/.
"""

import argparse
import re
import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import CC
from figures import REPOSITORY_ROOT, format_table, replace_tables
from time_estimates import format_correlations, load_or_measure_flips
from timed_programs import TEST_ROUND_COUNTS, TimedProgram, load_program

import heuristics as hx
from heuristics.llvm.elf.reader import Elf
from heuristics.objectives.runtime.intervals import estimate_interval
from heuristics.results.bootstrap import bootstrap_mean

RESULTS_DIRECTORY = Path(__file__).with_name("results") / "profile"
SAMPLE_COUNT, SIZE_WEIGHT, SEARCH_SECONDS = 16, 0.2, 60
SEARCHED_PROGRAMS = tuple(TEST_ROUND_COUNTS)[:6]
# clang's own hot/cold thresholds, in percent of the profile's counts: code is hot up to one, and cold beyond the other.
THRESHOLDS = ((80, 90), (95, 99))
PROFILED_O2, MODEL_OS, MODEL_O2 = "clang -O2, profile", "model -Os, profile", "model -O2, profile"


def get_threshold_flags(hot_percent: float, cold_percent: float) -> list[str]:
    cutoffs = (
        f"-profile-summary-cutoff-hot={hot_percent * 10_000:.0f}",
        f"-profile-summary-cutoff-cold={cold_percent * 10_000:.0f}",
    )
    return [arg for option in ("-pgo-cold-func-opt=minsize", *cutoffs) for arg in ("-mllvm", option)]


def build_with_model(program: TimedProgram, level: str, *flags: str) -> Path:
    key = hx.shipped_model("x86_64", level, lto="-flto" in flags, profile=True).key
    return program.build([*program.get_profile_flags(level), *flags], CC, key)


def build_per_file(program: TimedProgram) -> dict[str, Path]:
    flags = program.get_profile_flags("-O2")
    return {
        **{f"clang {level}": program.build([level]) for level in ("-O2", "-Oz")},
        PROFILED_O2: program.build(flags),
        **{
            f"threshold {hot}/{cold}": program.build([*flags, *get_threshold_flags(hot, cold)])
            for hot, cold in THRESHOLDS
        },
        MODEL_OS: build_with_model(program, "-Os"),
        MODEL_O2: build_with_model(program, "-O2"),
    }


def build_with_lto(program: TimedProgram) -> dict[str, Path]:
    executables = {f"clang {level}": program.build([level, "-flto"]) for level in ("-O2", "-Oz")}
    return executables | {MODEL_OS: build_with_model(program, "-Os", "-flto")}


def build_with_search(program: TimedProgram) -> dict[str, Path]:
    flags, directory = program.get_profile_flags("-O3"), program.directory / "search"
    settings = {"objective": "time", "budget": SEARCH_SECONDS, "link": shlex.join(program.format_link()), "jobs": 1}
    run = hx.search(program.project, directory, flags=flags, **settings)
    has_yeses = any(entry["kept"] for entry in run.manifest["inputs"])
    return {
        "clang -O3, profile": program.build(flags),
        "search": program.build(flags, (*CC, "--replay", str(directory)) * has_yeses),
    }


GROUPS: dict[str, Callable[[TimedProgram], dict[str, Path]]] = {
    "per-file": build_per_file,
    "lto": build_with_lto,
    "search": build_with_search,
}


def load_or_measure(group: str, name: str) -> pd.DataFrame:
    """Return a row for each build of the program `name`, with its bytes and the microseconds of each sample."""
    if not (path := RESULTS_DIRECTORY / f"{name}-{group}.csv").exists():
        program = load_program(name)
        executables = {build: file.read_bytes() for build, file in GROUPS[group](program).items()}
        table = (1e6 * program.measure_times(executables, SAMPLE_COUNT)).round().astype(int).T
        table.insert(0, "total", [Elf(data).size.total for data in executables.values()])
        RESULTS_DIRECTORY.mkdir(exist_ok=True)
        table.to_csv(path, index_label="build")
    return pd.read_csv(path, index_col="build")


def load_logarithms(group: str) -> pd.DataFrame:
    names = SEARCHED_PROGRAMS if group == "search" else TEST_ROUND_COUNTS
    return np.log(pd.concat({name: load_or_measure(group, name) for name in names}).swaplevel())


def compute_ratios(table: pd.DataFrame, build: str, time_baseline: str, size_baseline: str) -> pd.DataFrame:
    """Return logarithms of each program's ratios: of its size, and of its time with the 95% interval of the pairs."""
    pairs = (table.loc[build] - table.loc[time_baseline]).drop(columns="total")
    intervals = [estimate_interval(row.tolist(), 0.05)[:3] for _, row in pairs.iterrows()]
    ratios = pd.DataFrame(intervals, pairs.index, ["time_low", "time", "time_high"])
    return ratios.assign(size=table.loc[build, "total"] - table.loc[size_baseline, "total"])


def format_ratio(value: float, low: float, high: float) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(*np.exp([value, low, high]))


def format_builds(table: pd.DataFrame, builds: list[str], time_baseline: str, size_baseline: str) -> str:
    rows = []
    for build in builds:
        ratios, row = compute_ratios(table, build, time_baseline, size_baseline), [build]
        for values in (ratios["time"], ratios["size"]):
            row += [format_ratio(values.mean(), *bootstrap_mean(values)), f"{np.exp(values.max()):.2f}"]
        rows.append(row)
    return format_table(["Build", f"Time, to {time_baseline}", "Worst", f"Size, to {size_baseline}", "Worst"], rows)


def format_weighted_gains(table: pd.DataFrame, builds: list[str]) -> str:
    """Return each build's weighted gain against `PROFILED_O2`, and by how much the model's exceeds it."""
    gains = {}
    for build in builds:
        saved = 100 * (1 - np.exp(compute_ratios(table, build, PROFILED_O2, PROFILED_O2)))
        gains[build] = saved["time"] + SIZE_WEIGHT * saved["size"]
    rows = [
        [
            build,
            *(
                "{:.1f} ({:.1f} to {:.1f})".format(part.mean(), *bootstrap_mean(part))
                for part in (values, gains[MODEL_O2] - values)
            ),
        ]
        for build, values in gains.items()
    ]
    text = format_table(["Build", "Weighted gain", "The -O2 model's margin"], rows)
    return re.sub(r"-(?=\d)", "\N{MINUS SIGN}", text)


def format_programs(columns: dict[str, pd.DataFrame]) -> str:
    def format_program(row: pd.Series) -> str:
        return f"{format_ratio(row['time'], row['time_low'], row['time_high'])}; {np.exp(row['size']):.2f}"

    rows = [[name, *(format_program(ratios.loc[name]) for ratios in columns.values())] for name in TEST_ROUND_COUNTS]
    return format_table(["Time; size", *columns], rows)


def format_tables() -> dict[str, str]:
    per_file, lto, search = map(load_logarithms, GROUPS)
    builds, levels, o3 = list(per_file.index.unique(0)), ("clang -O2", "clang -Oz"), ("clang -O3, profile",) * 2
    peers = [build for build in builds if build.startswith("threshold")]
    columns = {
        "Model -Os": compute_ratios(per_file, MODEL_OS, *levels),
        "With LTO": compute_ratios(lto, MODEL_OS, *levels),
        "Model -O2": compute_ratios(per_file, MODEL_O2, PROFILED_O2, PROFILED_O2),
    }
    return {
        "profile_builds": format_builds(per_file, builds, *levels),
        "profile_lto": format_builds(lto, list(lto.index.unique(0)), *levels),
        "profile_o2": format_builds(per_file, [MODEL_O2, *peers], PROFILED_O2, PROFILED_O2),
        "profile_margin": format_weighted_gains(per_file, [MODEL_O2, *peers]),
        "profile_search": format_builds(search, ["search"], *o3),
        "profile_programs": format_programs(columns),
        "profile_estimates": format_correlations(load_or_measure_flips()),
    }


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    tables, page = format_tables(), REPOSITORY_ROOT / "docs" / "figures.md"
    page.write_text(replace_tables(page.read_text("utf-8"), tables), "utf-8")
    print(*tables.values(), sep="\n")
