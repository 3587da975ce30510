"""A lender scores applicants with a partner's columns. All three daemons are real processes, under default policies."""

import contextlib
import os
import signal
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ppsvm
from ppsvm_party.policy.audit_log import AuditLog
from tests.support import daemons
from tests.support.enrolled import Enrolled, ok
from tests.support.studies import PPSVM, patients, run
from tests.support.watched import configure, eventually

LENDER, PARTNER = ["id", "a", "b", "ward"], ["id", "c", "d", "e", "smoker"]
NEW = patients(60, seed=1).assign(id=[f"n{row}" for row in range(60)])
UNKNOWN = NEW.index < 10


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    past = patients(3000).assign(id=[f"p{row}" for row in range(3000)])
    tables = {"lender": past[[*LENDER, "label"]], "partner": past[PARTNER]}
    study = Enrolled(tmp_path_factory.mktemp("service"), tables, "vertical", allow=None)
    study.lender, study.partner = study.parties
    NEW[LENDER].to_csv(study.root / "new.csv", index=False)
    offer(study, NEW[~UNKNOWN])
    configure(study.partner, scoring_tables=("current.csv",))
    with daemons.running(study.parties) as study.daemons:
        ok("compare", study.coordinator, "lender", "--kernel", "linear", "--probability", "--name", "risk")
        yield study


def offer(study, rows):
    rows[PARTNER].sample(frac=1).to_csv(study.partner / "current.csv", index=False)


def load(study, **options):
    return ppsvm.load_model(study.lender, name="risk", **options)


@contextlib.contextmanager
def answering(study, *command):
    """Run the coordinator's daemon, and wait until it has answered a query."""
    environment = os.environ | {"PPSVM_SILENCE_SECONDS": "3"}
    with subprocess.Popen([*PPSVM, "study", *command, study.coordinator], env=environment) as daemon:
        try:
            load(study).predict(NEW[LENDER][-1:])
            yield
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


@pytest.fixture(scope="class")
def served(study):
    with answering(study, "serve"):
        yield


@pytest.mark.usefixtures("served")
class TestServed:
    def test_each_line_has_its_id_and_status_after_the_columns_that_it_always_had(self, study, tmp_path):
        command = ["predict", study.lender, study.root / "new.csv", "--name", "risk", "--scores", tmp_path / "out.csv"]
        assert ok(*command).out == "Scored 50 rows\nOf the 60 rows, the others are: 10 unknown to partner.\n"
        written = pd.read_csv(tmp_path / "out.csv")
        assert list(written) == ["prediction", "score", "probability_fair", "probability_good", "status", "id"]
        assert list(written.id) == list(NEW.id) and written.iloc[:10, :4].isna().all(axis=None)
        assert list(written.status) == ["unknown to partner"] * 10 + ["scored"] * 50
        np.testing.assert_allclose(written.score[10:], load(study).decision_function(NEW)[10:], atol=1e-9)

        result = ok(*command, "--fallback", "risk-alone", "--with-id", "--json").json
        assert result["statuses"] == {"scored": 50, "fallback: unknown to partner": 10}
        alone, served = ppsvm.load_model(study.lender, name="risk-alone"), pd.read_csv(tmp_path / "out.csv")
        assert served.columns[0] == "id" and list(served.score[10:]) == list(written.score[10:])
        assert list(served.prediction[:10]) == list(alone.predict(NEW[LENDER][:10]))
        np.testing.assert_allclose(served.probability_good[:10], alone.predict_proba(NEW[LENDER][:10])[:, 1])

    def test_an_unknown_applicant_fails_no_call(self, study):
        model, rows = load(study), NEW[LENDER]
        with pytest.warns(ppsvm.Notice, match="10 of 60 rows have no score: unknown to partner"):
            assert list(model.predict(rows)) == [None] * 10 + list(model.predict(NEW)[10:])
        assert (np.isnan(model.predict_proba(rows)).all(axis=1) == UNKNOWN).all()
        alone = model.predictions(rows.iloc[0].to_dict())
        assert (alone.ids, list(alone.statuses)) == (["n0"], ["unknown to partner"])
        model = load(study, fallback="risk-alone")
        expected = np.where(UNKNOWN, model.fallback.decision_function(rows), model.decision_function(NEW))
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-9)

    def test_many_users_at_once_each_get_their_own_score_from_one_job(self, study):
        model, log = load(study), AuditLog(study.partner)
        model.predict(NEW[LENDER][-1:])
        before, counted = len(log.read().events), log.totals()[f"scored {model.header.id}"]
        with ThreadPoolExecutor(24) as pool:
            scores = list(pool.map(model.decision_function, NEW[LENDER][:40].to_dict("records")))
        expected = np.where(UNKNOWN, np.nan, model.decision_function(NEW))[:40]
        np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-9)
        asked = [event for event in log.read().events[before:] if event["event"] == "asked"]
        assert len(asked) == 40 and len({event["job"] for event in asked}) == 1
        assert log.totals()[f"scored {model.header.id}"] == counted + 40

    def test_what_is_on_disk_holds_for_the_very_next_query(self, study):
        model, applicant = load(study, fallback="risk-alone"), NEW[LENDER][:1]
        assert model.predictions(applicant).counts == {"scored": 0, "fallback: unknown to partner": 1}
        offer(study, NEW)
        np.testing.assert_allclose(model.decision_function(applicant), model.decision_function(NEW[:1]), atol=1e-9)
        offer(study, NEW[~UNKNOWN])
        assert model.predictions(applicant).counts["scored"] == 0
        configure(study.partner, max_queries=0)
        with pytest.raises(ppsvm.Refused, match=r"partner.*max_queries = 0"):
            model.predict(applicant)
        configure(study.partner, max_queries=100_000, scoring_tables=())
        with pytest.raises(ppsvm.BadInput, match="ask partner to list a table"):
            model.predict(applicant)
        configure(study.partner, scoring_tables=("current.csv",))

    def test_a_frozen_partner_is_waited_for_only_once(self, study):
        model, rows = load(study, fallback="risk-alone"), NEW[LENDER][-2:]
        study.daemons[1].send_signal(signal.SIGSTOP)
        try:
            assert model.predictions(rows).counts["fallback: partner is down"] == 2
            eventually(lambda: "partner" in str(hurried(study, rows).member))
        finally:
            study.daemons[1].send_signal(signal.SIGCONT)
        eventually(lambda: model.predictions(rows).counts == {"scored": 2})

    def test_a_partner_that_is_down_is_named_and_its_return_is_noticed(self, study):
        model, rows = load(study), NEW[LENDER][-2:]
        model.predict(rows)
        with study.daemons[1] as partner:
            partner.terminate()
            assert partner.wait() == 0
        assert [event["event"] for event in AuditLog(study.partner).read().events[-2:]] == ["finished", "stopped"]
        down = run("predict", study.lender, study.root / "new.csv", "--name", "risk")
        assert down.code == 4 and "partner: it cannot be reached" in down.err
        assert set(load(study, fallback="risk-alone").predictions(rows).statuses) == {"fallback: partner is down"}
        study.daemons[1] = daemons.start(study.partner)
        daemons.wait_until_ready(study.partner, study.daemons[1])
        assert model.predictions(rows).counts == {"scored": 2}


def hurried(study, rows):
    """Return the error of a query that waits for less than a silence lasts."""
    model = load(study)
    model.wait = 1.5
    with pytest.raises(ppsvm.Unreachable) as raised:
        model.predict(rows)
    return raised.value


def test_an_absent_coordinator_is_named_before_any_wait_and_one_answer_will_do(study):
    model, rows = load(study), NEW[LENDER][-3:]
    with warnings.catch_warnings(record=True) as said, ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("always")
        asked = pool.submit(model.decision_function, rows)
        eventually(lambda: any("coordinator: it is not answering queries" in str(each.message) for each in said))
        assert ppsvm.Study(study.coordinator).answer() == [("lender", 3)]
    np.testing.assert_allclose(asked.result(), model.decision_function(NEW[-3:]), atol=1e-9)
    assert set(load(study, fallback="risk-alone").predictions(rows).statuses) == {"fallback: coordinator is down"}


def test_a_killed_users_rows_are_never_scored(study):
    command = [*PPSVM, "predict", study.lender, study.root / "new.csv", "--name", "risk"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as user:
        assert any("study serve" in line for line in user.stderr)
        user.kill()
    assert ppsvm.Study(study.coordinator).answer() == []


def test_watching_answers_too(study):
    with answering(study, "answer", "--watch"):
        assert load(study).predictions(NEW[LENDER]).counts == {"scored": 50, "unknown to partner": 10}


def test_a_fallback_that_could_not_serve_is_refused_before_any_row_is_sent(study, tmp_path):
    with pytest.raises(ppsvm.BadInput, match='must score offline, but the table has no column "c"'):
        load(study, fallback="risk").predict(NEW[LENDER])
    model, own = load(study), patients()[["a", "label"]]
    model.fallback = ppsvm.fit(own, "label")
    with pytest.raises(ppsvm.BadInput, match="--probability"):
        model.predict(NEW[LENDER])
    model.fallback = ppsvm.fit(own, "label", positive="fair", probability=True)
    with pytest.raises(ppsvm.BadInput, match="classes in the same order"):
        model.predict(NEW[LENDER])
