"""The exceptions whose messages are shown to users."""

import sys


class HeuristicsError(Exception):
    """An error that the user can correct. The message is one line, and names the cause.

    Parameters
    ----------
    *args
        The message.
    exit_status
        The status of the process whose failure this reports, negative for a signal. It defaults to that of the
        exception being handled, so that it survives when an error is raised again with another message.
    """

    def __init__(self, *args: object, exit_status: int | None = None) -> None:
        super().__init__(*args)
        self.exit_status: int | None = exit_status or getattr(sys.exception(), "exit_status", None)


class CompileError(HeuristicsError):
    """clang, libLLVM or the linker rejected its input, crashed or timed out."""


class SetupError(CompileError):
    """The flags, the target or the level rule out every file that is compiled with them."""


class ResourceError(HeuristicsError):
    """A job was denied memory or CPU time, so another attempt may succeed."""


class WallClockTimeoutError(ResourceError, CompileError):
    """A compile reached its wall-clock timeout before its CPU timeout."""


class ClangFailedError(Exception):
    """A step failed that the original command also runs, so clang itself should report the error."""
