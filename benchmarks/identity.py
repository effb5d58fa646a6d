"""Check that `heuristics cc --stock --strict` is byte-identical to plain clang, and measure its CPU overhead."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import CC, TARGETS, compile_source, get_cpu_seconds, map_in_parallel

from heuristics.inputs.loader import read_inputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--target", choices=TARGETS, default="x86_64")
parser.add_argument("--level", default="z")
options = parser.parse_args()

projects = read_inputs(options.inputs, [*TARGETS[options.target], f"-O{options.level}"])
sources = list(enumerate(source for project in projects for source in project.sources))
with tempfile.TemporaryDirectory() as temporary_directory:
    directory, plain_start = Path(temporary_directory), get_cpu_seconds()
    plain_successes = map_in_parallel(lambda item: compile_source(item[1], directory / f"{item[0]}.plain"), sources)
    sources, stock_start = (
        [item for item, has_compiled in zip(sources, plain_successes, strict=True) if has_compiled],
        get_cpu_seconds(),
    )
    stock_successes = map_in_parallel(
        lambda item: compile_source(item[1], directory / f"{item[0]}.stock", *CC, "--stock"), sources
    )
    differing_paths = [
        source.path
        for (index, source), has_compiled in zip(sources, stock_successes, strict=True)
        if not has_compiled
        or (directory / f"{index}.plain").read_bytes() != (directory / f"{index}.stock").read_bytes()
    ]
print(*differing_paths, sep="\n", end="\n" * bool(differing_paths))
print(
    f"{options.target} -O{options.level}: {len(sources) - len(differing_paths)} of {len(sources)} identical;",
    f"{plain_successes.count(False)} more do not compile with plain clang;",
    f"{(get_cpu_seconds() - stock_start) / (stock_start - plain_start):.1f} times its CPU time",
)
sys.exit(bool(differing_paths) or not sources)
