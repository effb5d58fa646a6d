"""The origin from which a search counts this process's CPU time against its budget."""

import time

_SHUTDOWN_SECONDS = 0.6  # To write a small run's tables, print its summary and exit.
_counts_start_up = False


def count_start_up() -> None:
    """Declare that this process runs one command, so that its imports and exit count against that command's budget."""
    global _counts_start_up
    _counts_start_up = True


def get_start_seconds() -> float:
    """Return the `time.process_time` at which a search that starts now counts as having started."""
    return -_SHUTDOWN_SECONDS if _counts_start_up else time.process_time()
