"""Real daemons whose processes can be killed, frozen and measured. Linux only."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.svm import SVC, LinearSVC

from ppsvm.event_loop import wait_for
from ppsvm.simulation.ports import free_ports
from ppsvm_common.errors import Unreachable
from ppsvm_common.net.transport import silence_seconds
from ppsvm_coordinator.diagnosis import dialled_in
from ppsvm_coordinator.outcome import Outcome
from ppsvm_party.policy.audit_log import AuditLog
from tests.support import daemons
from tests.support.charges import assert_all_is_charged, assert_no_answer_was_free
from tests.support.small_jobs import ANSWERS, HANG_SECONDS, JOBS, Moment, run_job
from tests.support.studies import (
    ENDLESS,
    LocalStudy,
    assert_scores_agree,
    assert_sides_agree,
    encode_with_pandas,
    patients,
    run,
)
from tests.support.watched import configure, dial_at

# Short, so that a hundred faults take minutes.
TIME_OUTS = {"PPSVM_SILENCE_SECONDS": "1.5", "PPSVM_RETRY_SECONDS": "1"}


class Rig:
    """A study of real daemons, whose every model is compared with scikit-learn's. All but the first party dial out."""

    def __init__(self, folder: Path, parties: int, rows: int) -> None:
        self.folder, self.frame = folder, patients(rows)
        address, first = (f"127.0.0.1:{port}" for port in free_ports(2))
        self.study = LocalStudy(folder, self.frame, "arbitrary", parties, address=address, dp_epsilon=ENDLESS)
        dial_at(self.study, 0, first)
        shutil.copy(self.study.coordinator / "study.toml", self.study.parties[0])
        configure(self.study.parties[0], listen=first)
        (folder / ANSWERS).touch()
        self.frame[:50].to_csv(folder / "test.csv", index=False)
        self.daemons: list[subprocess.Popen[bytes]] = []  # The parties', and then the coordinator's.
        self.moments: dict[str, list[Moment]] = {}
        self.seconds = 0.0  # From the last strike until its job had ended at the members that were spared.

    def check(self, job: str, model: str) -> None:
        peer = {"weights": SVC(kernel="linear"), "support vectors": SVC()}.get(job, LinearSVC(tol=1e-8))
        rows, scores = encode_with_pandas(self.frame), self.folder / "scores.csv"
        expected = peer.fit(rows, self.frame.label).decision_function(rows[:50])
        path = self.study.parties[-1] / "models" / f"{model}.ppsvm"
        result = run("predict", path, self.folder / "test.csv", "--scores", scores)
        assert result.code == 0, result.err
        (assert_sides_agree if job == "noisy" else assert_scores_agree)(pd.read_csv(scores).score, expected)

    def clean_job(self, job: str) -> Outcome:
        self.moments[job] = []
        wait_for(dialled_in(self.study.membership, self.study.membership.study.parties, HANG_SECONDS))
        return run_job(self.study.coordinator, job, self.moments[job].append)

    def inject(self, fault: str, job: str, moment: Moment, party: int) -> str:
        """Strike at that moment. Check how it ends, that the next job works, and that all is paid and tidy."""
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
        assert_all_is_charged(self.study)
        assert_no_answer_was_free(self.study)
        return ending

    def _strike_party(self, fault: str, job: str, moment: Moment, party: int) -> str:
        """Or the hub, which is the coordinator's daemon."""
        party = -1 if "hub" in fault else party
        daemon, folder = self.daemons[party], [*self.study.parties, self.study.coordinator][party]
        # Long enough to be taken for lost, and short enough for the retry.
        thaw = threading.Timer(1.2 * silence_seconds() + 0.4, daemon.send_signal, [signal.SIGCONT])
        struck: list[float] = []

        def strike(now: Moment) -> None:
            if now == moment:
                struck.append(time.monotonic())
                daemon.send_signal(signal.SIGKILL if "kill" in fault else signal.SIGSTOP)
                if "pause" in fault:
                    thaw.start()

        try:
            notices = " ".join(run_job(self.study.coordinator, job, strike).model.header.run.notices)
            ending = "retried" if "started again" in notices else "finished"
        except Unreachable as error:
            assert folder.name in str(error), error
            ending = "ended"
        self.seconds = time.monotonic() - struck[0]
        thaw.cancel()
        daemon.send_signal(signal.SIGCONT)
        if "kill" in fault:
            with daemon:
                daemon.kill()
            self.daemons[party] = (
                daemons.start_hub(folder) if "hub" in fault else daemons.start(folder, len(self.daemons))
            )
            daemons.wait_until_ready(folder, self.daemons[party])
        return ending

    def _strike_coordinator(self, fault: str, job: str, moment: Moment, _party: int) -> str:
        number = signal.SIGKILL if fault == "kill coordinator" else signal.SIGSTOP
        strike = f"lambda now: now == {str(moment[0]), moment[1]} and signal.raise_signal({number.value})"
        imports = "import signal; from tests.support.small_jobs import Path, run_job"
        code = f"{imports}; run_job(Path({str(self.study.coordinator)!r}), {job!r}, {strike})"
        with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as coordinator:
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
        def open_jobs(folder: Path) -> set[str]:
            reading, jobs = AuditLog(folder).read(), set[str]()
            assert reading.fault is None
            for event in reading.events:
                if event["event"] == "started":
                    jobs.clear()
                elif event["event"] == "asked" and not event["task"].startswith("score"):  # That one stays open.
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
def running_rig(parties: int = 2, rows: int = 400) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        made = Rig(Path(folder), parties, rows)
        with daemons.running(made.study.parties) as made.daemons:
            made.daemons.append(daemons.start_hub(made.study.coordinator))
            daemons.wait_until_ready(made.study.coordinator, made.daemons[-1])
            yield made


def usage(pid: int, figure: str = "VmRSS") -> tuple[float, int]:
    """A process's memory in MB, and its open descriptors."""
    kilobytes = re.findall(rf"{figure}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    seen = os.access(f"/proc/{pid}/fd", os.R_OK)  # A daemon hides them from all but root.
    return round(int(kilobytes) / 1024, 1), len(os.listdir(f"/proc/{pid}/fd")) if seen else 0


def jobs_in_a_row(study: Rig, count: int, every: int) -> list[dict[str, tuple[float, int]]]:
    """The usage of the coordinator, of its daemon and of one party, after every so many jobs."""
    samples = []
    for done, job in zip(range(1, count + 1), itertools.cycle(JOBS)):
        study.clean_job(job)
        if done % every == 0:
            time.sleep(0.2)  # For the last connections to close.
            members = {"coordinator": os.getpid(), "party": study.daemons[1].pid, "hub": study.daemons[-1].pid}
            samples.append({member: usage(pid) for member, pid in members.items()})
    return samples
