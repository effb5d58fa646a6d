"""Downloading, verifying and extracting source archives into the cache. No code in them is run."""

import io
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

lazy from filelock import FileLock

from heuristics.errors import HeuristicsError
from heuristics.support.cache import compute_sha256, get_cache_directory
lazy from heuristics.inputs.package_index import DOWNLOAD_REMEDY, download_sdist


class Archive(NamedTuple):
    """A source distribution, pinned by its hash."""

    package: str
    version: str
    sha256: str

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


def unpack_archive(archive: Archive) -> Path:
    """Return the root directory of `archive`. On first use, download it and create the directory atomically."""
    root = get_cache_directory("corpora").resolve() / f"{archive.package}-{archive.version}-{archive.sha256[:12]}"
    if root.is_dir():
        return root
    with FileLock(f"{root}.lock"):
        if not root.is_dir():  # The previous holder of the lock may have created it.
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=root.parent) as staging_directory:
                _download_and_extract(archive, Path(staging_directory, "contents")).rename(root)
    return root


def _download_and_extract(archive: Archive, destination: Path) -> Path:
    data = download_sdist(archive.package, archive.version, archive.sha256)
    if (sha256 := compute_sha256(data)) != archive.sha256:
        raise HeuristicsError(
            f"downloaded {archive} has SHA-256 {sha256}, not {archive.sha256}; retry, or {DOWNLOAD_REMEDY}"
        )
    destination.mkdir()
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            tar.extractall(destination, filter="data")
    except (tarfile.TarError, EOFError) as error:
        cause = " ".join(str(error).split())
        raise HeuristicsError(f"refusing to unpack {archive} ({cause}); pin another archive in corpus.toml") from error
    except OSError as error:
        raise HeuristicsError(f"cannot unpack {archive} ({error}); check the free space in the cache") from error
    entries = list(destination.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else destination
