"""Linking a generated program's object with the driver, and running it."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from heuristics.llvm.driver.clang import plain_object
from heuristics.llvm.toolchain import Toolchain, find_tool, run_tool
from program_generator.program import DRIVER
from program_generator.targets import Target

STACK_BYTES = 128 * 1024
"""Less than a loop of tail calls needs if one call in four pushes 8 bytes."""
_CPU_SECONDS = 1
_EMULATORS = {"aarch64": "qemu-aarch64", "thumb": "qemu-arm"}


class Execution(NamedTuple):
    status: int
    output: str


class Runner:
    """Runs objects for one target. The driver is compiled once, into `directory`."""

    def __init__(self, toolchain: Toolchain, target: Target, directory: Path) -> None:
        driver = directory / f"driver-{target.name}.o"
        flags = [*target.flags, "-O2", "-fno-pic", "-ffreestanding", *["-DHOSTED"] * target.is_cxx]
        driver.write_bytes(plain_object(toolchain, str(DRIVER), flags))
        linker = find_tool("ld.lld", toolchain)
        if target.is_cxx:
            self.link_command = [toolchain.clang, "--driver-mode=g++", f"--ld-path={linker}", "-no-pie", str(driver)]
        else:
            self.link_command = [linker, "-static", "--threads=1", str(driver), *_find_libgcc(target)]
        self.run_command = ["prlimit", "--core=0", f"--cpu={_CPU_SECONDS}"]
        if emulator := _EMULATORS.get(target.architecture):
            self.run_command += [emulator, "-cpu", "max", "-s", str(STACK_BYTES)]
        else:
            self.run_command.append(f"--stack={STACK_BYTES}")

    def run_object(self, path: Path) -> Execution:
        """Link and run the object `path`. Raise `CompileError` if the link fails."""
        executable = path.with_suffix(".exe")
        run_tool([*self.link_command, str(path), "-o", str(executable)])
        return self.run_executable(executable)

    def run_executable(self, executable: Path) -> Execution:
        process = subprocess.run([*self.run_command, executable], capture_output=True, text=True, errors="replace")
        return Execution(process.returncode, process.stdout)


def _find_libgcc(target: Target) -> list[str]:
    """Return libgcc for the division and floating-point routines, which only Thumb needs."""
    if target.architecture != "thumb":
        return []
    flags = [flag for flag in target.flags if flag.startswith("-m")]
    if "linux" in target.name:
        flags += ["-march=armv7-a+fp", "-mfloat-abi=hard"]
    library = run_tool(["arm-none-eabi-gcc", *flags, "-print-libgcc-file-name"]).stdout.decode().strip()
    return [library]
