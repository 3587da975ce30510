"""What the members see of a scoring job that serves many queries."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppsvm
from ppsvm.event_loop import wait_for
from ppsvm_common.study.job import Query
from ppsvm_coordinator.daemon.answering import answering
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.config import PartyConfig
from ppsvm_party.site import Site
from tests.support.enrolled import Enrolled
from tests.support.studies import patients
from tests.support.watched import configure, eventually

COLUMNS = {"lender": ["id", "a", "b"], "bureau": ["id", "c", "d"], "telco": ["id", "e", "smoker"]}
NEW = patients(200, seed=1).assign(id=[f"n{row}" for row in range(200)])
ASKED = NEW[COLUMNS["lender"]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    past = patients(2000).assign(id=[f"p{row}" for row in range(2000)])
    tables = {name: past[columns + ["label"] * (name == "lender")] for name, columns in COLUMNS.items()}
    study = Enrolled(tmp_path_factory.mktemp("scoring"), tables, "vertical", allow=None)
    for name, rows in ("bureau", NEW[2:]), ("telco", NEW.drop([1, 2])):
        rows[COLUMNS[name]].to_csv(study.root / name / "current.csv", index=False)
        configure(study.root / name, scoring_tables=("current.csv",))
    with study.serving() as study.services:
        study.model = ppsvm.load_model(study.root / "lender", name=study.train("--kernel", "rbf").json["id"])
        yield study


@contextlib.contextmanager
def recorded(study):
    """Answer queries, and yield a function that returns the coordinator's messages with some tag, party and way."""
    messages, stack = [], contextlib.AsyncExitStack()
    wait_for(
        stack.enter_async_context(answering(study.membership, print, Watch(observer=lambda *m: messages.append(m))))
    )
    try:
        yield lambda *wanted: [array for *about, array in messages if tuple(about) == wanted]
    finally:
        wait_for(stack.aclose())
        eventually(lambda: not any(service.admitted for service in study.services))


def test_a_partner_hears_only_of_complete_rows_and_the_client_who_lacks_the_others(study):
    with recorded(study) as seen:
        found = study.model.predictions(ASKED[:5])
    lacking = ["unknown to bureau", "unknown to bureau and telco", "unknown to telco"]
    assert list(found.statuses) == [*lacking, "scored", "scored"]
    np.testing.assert_allclose(found.scores[3:, 0], study.model.decision_function(NEW[3:5]), atol=1e-4)
    assert [rows.shape for rows in seen("telco", "sent", "align/positions")] == [(1, 2)]
    assert not seen("telco", "sent", "new/pseudonyms") + seen("telco", "sent", "new/unknown")


def test_a_table_is_offered_once_and_no_mask_serves_two_queries(study, monkeypatch):
    def repeats():
        with recorded(study) as seen:
            for _ in range(3):
                study.model.predict(ASKED[9:10])
        assert len(seen("telco", "received", "new/pseudonyms")) == 1
        ways = [(party, "received", "shares/masked") for party in COLUMNS] + [("telco", "sent", "shares/dealt")]
        words = np.concatenate([array.ravel() for way in ways for array in seen(*way)])
        return len(words) - len(np.unique(words))

    assert repeats() == 0
    monkeypatch.setattr(PartyConfig, "read_table", None)  # A later job reads no unchanged table either.
    for side in "ppsvm_party", "ppsvm_coordinator":
        monkeypatch.setattr(f"{side}.protocol.score.for_query", lambda prg, _query: type(prg)(prg.key))
    assert repeats() > 0


def test_a_query_that_comes_again_gets_new_keys(study, monkeypatch):
    monkeypatch.setattr("ppsvm_party.client.remote_scoring.new_id", lambda: "0" * 16)
    with recorded(study) as seen:
        assert study.model.decision_function(ASKED[9:10]) == pytest.approx(
            study.model.decision_function(ASKED[9:10]), abs=1e-4
        )
    first, second = seen("lender", "received", "new/pseudonyms")
    assert (first != second).all()


@pytest.mark.parametrize("side", ["ppsvm_coordinator.protocol.queries", "ppsvm_party.protocol.score"])
def test_either_side_limits_how_long_a_row_keeps_its_pseudonym(study, monkeypatch, side):
    monkeypatch.setattr(f"{side}.LINKED_SECONDS", 0)
    with recorded(study) as seen:
        study.model.predict(ASKED[9:10])
        if "coordinator" in side:  # It opens the next job before a query needs it.
            eventually(lambda: len(seen("telco", "received", "new/pseudonyms")) == 2)
        study.model.predict(ASKED[9:10])
    first, second = seen("lender", "received", "new/pseudonyms")
    assert (first != second).all()


def test_a_table_that_never_looks_unchanged_as_in_a_database_is_offered_for_every_query(study, monkeypatch):
    monkeypatch.setattr(Site, "scoring_stamps", lambda site: [object() for _ in site.config.scoring_tables])
    with recorded(study) as seen, ThreadPoolExecutor(5) as pool:
        scores = list(pool.map(study.model.decision_function, ASKED[5:10].to_dict("records")))
    np.testing.assert_allclose(np.concatenate(scores), study.model.decision_function(NEW[5:10]), atol=1e-4)
    assert len(seen("telco", "received", "new/pseudonyms")) == 5


def test_an_idle_scoring_job_gives_way_to_another_job(study):
    configure(study.root / "telco", max_jobs=1)
    with recorded(study):
        before = study.model.decision_function(ASKED[9:10])
        assert study.train("--kernel", "linear").code == 0
        assert study.model.decision_function(ASKED[9:10]) == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize(("limit", "most"), [("MOST_BYTES", 1100), ("MOST_QUERIES", 1)])
def test_waiting_queries_are_bounded(study, monkeypatch, limit, most):
    monkeypatch.setattr(f"ppsvm_party.protocol.queries.{limit}", most)
    (queries,) = [service.queries for service in study.services if service.site.name == "lender"]
    with (
        queries.place_for(Query(id="1" * 16, model="2" * 16, rows=1), 1000),
        pytest.raises(ppsvm.Refused, match="fewer"),
    ):
        study.model.predict(ASKED[:10])
    with recorded(study):
        assert len(study.model.predict(ASKED[:10])) == 10
