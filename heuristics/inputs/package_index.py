"""Reading source distributions from the package index that pip is configured with."""

import ast
import gzip
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import pypi_simple
import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from heuristics.errors import HeuristicsError
from heuristics.support.cache import compute_sha256

DOWNLOAD_REMEDY = "check the network and pip's index setting (PIP_INDEX_URL)"
_TIMEOUT_SECONDS = 120
_RETRY = urllib3.Retry(total=5, backoff_factor=0.1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
_IO_ERRORS = (OSError, EOFError, ValueError, urllib3.exceptions.HTTPError, pypi_simple.UnsupportedRepoVersionError)


def download_sdist(package: str, version: str, sha256: str) -> bytes:
    """Download the sdist of `package` with that `sha256`, or else `version`. The caller must verify the hash."""
    try:
        with requests.Session() as session:
            index = _PackageIndex(session, _read_pip_settings())
            files = index.list_files(package)
            matches = [file for file in files if file.digests.get("sha256") == sha256]
            # Some mirrors publish no hashes.
            matches += [file for file in files if (file.package_type, file.version) == ("sdist", version)]
            if not matches:
                raise HeuristicsError(
                    f"the package index has no source archive of {package} {version}; {DOWNLOAD_REMEDY}"
                )
            return index.read_file(matches[0].url, sha256)
    except _IO_ERRORS as error:
        raise HeuristicsError(
            f"cannot download {package} {version} ({_describe_error(error)}); {DOWNLOAD_REMEDY}"
        ) from None


class _PackageIndex:
    def __init__(self, session: requests.Session, settings: dict[str, str]) -> None:
        location = settings.get("index-url") or pypi_simple.PYPI_SIMPLE_ENDPOINT
        url = urlsplit(Path(location).absolute().as_uri() if os.path.isdir(location) else location)
        self.url = url._replace(netloc=url.netloc.rpartition("@")[2])
        self.credentials = None
        if url.username is not None:
            self.credentials = HTTPBasicAuth(unquote_to_bytes(url.username), unquote_to_bytes(url.password or ""))
        self.session = session
        session.verify = settings.get("cert") or True
        for prefix in ("http://", "https://"):
            session.mount(prefix, HTTPAdapter(max_retries=_RETRY))

    def list_files(self, package: str) -> list[pypi_simple.DistributionPackage]:
        url = pypi_simple.PyPISimple(self.url.geturl(), session=self.session).get_project_url(package)
        if self.url.scheme == "file":
            return pypi_simple.ProjectPage.from_html(package, _read_local_file(f"{url}index.html"), url).packages
        with self._request(url, {"Accept": pypi_simple.ACCEPT_ANY}) as response:
            return pypi_simple.ProjectPage.from_response(response, package).packages

    def read_file(self, url: str, sha256: str) -> bytes:
        if self.url.scheme == urlsplit(url).scheme == "file":  # A remote index may not link to local files.
            return _read_local_file(url)
        with self._request(url, {"Accept-Encoding": "identity"}) as response:
            data = response.raw.read(decode_content=False)
            # Some servers send this header with every .tar.gz, and others when they compress it a second time.
            is_encoded = response.headers.get("Content-Encoding") == "gzip" and compute_sha256(data) != sha256
        return gzip.decompress(data) if is_encoded else data

    def _request(self, url: str, headers: dict[str, str]) -> requests.Response:
        """Request `url`. Send credentials only to the index's origin; requests drops them on a redirect elsewhere."""
        credentials = self.credentials if _get_origin(urlsplit(url)) == _get_origin(self.url) else None
        response = self.session.get(url, headers=headers, auth=credentials, stream=True, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return response


def _get_origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or {"http": 80, "https": 443}.get(url.scheme)


def _read_local_file(url: str) -> bytes:
    return Path.from_uri(url).read_bytes()


def _describe_error(error: BaseException) -> str:
    """Describe the root cause of `error`. Omit libraries' messages: they quote URLs, which may hold secrets."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code}"
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__


def _read_pip_settings() -> dict[str, str]:
    """Return the index settings of `pip download`. Run pip, since only it can locate its configuration files."""
    listing = subprocess.run([sys.executable, "-P", "-m", "pip", "config", "list"], capture_output=True, text=True)
    settings = {
        name: ast.literal_eval(value)
        for section in ("global", "download")
        for name, value in re.findall(rf"^{section}\.(index-url|cert)=(.*)$", listing.stdout, re.MULTILINE)
    }
    # Read here, so that these work in an environment without pip too.
    variables = {"index-url": "PIP_INDEX_URL", "cert": "PIP_CERT"}
    return settings | {name: value for name, variable in variables.items() if (value := os.environ.get(variable))}
