"""A query lasts as long as its `predict`. Clients and daemons are real processes."""

import asyncio
import contextlib
import signal
import subprocess

import pytest

import ppsvm
from ppsvm_coordinator.protocol.score import score
from ppsvm_party.store.queries import Queries
from tests.support.daemons import running
from tests.support.enrolled import Enrolled, halves
from tests.support.studies import PPSVM, patients
from tests.support.watched import eventually


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Enrolled(tmp_path_factory.mktemp("queries"), halves(patients(100)))
    with study.serving():
        model = study.train("--disclose", "kernel").json["id"]
    patients(20, seed=1).to_csv(study.root / "new.csv", index=False)
    study.command = [*PPSVM, "predict", study.parties[0] / "models" / f"{model}.ppsvm", study.root / "new.csv"]
    return study


@contextlib.contextmanager
def asking(study):
    queries = Queries(study.parties[0])
    before = set(queries.waiting())
    with subprocess.Popen(study.command, stdout=subprocess.DEVNULL) as client:
        try:
            eventually(lambda: set(queries.waiting()) - before, 120)
            (query,) = set(queries.waiting()) - before
            yield client, query
        finally:
            client.kill()


def files_of(study, query):
    return {path.suffix for path in study.parties[0].glob(f"queries/{query.id}.*")}


def test_a_killed_clients_rows_are_never_scored_and_a_daemon_sweeps_them_as_it_starts(study):
    with asking(study) as (_, query):
        pass
    with study.serving():  # These do not sweep.
        assert ppsvm.Study(study.coordinator).answer() == []
        with pytest.raises(ppsvm.BadInput, match="no such rows"):
            asyncio.run(score(study.membership, 0, query))
    assert files_of(study, query) == {".json", ".rows", ".lock"}
    with running(study.parties[:1]):
        assert not files_of(study, query)


def test_a_running_daemon_sweeps_a_killed_clients_rows_and_scores_and_spares_a_live_ones(study):
    coordinator = ppsvm.Study(study.coordinator)
    with running(study.parties), asking(study) as (frozen, scored):
        frozen.send_signal(signal.SIGSTOP)
        assert coordinator.answer() == [("north", 20)] and files_of(study, scored) == {".rows", ".scores", ".lock"}
        with asking(study) as (live, _):
            frozen.kill()
            eventually(lambda: not files_of(study, scored))
            assert coordinator.answer() == [("north", 20)] and live.wait(60) == 0
    assert not list(study.parties[0].glob("queries/*"))
