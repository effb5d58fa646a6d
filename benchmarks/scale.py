"""Measure how a search's time and memory scale: with one huge file, ten times the files, or a second worker."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import heuristics as hx
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project


def measure_search(projects: list[Project], **settings: object) -> dict[str, float]:
    start = time.monotonic()
    run = hx.search(projects, **settings)
    peak_mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10  # before the run's tables are read
    return {
        "seconds": round(time.monotonic() - start, 1),
        "CPU seconds": run.manifest["cpu_seconds"],
        "labels": len(run.branch_points),
        "total saved": hx.headline(run.results)["total_saved"],
        "coordinator MB": peak_mebibytes,
        "worker MB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10,
    }


def report_search(name: str, projects: list[Project], **settings: object) -> None:
    with ProcessPoolExecutor(1) as pool:  # A new process, since peak memory never decreases.
        print(name, pool.submit(measure_search, projects, **settings).result(), flush=True)


def copy_project(project: Project, index: int) -> Project:
    return replace(
        project, sources=tuple(replace(source, flags=(*source.flags, f"-DCOPY={index}")) for source in project.sources)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dimension", choices=["files", "copies", "workers"])
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--budget", type=float, default=300, help="CPU seconds for each of the files")
    options = parser.parse_args()
    projects = read_inputs(options.inputs)
    if options.dimension == "files":
        for project in projects:
            report_search(project.name, [project], budget=options.budget)
    elif options.dimension == "copies":
        for count in (1, 10):
            copies = [copy_project(project, index) for project in projects for index in range(count)]
            report_search(f"{count} times", copies, strategy="each", iterations=20)
    else:
        for jobs in (1, 2):
            report_search(f"-j {jobs}", projects, strategy="each", decisions="inline,licm,unroll", jobs=jobs)
