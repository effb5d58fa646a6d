"""The options of a link command, whether it runs a linker or a compiler driver."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_LINKER_NAME = re.compile(r"(?:.*-)?ld(?:\.\w+)?(?:-\d+)?")
_ROOT_OPTIONS = ("-u", "-undefined", "-require-defined", "-e", "-entry")
_STRIP_OPTIONS = ("-s", "-strip-all", "-x", "-discard-all", "-znosectionheader")


class LinkOptions(NamedTuple):
    """The options that decide which input sections a link retains, and how large they are."""

    has_gc_sections: bool
    is_shared: bool
    is_symbolic: bool
    """Whether a shared library calls its own functions directly, without the procedure linkage table."""
    has_relaxation: bool
    gc_roots: frozenset[str]


def parse_link_options(args: Sequence[str]) -> LinkOptions:
    """Parse the command `args`. Of two opposite options the later wins; long options take one dash or two."""
    linker_args = [_normalize_dashes(arg) for arg in _expand_arguments(args[1:])]

    def is_enabled(enabling: Sequence[str], disabling: str, default: bool = False) -> bool:
        return next((arg != disabling for arg in reversed(linker_args) if arg in (*enabling, disabling)), default)

    roots = set()
    for arg, next_arg in zip(linker_args, [*linker_args[1:], ""], strict=False):
        option, _, value = arg.partition("=")
        if option in _ROOT_OPTIONS:
            roots.add(value or next_arg)
        elif arg.startswith("-u"):
            roots.add(arg[2:])
    return LinkOptions(
        is_enabled(["-gc-sections"], "-no-gc-sections"),
        "-shared" in linker_args or "-Bshareable" in linker_args,
        is_enabled(["-Bsymbolic", "-Bsymbolic-functions"], "-Bno-symbolic"),
        is_enabled(["-relax"], "-no-relax", default=True),
        frozenset(roots),
    )


def append_linker_option(args: Sequence[str], option: str) -> list[str]:
    return [*args, option if _is_linker(args[0]) else f"-Wl,{option}"]


def remove_strip_options(args: Sequence[str]) -> list[str]:
    """Return the command without the options that remove symbols or section headers. They change no loaded byte."""
    if _is_linker(args[0]):
        return _filter_strip_options(args)
    result: list[str] = []
    iterator = iter(args)
    for arg in iterator:
        if arg.startswith("-Wl,"):
            retained = _filter_strip_options(arg.split(",")[1:])
            result += [",".join(["-Wl", *retained])] if retained else []
        elif arg == "-Xlinker":
            value = next(iterator, "")
            result += [arg, value] if _filter_strip_options([value]) else []
        elif arg != "-s":
            result.append(arg)
    return result


def _filter_strip_options(args: Sequence[str]) -> list[str]:
    retained: list[str] = []
    for arg in args:
        if arg == "nosectionheader" and retained[-1:] == ["-z"]:
            retained.pop()
        elif _normalize_dashes(arg) not in _STRIP_OPTIONS:
            retained.append(arg)
    return retained


def _expand_arguments(args: Sequence[str], response_files: Sequence[str] = ()) -> Iterator[str]:
    """Yield the arguments with `-Wl,`, `-Xlinker` and response files expanded."""
    for arg in args:
        if arg.startswith("-Wl,"):
            yield from _expand_arguments(arg.split(",")[1:], response_files)
        elif arg.startswith("@") and arg not in response_files and Path(arg[1:]).is_file():
            text = Path(arg[1:]).read_text(errors="surrogateescape")
            yield from _expand_arguments(shlex.split(text), [*response_files, arg])
        elif arg != "-Xlinker":
            yield arg


def _normalize_dashes(arg: str) -> str:
    return arg[1:] if arg.startswith("--") else arg


def _is_linker(program: str) -> bool:
    return bool(_LINKER_NAME.fullmatch(Path(program).name))
