"""Rejecting an unsuitable source file with a clear error, before clang spends minutes on it or misreads it."""

import os
import re

from heuristics.errors import CompileError
from heuristics.inputs.bitcode_header import read_bitcode_header
from heuristics.inputs.project import IR_SUFFIXES, Source
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.stored_flags import find_unsafe_flag
from heuristics.support.files import read_with_size_limit

_ARCHITECTURE_ALIASES = {r"arm64": "aarch64", r"(arm|thumb)(v.*)?": "arm", r"i\d86": "x86", r"amd64": "x86_64"}
_NON_ELF_TRIPLE = re.compile(r"^wasm|-(?:windows|apple|uefi)")


def read_source(source: Source, setup: Setup) -> bytes:
    """Return the contents of `source`. Raise `CompileError` if it cannot be compiled under `setup`."""
    is_ir = source.path.endswith(IR_SUFFIXES)
    if not os.path.isdir(source.directory):
        raise CompileError(f"the working directory {source.directory} does not exist")
    if flag := find_unsafe_flag(setup.toolchain, source.flags):
        raise CompileError(f"{flag} can load code or name a file, so a run cannot store it")
    try:
        data = read_with_size_limit(source.path, "file of IR" if is_ir else "source")
    except FileNotFoundError:
        raise CompileError(f"{source.path} does not exist (a generated source needs a build first)") from None
    except OSError as error:
        raise CompileError(error.strerror) from None
    if is_ir:
        _check_ir(data, setup)
    return data


def _check_ir(data: bytes, setup: Setup) -> None:
    if not data:
        raise CompileError("the file is empty")
    header = read_bitcode_header(data)
    if header.llvm_version and int(header.llvm_version.split(".")[0]) > setup.toolchain.major_version:
        raise CompileError(
            f"it is bitcode of LLVM {header.llvm_version}, which LLVM {setup.toolchain.version} cannot read: "
            f"regenerate it with a compiler that is based on LLVM {setup.toolchain.major_version} or older"
        )
    if _NON_ELF_TRIPLE.search(header.triple):
        raise CompileError(f"the file is IR for {header.triple}, and only ELF targets can be measured")
    if has_different_abi(header.triple, setup):
        raise CompileError(f"it is IR for {header.triple}, not {setup.triple}: pass --target={header.triple} after --")


def has_different_abi(triple: str, setup: Setup) -> bool:
    """Compare `triple` with that of `setup`. An empty triple, or llvmlite's unknown one, matches any target."""
    return bool(triple) and not triple.startswith("unknown") and _parse_abi(triple) != _parse_abi(setup.triple)


def _parse_abi(triple: str) -> tuple[str, bool]:
    """Return the architecture of `triple`, and whether it has the hard-float calling convention."""
    architecture = triple.split("-")[0]
    canonical_names = (name for pattern, name in _ARCHITECTURE_ALIASES.items() if re.fullmatch(pattern, architecture))
    return next(canonical_names, architecture), triple.endswith("hf")
