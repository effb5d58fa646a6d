"""Reading a compile_commands.json."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from heuristics.errors import HeuristicsError
from heuristics.inputs.gcc import find_bare_metal_gcc, query_gcc_defaults, split_gcc_flags
from heuristics.inputs.paths import find_common_directory, get_absolute_path, get_directory_name, get_relative_name
from heuristics.inputs.project import Project, Source
from heuristics.llvm.driver.arguments import (
    drop_report_flags,
    expand_config_files,
    expand_response_files,
    split_command,
)
from heuristics.llvm.driver.flags import SOURCE_SUFFIXES, parse_command, split_options
from heuristics.support.files import read_with_size_limit
from heuristics.support.log import warn

_REMEDY = "generate it again, for example with cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_CC_VALUE_OPTIONS = ("--model", "--replay", "--tries", "--exclude", "--plugin", "--compiler-path")
_TARGET_PREFIX = re.compile(r"(\w+(?:-\w+){1,3})-(?:clang|gcc|cc|[cg]\+\+)")
_SUPPORTED_LANGUAGES = ("c", "c++", "cpp-output", "c++-cpp-output", "ir", "none")


def read_database(path: Path) -> Project:
    """Read the C and C++ entries of `path`, each with its flags. Of several entries for one file, use the first."""
    path = get_absolute_path(path)
    sources: dict[Path, Source] = {}
    dropped_flags: set[str] = set()
    for number, entry in enumerate(_load_entries(path), start=1):
        try:
            file, directory, args = _parse_entry(entry, path.parent)
            is_new_source = file.suffix in SOURCE_SUFFIXES and file not in sources
            if is_new_source and (source := _create_source(file, directory, args, dropped_flags)):
                sources[file] = source
        except ValueError as error:
            raise HeuristicsError(f"{path}, entry {number}: {error}; {_REMEDY}") from error
    if not sources:
        raise HeuristicsError(f"{path} lists no C or C++ files; {_REMEDY}")
    if dropped_flags:
        warn(f"{path} has GCC's flags, and clang compiles without {' '.join(sorted(dropped_flags))}")
    source_root = find_common_directory(sources)
    named_sources = (replace(sources[file], name=get_relative_name(source_root, file)) for file in sorted(sources))
    # app/build/compile_commands.json with sources in app/src describes "app".
    project_root = next((parent for parent in path.parents[:2] if source_root.is_relative_to(parent)), source_root)
    return Project(get_directory_name(project_root), tuple(named_sources))


def _load_entries(path: Path) -> list[Any]:
    try:
        entries = json.loads(read_with_size_limit(path, "compilation database"))
    except OSError as error:
        raise HeuristicsError(f"cannot read {path} ({error.strerror})") from error
    except (ValueError, RecursionError) as error:
        raise HeuristicsError(f"{path} is not valid JSON ({error}); {_REMEDY}") from error
    if not isinstance(entries, list):
        raise HeuristicsError(f"{path} is not a compilation database, which is a JSON list of commands; {_REMEDY}")
    return entries


def _parse_entry(entry: object, base_directory: Path) -> tuple[Path, Path, list[str]]:
    """Return the file, working directory and arguments of `entry`. Its directory is relative to `base_directory`."""
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    directory = (base_directory / _get_string(entry, "directory")).resolve()
    args = entry.get("arguments") or split_command(_get_string(entry, "command"))
    if not isinstance(args, list) or not all(isinstance(arg, str) for arg in args):
        raise ValueError('"arguments" is not a list of strings')
    return get_absolute_path(directory / _get_string(entry, "file")), directory, args


def _get_string(entry: dict[str, object], key: str) -> str:
    value = entry.get(key)
    if not isinstance(value, str) or not value:
        raise ValueError(f'"{key}" is missing, empty or not a string')
    return value


def _create_source(file: Path, directory: Path, args: list[str], dropped_flags: set[str]) -> Source | None:
    """Return an unnamed source, or None if `args` compile no C or C++ to code, as for a precompiled header.

    The flags that only GCC understands are added to `dropped_flags`.
    """
    compiler, *args = _strip_launchers(args)
    command = parse_command([arg for arg in expand_response_files(args, directory) if arg != "--"])
    if not command.inputs:
        raise ValueError("the command names no file to compile")
    original_flags = drop_report_flags(expand_config_files(command.flags, directory, compiler))
    program, language = Path(compiler).name, _get_language(original_flags)
    if language not in _SUPPORTED_LANGUAGES or "-cc1" in original_flags:
        return None
    flags, prefix = original_flags, _TARGET_PREFIX.match(program)
    if prefix and not any(flag.startswith(("-target", "--target")) for flag in flags):
        target_flags: tuple[str, ...] = (f"--target={prefix[1]}",)  # implied by the compiler's name
    else:
        target_flags = ()
    if "clang" not in program:
        flags, gcc_options = split_gcc_flags(flags, target_flags)
        dropped_flags.update(gcc_options, re.findall(r"-Wp,-M[FTQP]", " ".join(command.flags)))
    if language == "none" and "++" in program and file.suffix == ".c":
        flags += ("-x", language := "c++")  # implied by the compiler's name
    if gcc := find_bare_metal_gcc(compiler, directory):
        is_cxx = file.suffix not in (".c", ".i") if language == "none" else "++" in language
        abi_flags, include_flags = query_gcc_defaults(gcc, original_flags, is_cxx, directory)
        flags = (*abi_flags, *flags, *include_flags)
    flags = (*target_flags, *flags)
    has_explicit_level = any(flag.startswith("-O") for flag in flags)
    if not has_explicit_level:
        flags, original_flags = (*flags, "-Oz"), (*original_flags, "-Os")  # GCC has -Oz only from version 12.
    return Source("", str(file), flags, str(directory), has_explicit_level, (gcc, *original_flags) if gcc else ())


def _get_language(flags: Sequence[str]) -> str:
    languages = [option[-1].removeprefix("-x") for option in split_options(flags) if option[0].startswith("-x")]
    return languages[-1] if languages else "none"


def _strip_launchers(args: list[str]) -> list[str]:
    while args:
        program = Path(args[0]).name
        if program in _LAUNCHERS and not "".join(args[1:2]).startswith("-"):
            args = args[1:]
        elif program == "heuristics" and args[1:2] == ["cc"]:
            args = args[2:]
            while args and args[0].startswith("-"):
                args = args[2 if args[0] in _CC_VALUE_OPTIONS else 1 :]
        else:
            return args
    raise ValueError("the command names no compiler")
