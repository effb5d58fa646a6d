"""Checking each tool that a compile needs, and compiling a sample with all of them."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup, front_end, plain_object, read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import Toolchain, find_toolchain, require_matching_lld, run_tool
from heuristics.support.isolation import run_isolated
from heuristics.support.package_data import DATA_DIRECTORY

_FLAGS = ("-Oz", "-fPIC")
_SAMPLE = DATA_DIRECTORY / "samples" / "vm" / "compiler.c"


class CheckResult(NamedTuple):
    component: str
    message: str
    status: str = "ok"
    """The severity: `ok`, `note`, or `fault` if nothing will work until it is fixed."""


def check_installation() -> Iterator[CheckResult]:
    """Yield the result of each check. Stop at the first fault."""
    component = "clang"
    try:
        toolchain = find_toolchain()
        yield CheckResult(component, f"{toolchain.clang}, version {toolchain.version}")
        if toolchain.version_warning:
            yield CheckResult(component, toolchain.version_warning, "note")
        component = "C"
        setup = read_setup(toolchain, _FLAGS)
        bitcode = front_end(toolchain, str(_SAMPLE), _FLAGS).data
        baseline = plain_object(toolchain, str(_SAMPLE), _FLAGS)
        yield CheckResult(component, f"compiles for {setup.triple}")
        component = "libLLVM"
        run_isolated(lambda: Module(setup, bitcode).verify(), 10).unwrap()
        yield CheckResult(component, toolchain.libllvm_path)
        component = "pipeline"
        yield _check_pipeline(toolchain, baseline)
        component = "model"
        yield _check_model(toolchain, baseline)
        component = "lld"
        yield _check_linker(setup, baseline)
    except HeuristicsError as error:
        yield CheckResult(component, f"{error}{": install the C library's headers" * (component == 'C')}", "fault")
        return
    yield _check_cxx(toolchain)
    yield from _check_cycles_tools()


def _compile_sample(toolchain: Toolchain, *options: str) -> bytes:
    """Return the object that `heuristics cc --strict` gives for the sample with `options`."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "sample.o")
        launcher = [sys.executable, "-m", "heuristics", "cc", "--strict", *options, toolchain.clang]
        command = [*launcher, *_FLAGS, "-c", str(_SAMPLE), "-o", str(output)]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise CompileError(process.stderr.strip().rpartition("\n")[2].removeprefix("heuristics: "))
        return output.read_bytes()


def _check_pipeline(toolchain: Toolchain, baseline: bytes) -> CheckResult:
    if _compile_sample(toolchain, "--stock") == baseline:
        return CheckResult("pipeline", "--stock gives clang's bytes for a sample")
    message = "--stock differs from clang's bytes for a sample"
    if toolchain.is_fully_supported:
        raise CompileError(message)
    return CheckResult("pipeline", message, "note")


def _check_model(toolchain: Toolchain, baseline: bytes) -> CheckResult:
    old_size, new_size = (Elf(data).size.total for data in (baseline, _compile_sample(toolchain)))
    return CheckResult("model", f"compiles a sample to {new_size} bytes, against clang's {old_size}")


def _check_linker(setup: Setup, baseline: bytes) -> CheckResult:
    remedy = f"install lld-{setup.toolchain.major_version}"
    if link_objects(setup, [baseline]).method == "objects":
        return CheckResult("lld", f"{remedy}, or sizes are those of unlinked objects, and LTO is left to clang", "note")
    try:
        require_matching_lld(setup.toolchain, setup.toolchain.run(["-print-prog-name=ld.lld"]).stdout.decode().strip())
    except CompileError as error:
        return CheckResult("lld", f"{error}: {remedy}, or LTO is left to clang", "note")
    return CheckResult("lld", "links")


def _check_cxx(toolchain: Toolchain) -> CheckResult:
    try:
        toolchain.run(["-fsyntax-only", "-x", "c++", "-"], stdin=b"#include <vector>\n")
    except CompileError as error:
        return CheckResult("C++", f"{error}: install libstdc++'s headers", "note")
    return CheckResult("C++", "compiles")


def _check_cycles_tools() -> Iterator[CheckResult]:
    for component, path, packages in (
        ("qemu-arm", shutil.which("qemu-arm"), "qemu-user"),
        ("newlib", _find_newlib(), "gcc-arm-none-eabi and libnewlib-arm-none-eabi"),
    ):
        remedy = f"not found: install {packages}, which only --objective cycles needs"
        yield CheckResult(component, path) if path else CheckResult(component, remedy, "note")


def _find_newlib() -> str | None:
    """Return the path of newlib's `libc.a`. GCC prints the bare name of a library that it does not find."""
    if not (gcc := shutil.which("arm-none-eabi-gcc")):
        return None
    path = Path(run_tool([gcc, "-print-file-name=libc.a"]).stdout.decode().strip())
    return str(path.resolve()) if path.is_absolute() else None
