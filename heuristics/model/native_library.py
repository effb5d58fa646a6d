"""Compiles predictors to a shared library, caches it, and calls it through ctypes.

Run as a program, this module reads a JSON object of predictors by symbol name, and writes an object file for the host.
"""

import ctypes
import json
import os
import struct
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from heuristics.errors import CompileError
from heuristics.llvm.toolchain import find_clang, run_tool
from heuristics.model.predictor import Predictor
from heuristics.support.cache import compute_sha256, get_cache_directory, store_entry
lazy from heuristics.model.lowering import emit_object

ScoreFunction = Callable[[Sequence[float]], float]

_CHECKSUM_BYTES = 64
_CHILD_SCRIPT = f"import runpy, sys; sys.path[:] = sys.argv[1:]; runpy.run_module({__name__!r}, run_name='__main__')"


def load_native_functions(predictors: Sequence[Predictor]) -> list[ScoreFunction]:
    """Return the native equivalent of `predict_row` for each of `predictors`."""
    if not predictors:
        return []
    by_symbol = {f"score{index}": predictor for index, predictor in enumerate(predictors)}
    path = get_cache_directory("models") / f"{_compute_cache_key(predictors)}-{sys.platform}-{os.uname().machine}.so"
    if not _has_valid_checksum(path):
        # In a child process, where llvmlite's LLVM cannot conflict with a libLLVM that this process has loaded.
        request = json.dumps({name: predictor.to_json() for name, predictor in by_symbol.items()}).encode()
        data = _link_library(run_tool([sys.executable, "-P", "-c", _CHILD_SCRIPT, *sys.path], stdin=request).stdout)
        store_entry(path, data + _compute_checksum(path, data))
    library = ctypes.CDLL(str(path))
    return [_bind_function(library, name, predictor.width) for name, predictor in by_symbol.items()]


def _has_valid_checksum(path: Path) -> bool:
    """Verify the checksum that ends the library. The dynamic loader would crash on a corrupt one, or execute it."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return data[-_CHECKSUM_BYTES:] == _compute_checksum(path, data[:-_CHECKSUM_BYTES])


def _compute_checksum(path: Path, data: bytes) -> bytes:
    return compute_sha256(path.name.encode() + data).encode()


def _compute_cache_key(predictors: Sequence[Predictor]) -> str:
    """Hash `predictors` and the sources of this subpackage, which include the code generator.

    Hashing the raw bytes of the trees is several times faster than hashing their JSON.
    """
    records = [
        predictor._asdict()
        | {"trees": [compute_sha256(array.tobytes()) for array in predictor.trees.columns.values()]}
        | {"layers": [layer.to_json() for layer in predictor.layers]}
        for predictor in predictors
    ]
    sources = sorted(Path(__file__).parent.glob("[!.]*.py"))
    return compute_sha256(b"".join([repr(records).encode(), *map(Path.read_bytes, sources)]))


def _link_library(object_code: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "model.o").write_bytes(object_code)
        # The only undefined symbol is exp, which Python has loaded.
        command = [find_clang(), "-shared", "-nostdlib", "model.o", "-o", "model.so"]
        try:
            run_tool([*command, "-fuse-ld=lld"], cwd=directory)
        except CompileError:
            run_tool(command, cwd=directory)
        return Path(directory, "model.so").read_bytes()


def _bind_function(library: ctypes.CDLL, name: str, width: int) -> ScoreFunction:
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p)((name, library))
    pack = struct.Struct(f"{width}d").pack  # Rejects a row of another length, which would be read out of bounds.
    return lambda row: function(pack(*row))


if __name__ == "__main__":
    predictors = {name: Predictor.from_json(record, record["width"]) for name, record in json.load(sys.stdin).items()}
    sys.stdout.buffer.write(emit_object(predictors))
