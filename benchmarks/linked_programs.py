"""The corpus as programs with a `main`: compiling them for LTO once, linking them, and running them."""

import json
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from common import CLANG, RUNS, TARGETS, compile_source, get_cpu_seconds

from heuristics.inputs.bare_metal import get_link_command
from heuristics.inputs.corpus import WORKLOAD_FLAGS
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain
from heuristics.support.cache import compute_sha256

TARGET_FLAGS = {
    "x86_64": (),
    "aarch64": TARGETS["aarch64"],
    "thumb": tuple(flag for flag in WORKLOAD_FLAGS if flag.startswith(("--target", "-m"))),
}
_EMULATORS = {"x86_64": "", "aarch64": "qemu-aarch64 -L /usr/aarch64-linux-gnu", "thumb": "qemu-arm -cpu max"}
# The other projects of the corpus need an operating system or the C++ library, or are among the embedded programs.
_THUMB_NAMES = {
    "train": ("embedded/train", "lua", "wasm3", "erfa"),
    "validation": ("embedded/test", "zopfli", "libdeflate", "ppmd"),
    "test": ("picosat", "lzfse", "h3", "xdelta", "nanosvg"),
}


class PlainBuild(NamedTuple):
    objects: list[Path]
    executable: Path
    cpu_seconds: float
    """Of the compiles and the link together."""


class Program(NamedTuple):
    project: Project
    target: str

    @property
    def language(self) -> str:
        """The language of the library, which is C++ if any source is."""
        return "C" if all(source.path.endswith(".c") for source in self.project.sources) else "C++"

    @property
    def libraries(self) -> list[str]:
        if self.target != "thumb":
            return ["-lm", "-pthread"]
        args = shlex.split(get_link_command(read_setup(find_toolchain(), [*TARGET_FLAGS["thumb"], "-Oz"])))
        return ["-nostdlib", *args[args.index("{objects}") + 1 : args.index("-o")]]

    def build(self) -> PlainBuild:
        """Compile and link with plain clang, or else read the result of an earlier call from `RUNS`."""
        sources = self.project.sources
        inputs = [(source.name, source.flags, Path(source.path).read_bytes()) for source in sources]
        key = compute_sha256(repr((CLANG, inputs)).encode())[:12]
        directory = (RUNS / "bitcode" / f"{self.target}-{self.project.name}-{key}").absolute()
        objects, record = [directory / f"{index}.o" for index in range(len(sources))], directory / "seconds.json"
        if not record.exists():
            directory.mkdir(parents=True, exist_ok=True)
            start = get_cpu_seconds()
            for source, path in zip(sources, objects, strict=True):
                assert compile_source(source, path), f"{source.path} does not compile for {self.target}"
            self.link(objects, directory / "plain")
            record.write_text(json.dumps(get_cpu_seconds() - start))
        return PlainBuild(objects, directory / "plain", json.loads(record.read_text()))

    def format_link(self, objects: Sequence[str | Path], output: str | Path) -> list[str | Path]:
        """Return the command of the baseline's link."""
        flags = [*TARGET_FLAGS[self.target], "-Oz", "-flto", "-fuse-ld=lld", "-Wl,--gc-sections,--icf=safe"]
        mode = ["--driver-mode=g++"] if self.language == "C++" else []
        return [CLANG, *mode, *flags, *objects, *self.libraries, "-o", output]

    def link(self, objects: Sequence[Path], output: Path, *launcher: str | Path) -> Path:
        subprocess.run([*launcher, *self.format_link(objects, output)], check=True)
        return output

    def run(self, executable: Path) -> bytes:
        """Return the output of the project's `run` command, which must succeed."""
        with tempfile.TemporaryDirectory() as directory:
            wrapper = Path(directory, "program")
            wrapper.write_text(f'#!/bin/sh\nexec {_EMULATORS[self.target]} {shlex.quote(str(executable))} "$@"\n')
            wrapper.chmod(0o700)
            args = [arg.replace("{exe}", str(wrapper)) for arg in shlex.split(self.project.run)]
            return subprocess.check_output(args, cwd=directory, timeout=600)


def iterate_programs(target: str, *names: str) -> Iterator[Program]:
    """Yield the programs that `names` select for `target`. A name is a split or any other corpus name."""
    for name in names:
        for member in _THUMB_NAMES.get(name, [name]) if target == "thumb" else [name]:
            is_retargeted = member.startswith("embedded/") and target == "x86_64"
            flags = [*TARGET_FLAGS[target], *[f"--target={_get_host_triple()}"] * is_retargeted, "-Oz", "-flto"]
            yield from (Program(project, target) for project in read_inputs(member, flags))


def _get_host_triple() -> str:
    return subprocess.check_output([CLANG, "-dumpmachine"], text=True).strip()
