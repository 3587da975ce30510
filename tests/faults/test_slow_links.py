"""A relay holds many seconds of a job's data, and nobody is taken for lost."""

import asyncio
import contextlib

import numpy as np
import pandas as pd
import pytest

from ppsvm_common.errors import Unreachable
from ppsvm_common.net import transport
from ppsvm_common.net.transport import host_and_port
from ppsvm_coordinator.connection import Connection
from tests.support.enrolled import Enrolled, edit, halves
from tests.support.links.delay import delayed
from tests.support.watched import train_watched

SILENCE, BITS_PER_SECOND = 2, 4e6


@contextlib.contextmanager
def slow_study(folder, dialling_out):
    """Each party sends about 1.3 MB at once, which is over two silences' worth."""
    cells = np.random.default_rng(0).normal(size=(3600, 32))
    frame = pd.DataFrame(cells).add_prefix("x").assign(label=cells[:, 0] > 0)
    study = Enrolled(folder, halves(frame), dialling_out=dialling_out)
    addresses = [party.address or study.study.coordinator.address for party in study.study.parties]
    with delayed([host_and_port(each)[1] for each in addresses], 0.1, bits_per_second=BITS_PER_SECOND) as ports:
        for party, folder, address, port in zip(study.study.parties, study.parties, addresses, ports, strict=True):
            edit(study.file if party.address else folder / "study.toml", address, f"127.0.0.1:{port}")
        with study.serving():
            yield study


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setenv("PPSVM_SILENCE_SECONDS", str(SILENCE))
    monkeypatch.setenv("PPSVM_RETRY_SECONDS", "20")


def test_a_job_finishes_at_the_first_attempt_whichever_side_dials(tmp_path):
    expected, moved, delays = [], [], []
    with slow_study(tmp_path, ["north"]) as study:
        run = train_watched(study, expected=expected.append, moved=moved.append, delayed=delays.append).model.header.run
    assert not [each for each in (*run.notices, *delays) if "Lost" in each]
    assert sum(moved) == pytest.approx(sum(cost.bytes for cost in run.costs), rel=0.05)
    assert expected == [pytest.approx(sum(moved), rel=0.3)]
    assert 8 * max(cost.bytes for cost in run.costs) / BITS_PER_SECOND > 2 * SILENCE


def test_pings_among_the_data_would_lose_the_party(tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "_SILENCES_BEHIND_DATA", 0.25)
    monkeypatch.setattr("ppsvm_coordinator.jobs.ATTEMPTS", 1)
    with slow_study(tmp_path, []) as study, pytest.raises(Unreachable, match="lost"):
        train_watched(study)


def test_messages_that_move_count_as_life_though_no_pulse_gets_through(tmp_path):
    study = Enrolled(tmp_path, halves(pd.DataFrame({"x": range(40), "label": [0, 1] * 20})))
    party = study.study.parties[0]  # Its daemon is not running, so every pulse fails.

    async def lives():
        connection = Connection(study.membership, party)
        for _ in range(15):
            connection.heard()
            await asyncio.sleep(SILENCE / 10)
        during = not connection.silent
        while not connection.silent:
            await asyncio.sleep(0.05)
        return during

    assert asyncio.run(asyncio.wait_for(lives(), 60))
