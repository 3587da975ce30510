"""A party scores rows whose other columns are at other parties."""

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm.frames import table_from
from ppsvm.simulation.scoring import predict
from ppsvm_common.net.prg import Prg
from ppsvm_common.study.model_file import model_path
from ppsvm_coordinator.protocol.queries import QueryScorer
from ppsvm_coordinator.protocol.session import Watch
from tests.support.studies import ENDLESS, LocalStudy, patients, run

NEW = patients(120, seed=1).drop(columns="label").assign(id=[f"n{row}" for row in range(120)])


def own_columns(study, party):
    return [name for name in study.read(party).columns if name != "label"]


def offer_new_rows(study, party, rows):
    study.write(party, rows[own_columns(study, party)].sample(frac=1, random_state=party), "new.csv")
    config = study.parties[party] / "party.toml"
    config.write_text(config.read_text().replace("scoring_tables = []", 'scoring_tables = ["new.csv"]'))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("study"), patients(), "vertical", dp_epsilon=ENDLESS)
    offer_new_rows(study, 0, NEW)
    offer_new_rows(study, 2, NEW[10:])
    with study.serving():
        yield study


def at_second_party(study, *flags):
    return ppsvm.load_model(model_path(study.parties[1], study.train(*flags).json["id"]))


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--disclose", "exact-model", "--kernel", "linear"], 1e-9),
        (["--disclose", "exact-model", "--kernel", "rbf"], 1e-3),
        (["--disclose", "exact-model", "--kernel", "poly", "--degree", 2, "--coef0", 1], 1e-3),
        (["--disclose", "kernel", "--kernel", "rbf"], 1e-4),
    ],
)
def test_scores_are_those_of_whole_rows(study, flags, error):
    model = at_second_party(study, *flags)
    spread = model.decision_function(NEW[own_columns(study, 1)])
    assert np.isnan(spread[:10]).all()
    np.testing.assert_allclose(spread[10:], model.decision_function(NEW)[10:], atol=error)


def test_the_command_leaves_unknown_rows_blank(study, tmp_path):
    model = at_second_party(study, "--kernel", "linear")
    NEW[own_columns(study, 1)].to_csv(tmp_path / "mine.csv", index=False)
    path = model_path(study.parties[1], model.header.id)
    result = run("predict", path, tmp_path / "mine.csv", "--scores", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert "10 of 120 rows have no score" in result.err
    assert written[["prediction", "score"]][:10].isna().all(axis=None) and list(written.prediction[10:]) == list(
        model.predict(NEW[10:])
    )


class Unmasked(Prg):
    def draw(self, stream, shape):
        return super().draw(stream, shape) * np.uint64(stream != "scores")


def test_only_the_asker_sees_the_scores(study, monkeypatch):
    model, seen = at_second_party(study, "--kernel", "linear"), []
    watch = Watch(observer=lambda _party, _way, tag, array: tag.startswith("open/") and seen.append(array))
    monkeypatch.setattr("ppsvm_coordinator.protocol.queries.QueryScorer", lambda folder: QueryScorer(folder, watch))
    table = table_from(NEW[10:][own_columns(study, 1)])

    def opened_signs_are_fair():
        seen.clear()
        predict(model.model, table, study.parties[1])
        top_bits = seen[0].ravel() >> np.uint64(62)
        return len(set(top_bits.tolist())) == 4  # An unmasked score's two top bits are equal.

    assert opened_signs_are_fair()
    monkeypatch.setattr("ppsvm_common.secure_svm.predict.Prg", Unmasked)
    assert not opened_signs_are_fair()


def test_a_party_supplies_nothing_unless_it_lists_a_table(study):
    model = ppsvm.load_model(model_path(study.parties[0], study.train("--kernel", "linear").json["id"]))
    with pytest.raises(ppsvm.BadInput, match="ask party-2 to list a table that has it under scoring_tables"):
        model.decision_function(study.read(0))
    with pytest.raises(ppsvm.BadInput, match='nor the id column "id"'):
        model.decision_function(study.read(0).drop(columns="id"))


def test_a_party_supplies_all_of_a_tables_columns_or_none(study):
    model = at_second_party(study, "--kernel", "linear")
    with pytest.raises(ppsvm.Refused, match=r"party-1.* only some columns"):
        model.decision_function(NEW.drop(columns=own_columns(study, 0)[1]))


def test_a_request_whose_rows_are_not_found_uses_none_of_max_queries(study):
    model = ppsvm.load_model(model_path(study.parties[0], study.train("--kernel", "linear").json["id"]))
    with pytest.raises(ppsvm.BadInput, match="scoring_tables"):
        model.decision_function(study.read(0))
    assert model.header.id not in (study.parties[0] / "ledger/scored.json").read_text()


def test_check_reads_the_scoring_tables(tmp_path):
    study = LocalStudy(tmp_path, patients(), "vertical")
    offer_new_rows(study, 0, NEW)
    assert run("check", study.parties[0]).code == 0
    (study.parties[0] / "new.csv").unlink()
    checked = run("check", study.parties[0])
    assert checked.code == 2 and "new.csv" in checked.out
