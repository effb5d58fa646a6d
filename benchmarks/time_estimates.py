"""Compare deterministic estimates of x86-64 time by their rank correlation with the clock. Resumable."""

import argparse
import re
import shlex
import subprocess
import tempfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from figures import format_table
from timed_programs import TIMED_SEED, TimedProgram, load_program

import heuristics as hx
from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.linking.linker import run_link
from heuristics.llvm.toolchain import find_tool, find_toolchain
from heuristics.objectives.cycles.callgrind import OUTSIDE, Trace, trace_program
from heuristics.objectives.runtime.intervals import estimate_interval
from heuristics.objectives.state import Move

RESULTS_PATH = Path(__file__).with_name("results") / "time-estimates.csv"
PROGRAM_NAMES = ("bch", "datrie", "g722", "http-parser", "qdldl", "tamp", "unishox2", "zfec")
FLIP_COUNT, SAMPLE_COUNT, MIN_HOTNESS, MIN_CHANGE = 14, 12, 0.05, 0.02
# The weights of each estimate's counts.
ESTIMATES = {
    "Instructions": {"instructions": 1},
    "Instructions, and 2 for a taken branch": {"instructions": 1, "taken_branches": 2},
    "Instructions, and 10 for a misprediction": {"instructions": 1, "mispredictions": 10},
    "Instructions, and both": {"instructions": 1, "taken_branches": 2, "mispredictions": 10},
    "Executed blocks, weighed by `llvm-mca`": {"mca_cycles": 1},
    "The same, and 3 for a misprediction": {"mca_cycles": 1, "mispredictions": 3},
}
_MCA_ITERATION_COUNT, _MIN_MCA_SHARE = 20, 1e-5
_LISTING_EDITS = (
    (r"\t(?:callq|retq|rep|notrack).*", "\tnop"),  # llvm-mca gives a call 100 cycles.
    (r"[ \t]*[#<].*", ""),
    (r"(\tj\w+\t)0x\w+", r"\g<1>0"),
    (r"-?0x\w+(?=\(%rip)", "0"),
)


def compile_flips(explorer, builds: list[list[bytes]]) -> None:
    """Add the baseline's objects to `builds`, and then those of random options, each taken at all its hot sites."""
    builds.append([unit.current.data for unit in explorer.units])
    groups = defaultdict(list)
    for flip in explorer.flips():
        site = flip.site
        if site.function and explorer.get_flip_weight(flip) >= MIN_HOTNESS:
            groups[site.kind, site.name.split()[0] if site.kind == "passes" else "", site.option].append(flip)
    # The options that the shipped models take come first.
    keys = sorted(groups, key=lambda key: (key[1] not in ("", "size-goal"), explorer.random.random()))
    for key in keys[:FLIP_COUNT]:
        records = defaultdict(list)
        for move in (move for flip in groups[key] for move in flip.moves):
            records[move.unit] += move.flips
        changes = explorer.measure([Move(unit, tuple(flips)) for unit, flips in records.items()])
        trials = {move.unit: change.trial for move, change in changes.items() if change.trial}
        if (objects := [trials.get(unit, unit.current).data for unit in explorer.units]) not in builds:
            builds.append(objects)


def disassemble(executable: bytes, addresses: range) -> dict[int, str]:
    """Return the instructions in `addresses`, in a form that is the same at any address."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(executable)
        options = ["-d", "--no-show-raw-insn", f"--start-address={addresses.start}", f"--stop-address={addresses.stop}"]
        listing = subprocess.check_output([find_tool("llvm-objdump"), *options, file.name], text=True)
    for pattern, replacement in _LISTING_EDITS:
        listing = re.sub(pattern, replacement, listing)
    return {int(address, 16): text for address, text in re.findall(r"(?m)^ *([0-9a-f]+): *\t(.*)", listing)}


def time_blocks(blocks: Collection[str]) -> dict[str, float]:
    """Return llvm-mca's cycles for each of `blocks`, as the body of a loop on this processor."""
    source = "".join(f"# LLVM-MCA-BEGIN\n{block}\n# LLVM-MCA-END\n" for block in blocks)
    options = ["-mcpu=native", f"-iterations={_MCA_ITERATION_COUNT}", "-all-views=false", "-summary-view"]
    report = subprocess.check_output(
        [find_tool("llvm-mca"), *options], input=source, text=True, stderr=subprocess.DEVNULL
    )
    cycles = (int(text) / _MCA_ITERATION_COUNT for text in re.findall(r"Total Cycles: +(\d+)", report))
    return dict(zip(blocks, cycles, strict=True))


def estimate_mca_cycles(executable: bytes, trace: Trace) -> float:
    """Weigh each frequent block by its cycles. Other instructions take half a cycle."""
    counts, total = trace.count_blocks(), sum(events.instructions for events in trace.events.values())
    starts, addresses = sorted(counts), defaultdict(list)
    for address in sorted(trace.events.keys() - {OUTSIDE}):
        if counts[start := starts[bisect_right(starts, address) - 1]] > _MIN_MCA_SHARE * total:
            addresses[start].append(address)
    instructions = disassemble(executable, range(min(addresses), max(map(max, addresses.values())) + 16))
    blocks = {start: "\n".join(instructions.get(address, "nop") for address in addresses[start]) for start in addresses}
    cycles = time_blocks(set(blocks.values()))
    other_count = total - sum(counts[start] * len(block) for start, block in addresses.items())
    return other_count / 2 + sum(counts[start] * cycles[block] for start, block in blocks.items())


def measure_flips(program: TimedProgram) -> pd.DataFrame:
    """Return a row of counts and of the change in time for the baseline of `program`, and for each large flip."""
    builds, driver, link = [], program.project.driver, program.format_link("-static")
    settings = {"objective": "cycles", "exact": True, "flags": ["-O2"], "link": shlex.join(link), "jobs": 1}
    hx.search(
        program.project,
        decisions="inline,unroll,licm,passes",
        strategy=partial(compile_flips, builds=builds),
        **settings,
    )
    driver_object = plain_object(find_toolchain(), driver.argument, [*driver.flags, "-O2"], driver.directory)
    executables = {str(index): run_link(link, [driver_object, *objects]) for index, objects in enumerate(builds)}
    times, rows = (
        np.log(program._replace(round_count=2 * program.round_count).measure_times(executables, SAMPLE_COUNT)),
        [],
    )
    for name, executable in executables.items():
        interval = estimate_interval((times[name] - times["0"]).tolist(), 0.05)
        if name != "0" and (abs(interval.estimate) < MIN_CHANGE or interval.low * interval.high <= 0):
            continue
        trace = trace_program(executable, [str(TIMED_SEED), str(program.round_count // 8)], ".", 60)
        counts = {
            field: sum(getattr(events, field) for events in trace.events.values())
            for field in ("instructions", "taken_branches", "mispredictions")
        }
        time_columns = dict(zip(("time_low", "time", "time_high"), np.round(interval[:3], 4), strict=True))
        rows.append(
            {"flip": int(name), **counts, "mca_cycles": round(estimate_mca_cycles(executable, trace)), **time_columns}
        )
    return pd.DataFrame(rows).assign(project=program.project.name)


def format_correlations(table: pd.DataFrame) -> str:
    """Return a table of Spearman's correlations, on the flips whose change in time is both significant and large."""
    is_timed = table["flip"] > 0
    print(f"{is_timed.sum()} flips are large enough to time.")
    rows = []
    for name, weights in ESTIMATES.items():
        costs = np.log(sum(weight * table[column] for column, weight in weights.items()))
        pairs = table.assign(estimate=costs - costs.groupby(table["project"]).transform("first"))[is_timed]
        samples = [pairs, *(pairs.sample(frac=1, replace=True, random_state=seed) for seed in range(1000))]
        correlation, *resampled = (sample["estimate"].corr(sample["time"], method="spearman") for sample in samples)
        low, high = np.percentile(resampled, [2.5, 97.5])
        same_sign = (pairs["estimate"] * pairs["time"] > 0).mean()
        rows.append([name, f"{correlation:.2f} ({low:.2f} to {high:.2f})", f"{same_sign:.0%}"])
    return format_table(["Estimate", "Rank correlation with the clock", "Same sign"], rows)


def load_or_measure_flips() -> pd.DataFrame:
    tables = [pd.read_csv(RESULTS_PATH)] if RESULTS_PATH.exists() else []
    for name in PROGRAM_NAMES:
        if not any(name in set(table["project"]) for table in tables):
            tables.append(measure_flips(load_program(f"embedded/{name}")))
            pd.concat(tables).to_csv(RESULTS_PATH, index=False)
    return pd.concat(tables, ignore_index=True)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(format_correlations(load_or_measure_flips()))
