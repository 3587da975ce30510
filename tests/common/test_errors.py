"""An error's fields, and what of them reaches the coordinator and the party's log."""

import pickle

import pytest

import ppsvm
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.study.policy import Policy
from tests.support.studies import LocalStudy, patients, run

SECRET = "cell 4O7"


@pytest.fixture
def study(tmp_path):
    return LocalStudy(tmp_path, patients(), parties=2, **Policy().model_dump())


@pytest.mark.parametrize(
    ("public", "heard"),
    [(False, "details stay on its machine"), ("a cell is wrong.", "a cell is wrong."), (True, f"{SECRET}. Mend it.")],
)
def test_an_error_is_private_unless_it_is_marked(study, monkeypatch, public, heard):
    async def fail(*_):
        raise BadInput(f"{SECRET}.", "Mend it.", place="data.csv line 7", public=public)

    monkeypatch.setattr("ppsvm_party.protocol.train.align", fail)
    with study.serving():
        result = study.train()
    log = "".join(run("party", "log", party).out for party in study.parties)
    assert result.code == 2 and heard in result.err and heard in log
    assert (SECRET in result.err + result.out + log) == (public is True)
    assert "data.csv line 7" not in result.err
    assert ("data.csv line 7" if public else "test_errors.py:") in log


def test_a_partys_refusal_arrives_with_its_fields(study):
    config = study.parties[0] / "party.toml"
    config.write_text(config.read_text().replace('allow = "model"', 'allow = "kernel"'))
    with study.serving(), pytest.raises(ppsvm.Refused) as caught:
        ppsvm.Study(study.coordinator).train(disclose="kernel")
    error = caught.value
    assert (error.member, error.step, error.exit_code) == ("party-2", "agreeing keys", 3)
    assert error.cause.endswith('allows only "model".') and error.remedy.startswith("Use --disclose model")
    assert str(error) == f"party-2, while agreeing keys: {error.cause} {error.remedy}"


def test_the_fields_survive_the_trip_from_a_worker_process():
    error = Refused("no.", "Ask.", member="north", step="matching rows", public=True)
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)  # noqa: S301
