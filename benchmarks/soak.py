"""Real daemons under wear: many jobs in a row, injected faults, many parties, and ten times the rows. Linux only.

usage: python -m benchmarks.soak [jobs | faults | times | silence | parties | rows] [--count N] [--seed N] [--step S]
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from ppsvm.event_loop import wait_for
from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import silence_seconds
from ppsvm_common.options import SvmOptions
from ppsvm_common.steps import Step
from ppsvm_common.study.config import Membership
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.outcome import Outcome
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support import daemons

JOBS = {
    "weights": Request(disclose="kernel", options=SvmOptions(kernel="linear")),
    "support vectors": Request(disclose="kernel", options=SvmOptions()),
    "shares": Request(options=SvmOptions(kernel="linear", solver="surrogate", tol=1e-5)),
}
FAULTS = ["kill party", "freeze party", "pause party", "kill coordinator", "freeze coordinator"]
STEPS = [
    *[Step.DESCRIBE, Step.OPEN_JOB, Step.ALIGN, Step.SUMMARIZE, Step.LOCAL_GRAM, Step.MASKED_PRODUCT],
    *[Step.DISCLOSE_LABELS, Step.OPEN_WEIGHTS, Step.TRAIN_ON_SHARES, Step.PUBLISH],
]
# Short, so that a hundred faults take minutes.
TIME_OUTS = {"PPSVM_SILENCE_SECONDS": "1.5", "PPSVM_RETRY_SECONDS": "1"}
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


class Rig:
    """A study of real daemons, whose every model is compared with scikit-learn's."""

    def __init__(self, folder: Path, parties: int, rows: int) -> None:
        from tests.support.studies import (
            LocalStudy,  # Here, so that a coordinator's own process starts quickly.
            patients,  # Here, so that a coordinator's own process starts quickly.
        )

        self.folder, self.frame = folder, patients(rows)
        self.study = LocalStudy(folder, self.frame, "arbitrary", parties)
        self.frame[:50].to_csv(folder / "test.csv", index=False)
        self.daemons: list[subprocess.Popen[bytes]] = []
        self.moments: dict[str, list[Moment]] = {}
        self.seconds = 0.0  # From the last strike until its job had ended at the members that were spared.

    def check(self, job: str, model: str) -> None:
        import pandas as pd
        from sklearn.svm import SVC, LinearSVC

        from tests.support.studies import assert_scores_agree, encode_with_pandas, run

        peer = {"weights": SVC(kernel="linear"), "support vectors": SVC(), "shares": LinearSVC(tol=1e-8)}[job]
        rows, scores = encode_with_pandas(self.frame), self.folder / "scores.csv"
        expected = peer.fit(rows, self.frame.label).decision_function(rows[:50])
        path = self.study.parties[-1] / "models" / f"{model}.ppsvm"
        result = run("predict", path, self.folder / "test.csv", "--scores", scores)
        assert result.code == 0, result.err
        assert_scores_agree(pd.read_csv(scores).score, expected)

    def clean_job(self, job: str) -> Outcome:
        self.moments[job] = []
        return run_job(self.study.coordinator, job, self.moments[job].append)

    def inject(self, fault: str, job: str, moment: Moment, party: int) -> str:
        """Strike at that moment. Check how it ends, that the next job works, and that nothing is left."""
        before = self._models(self.study.coordinator)
        strike = self._strike_coordinator if "coordinator" in fault else self._strike_party
        ending = strike(fault, job, moment, party)
        published = self._models(self.study.coordinator) - before
        assert len(published) == (ending != "ended") or "coordinator" in fault
        self._wait_until_no_job_is_open()
        for model in [self.clean_job(job).model.header.id, *published]:
            self.check(job, model)
        for folder in self.study.parties:
            assert self._models(folder) == self._models(self.study.coordinator) and not any(folder.glob("staged/*"))
        return ending

    def _strike_party(self, fault: str, job: str, moment: Moment, party: int) -> str:
        daemon, folder = self.daemons[party], self.study.parties[party]
        # Long enough to be taken for lost, and short enough for the retry.
        thaw = threading.Timer(1.2 * silence_seconds() + 0.4, daemon.send_signal, [signal.SIGCONT])
        struck: list[float] = []

        def strike(now: Moment) -> None:
            if now == moment:
                struck.append(time.monotonic())
                daemon.send_signal(signal.SIGKILL if fault == "kill party" else signal.SIGSTOP)
                if fault == "pause party":
                    thaw.start()

        try:
            notices = " ".join(run_job(self.study.coordinator, job, strike).run.notices)
            ending = "retried" if "started again" in notices else "finished"
        except Unreachable as error:
            assert folder.name in str(error)
            ending = "ended"
        self.seconds = time.monotonic() - struck[0]
        thaw.cancel()
        daemon.send_signal(signal.SIGCONT)
        if fault == "kill party":
            with daemon:
                daemon.kill()
            self.daemons[party] = daemons.start(folder, len(self.daemons))
            daemons.wait_until_ready(folder, self.daemons[party])
        return ending

    def _strike_coordinator(self, fault: str, job: str, moment: Moment, _party: int) -> str:
        number = signal.SIGKILL if fault == "kill coordinator" else signal.SIGSTOP
        strike = f"lambda now: now == {str(moment[0]), moment[1]} and signal.raise_signal({number.value})"
        code = f"from benchmarks.soak import *; run_job(Path({str(self.study.coordinator)!r}), {job!r}, {strike})"
        with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1]) as coordinator:
            try:
                state = os.waitid(os.P_PID, coordinator.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
                assert state is not None and state.si_status == number
                struck = time.monotonic()
                self._wait_until_no_job_is_open()
                self.seconds = time.monotonic() - struck
            finally:
                coordinator.kill()
        return "ended"

    def _wait_until_no_job_is_open(self) -> None:
        from ppsvm_party.policy.audit_log import AuditLog

        def open_jobs(folder: Path) -> set[str]:
            reading, jobs = AuditLog(folder).read(), set[str]()
            assert reading.fault is None
            for event in reading.events:
                if event["event"] == "started":
                    jobs.clear()
                elif event["event"] == "asked":
                    jobs.add(event["job"])
                elif event["event"] in ("finished", "dropped"):
                    jobs.discard(event["job"])
            return jobs

        deadline = time.monotonic() + HANG_SECONDS
        while any(map(open_jobs, self.study.parties)):
            assert time.monotonic() < deadline, "a job is stuck"
            time.sleep(0.1)

    @staticmethod
    def _models(folder: Path) -> set[str]:
        return {path.stem for path in folder.glob("models/*.ppsvm")}


@contextlib.contextmanager
def rig(parties: int = 2, rows: int = 400) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        made = Rig(Path(folder), parties, rows)
        with daemons.running(made.study.parties) as made.daemons:
            yield made


def usage(pid: int, figure: str = "VmRSS") -> tuple[float, int]:
    """A process's memory in MB, and its open descriptors."""
    kilobytes = re.findall(rf"{figure}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return round(int(kilobytes) / 1024, 1), len(os.listdir(f"/proc/{pid}/fd"))


def jobs_in_a_row(study: Rig, count: int, every: int) -> list[dict[str, tuple[float, int]]]:
    """The usage of the coordinator and of one party, after every so many jobs."""
    samples = []
    for done, job in zip(range(1, count + 1), itertools.cycle(JOBS)):
        study.clean_job(job)
        if done % every == 0:
            time.sleep(0.2)  # For the last connections to close.
            samples.append({"coordinator": usage(os.getpid()), "party": usage(study.daemons[0].pid)})
    return samples


def inject_faults(count: int, seed: int, steps: list[str]) -> dict[str, int]:
    """Every fault in every step, again and again, each time in a random job, message and party."""
    choices, endings = random.Random(seed), collections.Counter[str]()
    with mock.patch.dict(os.environ, TIME_OUTS), rig() as study:
        for job in JOBS:
            study.clean_job(job)
        moments = dict(study.moments)  # A job after a fault may have more, to settle what the fault left open.
        for step, fault in itertools.islice(itertools.cycle(itertools.product(steps, FAULTS)), count):
            # The number of messages on shares varies, so only their first 100 are sure to come again.
            chances = [(job, at) for job in JOBS for at in moments[job] if at[0] == step and at[1] < 100]
            endings[f"{fault}: {study.inject(fault, *choices.choice(chances), choices.randrange(2))}"] += 1
    return dict(sorted(endings.items()))


def time_faults() -> dict[str, str]:
    """Under the default time-outs."""
    with rig() as study:
        study.clean_job("shares")
        endings = ((fault, study.inject(fault, "shares", (Step.TRAIN_ON_SHARES, 20), 1)) for fault in FAULTS)
        return {fault: f"{ending} after {study.seconds:.1f} s" for fault, ending in endings}


def outlast_silence(seconds: int) -> str:
    """One party sends nothing in the middle of a step, while the others wait on open streams."""
    from ppsvm_party.protocol import summarize

    agree_bound, pauses = summarize.agree_bound, [seconds]

    async def slowly(*args: Any) -> int:
        await asyncio.sleep(pauses.pop() if pauses else 0)
        return await agree_bound(*args)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(summarize, "agree_bound", slowly):
        study = Rig(Path(folder), 3, 400)
        with study.study.serving():
            outcome = run_job(study.study.coordinator, "weights", seconds=seconds + HANG_SECONDS)
        study.check("weights", outcome.model.header.id)
    assert not any("Lost" in notice for notice in outcome.run.notices)
    return f"the job finished after {outcome.run.seconds:.0f} s, and nobody was taken for lost"


def many_parties(parties: int) -> dict[str, float]:
    with rig(parties) as study:
        outcomes = {job: study.clean_job(job) for job in JOBS}
        for job, outcome in outcomes.items():
            study.check(job, outcome.model.header.id)
    return {job: round(outcome.run.seconds, 2) for job, outcome in outcomes.items()}


def cost_of(rows: int, job: str) -> dict[str, float]:
    with rig(3, rows) as study:
        outcome = min((study.clean_job(job) for _ in range(2)), key=lambda outcome: outcome.run.seconds)
        peak, _ = usage(study.daemons[0].pid, "VmHWM")
    sent = sum(cost.bytes for cost in outcome.run.costs)
    return {
        "seconds": round(outcome.run.seconds, 2),
        "MB sent": round(sent / 1e6, 1),
        "steps": outcome.run.iterations,
        "peak MB of a party": peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", choices=["jobs", "faults", "times", "silence", "parties", "rows"], help="default: all"
    )
    parser.add_argument(
        "--count", type=int, help="of jobs (200), faults (100), silent seconds (180), parties (16) or rows (20,000)"
    )
    parser.add_argument("--seed", type=int, default=0, help="picks the faults")
    parser.add_argument("--step", action="append", choices=STEPS, help="strike only here (default: in every step)")
    args = parser.parse_args()
    if args.run in (None, "jobs"):
        with rig(3) as study:
            print("(MB, descriptors) after every 20 jobs:", *jobs_in_a_row(study, args.count or 200, 20), sep="\n")
    if args.run in (None, "faults"):
        print("How faults ended:", inject_faults(args.count or 100, args.seed, args.step or STEPS))
    if args.run in (None, "times"):
        print("Under the default time-outs:", time_faults())
    if args.run in (None, "silence"):
        print("With a silent party,", outlast_silence(args.count or 180))
    if args.run in (None, "parties"):
        print(f"Seconds with {args.count or 16} parties:", many_parties(args.count or 16))
    if args.run in (None, "rows"):
        for job, rows in itertools.product(("weights", "shares"), (args.count or 20_000, 10 * (args.count or 20_000))):
            print(f"{job}, {rows:,} rows:", cost_of(rows, job))


if __name__ == "__main__":
    main()
