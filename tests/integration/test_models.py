"""Published models: who stores what, and how each kind scores."""

import io
import json
import shutil
import threading
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_party.store.kept_rows import KeptRows
from tests.support.studies import LocalStudy, assert_scores_agree, encode_with_pandas, patients, run, run_process


@pytest.fixture
def new_rows(tmp_path):
    patients(50, seed=1).drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def expected_scores(kernel):
    training = patients()
    peer = SVC(kernel=kernel).fit(encode_with_pandas(training), training.label)
    return peer.decision_function(encode_with_pandas(training, patients(50, seed=1)))


def test_every_party_scores_a_linear_model_offline(tmp_path, new_rows):
    study = LocalStudy(tmp_path, patients(), "vertical")
    with study.serving():
        model_id = study.train("--disclose", "kernel", "--kernel", "linear").json["id"]
    for folder in study.coordinator, *study.parties:
        assert run("predict", model_path(folder, model_id), new_rows, "--scores", tmp_path / "out.csv").code == 0
        assert_scores_agree(pd.read_csv(tmp_path / "out.csv").score, expected_scores("linear"))


def test_support_vectors_stay_with_their_owners(tmp_path, new_rows):
    study = LocalStudy(tmp_path, patients(), "vertical")
    with study.serving():
        model_id = study.train("--disclose", "kernel", "--model", tmp_path / "copy").json["id"]
        for model in tmp_path / "copy", model_path(study.parties[2], model_id):
            assert run("predict", model, new_rows, "--scores", tmp_path / "out.csv").code == 0
            assert_scores_agree(pd.read_csv(tmp_path / "out.csv").score, expected_scores("rbf"))
    for folder in study.coordinator, *study.parties:
        predictor = Model.load(model_path(folder, model_id)).predictor
        assert predictor.centres.size == predictor.coefficients.size == 0
    kept = [KeptRows.load(folder, model_id) for folder in study.parties]
    assert [len(party.coefficients) for party in kept] == [400, 0, 0]
    assert sum(block.values.shape[1] for party in kept for block in party.local.blocks) == 10
    assert not list(study.coordinator.rglob("*.rows"))
    assert run("predict", tmp_path / "copy", new_rows).code == 4


def test_between_organisations_a_party_asks_and_the_coordinator_answers(tmp_path, new_rows):
    study = LocalStudy(tmp_path, patients(), "arbitrary")
    for mark in tmp_path.glob("*/made-by-split"):
        mark.unlink()
    with study.serving() as services:
        model_id = study.train("--disclose", "kernel").json["id"]
        refused = run("predict", model_path(study.coordinator, model_id), new_rows)
        assert refused.code == 2 and "never from the coordinator" in refused.err

        command = ["predict", model_path(study.parties[1], model_id), new_rows, "--scores", tmp_path / "out.csv"]
        submitted = threading.Thread(target=run_process, args=[*command, "--wait", 100])
        submitted.start()
        while submitted.is_alive() and not services[1].queries.untold():
            time.sleep(0.05)
        assert "50 rows for party-2" in run("study", "answer", study.coordinator).out
        submitted.join()
    assert_scores_agree(pd.read_csv(tmp_path / "out.csv").score, expected_scores("rbf"))


@pytest.fixture
def fitted(tmp_path):
    patients().to_csv(tmp_path / "table.csv", index=False)
    assert run("fit", tmp_path / "table.csv", "--label", "label", "--model", tmp_path / "model").code == 0
    return tmp_path / "model"


def test_predict_takes_a_raw_table_in_any_column_order(tmp_path, fitted):
    rows = patients(50, seed=1)
    rows.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1).to_csv(tmp_path / "new.csv", index=False)
    result = run("predict", fitted, tmp_path / "new.csv", "--scores", tmp_path / "out.csv", "--json")
    written = pd.read_csv(tmp_path / "out.csv")
    assert_scores_agree(written.score, expected_scores("rbf"))
    assert result.json["accuracy"] == (written.prediction == rows.label).mean()
    assert '3 in "ward"' in result.err

    rows.drop(columns="c").to_csv(tmp_path / "new.csv", index=False)
    lacking = run("predict", fitted, tmp_path / "new.csv")
    assert lacking.code == 2 and '"c"' in lacking.err


def test_a_later_format_or_a_damaged_file_is_refused(tmp_path, fitted, new_rows):
    arrays = dict(np.load(fitted))
    header = json.loads(arrays["header"].tobytes()) | {"format": 99}
    later = io.BytesIO()
    np.savez(later, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    for raw, cause in (
        (later.getvalue(), "format 99"),
        (fitted.read_bytes()[:-200], "damaged"),
        (b"", "not a ppsvm model"),
    ):
        (tmp_path / "bad").write_bytes(raw)
        result = run("predict", tmp_path / "bad", new_rows)
        assert result.code == 2 and cause in result.err


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(BadInput, match="No space"), atomic_write(tmp_path / "model") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_a_result_never_replaces_an_input(tmp_path, fitted):
    table = shutil.copy(tmp_path / "table.csv", tmp_path / "only-copy.csv")
    assert run("fit", table, "--label", "label", "--scores", table).code == 2
    assert run("predict", fitted, table, "--scores", fitted).code == 2
    assert table.read_bytes() == (tmp_path / "table.csv").read_bytes() and Model.load(fitted)


@pytest.mark.parametrize(("flags", "code"), [(["--kernel", "linear"], 5), (["--C", "1e12"], 2)])
def test_a_job_that_gives_up_between_two_messages_ends(tmp_path, monkeypatch, flags, code):
    """A party that gives up may still hold terms for which the others wait."""
    monkeypatch.setattr("ppsvm_common.secure_svm.precision.MAX_STEPS", 4)
    study, results = LocalStudy(tmp_path, patients(60), "vertical"), []
    flags = ["--disclose", "exact-model", *flags]
    with study.serving():
        job = threading.Thread(target=lambda: results.append(study.train(*flags)), daemon=True)
        job.start()
        job.join(30)
        assert [result.code for result in results] == [code] and not list(tmp_path.rglob("*.ppsvm"))
