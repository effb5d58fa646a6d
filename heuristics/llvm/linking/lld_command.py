"""The command that clang's driver gives to lld, and the settings of link-time optimisation (LTO) in it."""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.driver.arguments import expand_response_files
from heuristics.llvm.driver.commands import read_compilation

USE_LLD_FLAG = "-fuse-ld=lld"
_LLD_NAME = re.compile(r"(?:.*-)?(?:ld\.)?lld(?:-[\d.]+)?")
_BITCODE_MAGIC, _ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"BC\xc0\xde", b"!<arch>\n", b"!<thin>\n"
_OPTIONS_WITH_SEPARATE_VALUE = ("-plugin-opt", "-mllvm", "-load-pass-plugin", "-output")
_LTO_OPTION = re.compile(r"-(?:plugin-opt|mllvm|lto|thinlto|opt-remarks|save-temps|load-pass-plugin|reproduce)\b.*")
# These act before lld's optimiser has finished, do not change the code, or follow from flags that are passed on.
_HARMLESS_LTO_OPTION = re.compile(
    r"""-(?:plugin-opt=(?:mcpu=.*|O[0-3]|thinlto|jobs=.*|-(?:function|data)-sections(?:=[01])?|-debugger-tune=\w+
        |-enable-tlsdesc|cs-profile-path=.*)
    |lto-(?:O[0-3]|partitions=1|whole-program-visibility|validate-all-vtables-have-type-infos|known-safe-vtables=.*)
    |thinlto-(?:cache-dir|cache-policy|jobs)=.*)""",
    re.VERBOSE,
)
_LENIENT_OPTION = re.compile(r"-(?:(?:warn-)?unresolved-symbols.*|noinhibit-exec)|(?:-z)?undefs")
_LLVM_OPTION = re.compile(r"-(?:plugin-opt|mllvm)=(-.*)")
_FLAG_BY_LLVM_OPTION = {
    "-emulated-tls": "-femulated-tls",
    "-emulated-tls=1": "-femulated-tls",
    "-stack-size-section": "-fstack-size-section",
    "-enable-machine-outliner": "-moutline",
    "-enable-machine-outliner=never": "-mno-outline",
}


class LldCommand(NamedTuple):
    args: tuple[str, ...]
    """The path of lld and its arguments, with response files expanded."""

    @property
    def output(self) -> str:
        return self._get_last_value("-o=", "-output=") or "a.out"

    @property
    def cpu(self) -> str:
        return self._get_last_value("-plugin-opt=mcpu=")

    @property
    def relocation_flag(self) -> str:
        """The flag of clang for the relocation model that the kind of output requires."""
        options = list(self._iter_options())
        if "-shared" in options or "-Bshareable" in options:
            return "-fPIC"
        pie_options = [option for option in options if option in ("-pie", "-pic-executable", "-no-pie")]
        return "-fno-pic" if pie_options[-1:] in ([], ["-no-pie"]) else "-fPIE"

    @property
    def rejects_undefined_symbols(self) -> bool:
        """Whether the link fails if no input defines a symbol that the code refers to."""
        return self.relocation_flag != "-fPIC" and not any(map(_LENIENT_OPTION.fullmatch, self._iter_options()))

    @property
    def has_folding_option(self) -> bool:
        """Whether the command turns identical code folding on or off."""
        return any(option.startswith("-icf") for option in self._iter_options())

    @property
    def dependency_file(self) -> str:
        return self._get_last_value("-dependency-file=")

    @property
    def report_files(self) -> list[str]:
        """The text files that lld writes beside its output, and that can name its inputs."""
        paths = (self._get_last_value(f"-{name}=") for name in ("Map", "why-extract", "print-archive-stats"))
        return [path for path in paths if path not in ("", "-")]

    def get_codegen_flags(self) -> list[str]:
        """Return the flags with which clang generates code under the LLVM options of this command.

        Raise `CompileError` if the command does not produce a program, or has an option that clang cannot follow.
        """
        flags: list[str] = []
        for option in self._iter_options():
            if option in ("-r", "-relocatable"):
                raise CompileError(f"with {option}, the output is not a whole program")
            if not _LTO_OPTION.fullmatch(option) or _HARMLESS_LTO_OPTION.fullmatch(option):
                continue
            if not (match := _LLVM_OPTION.fullmatch(option)):
                raise CompileError(f"-{option} is not a linker option that heuristics can optimise under")
            flags += [_FLAG_BY_LLVM_OPTION[match[1]]] if match[1] in _FLAG_BY_LLVM_OPTION else ["-mllvm", match[1]]
        return flags

    def _iter_options(self) -> Iterator[str]:
        """Yield the arguments with one leading dash, and with `=` before the values that this class reads."""
        args = iter(self.args[1:])
        for arg in args:
            option = arg[1:] if arg.startswith("--") else arg
            is_path_option = option in ("-o", "-Map", "-dependency-file")
            yield f"{option}={next(args, '')}" if is_path_option or option in _OPTIONS_WITH_SEPARATE_VALUE else option

    def _get_last_value(self, *prefixes: str) -> str:
        values = [option.partition(p)[2] for option in self._iter_options() for p in prefixes if option.startswith(p)]
        return values[-1] if values else ""


def is_lld(program: str) -> bool:
    return any(_LLD_NAME.fullmatch(Path(path).name) for path in (program, os.path.realpath(program)))


def read_lld_command(args: Sequence[str]) -> LldCommand:
    """Return the linker job `args`. Raise `CompileError` if it runs another linker than lld."""
    if not is_lld(args[0]):
        raise CompileError(f"its linker is {Path(args[0]).name}, and only lld can be used: add {USE_LLD_FLAG}")
    try:
        return LldCommand((args[0], *expand_response_files(args[1:], Path())))
    except HeuristicsError as error:
        raise CompileError(error) from None


def query_lld_command(args: Sequence[str]) -> LldCommand:
    """Return the command that `args` run, which start with lld or with clang's driver."""
    jobs = [] if is_lld(args[0]) else read_compilation(args[0], args[1:]).jobs
    return read_lld_command(jobs[-1].args if jobs else args)


def is_lto_object(path: str) -> bool:
    """Return whether `path` is bitcode that `clang -flto -c` wrote, which has been optimised for the link."""
    return has_bitcode(path) and b"EnableSplitLTOUnit" in Path(path).read_bytes()


def has_bitcode(path: str) -> bool:
    """Return whether `path` is a bitcode file, or an archive that may have one as a member."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        if (magic := file.read(len(_ARCHIVE_MAGIC))) == THIN_ARCHIVE_MAGIC:
            names = map(os.fsdecode, re.findall(rb"(?m)^([^\0\n]+)/$", file.read()))
            return any(has_bitcode(os.path.join(os.path.dirname(path), name)) for name in names)
        if magic != _ARCHIVE_MAGIC:
            return magic.startswith(_BITCODE_MAGIC)
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data.find(b"`\n" + _BITCODE_MAGIC) >= 0  # A member's header ends with these two characters.
