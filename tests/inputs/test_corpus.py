import base64
import gzip
import io
import os
import subprocess
import sys
import tarfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from heuristics.errors import HeuristicsError
from heuristics.inputs import corpus as corpus_module
from heuristics.inputs.corpus import corpus, list_corpus_names
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.support.cache import compute_sha256, get_cache_directory

FILES = ("tiny-1.0/c/enc/a.c", "tiny-1.0/c/dec/a.c", "tiny-1.0/c/dec/test_a.c", "tiny-1.0/setup.py")
PAGE, ARCHIVE = "/simple/tiny/", "/tiny-1.0.tar.gz"
MANIFEST = """
[tiny]
split = "train"
package = "tiny"
version = "1.0"
sha256 = "{}"
sources = ["c/**/*.c"]
exclude = ["test_*.c"]
flags = ["-Ic/include"]
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.authorizations.append(authorization := self.headers["Authorization"])
        body = self.server.pages.get(self.path)
        status = 401 if authorization != self.server.authorization else 404 if body is None else 200
        statuses = self.server.statuses.get(self.path)
        self.send_response(statuses.pop() if statuses else status)
        for header in ({"Content-Type": "text/html"} | self.server.headers.get(self.path, {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


def publish_archive(index, names=FILES):
    """Serve an archive of empty files, and pin it in the manifest."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in names:
            tar.addfile(tarfile.TarInfo(name))
    sha256 = compute_sha256(buffer.getvalue())
    link = f'<a href="/tiny-2.0.tar.gz">tiny-2.0.tar.gz</a><a href="{ARCHIVE}#sha256={sha256}">tiny-1.0.tar.gz</a>'
    index.pages = {PAGE: link.encode(), ARCHIVE: buffer.getvalue()}
    corpus_module.MANIFEST_PATH.write_text(MANIFEST.format(sha256))


def encode_authorization(credentials):
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


@contextmanager
def start_server(authorization=None):
    """Respond 401 unless the Authorization header is `authorization`. Send a path's `statuses` first."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.authorizations, server.statuses, server.headers = [], [], {}, {}
        server.authorization, server.host = authorization, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def index(tmp_path, monkeypatch):
    with start_server(encode_authorization("user:secret")) as server:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://user:secret@{server.host}/simple")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(corpus_module, "MANIFEST_PATH", tmp_path / "corpus.toml")
        publish_archive(server)
        yield server


def assert_refused(message):
    with pytest.raises(HeuristicsError, match=message) as exception_info:
        corpus("tiny")
    assert "\n" not in str(exception_info.value)
    assert "secret" not in "".join(traceback.format_exception(exception_info.value))
    assert [path for path in get_cache_directory("corpora").iterdir() if path.suffix != ".lock"] == []


def test_project_has_sources_and_flags_of_manifest(index, create_files, tmp_path):
    create_files("train/notes.txt")
    (project,) = read_inputs(["train", "tiny"], ["-Imine"])
    assert (project.name, [source.name for source in project.sources]) == ("tiny", ["dec/a.c", "enc/a.c"])
    source = project.sources[0]
    assert source.flags == (*DEFAULT_FLAGS, "-Ic/include", f"-I{tmp_path}/mine")
    assert Path(source.directory, "c/dec/a.c").samefile(source.path)


def test_parallel_and_later_readers_share_one_download(index):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(corpus, ["tiny"] * 3))
    assert results == [corpus("tiny")] * 3
    assert index.requests == [PAGE, ARCHIVE]


def test_pip_configuration_file_selects_the_index(index, create_files, monkeypatch):
    pytest.importorskip("pip")
    create_files("pip.conf", text=f"[download]\nindex-url = {os.environ['PIP_INDEX_URL']}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.delenv("PIP_INDEX_URL")
    # Even if the file were ignored, this test must stay off the network.
    monkeypatch.setattr("pypi_simple.PYPI_SIMPLE_ENDPOINT", f"http://127.0.0.1:{index.server_port}/default")
    corpus("tiny")
    assert index.requests == [PAGE, ARCHIVE]


def test_an_index_need_not_publish_hashes(index):
    index.pages[PAGE] = f'<a href="{ARCHIVE}">tiny-1.0.tar.gz</a>'.encode()
    assert len(corpus("tiny")[0].sources) == 2


@pytest.mark.parametrize(
    ("userinfo", "credentials"),
    [("user:secret", "user:secret"), ("me%40work:secret%2F%C3%A9", "me@work:secret/\u00e9"), ("secret", "secret:")],
)
def test_credentials_apply_to_absolute_links_and_are_not_stored(index, monkeypatch, userinfo, credentials):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{userinfo}@{index.host}/simple")
    index.authorization = encode_authorization(credentials)
    index.pages[PAGE] = index.pages[PAGE].replace(b'href="', f'href="http://{index.host}'.encode())
    (project,) = corpus("tiny")
    assert len(project.sources) == 2
    stored = [path.read_bytes() for path in get_cache_directory("corpora").parent.rglob("*") if path.is_file()]
    assert b"secret" not in b"".join([repr(project).encode(), *stored])


@pytest.mark.parametrize("route", ["link", "redirect"])
def test_credentials_are_not_sent_to_another_server(index, route):
    with start_server() as other_server:
        other_server.pages = dict(index.pages)
        if route == "link":
            index.pages[PAGE] = index.pages[PAGE].replace(b'href="', f'href="http://{other_server.host}'.encode())
        else:
            index.statuses[ARCHIVE], index.headers[ARCHIVE] = (
                [302],
                {"Location": f"http://{other_server.host}{ARCHIVE}"},
            )
        assert len(corpus("tiny")[0].sources) == 2
    assert (other_server.requests, other_server.authorizations) == ([ARCHIVE], [None])


@pytest.mark.parametrize(
    "url", ["http://user:wrong-secret@{}/", "http://{}/secret/", "http://127.0.0.1:secret/x@{}/", "user:secret@{}/"]
)
def test_errors_quote_no_part_of_the_url(index, monkeypatch, url):
    monkeypatch.setenv("PIP_INDEX_URL", url.format(index.host))
    assert_refused("cannot download tiny 1.0")


@pytest.mark.parametrize("is_compressed_twice", [False, True])
def test_content_encoding_gzip_is_accepted(index, is_compressed_twice):
    for path in (PAGE, ARCHIVE):
        index.headers[path] = {"Content-Encoding": "gzip"}
        if path == PAGE or is_compressed_twice:
            index.pages[path] = gzip.compress(index.pages[path])
    assert len(corpus("tiny")[0].sources) == 2


def test_transient_server_errors_are_retried(index):
    index.statuses = {PAGE: [503], ARCHIVE: [502]}
    assert len(corpus("tiny")[0].sources) == 2
    assert index.requests == [PAGE, PAGE, ARCHIVE, ARCHIVE]


def test_persistent_server_error_is_reported(index):
    index.statuses[PAGE] = [503] * 100
    assert_refused("HTTP status 503")


@pytest.mark.parametrize("format_location", [Path.as_uri, str])
def test_index_may_be_a_local_directory(index, tmp_path, monkeypatch, format_location):
    (directory := tmp_path / "local index" / "tiny").mkdir(parents=True)
    (directory / "index.html").write_bytes(index.pages[PAGE].replace(b'href="', b'href="..'))
    (directory.parent / ARCHIVE[1:]).write_bytes(index.pages[ARCHIVE])
    monkeypatch.setenv("PIP_INDEX_URL", format_location(directory.parent))
    assert len(corpus("tiny")[0].sources) == 2
    assert index.requests == []


def test_a_wrong_hash_is_refused_and_a_retry_works(index):
    index.pages[ARCHIVE] += b"changed"
    assert_refused("tiny 1.0 has SHA-256")
    publish_archive(index)
    assert len(corpus("tiny")[0].sources) == 2


def test_archive_cannot_write_outside_its_directory(index):
    publish_archive(index, [*FILES, "../../escaped.c"])
    assert_refused("refusing to unpack tiny 1.0")


@pytest.mark.parametrize("missing", [PAGE, ARCHIVE])
def test_a_failed_download_names_the_setting_to_check(index, missing):
    del index.pages[missing]
    assert_refused("cannot download tiny 1.0.*PIP_INDEX_URL")


def test_missing_version_is_reported(index):
    index.pages[PAGE] = b"<html></html>"
    assert_refused("no source archive of tiny 1.0")


def test_unknown_name_error_lists_valid_names():
    with pytest.raises(HeuristicsError, match=r"'lau'.*train, validation, test, scale, lua"):
        corpus("lau")


def test_corpus_names_are_unique():
    assert len(set(list_corpus_names())) == len(list_corpus_names())


def test_importing_loads_no_download_library():
    code = "import sys, heuristics.inputs.loader; assert not {'pypi_simple', 'filelock'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
