"""Measure the size reduction of a Cortex-M3 image at MinSizeRel, and run it. Needs the tools of docs/firmware.md."""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

from common import CC, CLANG

import heuristics as hx
from heuristics.llvm.elf.reader import Elf
from heuristics.results.summary import summarise_frames

PROJECT_DIRECTORY = Path(__file__).parent.absolute() / "firmware"
LINK_COMMAND = (
    "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -nostartfiles --specs=nano.specs --specs=nosys.specs "
    f"-T {shlex.quote(str(PROJECT_DIRECTORY / 'board.ld'))} -Wl,--gc-sections {{objects}} -o {{exe}}"
)
QEMU_COMMAND = ("qemu-system-arm", "-M", "mps2-an385", "-display", "none", "-nic", "none", "-semihosting", "-kernel")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--budget", type=float, default=120, help="CPU seconds for the search")
parser.add_argument("--out", type=Path, help="a directory in which to keep the builds and the run")
parser.add_argument("--lto", action="store_true", help="build with LTO, and use the shipped model at the link")
options = parser.parse_args()


def build_and_run(directory: Path, compiler: str, *launcher: str | Path) -> tuple[Elf, bytes]:
    settings = {
        "CMARK": hx.corpus("cmark")[0].sources[0].directory,
        "CMAKE_BUILD_TYPE": "MinSizeRel",
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        f"CMAKE_C_{'LINKER' if options.lto else 'COMPILER'}_LAUNCHER": ";".join(map(str, launcher)),
        "CMAKE_TOOLCHAIN_FILE": PROJECT_DIRECTORY / f"{compiler}.cmake",
    } | ({} if compiler == "gcc" else {"CMAKE_C_COMPILER": CLANG})
    configure = ["-S", PROJECT_DIRECTORY, "-B", directory, *(f"-D{name}={value}" for name, value in settings.items())]
    for arguments in (configure, ["--build", directory]):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    # Semihosting writes to standard error.
    output = subprocess.run([*QEMU_COMMAND, directory / "firmware"], capture_output=True, check=True, timeout=60).stderr
    return Elf((directory / "firmware").read_bytes()), output


with tempfile.TemporaryDirectory() as temporary_directory:
    root = (options.out or Path(temporary_directory)).absolute()
    toolchain = "clang-lto" if options.lto else "clang"
    builds = {"gcc": build_and_run(root / "gcc", "gcc"), "clang": build_and_run(root / "clang", toolchain)}
    launcher_options = []
    if not options.lto:
        run = hx.search(root / "clang/compile_commands.json", root / "run", budget=options.budget, link=LINK_COMMAND)
        launcher_options = ["--replay", run.directory]
        print(run.results.to_string(), summarise_frames(run.stack_frames), sep="\n")
    builds["heuristics"] = build_and_run(root / "heuristics", toolchain, *CC, *launcher_options)

for name, (image, output) in builds.items():
    print(f"{name}: {image.size.code} bytes of code, {image.stored_bytes} of flash, {len(output)} of output")
    assert b"<h1>Pump station</h1>" in output and output == builds["gcc"][1], "the outputs differ"
saved_percent = 100 * (1 - builds["heuristics"][0].size.code / builds["clang"][0].size.code)
print(f"Saved {saved_percent:.2f}% of the image's code, the C library included")
assert saved_percent > 0 if options.lto else saved_percent >= 4
