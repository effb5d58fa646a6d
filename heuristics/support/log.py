"""Warnings for the user, through the logger `heuristics`."""

import sys
from functools import cache
lazy import logging


def warn(message: str) -> None:
    """Log `message` as a warning. By default it appears on standard error, after `heuristics: `."""
    _get_logger().warning(message)


@cache
def _get_logger() -> logging.Logger:
    """Configure the logger on first use, since importing `logging` would slow every compile."""

    class StandardErrorHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # A single write, so that the lines of parallel compiles do not interleave.
            sys.stderr.write(f"heuristics: {record.getMessage()}\n")

    logger = logging.getLogger("heuristics")
    if not logger.handlers:
        logger.addHandler(StandardErrorHandler())
        logger.propagate = False
    return logger
