"""Four small jobs, and a way to act at any of their messages. A coordinator's own process loads this quickly."""

import asyncio
import collections
import json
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
HANG_SECONDS = 60
ANSWERS = "answers.txt"
# A step, and how many of its messages have passed. At 0 it is about to begin.
Moment = tuple[str, int]


def _note_answers(path: Path) -> Callable[..., None]:
    """Write down the rho of each noisy answer as it arrives, where it outlasts a coordinator that is killed."""
    sent = {}

    def note(party, way, tag, array):
        if way == "sent" and tag in ("job", "sums/query"):
            sent[party, tag] = json.loads(array.tobytes())
        elif way == "received" and tag.startswith("noisy/"):
            with path.open("a") as file:
                print(party, sent[party, "job"]["id"], sent[party, "sums/query"]["query"].get("rho", 0), file=file)

    return note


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

    note = _note_answers(coordinator.parent / ANSWERS)
    tick()
    training = train(
        Membership.load(coordinator), JOBS[job], Watch(progress, observer=lambda *seen: (note(*seen), tick()))
    )
    return wait_for(asyncio.wait_for(training, seconds))
