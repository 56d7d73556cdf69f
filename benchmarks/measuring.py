"""Timing the jobs of one scenario. They are interleaved, so system load affects them equally."""

import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from benchmarks.interfaces import FailedCall, Interface
from tests.support.pushing import Clone
from tests.support.repo import GIT_CONFIG
from tests.support.servers import Request, Server

_JOB_TIME_BUDGET = 20


@dataclass
class Job:
    name: str
    interface: Interface
    expected_output: Sequence[str] = ()
    """The job fails if its output lacks one of these strings."""
    must_send: bool = False
    times: list[float] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    failure: str = ""

    def compute_metrics(self) -> dict[str, float]:
        """The first call is a warm-up, unless it is the only one."""
        return {
            "Seconds": statistics.median(self.times[1:] or self.times),
            "First call": self.times[0],
            "Peak MiB": round(max(mib for _, mib in self.interface.read_measurements())),
            **self.counts,
        }


@dataclass
class Scenario:
    input: str
    jobs: list[Job]
    server: Server | None = None
    count: Callable[[list[Request]], dict[str, int]] = lambda requests: {"Requests": len(requests)}
    reset: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Result:
    feature: str
    size: str
    input: str
    job: str
    metrics: dict[str, float]


@contextmanager
def create_empty_repository() -> Iterator[Clone]:
    """The repository has its own HOME, and inherits only the PATH variable."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        (home / ".gitconfig").write_text(GIT_CONFIG)
        variables = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        with mock.patch.dict(os.environ, variables, clear=True):
            yield Clone(home / "repo")


def measure_scenario(scenario: Scenario, rounds: int) -> None:
    with ExitStack() as sessions:
        for job in scenario.jobs:
            sessions.enter_context(job.interface)
        for job in scenario.jobs * (1 + rounds):
            try:
                if not job.failure and sum(job.times) < _JOB_TIME_BUDGET:
                    _run_job(scenario, job)
            except FailedCall as error:
                job.failure = str(error)


def _run_job(scenario: Scenario, job: Job) -> None:
    scenario.reset()
    requests = scenario.server.requests if scenario.server else []
    requests.clear()
    seconds, output = job.interface.measure_call()
    if missed := [text for text in job.expected_output if text not in output]:
        raise FailedCall(f"The output lacks {missed}:\n{output}")
    if job.must_send and not requests:
        raise FailedCall(f"It sent no request:\n{output}")
    job.times.append(seconds)
    job.counts = scenario.count(requests) if scenario.server else {}
