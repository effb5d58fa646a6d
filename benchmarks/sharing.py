"""Measure the size that a search of `merge` or `outline` alone saves, beside LLVM's equivalent pass. Resumable."""

import argparse
import subprocess
from pathlib import Path

import pandas as pd
from common import CLANG, RUNS, find_buildable_projects, map_in_parallel

import heuristics as hx
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import DEFAULT_FLAGS, Project, Source
from heuristics.llvm.driver.clang import front_end, plain_object, read_setup
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import find_toolchain
from heuristics.results.summary import build_sizes_table

LLVM_PASS_FLAGS = {"merge": ("-Xclang", "-fmerge-functions"), "outline": ("-mllvm", "-ir-outliner")}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=LLVM_PASS_FLAGS)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--whole", action="store_true", help="link each project into one module first")
parser.add_argument("--builds", type=int, default=40)
options = parser.parse_args()
toolchain = find_toolchain()
output_directory = RUNS / f"{options.kind}-{'whole' if options.whole else 'files'}-{options.builds}"


def link_into_one_module(project: Project) -> Project:
    (bitcode_directory := output_directory / f"{project.name}-parts").mkdir(parents=True, exist_ok=True)
    for index, source in enumerate(project.sources):
        (bitcode_directory / f"{index}.bc").write_bytes(
            front_end(toolchain, source.argument, source.flags, source.directory).data
        )
    (module_path := output_directory / "modules" / project.name / "whole.bc").parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        [Path(CLANG).with_name("llvm-link"), *sorted(bitcode_directory.iterdir()), "-o", module_path], check=True
    )
    return read_inputs(module_path, DEFAULT_FLAGS)[0]


def measure_llvm_pass(project: Project) -> dict[str, object]:
    def link_with_flags(*flags: str):
        def compile_object(source: Source) -> bytes:
            return plain_object(toolchain, source.argument, (*source.flags, *flags), source.directory)

        return link_objects(
            read_setup(toolchain, project.sources[0].flags), map_in_parallel(compile_object, project.sources), None
        )

    before, after = link_with_flags(), link_with_flags(*LLVM_PASS_FLAGS[options.kind])
    return {"project": project.name, "how": before.method, "before": before.size, "after": after.size}


search_results, llvm_results = [], []
for project, seconds in find_buildable_projects(options.inputs, ()):
    project = link_into_one_module(project) if options.whole else project
    run_directory = output_directory / project.name
    budget = hx.Run(run_directory).manifest["limits"]["budget"] if run_directory.exists() else options.builds * seconds
    search_results.append(hx.search(project, run_directory, decisions=options.kind, budget=budget).results)
    llvm_results.append(measure_llvm_pass(project))
for name, sizes in (("Search", pd.concat(search_results)), ("LLVM's pass", build_sizes_table(llvm_results))):
    print(name, hx.headline(sizes), sizes.to_string(), sep="\n")
