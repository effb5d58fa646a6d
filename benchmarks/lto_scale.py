"""Measure how the time and memory of an LTO link through the launcher grow with the size of the program.

The large program is several of the corpus's training programs in one executable, so no function is a mere copy.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from common import CC, CLANG, map_in_parallel
from linked_programs import Program, iterate_programs

from heuristics.llvm.elf.reader import Elf, Size
from heuristics.llvm.toolchain import find_tool

LARGE_PROGRAM = "brotli charls clipper crfsuite double-conversion erfa fasttext libyaml lua lz4 munk2d ninja"
LINK_COMMAND = (CLANG, "--driver-mode=g++", "-Oz", "-flto", "-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe", "-pthread")


def write_part(program: Program, entry_name: str, directory: Path) -> Path:
    """Write `program` as one unoptimised module, in which `main` is renamed and every other symbol is local."""
    path = directory / f"{entry_name}.o"  # clang would optimise a .bc file before the link.
    options = ["-Wl,--lto-emit-llvm,--lto-newpm-passes=globaldce", "-o", path]
    subprocess.run([*LINK_COMMAND, *program.build().objects, *options], check=True)
    text = subprocess.check_output([find_tool("llvm-dis"), path, "-o", "-"]).replace(
        b"@main(", f"@{entry_name}(".encode()
    )
    subprocess.run([find_tool("llvm-as"), "-o", path], input=text, check=True)
    return path


def run_link(command: list[str | Path], output: Path) -> tuple[Size, float, int]:
    """Return the size of the image, the CPU seconds of the link, and the peak mebibytes of its largest process."""
    _, status, usage = os.wait4(subprocess.Popen([*command, "-o", output]).pid, 0)
    assert not status, f"the link of {output} failed"
    return Elf(output.read_bytes()).size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def measure_links(programs: list[Program]) -> tuple[int, float]:
    """Print the cost of both links of `programs`. Return the plain code size and the launcher's CPU seconds."""
    with tempfile.TemporaryDirectory() as directory:
        names = ["main", *(f"main_{index}" for index in range(1, len(programs)))]
        parts = [write_part(program, name, Path(directory)) for program, name in zip(programs, names, strict=True)]
        command = [*LINK_COMMAND, *parts, *(f"-Wl,-u,{name}" for name in names)]
        links = [(command, Path(directory, "plain")), ([*CC, *command], Path(directory, "launcher"))]
        results = map_in_parallel(lambda link: run_link(*link), links)
    for (_, output), (size, seconds, mebibytes) in zip(links, results, strict=True):
        print(f"{output.name}: {size}, {seconds:.1f} CPU seconds, {mebibytes} MB", flush=True)
    return results[0][0].code, results[1][1]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", nargs="+", default=["clipper", "lz4"], metavar="NAME")
parser.add_argument("--large", nargs="+", default=LARGE_PROGRAM.split(), metavar="NAME")
options = parser.parse_args()
selections = [list(iterate_programs("x86_64", *names)) for names in (options.small, options.large)]
for program in selections[0]:  # The two selections may share a program, which must be compiled only once.
    program.build()
small, large = map_in_parallel(measure_links, selections)
code_ratio, time_ratio = (after / before for before, after in zip(small, large, strict=True))
print(f"{code_ratio:.1f} times the code takes {time_ratio:.1f} times the time")
