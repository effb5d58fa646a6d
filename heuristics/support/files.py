"""Reading input files within a size limit."""

import os
import stat
from pathlib import Path

_MAX_MEBIBYTES = {"source": 128, "file of IR": 512, "compilation database": 1024, "response file": 16, "binary": 2048}


def read_with_size_limit(path: str | Path, kind: str) -> bytes:
    """Read `path`. Raise OSError if it is not a regular file or exceeds the size limit for its `kind`."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "it is not a regular file")
    if status.st_size > _MAX_MEBIBYTES[kind] << 20:
        raise OSError(0, f"it has {status.st_size:,} bytes, and the limit for a {kind} is {_MAX_MEBIBYTES[kind]} MiB")
    return Path(path).read_bytes()
