"""The notebooks use only public names, and their stored outputs are those of a complete, portable run."""

import ast
import re
from pathlib import Path

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

ROOT = Path(__file__).parents[1]
PUBLIC_NAMES = {
    re.sub(r"^hx\.", "heuristics.", name)
    for name in re.findall(r"^### `(.*)`$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
}
for_each_notebook = pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)


def read_code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def find_private_names(source):
    """Return the package's names in `source` that docs/api.md does not list, and all attributes with a leading `_`."""
    nodes = list(ast.walk(ast.parse(TransformerManager().transform_cell(source))))
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    package_aliases = {alias.asname or alias.name for alias in imports if alias.name == "heuristics"}
    used_names, private_attributes = {alias.name for alias in imports}, set()
    for node in nodes:
        match node:
            case ast.ImportFrom(module, aliases):
                used_names |= {f"{module}.{alias.name}" for alias in aliases}
            case ast.Attribute(ast.Name(name), attribute) if name in package_aliases:
                used_names.add(f"heuristics.{attribute}")
            case ast.Attribute(ast.Call(ast.Name("super")), "__init__"):
                pass
            case ast.Attribute(_, attribute) if attribute.startswith("_"):
                private_attributes.add(attribute)
    return {name for name in used_names if name.startswith("heuristics.")} - PUBLIC_NAMES | private_attributes


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import heuristics as hx\nhx.Model.load(hx.FIRST)\nsuper().__init__()", set()),
        ("from heuristics.llvm.elf import Elf\nfrom heuristics import search", set()),
        ("import heuristics as hx\nhx.errors.CompileError", {"heuristics.errors"}),
        ("import heuristics\n%matplotlib inline\nf'{heuristics.cli}'", {"heuristics.cli"}),
        ("import heuristics.llvm.elf as elf", {"heuristics.llvm.elf"}),
        ("from heuristics.llvm.elf import (\n    Elf,\n    Section as Part,\n)", {"heuristics.llvm.elf.Section"}),
        ("from heuristics import *", {"heuristics.*"}),
        ("run._kinds, size._asdict(), model.__dict__", {"_kinds", "_asdict", "__dict__"}),
    ],
)
def test_private_names_are_detected(source, expected):
    assert find_private_names(source) == expected


@for_each_notebook
def test_notebook_uses_only_public_names(path):
    assert find_private_names("\n".join(cell.source for cell in read_code_cells(path))) == set()


@for_each_notebook
def test_outputs_are_from_one_full_run(path):
    cells = read_code_cells(path)
    assert cells[0].source.startswith("QUICK = False")
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "error" not in {output.output_type for cell in cells for output in cell.outputs}


@for_each_notebook
def test_outputs_have_no_widget_or_local_path(path):
    text = path.read_text()
    assert "application/vnd.jupyter.widget" not in text
    assert re.findall(r"(?<![\w/+])/(?:home|root|tmp|Users|work)/\S*", text) == []
