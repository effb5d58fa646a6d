"""Machine faults are recognised by a process's status, whatever the error message says."""

import signal
from functools import partial

import pytest

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.linking.linker import run_link
from heuristics.llvm.toolchain import run_tool
from heuristics.support.faults import was_killed
from heuristics.support.isolation import run_isolated


@pytest.mark.parametrize("run_command", [run_tool, lambda args: run_link(args, [])], ids=["tool", "linker"])
@pytest.mark.parametrize(
    ("script", "expected"),
    [("kill -KILL $$", True), ("exit 143", True), ("echo 'error: it ended with status -9' >&2; exit 1", False)],
)
def test_exit_status_survives_a_new_message_and_pickling(run_command, script, expected):
    def run_script():
        try:
            run_command(["sh", "-c", script])
        except CompileError as error:
            raise HeuristicsError(f"the script failed: {error}") from None

    assert was_killed(run_isolated(run_script, 5).error) == expected


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (partial(signal.raise_signal, signal.SIGTERM), True),
        (partial(signal.raise_signal, signal.SIGALRM), True),
        (partial(bytearray, 1 << 60), True),
        (partial(signal.raise_signal, signal.SIGXCPU), False),
    ],
    ids=["terminated", "stalled", "out of memory", "CPU timeout"],
)
def test_isolated_job_is_killed_only_by_external_causes(work, expected):
    error = run_isolated(work, 5).error
    assert error and was_killed(error) == expected
