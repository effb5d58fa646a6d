import faulthandler
import itertools
import os

import pytest

from heuristics.errors import CompileError
from heuristics.support.isolation import run_isolated


def test_child_does_not_modify_parent_state():
    values = [1]
    assert run_isolated(lambda: values.pop(), 5).unwrap() == 1
    assert values == [1]


@pytest.mark.parametrize(
    ("work", "cause"),
    [(os.abort, "crashed"), (lambda: sum(itertools.repeat(0)), "did not finish")],
    ids=["abort", "hang"],
)
def test_crash_or_hang_is_a_compile_error(work, cause):
    with pytest.raises(CompileError, match=cause):
        run_isolated(lambda: (faulthandler.disable(), work()), 1).unwrap()  # pytest's handler would print the crash.


def test_python_exception_has_a_location_and_is_not_a_compile_error():
    error = run_isolated(lambda: 1 / 0, 5).error
    assert not isinstance(error, CompileError)
    assert "ZeroDivisionError" in str(error) and "test_isolation.py" in str(error)
