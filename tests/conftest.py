import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests' tables are tiny, and idle OpenMP threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_and_path(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        if clang := os.environ.get("HEURISTICS_CLANG"):  # `clang` in a test's command must be the same program.
            patch.setenv("PATH", str(Path(clang).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def completed_run(tmp_path_factory):
    """A finished greedy search of a small program. Copy it before changing it."""
    import heuristics as hx
    from harness import write_program

    directory = tmp_path_factory.mktemp("searched")
    return hx.search(write_program(directory / "program"), directory / "run", decisions="inline,licm,unroll", jobs=1)
