"""Locating clang and its libLLVM, and running compilers and linkers."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import CompletedProcess, run
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.support.cache import get_file_signature, load_or_compute

SUPPORTED_MAJOR_VERSION = 22
"""The version that environment.yml pins."""
MIN_MAJOR_VERSION, MAX_MAJOR_VERSION = 19, 23
_INSTALL_HINT = f"run `make env`, install clang-{SUPPORTED_MAJOR_VERSION}, or set HEURISTICS_CLANG to its path"
_ERROR_LINE = re.compile(r"(?m)^.*(?:error|ERROR|undefined reference|multiple definition|LLVM option parsing).*$")
# GNU ld does not prefix its errors with "error", and the driver's last line gives no cause.
_LINK_ERROR_LINE = re.compile(r"(?m)^(?!collect2|.*(?:warning|NOTE|linker command failed|in function .*:$)).+")


class Toolchain(NamedTuple):
    """A clang and its shared libLLVM.

    Parameters
    ----------
    clang : str
        The path of clang.
    version : str
        Its version, such as "22.1.0".
    library : str
        The path of libLLVM.
    """

    clang: str
    version: str
    libllvm_path: str

    @property
    def major_version(self) -> int:
        return int(self.version.split(".")[0])

    @property
    def is_fully_supported(self) -> bool:
        """Whether the tests run on this major version, and check that `--stock` gives clang's own bytes."""
        return self.major_version >= SUPPORTED_MAJOR_VERSION

    @property
    def has_size_pipelines(self) -> bool:
        """Whether -Os and -Oz configure passes. From LLVM 23 on they are -O2, with attributes on each function."""
        return self.major_version < 23

    @property
    def version_warning(self) -> str | None:
        """A warning about the guarantees that do not hold for this version, or None."""
        if self.is_fully_supported:
            return None
        return (
            f"with clang {self.major_version}, --stock may differ from clang's own bytes, "
            "and the shipped model may save less: "
            f"both are checked only with clang {SUPPORTED_MAJOR_VERSION} and {MAX_MAJOR_VERSION}"
        )

    def run(self, args: Sequence[str], *, stdin: bytes = b"", cwd: str | None = None) -> CompletedProcess[bytes]:
        """Run clang. Raise `CompileError` if it fails.

        Parameters
        ----------
        args : sequence of str
            The command-line arguments.
        stdin : bytes
            The standard input.
        cwd : str, optional
            The working directory.

        Returns
        -------
        subprocess.CompletedProcess
            The process, with its `stdout` and `stderr` as bytes.
        """
        return run_tool([self.clang, *args], stdin=stdin, cwd=cwd)


def run_tool(
    args: Sequence[str], *, stdin: bytes = b"", cwd: str | None = None, is_link: bool = False, **environment: str
) -> CompletedProcess[bytes]:
    """Run a compiler or linker with `environment` added to its own. Raise its first error line as `CompileError`.

    With `is_link`, GNU ld's messages count as errors too, and all of the output is attached to the error as a note.
    """
    name = Path(args[0]).name
    try:
        process = run(args, input=stdin, capture_output=True, cwd=cwd, env=os.environ | environment)
    except OSError as error:
        raise CompileError(f"cannot run {name}: {error}") from None
    if not process.returncode:
        return process
    line = (_LINK_ERROR_LINE if is_link else _ERROR_LINE).search(process.stderr.decode(errors="replace"))
    message = line[0] if line else f"{name} ended with status {process.returncode}"
    failure = CompileError(message, exit_status=process.returncode)
    if is_link:
        failure.add_note((process.stderr + process.stdout).decode(errors="replace"))
    raise failure


def find_toolchain(clang: str | None = None) -> Toolchain:
    """Locate a clang and its shared libLLVM, which HEURISTICS_LIBLLVM overrides.

    Parameters
    ----------
    clang : str, optional
        The name or path of the clang. The default is that of `find_clang`.

    Returns
    -------
    Toolchain
        The path and version of clang, and the path of libLLVM.
    """
    path = find_clang(clang)
    version, library = load_or_compute("toolchains", get_clang_cache_key(path), lambda: _query_toolchain(path))
    # A release may change the meaning of IR in ways that no check at run time can see.
    if not MIN_MAJOR_VERSION <= (major_version := int(version.split(".")[0])) <= MAX_MAJOR_VERSION:
        is_older = major_version < MIN_MAJOR_VERSION
        limit = f"{MIN_MAJOR_VERSION} is the oldest" if is_older else f"{MAX_MAJOR_VERSION} is the newest"
        raise HeuristicsError(f"{path} is clang {version}, and {limit} that works: {_INSTALL_HINT}")
    library = os.environ.get("HEURISTICS_LIBLLVM") or library
    if not library or not os.path.exists(library):
        name = library or "the shared libLLVM"
        raise HeuristicsError(f"{name} of {path} is missing: install it, or set HEURISTICS_LIBLLVM to its path")
    return Toolchain(path, version, library)


def find_clang(name: str | None = None) -> str:
    """Locate clang, or another program of the toolchain.

    Parameters
    ----------
    name : str, optional
        The name or path of the program. The default is HEURISTICS_CLANG, else the clang of the active Python
        environment, else the clang on PATH.

    Returns
    -------
    str
        The absolute path of the program.
    """
    name = name or os.environ.get("HEURISTICS_CLANG")
    python_directory, search_path = str(Path(sys.executable).parent), os.get_exec_path()
    if name:
        path = _find_compiler(name, [*search_path, python_directory])
    else:
        names = [f"clang-{SUPPORTED_MAJOR_VERSION}", f"clang-{MAX_MAJOR_VERSION}", "clang"]
        paths = (_find_compiler(candidate, search_path) for candidate in names)
        path = _find_compiler("clang", [python_directory]) or next(filter(None, paths), None)
    if not path:
        raise HeuristicsError(f"{name or 'clang'} was not found: {_INSTALL_HINT}")
    # Symbolic links stay: clang derives its driver mode and configuration file from the name that it is invoked by.
    return os.path.abspath(path)


def find_ccache(name: str) -> str | None:
    """Return the path of ccache if the command `name` is ccache or a symbolic link to it, else None."""
    path = Path(shutil.which(name) or "").resolve()
    return str(path) if path.name == "ccache" and path.is_file() else None


def _find_compiler(name: str, directories: Sequence[str]) -> str | None:
    """Search `directories` for `name`. Like ccache, skip links to ccache for the next program of that name."""
    if find_ccache(name):
        name = os.path.basename(name)
    paths = (shutil.which(name, path=directory or os.curdir) for directory in directories)
    return next((path for path in paths if path and not find_ccache(path)), None)


def find_tool(name: str, toolchain: Toolchain | None = None) -> str:
    """Return the path of the program `name` in the directory of `toolchain` or of Python, or on PATH."""
    programs = [Path(toolchain.clang).resolve()] if toolchain else []
    directories = [str(program.parent) for program in (*programs, Path(sys.executable))]
    path = shutil.which(name, path=os.pathsep.join([*directories, *os.get_exec_path()]))
    if not path:
        raise HeuristicsError(f"{name} was not found: run `make env`, or install it")
    return path


def require_matching_lld(toolchain: Toolchain, lld: str) -> None:
    """Raise `CompileError` unless the linker at the path `lld` is the lld of the major version of `toolchain`.

    Another version cannot read clang's bitcode, or runs a pipeline that libLLVM does not reproduce.
    """
    banner = load_or_compute("linkers", (lld, get_file_signature(shutil.which(lld) or lld)), lambda: _query_linker(lld))
    version = re.search(r"LLD (\d+)\.", banner)
    if not version or int(version[1]) != toolchain.major_version:
        status = f"is lld {version[1]}" if version else "is not lld" if banner else "was not found"
        raise CompileError(
            f"LTO with clang {toolchain.major_version} needs lld {toolchain.major_version}, and {lld} {status}"
        )


def _query_linker(path: str) -> str:
    """Return what the linker at `path` prints for `--version`, or "" if it is missing."""
    return run_tool([path, "--version"]).stdout.decode(errors="replace") if shutil.which(path) else ""


def get_clang_cache_key(clang: str) -> list[object]:
    """Return a cache key that changes with the binary, configuration files and environment of `clang`."""
    program = Path(clang).resolve()
    files = [program, *sorted(program.parent.glob("*.cfg"))]
    environment = [os.environ.get(name) for name in ("CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG")]
    return [clang, environment, [(str(file), file.stat().st_mtime_ns) for file in files]]


def _query_toolchain(clang: str) -> tuple[str, str | None]:
    """Return the version of `clang` and the path of its shared libLLVM, if it has one."""
    banner = re.search(rb"clang version (\d+\.\d+\.\d+)", run_tool([clang, "--version"]).stdout)
    if not banner:
        raise HeuristicsError(f"{clang} is not clang: {_INSTALL_HINT}")
    version = banner[1].decode()
    program = Path(clang).resolve()
    if match := re.search(rb"libLLVM\S* => (/.*) \(", run(["ldd", program], capture_output=True).stdout):
        return version, os.path.realpath(os.fsdecode(match[1]))
    candidates = sorted((program.parent.parent / "lib").glob(f"libLLVM*{version.split('.')[0]}*"))
    return version, str(candidates[0]) if candidates else None
