"""The public names with which a notebook runs its own jobs in worker processes."""

from heuristics.execution.scheduler import Job, open_jobs

__all__ = ["Job", "open_jobs"]
