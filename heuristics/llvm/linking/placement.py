"""The output section that a user's link assigns to each function, and would assign to new functions.

The linker decides, not a parser of linker scripts: each object gets probe sections, and the link map is read back.
"""

import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.elf import reader
from heuristics.llvm.elf.atoms import SHARED_CODE_PREFIX
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_allowing_overflow, split_link_command
from heuristics.llvm.linking.options import append_linker_option

SHARED_FUNCTION_NAMES = ("merged.0", "outlined.0", f"{SHARED_CODE_PREFIX}0")
"""One name of each form that merging and outlining give to new functions."""
_LLD_HEADER = re.compile(r" *VMA +LMA +Size +Align +Out ")
_LLD_ROW = re.compile(r"^(?: *[0-9a-f]+ ){3} *\d+ (?:(\S+)| {8}(\S.*):\((.*)\))$", re.MULTILINE)
# GNU ld breaks the line after a long section name.
_GNU_ROW = re.compile(r"^(?:([^\s(]+)(?:$|\s+0x)| ([^\s*]\S*)\s+0x[0-9a-f]+ +0x[0-9a-f]+ (.+)$)", re.MULTILINE)
_GNU_HEADER = "Linker script and memory map"
_OBJECT_INDEX = re.compile(r"/heuristics-[^/]+/(\d+)(?:\.o$|/)")


class Placement(NamedTuple):
    """Output section names for one object. Whatever the link discards or folds has no entry."""

    output_by_function: dict[str, str]
    """The output section of each function, by name. Local functions are included."""
    output_by_input_section: dict[str, str]
    """The output section of each executable input section and each probe section, by name."""


def find_placements(
    objects: Sequence[bytes],
    command: str,
    probe_sections: Sequence[Collection[str]],
    object_names: Sequence[str] | None = None,
) -> list[Placement]:
    """Link `objects` with the `--link` command `command`, and return one placement for each.

    `probe_sections` holds, for each object, the names of input sections that it might gain, such as `.text.merged.0`.
    `object_names` are the objects' relative paths in the user's build, for scripts that select by file name.
    """
    files = [Elf(data) for data in objects]
    probed = [file.add_code_sections(sorted(names)) for file, names in zip(files, probe_sections, strict=True)]
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        map_path = Path(directory, "link.map")
        try:
            link_allowing_overflow(
                append_linker_option(split_link_command(command), f"-Map={map_path}"), probed, object_names
            )
        except CompileError as error:
            raise HeuristicsError(f"--link failed: {error}") from None
        if not map_path.exists():
            raise HeuristicsError(f"--link {command!r} did not pass -Map to the linker")
        rows = list(parse_map(map_path.read_text(errors="backslashreplace")))
    section_maps: list[dict[str, str]] = [{} for _ in objects]
    for path, input_section, output_section in rows:
        if match := _OBJECT_INDEX.search(path):
            section_maps[int(match[1])][input_section] = output_section
    return [_build_placement(*arguments) for arguments in zip(files, section_maps, probe_sections, strict=True)]


def _build_placement(file: Elf, output_sections: dict[str, str], probe_sections: Collection[str]) -> Placement:
    code = {index: section.name for index, section in enumerate(file.sections) if section.flags & reader.SHF_EXECINSTR}
    sections = {name: output_sections[name] for name in (*code.values(), *probe_sections) if name in output_sections}
    functions = {
        symbol.name: sections[code[symbol.section_index]]
        for symbol in file.symbols
        if symbol.is_function_or_object and code.get(symbol.section_index) in sections
    }
    return Placement(functions, sections)


def parse_map(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield the object path, input section name and output section name of each row of an lld or GNU ld map."""
    if _LLD_HEADER.match(text):
        rows = _LLD_ROW.findall(text)
    elif _GNU_HEADER in text:
        rows = [(output, path, name) for output, name, path in _GNU_ROW.findall(text.partition(_GNU_HEADER)[2])]
    else:
        raise HeuristicsError("--link wrote a link map that is neither lld's nor GNU ld's")
    output_section = ""
    for output, path, input_section in rows:
        if output:
            output_section = output
        elif output_section != "/DISCARD/":
            yield path, input_section, output_section
