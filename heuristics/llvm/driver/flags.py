"""Parsing clang's command line, and classifying its flags by the phase that they affect."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

SOURCE_SUFFIXES = (".c", ".i", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".ii", ".ll", ".bc")

_SEPARATE_VALUE_OPTION = re.compile(
    r"""-(?:[oxIDULlBbuzTeAFGV]|rpath|M[FTQJ]|X(?:[a-z]+|arch_\w+|cuda-\w+|offload-\S+|openmp-target\S*)
    |include(?:-pch)?|i(?:macros|system|system-after|quote|dirafter|sysroot|prefix|withprefix|withprefixbefore
        |withsysroot|framework|frameworkwithsysroot|multilib|apinotes-modules|apinotes-path)|i?vfsoverlay
    |(?:cxx|stdlib\+\+)-isystem|m(?:llvm|mlir|eabi|thread-model|odule-dependency-dir|ultiply_defined(?:_unused)?)
    |target|darwin-target-variant(?:-triple)?|arch|resource-dir|dependency-(?:dot|file)|dsym-dir|dump(?:dir|base)
    |ccc-(?:install-dir|gcc-name)|gen-cdb-fragment-path|working-directory|hlsl-entry|object-file-name|undefined
    |f(?:ramework|ilelist|debug-compilation-dir|trapv-handler|new-alignment|modules-user-build-path
        |module-implementation-of|experimental-openacc-macro-override)
    |-?(?:specs|serialize-diagnostics)
    |-(?:sysroot|param|config|std|stdlib|rtlib|output|language|prefix|include|imacros|(?:un)?define-macro|mhwdiv
        |include-(?:directory(?:-after)?|prefix|with-prefix(?:-after|-before)?)|library-directory|for-linker
        |force-link|assert|analyzer-output|(?:no-)?system-header-prefix))""",
    re.VERBOSE,
)
# A -cc1 option with a separate value, which is how CMake passes a precompiled header.
_CC1_OPTION_WITH_VALUE = re.compile(r"-Xclang\0(?:-mllvm\0-Xclang\0|-[^\0]*\0-Xclang\0[^-]).*", re.DOTALL)
_OUTPUT_FLAG = re.compile(r"-[-cS]|-o(?!bj).*|-M(?:M?D|P|[FTQ].*)|-Wp,-MM?D,.*", re.DOTALL)
# These write other files than the object, or run another program to write it. They change no loaded byte.
_REPORT_FLAG = re.compile(
    r"""-(?:f(?:stack-usage|cyclomatic-complexity|callgraph-info|dump-|opt-info|time-(?:trace|report)|proc-stat-report
        |save-optimization-record|optimization-record-|crash-diagnostics-dir|module-output|thin-link-bitcode).*
    |-?save-(?:temps|stats).*|gsplit-dwarf.*|gen-(?:cdb|reproducer).*|MJ.*|-?serialize-diagnostics.*|Rpass.*|Wp,-M.*
    |(?:module-)?dependency-.*|f?no-integrated-as|Wa)""",
    re.VERBOSE | re.DOTALL,
)
# The families of flags that can affect the optimiser or code generation, whatever their names.
_CODEGEN_FLAG = re.compile(
    r"-(?:[OfgmGR].*|pg?|E[BL]|-?target.*|-(?:no-default-config|config.*|coverage|mhwdiv.*)|Wa,(?!-I).*|Xassembler.*)",
    re.DOTALL,
)
# Members of those families that name the front end's inputs, or that concern only diagnostics or the link.
_FRONT_END_FLAG = re.compile(
    r"""-(?:f[\w-]*-(?:file|(?:ignore|black|allow)?list|path|dir|map)(?:[= ].*)?|f(?:no-)?(?:module|diagnostics-|pch-).*
    |fprofile(?:-instr)?-use(?:=.*)?|f(?:random-seed|use-ld|xray-(?:always|never)-instrument|depfile-entry)=.*|gcc-toolchain.*)""",
    re.VERBOSE | re.DOTALL,
)
_CC1_FRONT_END_FLAG = re.compile(r"-[DIUWi].*", re.DOTALL)


class ParsedCommand(NamedTuple):
    """A parsed clang command line."""

    inputs: tuple[str, ...]
    flags: tuple[str, ...]
    """The flags, except those that select output files."""


def parse_command(args: Sequence[str]) -> ParsedCommand:
    inputs: list[str] = []
    flags: list[str] = []
    # -x applies to the inputs that follow it, so one that follows them all must not be moved ahead of them.
    language: Sequence[str] = ()
    for option in split_options(args):
        name = option[0]
        if name == "-" or not name.startswith(("-", "@")):
            inputs.append(name)
            flags += language
            language = ()
        elif name.startswith("-x"):
            language = option
        elif not _OUTPUT_FLAG.fullmatch(name):
            flags += option
    return ParsedCommand(tuple(inputs), tuple(flags))


def is_report_option(option: Sequence[str]) -> bool:
    """Return whether `option` writes another file than the object, or selects an output file."""
    text = join_option(option).removeprefix("-Xclang ")
    return bool(_REPORT_FLAG.fullmatch(text) or _OUTPUT_FLAG.fullmatch(text))


def get_back_end_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """Return those of `flags` that may affect how bitcode is optimised and compiled."""
    return tuple(arg for option in split_options(flags) if _is_back_end_option(option) for arg in option)


def _is_back_end_option(option: Sequence[str]) -> bool:
    text = join_option(option)
    cc1_text = text.removeprefix("-Xclang ")
    is_candidate = _CODEGEN_FLAG.fullmatch(text) if cc1_text == text else not _CC1_FRONT_END_FLAG.fullmatch(cc1_text)
    return bool(is_candidate) and not _FRONT_END_FLAG.fullmatch(cc1_text) and not is_report_option(option)


def join_option(option: Sequence[str]) -> str:
    """Return `option` as one string, in which a space follows `-mllvm` and `-Xclang` in both of their spellings."""
    return re.sub(r"^(-mllvm|-Xclang)=", r"\1 ", " ".join(option))


def split_options(args: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield each option of `args` together with its separate value, and each input alone."""
    index = 0
    while index < len(args):
        length = 2 if _SEPARATE_VALUE_OPTION.fullmatch(args[index]) else 1
        if args[index] == "-Xclang" and _CC1_OPTION_WITH_VALUE.fullmatch("\0".join(args[index : index + 4])):
            length = 4
        yield args[index : index + length]
        index += length
