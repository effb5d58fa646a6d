"""Command-line arguments: splitting them, expanding response and configuration files, and making paths absolute."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from heuristics.errors import HeuristicsError
from heuristics.llvm.driver.flags import is_report_option, split_options
from heuristics.llvm.driver.profile_flags import make_profile_path_absolute
lazy from heuristics.llvm.toolchain import find_clang
lazy from heuristics.support.files import read_with_size_limit

_PATH_OPTION = re.compile(
    r"(-(?:[ILB]|isystem(?:-after)?|iquote|idirafter|isysroot|cxx-isystem|-sysroot=?|include(?:-pch)?|imacros))(.*)"
)
_INCLUDE_FILE_OPTIONS = ("-include", "-imacros")
_SHELL_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*["]""", re.DOTALL)
_SHELL_ARGUMENT = re.compile(rf"(?:{_SHELL_QUOTED.pattern}|[^ \t\r\n])+", re.DOTALL)
_RESPONSE_QUOTED = re.compile(r"""\\(?P<escaped>.)|(?P<quote>['"])(?P<body>(?:\\.|.)*?)(?:(?P=quote)|\Z)""", re.DOTALL)
_RESPONSE_ARGUMENT = re.compile(rf"(?:{_RESPONSE_QUOTED.pattern}|[^ \t\r\n])+", re.DOTALL)
_ASSEMBLER_LISTING = re.compile(r",-a[cdghlmns]*(?:=[^,]*)?(?=,|$)")
_CONFIG_COMMENT = re.compile(r"^[ \t]*#.*|\\\r?\n", re.MULTILINE)


def drop_report_flags(flags: Sequence[str]) -> tuple[str, ...]:
    flags = [_ASSEMBLER_LISTING.sub("", flag) if flag.startswith("-Wa,") else flag for flag in flags]
    return tuple(arg for option in split_options(flags) if not is_report_option(option) for arg in option)


def split_command(command: str) -> list[str]:
    """Split the shell command `command`. Unlike `shlex`, unescape `$` and backticks in double quotes."""
    # CMake leaves Make's and Ninja's escape for `$` in its databases.
    command = command.replace(r"\$$", r"\$")
    if re.search("[\"']", _SHELL_QUOTED.sub("", command)):
        raise ValueError("No closing quotation")
    return [_SHELL_QUOTED.sub(_unquote_for_shell, arg) for arg in _SHELL_ARGUMENT.findall(command) if arg != "\\\n"]


def _unquote_for_shell(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith('"'):
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", text[1:-1])
    return text[1:-1] if text.startswith("'") else text[1:].strip("\n")


def _read_argument_file(file: Path, description: str, open_files: Sequence[Path]) -> str:
    """Return the text of `file`, which is included through `open_files`. `description` names its kind in errors."""
    if file in open_files:
        raise HeuristicsError(f"the {description} {file} includes itself; remove that argument from it")
    try:
        data = read_with_size_limit(file, "response file")
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16") if is_utf16 else os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise HeuristicsError(f"cannot read the {description} {file} ({cause}); regenerate it") from error


def _split_argument_file(text: str) -> list[str]:
    """Split `text` as clang does: a backslash also escapes in quotes, and the end of the file closes a quote."""
    return [_RESPONSE_QUOTED.sub(_unquote_for_clang, arg[0]) for arg in _RESPONSE_ARGUMENT.finditer(text)]


def _unquote_for_clang(match: re.Match[str]) -> str:
    return match["escaped"] or re.sub(r"(?s)\\(.)", r"\1", match["body"])


def expand_response_files(args: Sequence[str], directory: Path, _open_files: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield `args`, with each `@file` replaced by the arguments in that file, relative to `directory`."""
    for arg in args:
        if not arg.startswith("@"):
            yield arg
            continue
        file = (directory / arg[1:]).resolve()
        file_args = _split_argument_file(_read_argument_file(file, "response file", _open_files))
        yield from expand_response_files(file_args, directory, (*_open_files, file))


def expand_config_files(flags: Sequence[str], directory: Path, compiler: str = "") -> list[str]:
    """Return `flags` with each `--config` replaced by that file's flags, which clang puts before all others.

    A relative path is resolved against `directory`. A bare name is searched for as `compiler` would search for it.
    """
    names, search_directories = [], []
    other_flags: list[str] = []
    for option in split_options(flags):
        name, _, value = "=".join(option).partition("=")
        if name == "--config":
            names.append(value)
        elif name in ("--config-user-dir", "--config-system-dir"):
            search_directories.append(directory / value)
        else:
            other_flags += option
    if names:
        search_directories.append((directory / compiler if "/" in compiler else Path(find_clang())).resolve().parent)
    files = (_find_config_file(name, directory, search_directories) for name in names)
    return [*(flag for file in files for flag in _read_config_file(file, search_directories, ())), *other_flags]


def _find_config_file(name: str, directory: Path, search_directories: Sequence[Path]) -> Path:
    candidates = [directory / name] if "/" in name else [parent / name for parent in search_directories]
    return next((file for file in candidates if file.is_file()), candidates[-1]).resolve()


def _read_config_file(file: Path, search_directories: Sequence[Path], open_files: tuple[Path, ...]) -> Iterator[str]:
    text = _CONFIG_COMMENT.sub("", _read_argument_file(file, "configuration file", open_files))
    for arg in _split_argument_file(text):
        arg = re.sub("<CFGDIR>/?", lambda _: f"{file.parent}/", arg)
        if match := re.fullmatch("(@|--config=)(.*)", arg):
            included = _find_config_file(
                match[2], file.parent, [file.parent] if match[1] == "@" else search_directories
            )
            yield from _read_config_file(included, search_directories, (*open_files, file))
        elif not arg.startswith("$"):  # A leading $ marks a flag for the link.
            yield arg


def make_paths_absolute(flags: Sequence[str], directory: Path) -> tuple[str, ...]:
    """Return `flags` with response and configuration files expanded, and paths resolved against `directory`."""
    result: list[str] = []
    args = iter(expand_config_files(list(expand_response_files(flags, directory)), directory))
    for arg in args:
        if not (match := _PATH_OPTION.fullmatch(arg)):
            result.append(make_profile_path_absolute(arg, directory))
        elif match[2]:
            result.append(match[1] + _make_path_absolute(match[1], match[2], directory))
        elif (value := next(args, None)) is not None:
            result += [arg, _make_path_absolute(arg, value, directory)]
        else:
            raise HeuristicsError(f"the flag {arg} has no value; add a path after it")
    return tuple(result)


def _make_path_absolute(option: str, value: str, directory: Path) -> str:
    in_sysroot = value.startswith(("=", "$SYSROOT"))
    on_include_path = option in _INCLUDE_FILE_OPTIONS and not os.path.exists(directory / value)
    return value if in_sysroot or on_include_path else str(directory / value)
