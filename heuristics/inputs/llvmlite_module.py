"""An llvmlite module as an input."""

from typing import Any

from heuristics.inputs.project import DEFAULT_FLAGS, Project, create_project
from heuristics.support.cache import compute_sha256, get_cache_directory, write_atomically


def is_llvmlite_module(value: object) -> bool:
    return any(cls.__module__ in ("llvmlite.ir.module", "llvmlite.binding.module") for cls in type(value).__mro__)


def read_llvmlite_module(module: Any) -> Project:
    text = str(module).encode()
    directory = get_cache_directory(f"modules/{compute_sha256(text)}")
    write_atomically(path := directory / "module.ll", text)
    return create_project("module", [path], (*DEFAULT_FLAGS, "-Wno-override-module"), directory)
