"""Building ordinary C programs for bare-metal Arm: newlib's headers, and a link whose image runs under `qemu-arm`."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from heuristics.errors import CompileError, HeuristicsError
from heuristics.inputs.gcc import query_gcc_defaults
from heuristics.inputs.project import IR_SUFFIXES
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.flags import split_options
from heuristics.llvm.toolchain import find_tool, run_tool
from heuristics.support.cache import compute_sha256, get_cache_directory, get_file_signature, store_entry
from heuristics.support.package_data import DATA_DIRECTORY

RUNTIME_PATH = DATA_DIRECTORY / "runtime" / "runtime.c"
_GCC_NAME = "arm-none-eabi-gcc"
_MISSING_NEWLIB = (
    f"a program for bare-metal Arm needs {_GCC_NAME} with newlib: install Debian's gcc-arm-none-eabi and "
    "libnewlib-arm-none-eabi, or name another C library with --sysroot and --link"
)
_TARGET = re.compile(r"(?:arm|thumb)(?:v[\w.]+)?(?:-unknown|-none)?-none-eabi(?:hf)?")
_HEADER_FLAG = re.compile(r"--sysroot.*|-isysroot.*|-isystem.*|-nostd(?:lib)?inc|-ffreestanding")
_LIBRARIES = ("libm.a", "libc.a", "libnosys.a", "libgcc.a")
# Overriding the target or the CPU also discards the default flags that depend on it.
_DEPENDENT_FLAGS = ("-mcpu=", "-mfpu=", "-mfloat-abi=")


def resolve_default_flags(path: str, defaults: Sequence[str], user_flags: Sequence[str]) -> tuple[str, ...]:
    """Return the package's flags `defaults` for the source `path`, adapted to the target, and followed by `user_flags`.

    A bare-metal Arm target gets newlib's headers and ABI, unless a flag already selects the system headers.
    """
    defaults = _drop_overridden_cpu(defaults, user_flags)
    flags = (*defaults, *user_flags)
    has_headers = path.endswith(IR_SUFFIXES) or any(map(_HEADER_FLAG.fullmatch, flags))
    if has_headers or not _TARGET.fullmatch(_get_target(flags)):
        return flags
    gcc_flags = ("-mthumb", "-march=armv7-m")  # The multilibs' headers differ only in libstdc++'s atomics.
    _find_libraries(gcc_flags)  # Reports a missing newlib before clang reports a missing header.
    is_cxx = not path.endswith((".c", ".i"))
    include_flags = query_gcc_defaults(_find_gcc(), gcc_flags, is_cxx, Path("/")).include_flags
    defaults = tuple(flag for flag in defaults if flag != "-fPIC")
    return ("--no-default-config", "-fshort-enums", *defaults, *user_flags, *include_flags)


def get_link_command(setup: Setup) -> str:
    """Return the lld command, with `{objects}` and `{exe}`, that links with the bundled runtime and with newlib."""
    float_abi = "hard" if setup.triple.endswith("hf") else "soft"
    gcc_flags = ("-mthumb", f"-mcpu={setup.cpu}", f"-mfloat-abi={float_abi}")
    libraries = _find_libraries(gcc_flags)
    linker = shlex.quote(find_tool("ld.lld", setup.toolchain))
    inputs = shlex.join([str(_compile_runtime(gcc_flags)), *libraries])
    return f"{linker} --gc-sections --threads=1 {{objects}} {inputs} -o {{exe}}"


def _get_target(flags: Sequence[str]) -> str:
    options = ("=".join(option).partition("=") for option in split_options(flags))
    return ["", *(value for name, _, value in options if name in ("-target", "--target"))][-1]


def _drop_overridden_cpu(defaults: Sequence[str], user_flags: Sequence[str]) -> tuple[str, ...]:
    has_other_cpu = any(flag.startswith(("-mcpu=", "-march=")) and flag not in defaults for flag in user_flags)
    if has_other_cpu or _get_target(user_flags) not in ("", _get_target(defaults)):
        return tuple(flag for flag in defaults if not flag.startswith(_DEPENDENT_FLAGS))
    return tuple(defaults)


def _find_gcc() -> str:
    if not (gcc := shutil.which(_GCC_NAME)):
        raise HeuristicsError(_MISSING_NEWLIB)
    return gcc


def _find_libraries(gcc_flags: tuple[str, ...]) -> list[str]:
    """Return the paths of newlib's libraries and of libgcc, in the multilib that `gcc_flags` select."""
    paths = [_query_library_path(_find_gcc(), gcc_flags, name) for name in _LIBRARIES]
    if not all(path.is_absolute() for path in paths):  # GCC prints the bare name of a library that it does not find.
        raise HeuristicsError(_MISSING_NEWLIB)
    return [str(path.resolve()) for path in paths]


@cache
def _query_library_path(gcc: str, gcc_flags: tuple[str, ...], name: str) -> Path:
    try:
        return Path(run_tool([gcc, *gcc_flags, f"-print-file-name={name}"]).stdout.decode().strip())
    except CompileError as error:
        raise HeuristicsError(f"newlib has no libraries for {shlex.join(gcc_flags)}: {error}") from None


def _compile_runtime(gcc_flags: tuple[str, ...]) -> Path:
    """Return the path of the runtime's object in the cache. Compile it on first use."""
    gcc = _find_gcc()
    key = gcc, get_file_signature(gcc), gcc_flags, RUNTIME_PATH.read_bytes()
    path = get_cache_directory("runtimes") / f"{compute_sha256(repr(key).encode())}.o"
    if not path.exists():
        with tempfile.NamedTemporaryFile(prefix="heuristics-") as output:
            section_flags = ["-ffunction-sections", "-fdata-sections"]
            run_tool([gcc, *gcc_flags, "-Os", *section_flags, "-c", str(RUNTIME_PATH), "-o", output.name])
            store_entry(path, Path(output.name).read_bytes())
    return path
