"""`make lab` serves a real JupyterLab on loopback, which headless Chromium drives."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import write_program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
TIMEOUT_SECONDS = 300
CHROMIUM_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# The strategy blocks twice, so that the test observes each state of the bar however slow the machine is.
SEARCH_CELL = """\
import pathlib, time
import heuristics as hx
from heuristics.exploring.jobs import Job

def strategy(explorer):
    for name in ("first", "second"):
        while not pathlib.Path(name).exists():
            explorer.scheduler.run_all(name, [Job(lambda: time.sleep(0.1))])

hx.search("program", decisions="inline", strategy=strategy, budget=600, jobs=1)"""


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return value


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the files that JupyterLab serves, since it writes beside them."""
    directory = tmp_path_factory.mktemp("checkout")
    for name in ("notebooks", "docs", ".jupyter"):
        shutil.copytree(ROOT / name, directory / name)
    for name in ("Makefile", "README.md"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="module")
def server(checkout, tmp_path_factory):
    """The URL at which `make lab` listens, and its token."""
    state_directory, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(names, str(state_directory)) | {"JUPYTER_TOKEN": token, "TQDM_DISABLE": ""}
    flags = [
        "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser",
        # These features would contact other hosts.
        "--LabApp.news_url=None --LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = ["make", "--old-file=env", "lab", f"BIN={Path(sys.executable).parent}", f"LAB_FLAGS={' '.join(flags)}"]
    process = psutil.Popen(command, cwd=checkout, env=environment, stdin=subprocess.DEVNULL)

    def read_url():
        assert process.poll() is None, "make lab exited"
        # The server writes the redirect page after its JSON file is complete.
        if any(state_directory.glob("jpserver-*-open.html")):
            return json.loads(next(state_directory.glob("jpserver-*.json")).read_text())["url"]
        return None

    try:
        yield wait_until(read_url), token
    finally:
        if process.poll() is None:
            for child in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.wait()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable,
            args=CHROMIUM_FLAGS,
            chromium_sandbox=os.geteuid() != 0,
            timeout=1000 * TIMEOUT_SECONDS,
        )


@pytest.fixture
def open_page(browser, server):
    """A function that opens a path of the server in a new page, and closes the previous page."""
    url, token = server
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with browser.new_context(viewport={"width": 1280, "height": 1000}) as context:
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)

        def open_path(path):
            for page in context.pages:
                page.close()
            page = context.new_page()
            page.goto(f"{url}{path}?token={token}")
            page.wait_for_function("window.jupyterapp")
            page.evaluate("jupyterapp.restored.then(() => {})")
            return page

        yield open_path


def run_command(page, name):
    """Start the JupyterLab command `name`, without waiting for its result."""
    page.evaluate("name => { jupyterapp.commands.execute(name) }", name)


def test_index_lists_every_notebook():
    rows = re.findall(r"^\| \[.+\]\((.+)\) \| .+\? \| .+ \|$", (ROOT / "notebooks/README.md").read_text(), re.MULTILINE)
    assert rows == sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))


def test_lab_opens_on_the_index_and_renders_the_manual(open_page):
    page = open_page("")
    expect(page.get_by_role("columnheader", name="Run time")).to_be_visible()
    page.get_by_role("link", name="concepts", exact=True).click()
    expect(page.locator(".jp-MarkdownViewer h1", has_text="Concepts")).to_be_visible()


def test_bar_advances_and_saved_notebook_reopens(open_page, checkout):
    write_program(checkout / "program")
    path, metadata = checkout / "search.ipynb", {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SEARCH_CELL)], metadata=metadata), path)
    page = open_page("lab/workspaces/running/tree/search.ipynb")
    page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    run_command(page, "notebook:run-all-cells")

    output, bar = page.locator(".jp-OutputArea"), page.locator(".jp-OutputArea progress")
    fractions = []
    for name in ("first", "second"):
        expect(output).to_contain_text(re.compile(rf"{name}: \d+ of 600 CPU seconds"))
        fractions.append(float(bar.get_attribute("value")))
        if name == "first":
            wait_until(lambda: float(bar.get_attribute("value")) > fractions[0])
        (checkout / name).touch()
    assert 0 < fractions[0] < fractions[1] < 0.99
    expect(output).to_contain_text("Bytes: code_before")
    expect(bar).to_have_count(0)

    run_command(page, "docmanager:save")
    wait_until(lambda: "code_before" in path.read_text())
    shutil.copy(path, checkout / "saved.ipynb")  # The copy gets a new kernel, which has no state of the first.
    page = open_page("lab/workspaces/reopened/tree/saved.ipynb")
    expect(page.locator(".jp-OutputArea table")).to_contain_text("program")
    assert not re.search("error|widget|CPU seconds", page.locator(".jp-OutputArea").inner_text(), re.IGNORECASE)
    assert not re.search("widget|<progress", path.read_text())
