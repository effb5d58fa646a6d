"""The user's LTO link, run into a temporary directory: its image is the baseline, and its modules are the program."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import ClangFailedError, CompileError
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_allowing_overflow, parse_link_overflows
from heuristics.llvm.linking.lld_command import LldCommand
from heuristics.llvm.linking.options import remove_strip_options
from heuristics.llvm.linking.placement import parse_map
from heuristics.llvm.toolchain import run_tool

_BITCODE_SECTION = ".llvmbc"
_PRINT_MAP_OPTIONS = ("-M", "-print-map", "--print-map")  # They override -Map.
_TYPE_IDENTIFIER_CONSTANT = re.compile(r"__typeid_.*_(?:align|size_m1|bit_mask|inline_bits|byte|bit)")
_RESOLUTION = re.compile(r"-r=(?P<file>.*),(?P<symbol>[^,]*),(?P<flags>[plxr]*)")


class Resolution(NamedTuple):
    """A definition in bitcode that lld chose."""

    file: str
    is_visible: bool
    """Whether native code, a script or the dynamic linker can refer to the symbol, or `--wrap` redefines it."""


class ReferenceLink(NamedTuple):
    image: bytes
    overflow_bytes: int
    objects: list[bytes]
    """The objects of LTO. The first is that of full LTO, which may be empty; each other is that of a ThinLTO input."""
    input_names: list[str]
    """The inputs that are bitcode, as `read_input_bitcode` takes them."""
    resolutions: dict[str, Resolution]
    overridden_names: set[str]
    """The symbols of the bitcode that `--wrap` or `--defsym` redirects, or that the output itself defines."""
    output_sections: dict[str, set[str]]
    """For the name of each input section of `objects`, where the link put it."""
    warnings: bytes

    @property
    def modules(self) -> list[bytes]:
        """The optimised bitcode from which lld generated each of `objects`."""
        files = map(Elf, self.objects)
        return [file.get_contents(next(s for s in file.sections if s.name == _BITCODE_SECTION)) for file in files]


def list_trial_arguments(command: LldCommand) -> list[str]:
    """Return `command` with options that make it write an ELF image with symbols, and none of the user's reports."""
    reports = [f"--{name}={os.devnull}" for name in ("Map", "dependency-file", "why-extract", "print-archive-stats")]
    args = [arg for arg in remove_strip_options(command.args) if arg not in _PRINT_MAP_OPTIONS]
    return [*args, *reports, "--oformat=elf"]


def run_reference_link(command: LldCommand, directory: Path) -> ReferenceLink | None:
    """Run `command` with its files in `directory`. Return None if it has no bitcode among its inputs."""
    directory.mkdir()
    output, map_path = directory / Path(command.output).name, directory / "link.map.txt"
    args = [
        *list_trial_arguments(command),
        *("--thinlto-cache-dir=", "--orphan-handling=place", "--save-temps=resolution", f"-Map={map_path}"),
        *("-mllvm", "-lto-embed-bitcode=optimized", f"--lto-obj-path={directory}/object."),
    ]
    try:
        warnings = run_tool([*args, "-o", str(output)], is_link=True).stderr
        if not output.exists():  # The command is a query, such as --version.
            return None
        image, overflow_bytes = output.read_bytes(), 0
    except CompileError as error:
        if not parse_link_overflows(error):
            raise ClangFailedError(error) from None
        warnings, (image, overflow_bytes) = b"", link_allowing_overflow([*args, "-o", "{exe}"], [])
    if not (objects := read_lto_objects(directory)):
        return None
    _check_type_identifiers(objects)
    warnings = warnings.replace(os.fsencode(output), os.fsencode(command.output))
    lines = os.fsdecode(Path(f"{output}.resolution.txt").read_bytes()).splitlines()
    input_names = [line for line in lines if not line.startswith("-r=")]
    matches = list(filter(None, map(_RESOLUTION.fullmatch, lines)))
    resolutions = {
        match["symbol"]: Resolution(match["file"], "x" in match["flags"] or "r" in match["flags"])
        for match in matches
        if "p" in match["flags"]
    }
    overridden_names = {match["symbol"] for match in matches if match["flags"].strip("x")}
    sections = read_output_sections(map_path)
    return ReferenceLink(image, overflow_bytes, objects, input_names, resolutions, overridden_names, sections, warnings)


def _check_type_identifiers(objects: list[bytes]) -> None:
    """Raise `CompileError` if the ThinLTO inputs import constants as absolute symbols, which one module cannot do."""
    names = (symbol.name for data in objects[1:] for symbol in Elf(data).symbols)
    if any(map(_TYPE_IDENTIFIER_CONSTANT.fullmatch, names)):
        raise CompileError(
            "ThinLTO inputs with -fsanitize=cfi or -fwhole-program-vtables cannot be joined: use -flto=full"
        )


def read_unoptimised_module(command: LldCommand, output: Path) -> bytes:
    """Return the linked module of `command` before optimisation, by way of `output`. No input may use ThinLTO."""
    run_tool([*list_trial_arguments(command), "--lto-emit-llvm", "--lto-newpm-passes=no-op-module", "-o", str(output)])
    return output.read_bytes()


def read_lto_objects(directory: Path) -> list[bytes]:
    """Return the objects that `--lto-obj-path=DIRECTORY/object.` saved, in lld's order."""
    paths = {path: path.name.removeprefix("object.") for path in directory.glob("object.*")}
    numbers = {path: int(suffix or 0) for path, suffix in paths.items() if not suffix or suffix.isdigit()}
    return [data for path in sorted(numbers, key=numbers.__getitem__) if (data := path.read_bytes())]


def read_output_sections(map_path: Path) -> dict[str, set[str]]:
    """Return the output sections of each input section that LTO generated, from the link map at `map_path`."""
    sections: dict[str, set[str]] = {}
    for path, input_section, output_section in parse_map(map_path.read_text(sys.getfilesystemencoding(), "replace")):
        if ".lto." in path:
            sections.setdefault(input_section, set()).add(output_section)
    return sections
