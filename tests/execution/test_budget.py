"""The scheduler does not let a job overrun the budget."""

import math
from contextlib import closing
from functools import partial
from pathlib import Path

from heuristics.execution.journal import Journal
from heuristics.exploring.jobs import Job, open_jobs

ENDLESS_JOB = Job(partial(sum, range(10**15)), "endless", int, timeout=20)


def test_job_that_would_overrun_the_budget_is_stopped_and_not_journalled():
    with open_jobs(1, budget=1.9) as scheduler, closing(Journal(Path("journal"))) as scheduler.journal:
        assert scheduler.run("measuring", [ENDLESS_JOB], scheduler.budget) == [None]
        assert scheduler.limit_reached and 0.9 < scheduler.spent_seconds < ENDLESS_JOB.timeout
        (outcome,) = scheduler.run("measuring", [ENDLESS_JOB._replace(work=partial(abs, -3))], math.inf)
        assert outcome.value == 3


def test_job_that_is_expected_to_overrun_the_budget_is_not_started():
    jobs = [Job(partial(abs, -seconds), expected_seconds=seconds) for seconds in (600, 600, 1)]
    with open_jobs(2, budget=1000) as scheduler:
        assert [outcome and outcome.value for outcome in scheduler.run("measuring", jobs, 1000)] == [600, None, 1]
        assert scheduler.limit_reached and scheduler.workers.overhead_seconds > 0
        assert len(scheduler.run_all("baselines", jobs)) == len(jobs)


def test_running_jobs_count_against_a_deadline():
    jobs = [Job(partial(abs, -1), expected_seconds=100)] * 2
    with open_jobs(2, budget=1000) as scheduler:
        assert [outcome and outcome.value for outcome in scheduler.run("measuring", jobs, 50)] == [1, None]
