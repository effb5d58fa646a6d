"""The manual's Python samples run, its links lead somewhere, and its API reference is current."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

from harness import get_output, write_file

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "notebooks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "docs/generate_reference.py"))


def read_samples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", list(filter(read_samples, PAGES)), ids=lambda page: page.name)
def test_python_samples_run(page):
    """The samples of a page run in order, in one process."""
    get_output(sys.executable, write_file("samples.py", read_samples(page)))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda page: page.name)
def test_relative_links_have_targets(page):
    text = page.read_text()
    if page.suffix == ".ipynb":
        text = "".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown")
    text = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_api_reference_is_current():
    assert REFERENCE["REFERENCE_PATH"].read_text() == REFERENCE["generate_reference"](), "run `make reference`"


def test_manual_imports_only_public_names():
    reference = REFERENCE["REFERENCE_PATH"].read_text()
    sources = "".join(path.read_text() for path in PAGES)
    imports = re.findall(r"from (heuristics[\w.]*) import ([\w, ]+)", sources)
    names = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert names
    assert {name for name in names if f"### `{name}`" not in reference} == set()
