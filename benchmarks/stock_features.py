"""Candidate features of `inline` that need a stock compile beforehand: LLVM's own cost, and machine-code sizes."""

from collections import defaultdict
from functools import partial
from statistics import fmean

import pandas as pd

from heuristics.compiling.build import prepare_bitcode
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import emit_object, front_end, read_setup
from heuristics.llvm.elf.atoms import read_atoms
from heuristics.llvm.toolchain import find_toolchain
from heuristics.support.isolation import run_isolated

COST_FEATURES = ["llvm_cost", "llvm_threshold", "llvm_margin"]
SIZE_FEATURES = ["callee_bytes", "caller_bytes"]
_TIMEOUT_SECONDS = 120


def analyse_stock_compile(setup, bitcode: bytes):
    """Return the inliner's remarks, and the bytes of each function when none is deleted after inlining."""
    prepared, recipe = prepare_bitcode(setup, bitcode), Recipe(setup, [])
    with Module(setup, prepared) as module:
        runner = PipelineRunner(module, recipe, Policy())
        runner.inline_remarks = remarks = []
        runner.run(last=Stage.SIMPLIFY)
    with Module(setup, prepared) as module:
        for function in module.get_defined_functions():
            function.externalize()
        PipelineRunner(module, recipe, Policy()).run()
        atoms = read_atoms(emit_object(setup.with_function_sections, module.write_bitcode()).data)
    return remarks, {name: atom.total_bytes for name, atom in atoms.items()}


def compute_module_features(source, rows: pd.DataFrame) -> pd.DataFrame:
    toolchain = find_toolchain()
    bitcode = front_end(toolchain, source.argument, source.flags, source.directory).data
    work = partial(analyse_stock_compile, read_setup(toolchain, source.flags), bitcode)
    remarks, sizes = run_isolated(work, _TIMEOUT_SECONDS).unwrap()
    remarks_by_callee = defaultdict(list)
    for remark in (remark for remark in remarks if remark.cost is not None):
        remarks_by_callee[remark.callee].append(remark)
    features = []
    for function, site in zip(rows["function"], rows["site"], strict=True):
        is_single_call = site != "all calls"
        callee = site.split(" to ", 1)[1] if is_single_call else function
        matches = [remark for remark in remarks_by_callee[callee] if not is_single_call or remark.caller == function]
        row = {"callee_bytes": sizes.get(callee), "caller_bytes": sizes.get(function) if is_single_call else None}
        if matches:
            cost, threshold = fmean(remark.cost for remark in matches), fmean(remark.threshold for remark in matches)
            row |= {"llvm_cost": cost, "llvm_threshold": threshold, "llvm_margin": threshold - cost}
        features.append(row)
    return pd.DataFrame(features, rows.index, COST_FEATURES + SIZE_FEATURES, float)


def add_stock_features(table: pd.DataFrame) -> pd.DataFrame:
    """Add the features to `table`, the `inline` branch points of the embedded training programs at -O2."""
    sources = {
        (project.name, source.name): source for project in read_inputs("embedded/train") for source in project.sources
    }
    groups = table.groupby(["project", "module"], observed=True)
    return table.join(pd.concat(compute_module_features(sources[key], rows) for key, rows in groups))
