"""Compare generated programs with plain clang's builds, under forced, random and the shipped models' answers.

Each seed appends one line to OUTPUT/results.jsonl, and seeds that are already there are skipped. Processes with
disjoint seed ranges may share OUTPUT. The source and objects of a failing program are kept in OUTPUT/SEED.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import rapidfuzz.distance  # noqa: F401  The package imports it lazily, which each forked child would repeat.
from common import RUNS, get_cpu_seconds
from program_generator.comparison import Comparer, LinkComparer
from program_generator.policies import POLICY_NAMES

from heuristics.llvm.binding.capi import load_library


def read_results(path: Path, seeds: range) -> dict[int, dict]:
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {row["seed"]: row for row in rows if row["seed"] in seeds}


def compare_seeds(seeds: list[int], results_path: Path, at_link: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        comparer = (LinkComparer if at_link else Comparer)(Path(directory))
        load_library(comparer.toolchain)  # Once, instead of in each child.
        for seed in seeds:
            start = get_cpu_seconds()
            result = comparer.compare_seed(seed)
            if result.failures:
                print(f"seed {seed}, {result.target}, {result.policy}: {result.failures[0]}", flush=True)
            for path in [path for path in Path(directory).iterdir() if not path.name.startswith("driver-")]:
                if result.failures:
                    (failure_directory := results_path.with_name(str(seed))).mkdir(exist_ok=True)
                    shutil.copy(path, failure_directory)
                path.unlink()
            with results_path.open("a") as file:
                file.write(json.dumps(result._asdict() | {"cpu_seconds": round(get_cpu_seconds() - start, 2)}) + "\n")


def print_summary(rows: list[dict]) -> bool:
    """Return whether every program passed and every policy that ran applied a yes."""
    failed_seeds = sorted(row["seed"] for row in rows if row["failures"])
    print(f"{len(rows)} programs in {sum(row['cpu_seconds'] for row in rows):.0f} CPU seconds")
    print(f"by target: {dict(Counter(row['target'] for row in rows))}")
    print(f"with a loop of tail calls: {sum(row['has_tail_loop'] for row in rows)}")
    print(f"with no yes: {sum(not row['yes_counts'] for row in rows)}")
    print(f"skipped, because plain clang miscompiles them: {[row['seed'] for row in rows if row['is_skipped']]}")
    totals = {name: Counter() for name in POLICY_NAMES if any(row["policy"] == name for row in rows)}
    for row in rows:
        totals[row["policy"]].update(row["yes_counts"])
    for name, yes_counts in totals.items():
        print(f"yeses, {name}: {dict(sorted(yes_counts.items())) or 'none, which is a failure'}")
    print(f"{len(failed_seeds)} failed: {failed_seeds}")
    return bool(rows) and not failed_seeds and all(totals.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="one more than the last seed")
    parser.add_argument("--lto", action="store_true", help="compile with -flto, and make the decisions at the link")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    options.output = options.output or RUNS / ("generated_programs_lto" if options.lto else "generated_programs")
    options.output.mkdir(parents=True, exist_ok=True)
    results_path, seeds = options.output / "results.jsonl", range(options.start, options.stop)
    finished_seeds = read_results(results_path, seeds)
    compare_seeds([seed for seed in seeds if seed not in finished_seeds], results_path, options.lto)
    sys.exit(not print_summary(list(read_results(results_path, seeds).values())))
