"""The peer of the search: OpenTuner, which tunes clang's flags for each file, or for a whole LTO build."""

import contextlib
import logging
import random
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import pandas as pd
from common import get_children_seconds, map_in_parallel
from linked_programs import Program
lazy import opentuner  # optional
lazy from opentuner.api import TuningRunManager
lazy from opentuner.measurement.interface import DefaultMeasurementInterface
lazy from opentuner.search.manipulator import ConfigurationManipulator, EnumParameter

from heuristics.decisions.options.table import get_alternatives
from heuristics.errors import CompileError
from heuristics.inputs.project import Project, Source
from heuristics.llvm.driver.clang import Setup, plain_object, read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import find_toolchain, run_tool
from heuristics.results.summary import build_sizes_table
from heuristics.support.cache import compute_sha256

type FlagChoices = Mapping[str, str]

TOOLCHAIN = find_toolchain()
_TIMING_COUNT = 3
# Like the search, a baseline may not drop what the flags request, such as unwind tables.
_DRIVER_FLAGS = """-Os -fno-inline-functions -finline-hint-functions -fno-jump-tables -fno-slp-vectorize -fvectorize
    -funroll-loops -fno-optimize-sibling-calls -fno-omit-frame-pointer -fno-builtin -fno-strict-aliasing"""
_MERGING_FLAG = "-Xclang -fmerge-functions"
_LINK_FLAGS = {"lto-level": ("-Wl,--lto-O1", "-Wl,--lto-O3"), "lto-merging": ("-mllvm -enable-merge-functions",)}
_OPTIMISER_OPTIONS = {
    "inline-threshold": (-10, 0, 10, 15, 25, 40, 60, 100),
    "inlinehint-threshold": (0, 25, 75),
    "inline-call-penalty": (0, 10, 40, 60),
    "jump-threading-threshold": (0, 1, 6),
    "phi-node-folding-threshold": (0, 1, 4),
    "two-entry-phi-node-folding-threshold": (0, 1, 8),
    "bonus-inst-threshold": (0, 2),
    "enable-pre": ("false",),
    "enable-load-pre": ("false",),
    "disable-licm-promotion": ("true",),
    "replexitval": ("never",),
    "indvars-widen-indvars": ("false",),
    "simplifycfg-hoist-common": ("false",),
    "simplifycfg-sink-common": ("false",),
    "ir-outliner": ("true",),
}


def read_source_setup(source: Source) -> Setup:
    return read_setup(TOOLCHAIN, source.flags)


def build_flag_space(setup: Setup) -> dict[str, list[str]]:
    """Return each setting's values, clang's default first. Include every back-end option of the search."""
    space = {flag: ["", flag] for flag in (*_DRIVER_FLAGS.split(), _MERGING_FLAG)}
    space |= {
        name: ["", *(f"-mllvm -{name}={value}" for value in values)] for name, values in _OPTIMISER_OPTIONS.items()
    }
    for name, _, entry in (*get_alternatives("regalloc", setup), *get_alternatives("passes", setup)):
        space.setdefault(name, [""]).append(" ".join(f"-mllvm {flag}" for flag in entry["flags"].split()))
    return space


def compile_with_flags(choices: FlagChoices, source: Source) -> bytes:
    flags = [*source.flags, "-w", *" ".join(choices.values()).split()]
    return plain_object(TOOLCHAIN, source.argument, flags, source.directory)


def measure_linked_sizes(project: Project, objects: Iterable[bytes]) -> pd.DataFrame:
    """Return the linked size of `objects` beside that of plain clang's objects for `project`."""
    setup = read_source_setup(project.sources[0])
    before, after = (
        link_objects(setup, map_in_parallel(partial(compile_with_flags, {}), project.sources)),
        link_objects(setup, list(objects)),
    )
    assert before.method == after.method == "shared library"
    return build_sizes_table([{"project": project.name, "before": before.size, "after": after.size}])


def tune_with_opentuner(project: Project, build_count: int) -> list[bytes]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(_tune_source, build_count), project.sources))


def _tune_source(build_count: int, source: Source) -> bytes:
    start = get_children_seconds()
    plain, *_ = (compile_with_flags({}, source) for _ in range(_TIMING_COUNT))
    seconds = (build_count - 1) * (get_children_seconds() - start) / _TIMING_COUNT
    return _tune_flags(
        build_flag_space(read_source_setup(source)), partial(compile_with_flags, source=source), plain, seconds
    )


def tune_program(build_count: int, program: Program) -> pd.DataFrame:
    """Tune the compiles and the link of `program` together. If only the link's flags change, nothing is recompiled."""
    plain, sources = program.build(), program.project.sources
    space = build_flag_space(read_setup(TOOLCHAIN, ["-Oz"]))
    space |= {name: ["", *flags] for name, flags in _LINK_FLAGS.items()}
    compile_names = {*_DRIVER_FLAGS.split(), _MERGING_FLAG, *_OPTIMISER_OPTIONS}
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "program")

        @cache
        def compile_sources(flags: str) -> list[Path]:
            paths = [Path(directory, f"{compute_sha256(flags.encode())}-{index}.o") for index in range(len(sources))]
            for source, path in zip(sources, paths, strict=True):
                path.write_bytes(compile_with_flags({"": flags}, source))
            return paths

        def build_program(choices: FlagChoices) -> bytes:
            objects = compile_sources(" ".join(choices[name] for name in space if name in compile_names))
            flags = " ".join(choices.values()).replace("-mllvm ", "-Wl,-mllvm,").split()
            args = [*program.format_link(objects, output), *(flag for flag in flags if flag.startswith("-Wl,"))]
            run_tool(list(map(str, args)))
            return output.read_bytes()

        image = plain.executable.read_bytes()
        best = _tune_flags(space, build_program, image, (build_count - 1) * plain.cpu_seconds)
    return build_sizes_table([{"project": program.project.name, "before": Elf(image).size, "after": Elf(best).size}])


def _tune_flags(
    space: Mapping[str, list[str]], build: Callable[[FlagChoices], bytes], best: bytes, remaining_seconds: float
) -> bytes:
    """Run OpenTuner's default ensemble from clang's defaults, whose ELF file is `best`. Only `build` takes seconds."""
    random.seed(0)
    manipulator = ConfigurationManipulator([EnumParameter(name, values) for name, values in space.items()])
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        options = opentuner.default_argparser().parse_args(["--database=sqlite://", "--no-dups", "--parallelism=1"])
        interface = DefaultMeasurementInterface(options, "clang", "size", "1", manipulator)
        interface.seed_configurations = lambda: [dict.fromkeys(space, "")]
        tuner = TuningRunManager(interface, options)
        logging.disable()
        warnings.simplefilter("ignore")  # OpenTuner predates this SQLAlchemy.
        while remaining_seconds > 0:
            if desired_result := tuner.get_next_desired_result():
                start, size = get_children_seconds(), float("inf")
                with contextlib.suppress(CompileError):
                    size = Elf(data := build(desired_result.configuration.data)).size.total
                    best = data if size < Elf(best).size.total else best
                remaining_seconds -= get_children_seconds() - start
                tuner.report_result(desired_result, opentuner.Result(time=size))
    return best
