"""`export`, for models and for runs."""

import os
from pathlib import Path

from heuristics.llvm.driver.stored_flags import get_safe_flags
from heuristics.llvm.toolchain import find_toolchain
from heuristics.model.exports.export import FORMATS, write_export
from heuristics.model.model import Model
from heuristics.results.decisions_file import render_decisions
from heuristics.results.manifest import MANIFEST_NAME, read_manifest
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.json_fields import require
lazy from heuristics.results.run import Run

_DECISIONS_FORMAT = "decisions"


@hide_interrupt_traceback()
def export(model: Model | Run | str | os.PathLike[str], format: str, out: str | os.PathLike[str]) -> list[Path]:
    """Write a model in a format that runs without this package, or a run's decisions in a file for version control.

    Parameters
    ----------
    model : Model, Run, str or path-like
        A model or the path of a model file. For `"decisions"`, a run or its directory.
    format : str
        `"onnx"`, `"llvm"`, `"c"`, `"rules"` or `"decisions"`.
    out : str or path-like
        The file to write. For `"llvm"` and `"c"`, its stem is the prefix of all symbols. A model file is never
        overwritten.

    Returns
    -------
    list of Path
        The files written: `out` and, for `"c"`, the header next to it.
    """
    names = (*FORMATS, _DECISIONS_FORMAT)
    require(format in names, f"the format {format!r} is unknown: choose from {', '.join(names)}")
    if format == _DECISIONS_FORMAT:
        return _export_decisions(model, Path(out))
    loaded = Model.load(model) if isinstance(model, str | os.PathLike) else model
    require(isinstance(loaded, Model), f"model must be a Model or its file, not a {type(model).__name__}: use hx.train")
    assert isinstance(loaded, Model)
    return write_export(Path(out), lambda path: FORMATS[format](loaded, path))


def _export_decisions(run: object, out: Path) -> list[Path]:
    directory = run if isinstance(run, str | os.PathLike) else getattr(run, "directory", "")
    require(bool(directory), f"the format {_DECISIONS_FORMAT!r} needs a run or its directory, not {run!r}")
    manifest = read_manifest(directory)
    has_result = manifest["state"] != "started" or any(entry["kept"] for entry in manifest["inputs"])
    require(has_result, f"the search in {directory} has no result yet: repeat its command to resume it")
    require(out.name != MANIFEST_NAME, f"{MANIFEST_NAME} is the name of a run's manifest: choose another name")
    toolchain = find_toolchain()
    for entry in manifest["inputs"]:
        get_safe_flags(toolchain, entry["flags"])
    return write_export(out, lambda path: {path: render_decisions(manifest)})
