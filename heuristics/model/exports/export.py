"""Choosing a format, and writing its files without harm to others."""

import os
from pathlib import Path

from heuristics.errors import HeuristicsError
from heuristics.model.exports.common import BANNER
from heuristics.model.exports.identifiers import get_symbol_prefix
from heuristics.model.model import Model
from heuristics.support.cache import write_atomically
from heuristics.support.json_fields import require
lazy from heuristics.model.exports.c_source import to_c
lazy from heuristics.model.exports.llvm_ir import to_llvm
lazy from heuristics.model.exports.onnx_graph import to_onnx
lazy from heuristics.model.exports.text_rules import to_rules

FORMATS = ("onnx", "llvm", "c", "rules")


def export(model: Model | str | os.PathLike[str], format: str, out: str | os.PathLike[str]) -> list[Path]:
    """Write a model, or a model file, as `onnx`, `llvm`, `c` or `rules`. Gives `out`, and for `c` the header too."""
    require(format in FORMATS, f"the format {format!r} is unknown: choose from {', '.join(FORMATS)}")
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    require(isinstance(model, Model), f"model must be a Model or its file, not a {type(model).__name__}: use hx.train")
    out = Path(out)
    try:
        _check_replaceable(out)
        files = _render(model, format, out)
        # The header goes first, so that a source never appears without it.
        for path, content in reversed(files.items()):
            write_atomically(path.resolve(), content)
    except OSError as error:
        raise HeuristicsError(f"cannot write {str(out)!r}: {error.strerror}") from None
    return list(files)


def _render(model: Model, format: str, out: Path) -> dict[Path, bytes]:
    match format:
        case "onnx":
            return {out: to_onnx(model)}
        case "llvm":
            return {out: to_llvm(model, get_symbol_prefix(out)).encode()}
        case "rules":
            return {out: to_rules(model).encode()}
    header = out.with_suffix(".h")
    require(out.suffix.lower() != ".h", f"{str(out)!r} is the header's name: name the source, which ends in .c")
    _check_replaceable(header)
    # The user did not name this file, so it is replaced only if it is ours.
    is_ours = not header.exists() or header.read_bytes().startswith(f"/* {BANNER}".encode())
    require(is_ours, f"{str(header)!r} exists, and is no exported header: choose another name")
    return {path: text.encode() for path, text in zip((out, header), to_c(model, header), strict=True)}


def _check_replaceable(path: Path) -> None:
    require("\0" not in str(path), f"{str(path)!r} is no file name")
    if not path.exists():
        return
    require(path.is_file(), f"{str(path)!r} is no regular file: name a file to write")
    try:
        Model.load(path)
    except HeuristicsError:
        return
    raise HeuristicsError(f"{str(path)!r} is a model, which the export would overwrite: choose another name")
