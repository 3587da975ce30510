"""Real processes are killed, frozen and asked to stop. A quick sample of benchmarks/soak.py."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ppsvm.event_loop import wait_for
from ppsvm.simulation.launcher import running as forked
from ppsvm_common.errors import Unreachable
from ppsvm_common.steps import SOLVE, Step
from ppsvm_coordinator.diagnosis import dialled_in
from tests.support.charges import charges
from tests.support.daemons import running, start, wait_until_ready
from tests.support.rig import TIME_OUTS, jobs_in_a_row, running_rig
from tests.support.studies import PPSVM, LocalStudy, patients, run
from tests.support.watched import configure, eventually, models, once_in, train_watched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def rig():
    with pytest.MonkeyPatch.context() as patch:
        for name, seconds in TIME_OUTS.items():
            patch.setenv(name, seconds)
        with running_rig() as study:
            patch.undo()
            yield study


def test_memory_and_descriptors_stay_flat(rig):
    early, late = jobs_in_a_row(rig, 16, every=8)
    assert late["party"][0] < early["party"][0] + 10
    assert all(late[member][1] <= early[member][1] + 1 for member in late)


@pytest.mark.parametrize(
    ("fault", "job", "moment"),
    [
        ("kill party", "shares", (Step.TRAIN_ON_SHARES, 20)),
        ("freeze party", "weights", (Step.MASKED_PRODUCT, 1)),
        ("freeze party", "noisy", (Step.NOISY_SUMS, 20)),  # With its tunnel full of data.
        ("kill coordinator", "support vectors", (Step.PUBLISH, 4)),
        ("freeze coordinator", "shares", (Step.SUMMARIZE, 3)),
        ("kill hub", "noisy", (Step.NOISY_SUMS, 60)),
        ("freeze hub", "shares", (Step.TRAIN_ON_SHARES, 20)),
        ("kill coordinator", "noisy", (Step.NOISY_SUMS, 100)),
    ],
)
def test_the_job_ends_and_the_next_succeeds(rig, fault, job, moment, monkeypatch):
    for name, seconds in TIME_OUTS.items():
        monkeypatch.setenv(name, seconds)
    survivor = rig.daemons[0].pid
    assert rig.inject(fault, job, moment, party=1) == "ended"
    assert rig.daemons[0].pid == survivor and "dropped" in run("party", "log", rig.study.parties[0]).out


def test_a_job_outlasts_a_pause_of_the_coordinators_daemon_at_its_first_call(rig, monkeypatch):
    for name, seconds in (TIME_OUTS | {"PPSVM_RETRY_SECONDS": "20"}).items():
        monkeypatch.setenv(name, seconds)
    assert rig.inject("pause hub", "weights", (Step.DESCRIBE, 1), party=1) in ("retried", "finished")


def test_a_killed_party_has_been_charged_for_the_job_that_it_left(rig, monkeypatch):
    for name, seconds in TIME_OUTS.items():
        monkeypatch.setenv(name, seconds)
    before = [len(charges(party)) for party in rig.study.parties]
    assert rig.inject("kill party", "noisy", (Step.NOISY_SUMS, 100), party=1) == "ended"
    # The job that was struck, and the clean one after it.
    assert [len(charges(party)) - 2 for party in rig.study.parties] == before


def test_a_party_with_a_scoring_job_open_stops_without_a_false_alarm(rig):
    model = rig.clean_job("support vectors").model.header.id
    for at, folder in enumerate(rig.study.parties):
        wait_for(dialled_in(rig.study.membership, rig.study.membership.study.parties, 60))
        rig.check("support vectors", model)
        with rig.daemons[at] as daemon:
            daemon.terminate()
            assert daemon.wait() == 0 and "CancelledError" not in (folder / "daemon.err").read_text()
        rig.daemons[at] = start(folder)
        wait_until_ready(folder, rig.daemons[at])


def test_a_second_daemon_on_one_folder_exits_and_the_first_serves_on(rig):
    second = subprocess.run(
        [*PPSVM, "party", "serve", rig.study.parties[0]], capture_output=True, text=True, timeout=60
    )
    assert second.returncode == 4 and "already running" in second.stderr
    assert run("party", "health", rig.study.parties[0]).code == 0


def test_sigterm_lets_an_open_job_finish_for_as_long_as_the_config_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PPSVM_RETRY_SECONDS", "0")
    study = LocalStudy(tmp_path, patients(200), parties=2)
    with running(study.parties) as daemons, ThreadPoolExecutor() as pool:

        def stop_the_first():
            daemons[0].terminate()
            eventually(lambda: "stopping" in run("party", "health", study.parties[0]).err)
            newcomer = study.train()
            assert newcomer.code == 4 and "stopping" in newcomer.err

        train_watched(study, progress=once_in(SOLVE, lambda: pool.submit(stop_the_first).result()))
        assert daemons[0].wait(30) == 0 and len(models(study.parties[0])) == 1
        assert "stopped" in run("party", "log", study.parties[0]).out

        configure(study.parties[0], stop_seconds=0.1)
        with running(study.parties[:1]) as (hasty,), pytest.raises(Unreachable, match="party-1"):
            train_watched(study, progress=once_in(SOLVE, lambda: (hasty.terminate(), hasty.wait(30))))
        assert hasty.returncode == 0


def children_of(pid):
    stats = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats.append((int(path.parent.name), path.read_text().rpartition(")")[2].split()))
        except OSError:
            continue
    return [child for child, fields in stats if int(fields[1]) == pid]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda stop: stop.name
)
def test_simulate_always_stops_its_daemons(tmp_path, stop):
    patients(2000).to_csv(tmp_path / "table.csv", index=False)
    (scratch := tmp_path / "scratch").mkdir()
    command = [*PPSVM, "simulate", tmp_path / "table.csv", "--label", "label", "--split", "vertical", "--parties", "2"]
    command = ["env", "--default-signal=HUP", *command]  # Tests that run under nohup would pass on an ignored SIGHUP.
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE) as simulate:
        eventually(lambda: any(Step.NOISY_SUMS in log.read_text() for log in scratch.glob("*/party-1/log.jsonl")), 120)
        (launcher,) = children_of(simulate.pid)
        daemons = children_of(launcher)
        simulate.send_signal(stop)
        _, errors = simulate.communicate(timeout=60)
    assert len(daemons) == 2
    eventually(lambda: not any(map(is_running, [launcher, *daemons])))
    assert b"Traceback" not in errors and not any(scratch.iterdir())
    assert simulate.returncode == (-stop if stop == signal.SIGKILL else 130)


def test_a_simulated_daemon_that_cannot_start_is_named_with_its_reason(tmp_path):
    study = LocalStudy(tmp_path, patients(100))
    (study.parties[1] / "data.csv").unlink()
    before = children_of(os.getpid())
    with pytest.raises(Unreachable, match=r"party-2: its daemon did not start.*data\.csv"), forked(study.parties):
        pass
    assert children_of(os.getpid()) == before
