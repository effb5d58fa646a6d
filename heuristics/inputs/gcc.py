"""Translating GCC's flags, and a bare-metal GCC's implicit headers and ABI, for clang."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.driver.flags import split_options
from heuristics.llvm.toolchain import find_clang, run_tool

_BARE_METAL_GCC_NAME = re.compile(r"\w+(?:-\w+)?-(?:eabi|elf)-(?:gcc|cc|[cg]\+\+)(?:-[\d.]+)?")

# clang accepts these, with another meaning or not with GCC's values. Its warnings differ too, so -Werror is removed.
_INCOMPATIBLE_FLAG = re.compile(
    r"""-(?:Werror(?:[=-].*)?|pedantic-errors|-param(?![ =]ssp-buffer-size).*|-?specs[ =].*|fplugin.*|ffat-lto-objects
    |mfpu=auto|falign-(?:functions|loops)=\d+:.*|[fg](?:no-)?record-gcc-switches)""",
    re.VERBOSE,
)
_REJECTED_FLAG = re.compile(r"(?:unknown argument:?|unsupported option|optimization flag) '(.*?)'")
_QUERIED_FLAG = re.compile(r"-(?![DIULlWxi]|-?std|-sysroot|-include|frandom-seed|f\w+-prefix-map)")
_TARGET_FLAG = re.compile(r"-(?:m.*|-?specs=.*|-sysroot=.*|nostdinc.*|f(?:no-)?short-(?:enums|wchar))")
# Each of Arm's defaults, and the flags that override it.
_ARM_DEFAULTS = {"-mcpu=": ("-mcpu=", "-march="), "-mfloat-abi=": ("-mfloat-abi=",), "-mthumb": ("-mthumb", "-marm")}
# GCC's int32_t is a long and clang's an int, which changes C++ names. The fast types differ even in size.
_TYPE_MACRO = re.compile(r"^#define (__U?INT(?:32|_LEAST32|_FAST8|_FAST16|_FAST32)_TYPE__) (.*)$", re.MULTILINE)


class GccDefaults(NamedTuple):
    abi_flags: Sequence[str]
    """Flags that precede the command's flags, which override them."""
    include_flags: Sequence[str]
    """Flags that follow the command's flags, so that its include directories are searched first."""


def split_gcc_flags(flags: Sequence[str], target_flags: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return those of GCC's `flags` that clang implements for the target in `target_flags`, and the other options."""
    options = list(split_options(flags))
    gcc_options = [" ".join(option) for option in options if _INCOMPATIBLE_FLAG.fullmatch(" ".join(option))]
    queried_options = [
        option for option in options if _QUERIED_FLAG.match(option[0]) and " ".join(option) not in gcc_options
    ]
    rejected_flags = _query_rejected_flags(*target_flags, *(arg for option in queried_options for arg in option))
    gcc_options += [" ".join(option) for option in queried_options if option[0] in rejected_flags]
    return tuple(arg for option in options if " ".join(option) not in gcc_options for arg in option), gcc_options


@cache
def _query_rejected_flags(*flags: str) -> frozenset[str]:
    """Return those of `flags` that clang's driver reports as unknown, unsupported or ignored."""
    if not flags:
        return frozenset()
    args = [find_clang(), "-###", *flags, "-c", "-x", "c", os.devnull]
    rejected = frozenset(_REJECTED_FLAG.findall(os.fsdecode(subprocess.run(args, capture_output=True).stderr)))
    return rejected.intersection(flags)


def find_bare_metal_gcc(compiler: str, directory: Path) -> str | None:
    """Return the path of `compiler` if it is like arm-none-eabi-gcc, whose headers and ABI clang cannot infer."""
    name = Path(compiler).name
    if not _BARE_METAL_GCC_NAME.fullmatch(name):
        return None
    # A database that was generated in a container names a path inside the container.
    if not (path := shutil.which(directory / compiler if "/" in compiler else name) or shutil.which(name)):
        raise HeuristicsError(f"{compiler} was not found, and its headers and ABI must be queried: put it on PATH")
    return os.path.abspath(path)


def query_gcc_defaults(gcc: str, flags: Sequence[str], is_cxx: bool, directory: Path) -> GccDefaults:
    """Return the implicit ABI and include path of `gcc` under `flags`, as explicit clang flags."""
    gcc_flags = shlex.split(shlex.join(flags).replace("--sysroot ", "--sysroot="))
    return _query_defaults(gcc, tuple(filter(_TARGET_FLAG.fullmatch, gcc_flags)), "c++" if is_cxx else "c", directory)


@cache
def _query_defaults(gcc: str, flags: tuple[str, ...], language: str, directory: Path) -> GccDefaults:
    run_gcc = partial(run_tool, cwd=str(directory), LC_ALL="C")
    try:
        process = run_gcc([gcc, *flags, "-E", "-dM", "-v", "-x", language, os.devnull])
        builtin_include = os.fsdecode(run_gcc([gcc, *flags, "-print-file-name=include"]).stdout).strip()
    except CompileError as error:
        raise HeuristicsError(f"cannot query the headers and ABI of {gcc} in {directory}: {error}") from None
    macros, gcc_log = os.fsdecode(process.stdout), os.fsdecode(process.stderr)
    return GccDefaults(_get_abi_flags(flags, macros, gcc_log), _get_include_flags(gcc_log, builtin_include, directory))


def _get_abi_flags(flags: Sequence[str], macros: str, gcc_log: str) -> list[str]:
    type_macros = sorted(_TYPE_MACRO.findall(macros))
    abi_flags = [arg for name, c_type in type_macros for arg in (f"-U{name}", f"-D{name}={c_type}")]
    if "#define __arm__ " not in macros:
        return abi_flags
    options = shlex.split(" ".join(re.findall(r"^COLLECT_GCC_OPTIONS=(.*)$", gcc_log, re.MULTILINE)[:1]))
    for default, overrides in _ARM_DEFAULTS.items():
        if not any(flag.startswith(overrides) and flag != "-mthumb-interwork" for flag in flags):
            abi_flags += [option for option in options if option.startswith(default) and "interwork" not in option]
    return [*abi_flags, "-fshort-enums" if "#define __ARM_SIZEOF_MINIMAL_ENUM 1\n" in macros else "-fno-short-enums"]


def _get_include_flags(gcc_log: str, builtin_include: str, directory: Path) -> list[str]:
    """Return GCC's search path from `gcc_log`, with clang's built-in headers replacing those in `builtin_include`.

    The built-in headers and the C library's chain to each other with `#include_next`, so the order matters.
    """
    listing = gcc_log.partition("<...> search starts here:\n")[2].partition("End of search list.")[0]
    builtin_headers = (directory / builtin_include).resolve()
    flags, option = ["-nostdlibinc"], "-isystem"
    for path in ((directory / line.strip()).resolve() for line in listing.splitlines()):
        if path in (builtin_headers, builtin_headers.with_name("include-fixed")):
            option = "-idirafter"
        else:
            flags += [option, str(path)]
    return flags
