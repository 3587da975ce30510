"""The limits in a party's config."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppsvm
from ppsvm_common.errors import Refused
from tests.support.enrolled import Enrolled, halves
from tests.support.studies import LocalStudy, patients, run
from tests.support.watched import configure, eventually


def test_max_queries_is_counted_for_each_model_and_survives_a_restart(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=2)
    configure(study.parties[1], max_queries=50)
    with study.serving():
        first, second = (study.train("--disclose", "kernel").json["model"] for _ in range(2))

    def score(model, rows):
        patients(rows, seed=1).to_csv(tmp_path / "new.csv", index=False)
        with study.serving():
            return run("predict", model, tmp_path / "new.csv")

    assert score(first, 30).code == 0
    assert "score 30 rows" in run("party", "log", study.parties[1]).out
    refused = score(first, 21)
    assert refused.code == 3 and "party-2" in refused.err and "used 30 of its max_queries = 50" in refused.err
    assert [score(first, 20).code, score(second, 50).code, score(first, 5).code] == [0, 0, 3]


@pytest.mark.parametrize("refuser", [0, 1])
def test_the_asker_hears_of_a_refusal(tmp_path, refuser):
    study = LocalStudy(tmp_path, patients(), parties=2)
    configure(study.parties[refuser], max_queries=5)
    (study.coordinator / "made-by-split").unlink()
    with study.serving() as services, ThreadPoolExecutor(1) as pool:
        model = ppsvm.load_model(study.parties[0], name=study.train("--disclose", "kernel").json["id"])
        asked = pool.submit(model.predict, patients(6))
        eventually(services[0].queries.untold)
        assert run("study", "answer", study.coordinator).code == 3
        with pytest.raises(Refused, match=f"party-{refuser + 1}.*max_queries = 5"):
            asked.result()


@pytest.mark.parametrize("disclose", ["exact-model", "kernel"])
def test_a_wide_linear_model_without_noise_needs_consent(tmp_path, disclose):
    study = LocalStudy(tmp_path, patients(), parties=2, min_rows_per_weight=100)
    with study.serving():
        refused = study.train("--disclose", disclose, "--kernel", "linear")
    assert refused.code == 3 and "min_rows_per_weight" in refused.err and not list(tmp_path.rglob("*.ppsvm"))


def test_a_column_of_ids_is_never_disclosed_as_the_weight(tmp_path):
    table = patients().assign(patient_id=np.arange(400) * 7 + 1000, share=np.resize([1, 2.5], 400))
    study = Enrolled(tmp_path, halves(table))
    with study.serving():
        refused = study.train("--disclose", "kernel", "--weight", "Patient ID")
        assert refused.code == 3 and "would disclose the ids" in refused.err
        assert study.train("--disclose", "kernel", "--weight", "share").code == 0
    assert '--weight "share"' in run("party", "log", study.parties[0]).out


def test_ids_are_named_as_categories_only_with_consent(tmp_path):
    study = Enrolled(tmp_path, halves(patients().assign(patient_id=np.arange(400) // 20 + 70_000)))
    flags = ["--kernel", "linear", "--keep", "patient_id", "--categorical", "patient_id"]
    with study.serving():
        refused = study.train(*flags)
    assert refused.code == 3 and "allow_id_categories" in refused.err
    # The first refusal ends the job, perhaps before the other party has heard of it.
    assert any('"patient_id"' in run("party", "log", party).out for party in study.parties)
    for party in study.parties:
        configure(party, allow_id_categories=True)
    with study.serving():
        assert study.train(*flags).code == 0
