"""Count the branches and addresses that depend on secrets in libsodium, under plain clang and under decisions.

It needs valgrind. libsodium is built from its portable C, without the inline assembly that hides masks from LLVM.
Some counts are above 0 under plain clang too, where the library branches on a result that is public.
With --profile, all builds use a profile of the driver. The exit status is 1 if any count is above plain clang's.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import CC, CLANG

from heuristics.compiling.build import build, compute_compile_timeout
from heuristics.compiling.deferred_inlining import undo_pre_inlining
from heuristics.compiling.policy import Always
from heuristics.compiling.recipe import Recipe
from heuristics.decisions.registry import select_decisions
from heuristics.inputs.download import Archive, unpack_archive
from heuristics.llvm.driver.clang import front_end, plain_object, read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.toolchain import find_tool, find_toolchain
from heuristics.support.isolation import run_isolated

PYNACL = Archive("pynacl", "1.6.2", "018494d6d696ae03c7e656e5e74cdfd8ea1326962cc401bcf018f1ed8436811c")
DRIVER = Path(__file__).parent / "libsodium/main.c"
DEFINITIONS = ("-DCONFIGURED", "-DNATIVE_LITTLE_ENDIAN", "-DHAVE_TI_MODE", "-DSODIUM_STATIC", "-D_GNU_SOURCE")

type Compiler = Callable[[Path, list[str]], bytes]


def compile_plain(source: Path, flags: list[str]) -> bytes:
    return plain_object(find_toolchain(), str(source), flags)


def compile_with_model(source: Path, flags: list[str]) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        subprocess.run([*CC, CLANG, *flags, "-c", source, "-o", output.name], check=True)
        return Path(output.name).read_bytes()


def compile_with_forced_decisions(source: Path, flags: list[str]) -> bytes:
    toolchain = find_toolchain()
    bitcode = front_end(toolchain, str(source), flags).data
    recipe, policy = Recipe(read_setup(toolchain, flags), select_decisions()), Always()
    policy.defers_inlining = True
    uninlined_bitcode = undo_pre_inlining(recipe, bitcode) if recipe.setup.has_ir_profile else b""
    work = partial(build, recipe, attach_alternate_module(bitcode, uninlined_bitcode), policy)
    return run_isolated(work, compute_compile_timeout(bitcode)).unwrap().data


def write_objects(compiler: Compiler, sources: list[Path], flags: list[str], directory: Path) -> dict[Path, Path]:
    directory.mkdir()
    objects = {source: directory / f"{index}.o" for index, source in enumerate(sources)}
    for source, path in objects.items():
        path.write_bytes(compiler(source, flags))
    return objects


def find_linked_sources(objects: dict[Path, Path], flags: list[str], program: Path) -> list[Path]:
    """Return the sources whose objects the linker extracts for the driver."""
    library = ["-Wl,--start-lib", *objects.values(), "-Wl,--end-lib"]
    command = [CLANG, *flags, "-fuse-ld=lld", "-Wl,--trace", DRIVER, *library, "-o", program]
    extracted = subprocess.check_output(command, text=True).splitlines()
    return [source for source, path in objects.items() if str(path) in extracted]


def count_errors(objects: list[Path], flags: list[str], program: Path) -> dict[str, int]:
    subprocess.run([CLANG, *flags, DRIVER, *objects, "-o", program], check=True)
    output = subprocess.check_output(["valgrind", "--error-limit=no", "--log-file=/dev/null", program], text=True)
    return {name: int(count) for name, count in map(str.split, output.splitlines())}


def record_profile(sources: list[Path], flags: list[str], directory: Path) -> Path:
    program, raw_path, path = (directory / name for name in ("instrumented", "raw.profraw", "sodium.profdata"))
    subprocess.run([CLANG, *flags, "-fprofile-generate", DRIVER, *sources, "-o", program], check=True)
    subprocess.run([program], env=os.environ | {"LLVM_PROFILE_FILE": str(raw_path)}, capture_output=True, check=True)
    subprocess.run([find_tool("llvm-profdata"), "merge", raw_path, "-o", path], check=True)
    return path


def main(level: str, *, has_profile: bool) -> int:
    library = unpack_archive(PYNACL) / "src/libsodium"
    model_levels = ("Os", "O2") if has_profile else ("Os", "Oz")
    compilers: dict[str, Compiler] = {"model": compile_with_model} if level in model_levels else {}
    compilers["forced"] = compile_with_forced_decisions
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        headers = shutil.copytree(library / "src/libsodium/include", directory / "include")
        shutil.copy(library / "builds/msvc/version.h", headers / "sodium")
        flags = [f"-{level}", "-w", *DEFINITIONS, f"-I{headers}", f"-I{headers / 'sodium'}"]
        plain = write_objects(compile_plain, sorted(library.glob("src/**/*.c")), flags, directory / "clang")
        sources = find_linked_sources(plain, flags, directory / "program")
        if has_profile:
            flags.append(f"-fprofile-use={record_profile(sources, flags, directory)}")
            plain = write_objects(compile_plain, sources, flags, directory / "profiled")
        builds = {"clang": [plain[source] for source in sources]}
        for name, compiler in compilers.items():
            builds[name] = list(write_objects(compiler, sources, flags, directory / name).values())
        counts = {name: count_errors(objects, flags, directory / "program") for name, objects in builds.items()}
        sizes = [sum(Elf(path.read_bytes()).size.total for path in objects) for objects in builds.values()]
    print("primitive", *builds, sep=",")
    for primitive in counts["clang"]:
        print(primitive, *(column[primitive] for column in counts.values()), sep=",")
    print("total bytes", *sizes, sep=",")
    return any(column[name] > expected for column in counts.values() for name, expected in counts["clang"].items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("level", nargs="?", default="Oz", help="the optimisation level, such as O2 (default: Oz)")
    parser.add_argument("--profile", action="store_true", help="build with -fprofile-use")
    options = parser.parse_args()
    sys.exit(main(options.level, has_profile=options.profile))
