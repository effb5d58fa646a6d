"""`?` explains every parameter of every public name."""

import inspect
import re
import sys

import pytest

import heuristics as hx
from harness import get_output


def list_public_callables():
    """Yield each function and class in `hx.__all__`, and the public methods that this package defines for them."""
    for name in hx.__all__:
        if callable(value := getattr(hx, name)):
            yield pytest.param(value, id=name)
        if inspect.isclass(value):
            for method_name, method in inspect.getmembers(value, callable):
                is_defined_here = (getattr(method, "__module__", None) or "").startswith("heuristics.")
                if is_defined_here and not method_name.startswith("_"):
                    yield pytest.param(method, id=f"{name}.{method_name}")


def parse_described_parameters(docstring):
    """Return the names in the numpydoc section "Parameters" that are followed by a description."""
    parts = re.split(r"^([\w ]+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    section = dict(zip(parts[1::2], parts[2::2], strict=True)).get("Parameters", "")
    headers = re.findall(r"^(\S[^:\n]*).*\n +\S", section, re.MULTILINE)
    return {name.strip("* ") for header in headers for name in header.split(",")}


@pytest.mark.parametrize("value", list(list_public_callables()))
def test_docstring_describes_exactly_the_parameters(value):
    docstring = inspect.getdoc(value)
    assert docstring
    assert parse_described_parameters(docstring) == inspect.signature(value).parameters.keys() - {"self"}


@pytest.mark.slow
def test_question_mark_resolves_lazy_imports():
    """A new process is needed, in which no name has been resolved."""
    names = [name for name in hx.__all__ if callable(getattr(hx, name))]
    script = "\n".join(["import heuristics as hx", *(f"hx.{name}?" for name in names)])
    output = get_output(sys.executable, "-m", "IPython", "--ipython-dir=.", "--colors=nocolor", "-c", script)
    for name in names:
        assert inspect.getdoc(getattr(hx, name)).splitlines()[0] in output, name
    assert re.search(r"Signature:\s+hx.search\(\s+inputs", output)
