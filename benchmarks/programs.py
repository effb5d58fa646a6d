"""Check that real programs work when built by a search's replay, by the shipped model, or with all code shared."""

import argparse
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from common import CC, CLANG, RUNS, TARGETS, compile_source, map_in_parallel

import heuristics as hx
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project
from heuristics.llvm.elf.reader import Elf
from heuristics.model.classifier import Classifier

BENCHMARKS_DIRECTORY = Path(__file__).parent.absolute()
# fastText learns word vectors from its input.
COMMANDS = {"fasttext": "{exe} skipgram -input input -output output -thread 1 -epoch 1 -dim 8 -bucket 999 -verbose 0"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy", choices=["search", "model", "forced"])
parser.add_argument("programs", nargs="+", help="fasttext, samples, or a project that has `run`")
parser.add_argument("--target", choices=["x86_64", "aarch64", "mipsel"], default="x86_64")
parser.add_argument("--budget", type=float, default=70, help="CPU seconds for a search")
options = parser.parse_args()
flags = TARGETS[options.target]
emulator = [] if options.target == "x86_64" else [f"qemu-{options.target}"]


def get_launcher_options(project: Project, directory: Path) -> list[str | Path]:
    if options.policy == "search":
        run_directory = (RUNS / f"{project.name}-{options.target}").absolute()
        return ["--replay", hx.search(project, run_directory, budget=options.budget).directory]
    if options.policy == "forced":
        classifiers = dict.fromkeys(("merge", "outline"), Classifier(constant=True))
        hx.Model(options.target, "-Oz", classifiers).save(directory / "yes.json")
        return ["--model", directory / "yes.json", "--plugin", BENCHMARKS_DIRECTORY / "every_candidate.py"]
    return []


def build_and_run(project: Project, directory: Path, *launcher: str | Path) -> tuple[int, bytes]:
    objects = {source: directory / f"{index}.o" for index, source in enumerate(project.sources)}
    assert all(map_in_parallel(lambda source: compile_source(source, objects[source], *launcher), objects))
    paths = [Path(source.path) for source in project.sources]
    link_args = []
    if project.driver:
        assert compile_source(project.driver, directory / "driver.o")
        link_args.append(directory / "driver.o")
    link_args += ["--driver-mode=g++", "-pthread"] if paths[0].suffix != ".c" else []
    link_args += ["-static", "-Wl,-z,execstack"] if emulator else []
    subprocess.run(
        [CLANG, *flags, *link_args, "-fuse-ld=lld", *objects.values(), "-lm", "-o", directory / "exe"], check=True
    )
    (directory / "input").write_bytes(text := b"".join(path.read_bytes() for path in paths))
    command = (project.run or COMMANDS.get(project.name, "{exe}")).replace("{exe}", "./exe")
    environment = os.environ | {"MALLOC_PERTURB_": "255"}  # Zeroes the heap: fastText reads uninitialised memory.
    output = subprocess.check_output([*emulator, *shlex.split(command)], input=text, cwd=directory, env=environment)
    output += b"".join(path.read_bytes() for path in directory.glob("output.vec"))
    return Elf((directory / "exe").read_bytes()).size.total, output


for project in read_inputs(options.programs, flags):
    with tempfile.TemporaryDirectory() as temporary_directory:
        plain_size, expected = build_and_run(project, Path(temporary_directory))
        launcher_size, actual = build_and_run(
            project, Path(temporary_directory), *CC, *get_launcher_options(project, Path(temporary_directory))
        )
    assert launcher_size != plain_size, "no decision changed the size"
    assert expected and actual == expected, "the outputs differ"
    print(
        f"{project.name} on {options.target}: {plain_size} bytes became {launcher_size},",
        f"and {len(actual)} bytes of output match",
    )
