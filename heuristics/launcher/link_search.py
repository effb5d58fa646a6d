"""`heuristics cc --budget`: a search of the whole program, at its link."""

import os
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from heuristics.compiling.whole_program import WholeProgram
from heuristics.inputs.project import Project
from heuristics.policies import PolicySpec
from heuristics.results.manifest import read_manifest
lazy from heuristics.exploring.search import search


def search_at_link(program: WholeProgram, options: Namespace) -> PolicySpec:
    """Search `program` into the run directory `options.out`, or resume that search. Return the policy that it found."""
    name = Path(program.substitution.command.output).name
    project = Project(name, (program.write_source(name),))
    # The search's libraries start threads, after which this process could no longer fork for libLLVM.
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        pool.submit(_search_project, project, options, program.setup.toolchain.clang).result()
    return PolicySpec(read_manifest(options.out))


def _search_project(project: Project, options: Namespace, clang: str) -> None:
    sys.set_lazy_imports("normal")  # The launcher defers every import, which pandas and NumPy do not survive.
    os.environ["HEURISTICS_CLANG"] = clang
    settings = {"budget": options.budget, "exclude": options.exclude, "scheduler": options.scheduler}
    print(search(project, options.out, start=options.model, **settings).results.to_string())
