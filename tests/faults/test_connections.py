"""Large payloads, proxies, another release, and what a party's errors may carry."""

import asyncio
import os
import socketserver
import threading

import numpy as np
import pandas as pd
import pytest

from ppsvm_common.options import SvmOptions
from ppsvm_common.study.job import PROTOCOL_VERSION
from ppsvm_common.study.model_file import Model
from ppsvm_coordinator.jobs import train
from ppsvm_coordinator.plan import Request
from ppsvm_coordinator.protocol.session import Watch
from tests.support.enrolled import Enrolled
from tests.support.studies import LocalStudy, patients, run, run_process
from tests.support.watched import dial_at, models

GRPC_LIMIT = 4 << 20


def largest_messages(study, request):
    sizes = {}
    watch = Watch(observer=lambda _party, _way, tag, array: sizes.update({tag: max(array.nbytes, sizes.get(tag, 0))}))
    with study.serving():
        return asyncio.run(train(study.membership, request, watch)), sizes


def test_300_000_ids(tmp_path):
    north = patients(200)[["a", "label"]].assign(id=range(0, 300_000, 1500))
    south = pd.DataFrame({"id": range(300_000), "dose": np.arange(300_000) % 7})
    study = Enrolled(tmp_path, {"north": north, "south": south}, "vertical")
    outcome, sizes = largest_messages(study, Request(disclose="kernel", options=SvmOptions(kernel="linear")))
    assert sizes["align/pseudonyms"] > GRPC_LIMIT and outcome.model.header.summary.rows == 200


def test_a_model_of_landmarks_by_1100_columns(tmp_path):
    random = np.random.default_rng(0)
    signal = random.normal(size=(60, 1))
    frame = pd.DataFrame(signal + random.normal(size=(60, 1100)) / 4).add_prefix("x").assign(label=signal > 0)
    study = LocalStudy(tmp_path, frame, parties=2)
    request = Request(disclose="exact-model", options=SvmOptions(solver="surrogate", gamma=1e-5))
    outcome, sizes = largest_messages(study, request)
    assert sizes["model/file"] > GRPC_LIMIT
    for party in study.parties:
        stored = Model.load(party / "models" / models(party)[0])
        np.testing.assert_array_equal(stored.predictor.centres, outcome.model.predictor.centres)


@pytest.fixture
def study(tmp_path):
    return LocalStudy(tmp_path, patients(200), parties=2)


@pytest.fixture
def proxy_calls(monkeypatch):
    """`https_proxy` names a stub that closes every connection."""
    calls = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *_: calls.append(1)) as stub:
        for name in "no_proxy", "no_grpc_proxy", "grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{stub.server_address[1]}")
        threading.Thread(target=stub.serve_forever, args=[0.01]).start()
        yield calls
        stub.shutdown()


def test_loopback_is_dialled_directly_and_a_failing_proxy_is_named(study, proxy_calls):
    with study.serving():
        assert study.train("--disclose", "kernel").code == 0 and not proxy_calls
        # Still this machine, but in a spelling that is dialled as a remote party is.
        dial_at(study, 1, study.study.parties[1].address.replace("127.0.0.1", "[::ffff:127.0.0.1]"))
        failed = study.train()
    assert failed.code == 4 and "party-2" in failed.err and "https_proxy" in failed.err and proxy_calls


def test_a_party_one_version_behind_is_named_before_data_moves(study, monkeypatch):
    monkeypatch.setattr("ppsvm_party.server.link.PROTOCOL_VERSION", PROTOCOL_VERSION - 1)
    with study.serving():
        failed = study.train()
    assert failed.code == 2 and "party-" in failed.err
    assert f"version {PROTOCOL_VERSION - 1} and the coordinator version {PROTOCOL_VERSION}" in failed.err
    assert not any("disclosing" in run("party", "log", party).out for party in study.parties)


def test_swapped_addresses_stop_a_training_before_data_moves(study):
    first, second = (party.address for party in study.study.parties)
    dial_at(study, 0, second)
    dial_at(study, 1, first)
    with study.serving():
        failed = study.train()
    assert failed.code == 4 and "party-" in failed.err and "not the pinned one" in failed.err
    assert not any("disclosing" in run("party", "log", party).out for party in study.parties)


@pytest.mark.parametrize("suffix", ["ppsvm", "rows"])
@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 99)], ids=["missing", "damaged"])
def test_a_partys_broken_model_is_reported_without_its_path(study, tmp_path, suffix, harm):
    patients(20, seed=1).to_csv(tmp_path / "new.csv", index=False)
    with study.serving():
        model = study.train("--disclose", "kernel").json["id"]
        harm(study.parties[1] / "models" / f"{model}.{suffix}")
        failed = run("predict", study.parties[0] / "models" / f"{model}.ppsvm", tmp_path / "new.csv")
    assert failed.code == 2 and "party-2" in failed.err and "/" not in failed.err


def test_commands_run_where_compiled_code_cannot_be_cached(study):
    """As for a system user with no home and a read-only installation."""
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    checked = run_process(
        "check", study.parties[0], env=env | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    )
    assert checked.code == 0 and "not serving" in checked.out, checked.err
