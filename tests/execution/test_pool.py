"""The default number of workers."""

import os
from pathlib import Path

import pytest

from heuristics.execution.pool import count_cpus


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 8), ("150000 100000", 2), ("900 100", 8), (None, 8)])
def test_cpu_count_respects_the_cgroup_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    if quota:
        Path("cpu.max").write_text(f"{quota}\n")
    assert count_cpus(Path("cpu.max")) == expected
