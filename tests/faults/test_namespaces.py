"""Each member is a process in its own network namespace, and the kernel drops the packets between them."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.svm import SVC

from ppsvm_party.policy.audit_log import AuditLog
from tests.support import daemons
from tests.support.links import hosts
from tests.support.studies import PPSVM, LocalStudy, assert_scores_agree, encode_with_pandas, patients, run
from tests.support.watched import configure, dial_at, eventually, models

FRAME = patients(3000)
SILENCE = {"PPSVM_SILENCE_SECONDS": "2"}
DELAYING = """
import sys
from tests.support.links.delay import delayed
with delayed([7443], 0.05, host=sys.argv[1]) as (port,):
    print(port, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    if reason := hosts.why_not():
        pytest.skip(reason)
    study = LocalStudy(tmp_path_factory.mktemp("study"), FRAME, "arbitrary", parties=2)
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for name in "grpc_proxy", "https_proxy", "http_proxy":
            patch.delenv(name, raising=False)
        study.hub, *study.hosts = (stack.enter_context(hosts.host()) for _ in range(3))
        study.addresses, study.daemons = [], []
        for at, (folder, host) in enumerate(zip(study.parties, study.hosts, strict=True)):
            study.addresses.append(study.hub.connect(host, at))
            configure(folder, listen="0.0.0.0:7443")
            launcher = [*host.launcher, "env", *map("=".join, SILENCE.items())]
            study.daemons.append(stack.enter_context(daemons.start(folder, 2, launcher)))
        for folder, daemon in zip(study.parties, study.daemons, strict=True):
            daemons.wait_until_ready(folder, daemon)
        yield study


@pytest.fixture
def study(linked):
    heal(linked)
    for at, address in enumerate(linked.addresses):
        dial_at(linked, at, f"{address}:7443")
    yield linked
    assert [daemon.poll() for daemon in linked.daemons] == [None, None]


def heal(study):
    for host in study.hub, *study.hosts:
        host.heal()


def partition_midway(study):
    """The second party's link carries the job's first steps, and then nothing, with no word to either end."""
    study.hub.drop(1, "quota over 200 kbytes")
    eventually(study.hub.dropped, 60)
    study.hosts[1].drop(1)


@contextlib.contextmanager
def training(study, **env):
    flags = ["--disclose", "kernel", "--kernel", "linear", "--json"]
    command = [*study.hub.launcher, *PPSVM, "train", study.coordinator, *flags]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda seconds=120: json.loads(process.communicate(timeout=seconds)[0])
        finally:
            process.kill()


def assert_every_party_has_the_right_model(study, result):
    assert "error" not in result, result
    rows, scores = encode_with_pandas(FRAME), study.coordinator / "scores.csv"
    expected = SVC(kernel="linear").fit(rows, FRAME.label).decision_function(rows[:50])
    FRAME[:50].to_csv(table := study.coordinator / "test.csv", index=False)
    for party in study.parties:
        assert run("predict", party / "models" / f"{result['id']}.ppsvm", table, "--scores", scores).code == 0
        assert_scores_agree(pd.read_csv(scores).score, expected)


def test_delay_and_loss(study):
    command = [*study.hosts[0].launcher, sys.executable, "-c", DELAYING, study.addresses[0]]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        dial_at(study, 0, f"{study.addresses[0]}:{int(proxy.stdout.readline())}")
        for host in study.hub, study.hosts[1]:
            host.drop(1, "numgen inc mod 20 == 19")
        with training(study) as finish:
            result = finish()
    assert_every_party_has_the_right_model(study, result)
    assert study.hub.dropped() and study.hosts[1].dropped() and result["seconds"] > 0.04 * result["rounds"]


def test_a_lasting_partition_ends_the_job_and_a_brief_one_is_retried(study):
    def dropped_jobs():
        return [sum(event["event"] == "dropped" for event in AuditLog(party).read().events) for party in study.parties]

    before = [models(folder) for folder in (study.coordinator, *study.parties)]
    with training(study, **SILENCE, PPSVM_RETRY_SECONDS="0.5") as finish:
        partition_midway(study)
        result = finish(30)
    assert result["exit_code"] == 4 and result["error"].startswith("party-2, while") and "lost" in result["error"]
    eventually(lambda: dropped_jobs() == [1, 1])  # The party that is cut off notices by itself.
    assert [models(folder) for folder in (study.coordinator, *study.parties)] == before

    heal(study)
    with training(study, **SILENCE, PPSVM_RETRY_SECONDS="20") as finish:
        partition_midway(study)
        eventually(lambda: dropped_jobs() == [2, 2])
        heal(study)
        result = finish()
    assert_every_party_has_the_right_model(study, result)
    assert any("Lost party-2" in notice for notice in result["notices"])
