"""The flags that a run or a decisions file stores. They are untrusted, and are passed to clang again.

Only the back-end flags reach clang, and none of them may contain a path. A search applies the same check to its
inputs, so that every run can be rerun.
"""

import re
from collections.abc import Iterable, Sequence

from heuristics.errors import HeuristicsError
from heuristics.llvm.driver.back_end_job import create_back_end_job
from heuristics.llvm.driver.clang import Setup, read_driver_job
from heuristics.llvm.driver.flags import get_back_end_flags, is_report_option, join_option, split_options
from heuristics.llvm.driver.mllvm_options import describe_unsupported_option, get_option_name
from heuristics.llvm.driver.pass_pipeline import load_cached
from heuristics.llvm.toolchain import Toolchain

_LOADING_OPTION = re.compile(
    r"(?!-).*|--config.*|-f(?:pass-)?plugin.*|-(?:X|Wp,).*(?:plugin|(?<=[ ,=])-load\b).*", re.DOTALL
)
_CC1_SWITCH = re.compile(r"-Xclang (?:-(?!mllvm)[fgm][\w+-]+(?:=\d+)?|-target-feature -Xclang \+[\w.-]+)")
_NON_STRING_OPTION = re.compile(r"^  --?([\w-]+)(?:=<(?:value|u?int|u?long|number)>)? ", re.MULTILINE)
# Flags of the driver, or of -cc1, that do not change the best decisions.
_CODE_NEUTRAL_FLAG = re.compile(
    r"-g|-debug|-dwarf|-Wa,-a|.*(?:-sections|verbose-asm|record-(?:command-line|gcc-switches))$"
)


def get_safe_flags(toolchain: Toolchain, stored_flags: Sequence[str]) -> tuple[str, ...]:
    """Return those of `stored_flags` that compiling bitcode needs. Raise an error if any is unsafe."""
    if flag := find_unsafe_flag(toolchain, stored_flags):
        raise HeuristicsError(f"the stored flag {flag!r} is not safe to pass to clang")
    return get_back_end_flags(stored_flags)


def list_differing_flags(setup: Setup, stored_flags: Sequence[str]) -> list[str]:
    """Return the flags that only one of `setup` and `stored_flags` has, or none if the two generate the same code.

    clang's driver decides that, since it knows which flags it ignores and which override each other.
    """
    first, second = (
        _drop_neutral_options(split_options(flags))
        for flags in (setup.flags, get_safe_flags(setup.toolchain, stored_flags))
    )
    if first == second or _read_job_options(setup.toolchain, first) == _read_job_options(setup.toolchain, second):
        return []
    return sorted(_format_options(first) ^ _format_options(second)) or ["their order"]


def _format_options(options: Sequence[Sequence[str]]) -> set[str]:
    """Return the text of each of `options`, except for overridden optimisation levels."""
    texts = list(map(join_option, options))
    levels = [text for text in texts if text.startswith("-O")]
    return set(texts).difference(levels).union(levels[-1:])


def _read_job_options(toolchain: Toolchain, options: Sequence[Sequence[str]]) -> set[Sequence[str]]:
    job = read_driver_job(toolchain, [arg for option in options for arg in option])
    return set(_drop_neutral_options(create_back_end_job(job).without_per_file_options.options))


def _drop_neutral_options(options: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    return [option for option in options if not _CODE_NEUTRAL_FLAG.match(option[0])]


def find_unsafe_flag(toolchain: Toolchain | None, flags: Sequence[str]) -> str | None:
    """Return the first of `flags` that could make the clang of `toolchain` load code or write a file, or None.

    Without `toolchain`, the type of an `-mllvm` option is not looked up, so the flags must be checked again before use.
    """
    return next((" ".join(option) for option in split_options(flags) if not _is_safe(toolchain, option)), None)


def _is_safe(toolchain: Toolchain | None, option: Sequence[str]) -> bool:
    text = join_option(option)
    if _LOADING_OPTION.fullmatch(text) or is_report_option(option):
        return False
    if not get_back_end_flags(option):
        return True
    if text.startswith("-mllvm"):
        return _is_safe_mllvm_option(toolchain, text.removeprefix("-mllvm "))
    if text.startswith("-Xclang"):
        return bool(_CC1_SWITCH.fullmatch(text))
    return not re.search("[/@]", text)


def _is_safe_mllvm_option(toolchain: Toolchain | None, option: str) -> bool:
    """Return whether LLVM lists `option` as a switch, a number or an enumeration, none of which can name a file."""
    if not re.fullmatch(r"--?[\w-]+(?:=[\w.-]+)?", option) or describe_unsupported_option(option):
        return False
    if not toolchain:
        return True
    args = ["-cc1", "-mllvm", "--help-list-hidden"]
    names = load_cached(toolchain, args, lambda: _NON_STRING_OPTION.findall(toolchain.run(args).stdout.decode()))
    return get_option_name(option) in names
