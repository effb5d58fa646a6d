"""Absolute paths of source files, and the names of sources and projects that derive from them."""

import os
from collections.abc import Iterable
from pathlib import Path


def get_absolute_path(file: Path) -> Path:
    """Resolve only the directory of `file`. A symbolic link stays, since clang searches for headers beside it."""
    return file.parent.resolve() / file.name


def find_common_directory(files: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([file.parent for file in files]))


def get_relative_name(root: Path, file: Path) -> str:
    return _escape_non_utf8(file.relative_to(root).as_posix())


def get_directory_name(directory: Path) -> str:
    return _escape_non_utf8(directory.name) or "root"


def _escape_non_utf8(name: str) -> str:
    """Escape the bytes of the file name `name` that are not UTF-8, since result tables hold only Unicode."""
    return os.fsencode(name).decode(errors="backslashreplace")
