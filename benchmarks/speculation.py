"""Check that `speculate` hoists what LLVM's `speculative-execution` pass hoists, under the same limits and costs.

Both run on the IR that `speculate` sees. LLVM's costs depend on the target, so each instruction's cost is read from
LLVM's cost model and passed to `Speculate`.
"""

import argparse
import re
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

from common import CLANG

from heuristics.compiling.build import prepare_bitcode
from heuristics.decisions.speculate import Speculate
from heuristics.exploring.jobs import Job, open_jobs
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Source
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import front_end, read_setup
from heuristics.llvm.toolchain import Toolchain
from heuristics.transforms.speculation import opcode_costs

COST_MODEL_FLAGS = ("-passes=print<cost-model>", "-cost-kind=size-latency", "-disable-output")


def compare_source(opt: Path, toolchain: Toolchain, source: Source) -> Counter[str]:
    setup = read_setup(toolchain, source.flags)
    bitcode = prepare_bitcode(setup, front_end(toolchain, source.argument, source.flags, source.directory).data)
    report = subprocess.run([opt, *COST_MODEL_FLAGS], input=bitcode, capture_output=True, check=True).stderr
    costs = [
        int(cost or 99) for cost in re.findall(rb"^Cost Model: (?:Found .*? of (\d+)|Invalid)", report, re.MULTILINE)
    ]
    counts: Counter[str] = Counter()
    for name in ("LLVM's costs", "the opcode table"):
        with Module(setup, bitcode) as module, Module(setup, bitcode) as reference_module:
            instructions = [
                instruction for function in module.get_defined_functions() for instruction in function.instructions
            ]
            references = dict(
                zip(
                    instructions,
                    (
                        instruction
                        for function in reference_module.get_defined_functions()
                        for instruction in function.instructions
                    ),
                    strict=True,
                )
            )
            blocks = [(instruction.block, reference.block) for instruction, reference in references.items()]
            decision = Speculate(
                costs=dict(zip(instructions, costs, strict=True)).get if name == "LLVM's costs" else opcode_costs
            )
            eligible = set()
            for function in module.get_defined_functions():
                for site in decision.sites(function):
                    eligible.add(site.arm)
                    if decision.worth_asking(site):
                        decision.apply(site)
            reference_module.run_passes("function(speculative-execution)")
            differing = set()
            for (instruction, reference), (original_block, reference_block) in zip(
                references.items(), blocks, strict=True
            ):
                if reference.block != reference_block:
                    eligible.add(original_block)
                if (instruction.block != original_block) != (reference.block != reference_block):
                    differing.add(original_block)
            counts.update({f"{name} eligible": len(eligible), f"{name} same": len(eligible - differing)})
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    sources = [source for project in read_inputs(parser.parse_args().inputs) for source in project.sources]
    with open_jobs(None) as scheduler:
        work = partial(compare_source, Path(CLANG).with_name("opt"), scheduler.workers.toolchain)
        outcomes = scheduler.run_all("comparing", [Job(partial(work, source)) for source in sources])
    total = sum((outcome.unwrap() for outcome in outcomes), Counter())
    for costs in ("LLVM's costs", "the opcode table"):
        same, eligible = total[f"{costs} same"], total[f"{costs} eligible"]
        print(f"With {costs}: the same on {same} of {eligible} eligible branches ({same / eligible:.1%})")
