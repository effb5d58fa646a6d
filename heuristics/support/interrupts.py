"""Handling interrupts: one line in a notebook, and no files left by a terminated process."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def hide_interrupt_traceback(message: str = "stopped") -> Iterator[None]:
    """Make IPython print `message` instead of the traceback of a `KeyboardInterrupt`. This is also a decorator.

    The exception still propagates, so that later cells do not run. The outermost `message` is used.
    """
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {message}"]
        raise


def delete_on_termination(directory: str) -> None:
    """Delete `directory` if SIGTERM or SIGHUP ends this process. Unlike SIGINT, they raise no exception."""

    def handle_signal(signal_number: int, _: object) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # Under `nohup`, SIGHUP must stay ignored.
            signal.signal(signal_number, handle_signal)
            os.register_at_fork(after_in_child=partial(signal.signal, signal_number, signal.SIG_DFL))
