"""Identifies the installed code of this package, since two checkouts can differ under one version number."""

from heuristics.support.cache import compute_sha256
from heuristics.support.package_data import DATA_DIRECTORY


def compute_code_digest() -> str:
    """Return the SHA-256 of the package's source and data files, as they are on disk now."""
    files = sorted(file for suffix in ("py", "toml", "json") for file in DATA_DIRECTORY.parent.rglob(f"[!.]*.{suffix}"))
    return compute_sha256(b"".join(file.read_bytes() for file in files if file.parent.name != ".ipynb_checkpoints"))
