"""Four small jobs, and a way to act at any of their messages. A coordinator's own process loads this quickly."""

import asyncio
import collections
from collections.abc import Callable
from pathlib import Path

from ppsvm.event_loop import wait_for
from ppsvm_common.options import SvmOptions
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.outcome import Outcome
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch

JOBS = {
    "weights": Request(disclose="kernel", options=SvmOptions(kernel="linear")),
    "support vectors": Request(disclose="kernel", options=SvmOptions()),
    "shares": Request(disclose="exact-model", options=SvmOptions(kernel="linear", solver="surrogate", tol=1e-5)),
    # Its noise is slight, so that a few hundred rows give a model that can be checked.
    "noisy": Request(options=SvmOptions(kernel="linear", solver="surrogate"), dp_epsilon=1e4),
}
HANG_SECONDS = 30
# A step, and how many of its messages have passed. At 0 it is about to begin.
Moment = tuple[str, int]


def run_job(
    coordinator: Path, job: str, at: Callable[[Moment], object] = lambda _: None, seconds: float = HANG_SECONDS
) -> Outcome:
    """`at` is told each moment once, so a retry is not struck again where the first attempt was."""
    current, passed = Step.DESCRIBE, collections.Counter[str]()

    def tick() -> None:
        passed[current] += 1
        at((current, passed[current] - 1))

    def progress(stage: str, _fraction: float) -> None:
        nonlocal current
        if stage != current:
            current = stage
            tick()

    tick()
    training = train(Membership.load(coordinator), JOBS[job], Watch(progress, lambda *_: tick()))
    return wait_for(asyncio.wait_for(training, seconds))
