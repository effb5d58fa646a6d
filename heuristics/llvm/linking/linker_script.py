"""Linker scripts: finding them in a link command, and enlarging the memory regions that an image overflows.

lld writes no image once a region overflows, even with --noinhibit-exec, so measuring one requires larger regions.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from heuristics.errors import CompileError
from heuristics.llvm.linking.options import append_linker_option

# Matched against arguments joined by NUL. An option's value may be the next argument, or follow a comma of -Wl.
_SEPARATOR, _VALUE = r"(?:[\0,=]|-Xlinker\0)*", r"([^\0,]+)"
_SCRIPT_OPTION = re.compile(
    rf"((?<=[\0,])(?:-T(?!(?:text|data|bss)(?:-segment)?[\0,=])|--?script|--?default-script|-dT){_SEPARATOR}){_VALUE}"
)
_SEARCH_PATH_OPTION = re.compile(rf"(?<=[\0,])-L{_SEPARATOR}{_VALUE}")
# `/*` inside a file pattern, as in `boot/*.o`, starts no comment.
_COMMENT = re.compile(
    r'("[^"\n]*"|\d\w*(?=/\*)|[\w.*?\]-][\w./*?\[\]-]*)|/\*.*?\*/|^[ \t]*#[^\n]*', re.DOTALL | re.MULTILINE
)
_EXPRESSION_TOKEN = re.compile(r'\s*(?:(?P<operand>[\w.$]+|"[^"]*")|(?P<other>\S))')
_INCLUDE_COMMAND = re.compile(r'\bINCLUDE\s+(?:"([^"]+)"|([^\s;]+))')
_OVERFLOW_MESSAGE = re.compile(r"(will not fit in )?region [`'](.+?)'(?::? overflowed by (\d+) byte)?")
_MEMORY_USAGE_ROW = re.compile(r"^ *(\S+): +(\d+) ([KMG]?)B +(\d+) ([KMG]?)B", re.MULTILINE)
_UNIT_BYTES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_ALIGNMENT_MARGIN_BYTES = 256


def has_linker_script(args: Sequence[str]) -> bool:
    return bool(_SCRIPT_OPTION.search("\0".join(args)))


def parse_overflows(output: str) -> dict[str, int]:
    """Return each region's overflow in bytes from the `output` of lld or GNU ld; 0 if it gives no amount."""
    overflows: dict[str, int] = {}
    for does_not_fit, region, byte_count in _OVERFLOW_MESSAGE.findall(output):
        if does_not_fit or byte_count:
            overflows[region] = max(overflows.get(region, 0), int(byte_count or 0))
    for region, used, used_unit, length, length_unit in _MEMORY_USAGE_ROW.findall(output):
        if overflows.get(region) == 0:
            overflows[region] = max(0, int(used) * _UNIT_BYTES[used_unit] - int(length) * _UNIT_BYTES[length_unit])
    return overflows


def enlarge_regions(args: Sequence[str], overflows: Mapping[str, int], output_directory: Path) -> list[str]:
    """Return `args` with copies of its scripts, in `output_directory`, whose regions grow by `overflows`."""
    command = "\0".join(args)
    search_path = [Path(), *map(Path, _SEARCH_PATH_OPTION.findall(command))]

    def copy_script(option: re.Match[str]) -> str:
        text = _read_script(option[2], search_path)
        for region, byte_count in overflows.items():
            text = _extend_region(text, region, byte_count + _ALIGNMENT_MARGIN_BYTES)
        (copy := output_directory / f"{option.start()}.ld").write_bytes(os.fsencode(text))
        return f"{option[1]}{copy}"

    # The larger region may overlap the next one.
    return append_linker_option(_SCRIPT_OPTION.sub(copy_script, command).split("\0"), "--no-check-sections")


def _extend_region(script: str, region: str, byte_count: int) -> str:
    """Add `byte_count` to the LENGTH of `region`, which may be any expression."""
    header = rf'(?<![\w.])"?{re.escape(region)}"?\s*(?:\([^)]*\))?\s*:\s*(?:ORIGIN|org|o)\s*='
    for match in reversed(list(re.finditer(rf"{header}[^{{}}]*?\b(?:LENGTH|len|l)\s*=", script))):
        start, end = match.end(), _find_expression_end(script, match.end())
        script = f"{script[:start]} ({script[start:end]}) + {byte_count} {script[end:]}"
    return script


def _find_expression_end(script: str, end: int) -> int:
    """Return the end of the expression that starts at index `end`: a comma, a brace, or the next region's name."""
    depth, is_complete = 0, False
    while token := _EXPRESSION_TOKEN.match(script, end):
        if not depth and (token["other"] in (",", "}") or (is_complete and token["operand"])):
            break
        depth += (token["other"] == "(") - (token["other"] == ")")
        is_complete, end = bool(token["operand"]) or token["other"] == ")", token.end()
    return end


def _read_script(name: str, search_path: Sequence[Path]) -> str:
    """Return the script `name` with its INCLUDEs expanded. The linker accepted them, so they have no cycle."""
    path = next((directory / name for directory in search_path if (directory / name).is_file()), None)
    if not path:
        raise CompileError(f"the image does not fit, and the script {name} was not found: add its directory with -L")
    text = _COMMENT.sub(lambda match: match[1] or " ", os.fsdecode(path.read_bytes()))
    return _INCLUDE_COMMAND.sub(lambda match: _read_script(match[1] or match[2], [*search_path, path.parent]), text)
