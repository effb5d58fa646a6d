"""Measuring plain clang under other flags, as the peers of a model that trades flash against cycles."""

from collections.abc import Mapping, Sequence
from functools import partial

lazy import pandas as pd

from heuristics.errors import HeuristicsError
from heuristics.execution.scheduler import Job, open_jobs
from heuristics.inputs.loader import Inputs, read_inputs
from heuristics.inputs.project import Project
from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.cycles.harness import CycleMeasurement, measure_cycles
from heuristics.objectives.cycles.report import compare_measurements
from heuristics.support.interrupts import hide_interrupt_traceback
lazy from heuristics.views.sizes_table import SizesTable


@hide_interrupt_traceback()
def compare_flags(
    variants: Mapping[str, Sequence[str]], inputs: Inputs, *, flags: Sequence[str] = ("-O2",), jobs: int | None = None
) -> pd.DataFrame:
    """Build programs with plain clang under several sets of flags, and compare their flash and cycles.

    Parameters
    ----------
    variants : dict of str to sequence of str
        The flags of each variant, such as `{"-Os": ["-Os"]}`. They follow `flags`.
    inputs : str, path, Project or iterable of these
        The programs, as in `evaluate` with the objective `"cycles"`.
    flags : sequence of str, default ("-O2",)
        The flags of the baseline, which follow each source's own.
    jobs : int, optional
        The number of workers. The default is one per core.

    Returns
    -------
    pandas.DataFrame
        The columns for flash and cycles that `evaluate` gives, indexed by variant and project.
    """
    if any(isinstance(variant_flags, str) for variant_flags in variants.values()):
        raise HeuristicsError(f"each value of variants must be a list of flags, not a string: {dict(variants)!r}")
    builds = [read_inputs(inputs, [*flags, *added_flags]) for added_flags in ((), *variants.values())]
    with open_jobs(jobs) as scheduler:
        batches = ([Job(partial(_measure_plain_build, project)) for project in projects] for projects in builds)
        baselines, *results = (
            [outcome.unwrap() for outcome in scheduler.run_all("running", batch)] for batch in batches
        )
    rows = []
    for name, measurements in zip(variants, results, strict=True):
        for project, before, after in zip(builds[0], baselines, measurements, strict=True):
            if after.output_digest != before.output_digest:
                raise HeuristicsError(f"project {project.name!r} prints something else under the variant {name!r}")
            rows.append({"policy": name, "project": project.name, **compare_measurements(before, after)})
    return SizesTable(pd.DataFrame(rows).set_index(["policy", "project"]))


def _measure_plain_build(project: Project) -> CycleMeasurement:
    toolchain = find_toolchain()
    objects = [plain_object(toolchain, source.argument, source.flags, source.directory) for source in project.sources]
    return measure_cycles(project, objects)
