"""A connection is cut or falls silent in each step. Each end then sees the other killed, or frozen."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppsvm
from ppsvm_common.errors import Refused, Unreachable
from ppsvm_common.steps import SOLVE, Step
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_coordinator.protocol.queries import QueryScorer
from ppsvm_coordinator.protocol.session import Watch
from ppsvm_party.protocol import summarize
from tests.support.charges import assert_all_is_charged, charges
from tests.support.links.wires import Wire
from tests.support.small_jobs import JOBS
from tests.support.studies import ENDLESS, LocalStudy, patients, run
from tests.support.watched import configure, dial_at, eventually, models, once_in, train_watched

STEPS = [
    *(("weights", step) for step in [Step.OPEN_JOB, Step.ALIGN, Step.SUMMARIZE, Step.MASKED_PRODUCT]),
    *(("weights", step) for step in [Step.DISCLOSE_LABELS, Step.OPEN_WEIGHTS, Step.PUBLISH]),
    ("shares", Step.TRAIN_ON_SHARES),
]


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("study"), patients(200), "arbitrary", parties=2, dp_epsilon=ENDLESS)
    with Wire(study.study.parties[1].address) as study.wire, pytest.MonkeyPatch.context() as patch:
        dial_at(study, 1, study.wire.address)
        patch.setenv("PPSVM_SILENCE_SECONDS", "0.7")
        with study.serving() as study.services:
            patch.undo()
            study.weights = {job: train_watched(study, job).model.predictor.coefficients for job in JOBS}
            yield study


@pytest.fixture
def study(wired, monkeypatch):
    monkeypatch.setenv("PPSVM_SILENCE_SECONDS", "0.7")
    wired.wire.down = False
    yield wired
    eventually(lambda: not any(service.admitted for service in wired.services))
    assert_all_is_charged(wired)


def on_first_message_of(step, action):
    stages, pending = [], [action]
    return {
        "progress": lambda stage, _: stages.append(stage),
        "observer": lambda party, *_: stages[-1:] == [step] and party == "party-2" and pending and pending.pop()(),
    }


@pytest.mark.parametrize("fault", ["cut", "silence"])
@pytest.mark.parametrize(("job", "step"), STEPS)
def test_a_brief_outage_is_retried_and_leaves_one_right_model(study, job, step, fault):
    before = models(study.coordinator)
    outcome = train_watched(study, job, **on_first_message_of(step, getattr(study.wire, fault)))
    assert any("Lost party-2" in notice for notice in outcome.model.header.run.notices)
    np.testing.assert_allclose(outcome.model.predictor.coefficients, study.weights[job], atol=0.02)
    assert len(models(study.coordinator)) == len(before) + 1
    assert all(models(party) == models(study.coordinator) for party in study.parties)
    stored = Model.load(model_path(study.coordinator, outcome.model.header.id)).header.run
    assert (stored.seconds, stored.notices) == (outcome.model.header.run.seconds, outcome.model.header.run.notices)


@pytest.mark.parametrize("fault", ["cut", "silence"])
@pytest.mark.parametrize("tag", ["noisy/gradient", "noisy/confusion"])
def test_a_retry_of_a_private_job_is_charged_again(study, tag, fault):
    before, pending = [len(charges(party)) for party in study.parties], [getattr(study.wire, fault)]

    def observe(party, _direction, seen, _array):
        if (party, seen) == ("party-1", tag) and pending:
            pending.pop()()

    header = train_watched(study, "noisy", observer=observe).model.header
    assert any("Lost party-2" in notice and "stays charged" in notice for notice in header.run.notices)
    for party, earlier in zip(study.parties, before, strict=True):
        assert list(charges(party).values())[earlier:] == pytest.approx([header.privacy.rho] * 2)
        assert models(party) == models(study.coordinator)


def test_a_private_job_that_is_lost_before_its_first_sum_is_charged_once(study):
    before = len(charges(study.parties[0]))
    model = train_watched(study, "noisy", **on_first_message_of(Step.ALIGN, study.wire.cut)).model
    assert any("Lost party-2" in notice for notice in model.header.run.notices)
    assert list(charges(study.parties[0]))[before:] == [model.header.id]


def test_a_retry_has_fresh_keys_and_masks(study):
    seen = []

    def observe(party, _direction, tag, array):
        if party == "party-1" and tag in ("job", "keys/own", "keys/dealt", "align/pseudonyms", "summary/sums"):
            seen.append(array.tobytes())

    train_watched(study, progress=once_in(Step.MASKED_PRODUCT, study.wire.cut), observer=observe)
    assert len(seen) >= 10 and len(set(seen)) == len(seen)


@pytest.mark.parametrize("job", ["weights", "noisy"])
def test_a_lasting_outage_ends_the_job_and_names_the_party(study, monkeypatch, job):
    monkeypatch.setenv("PPSVM_RETRY_SECONDS", "0.5")
    before = [models(folder) for folder in (study.coordinator, *study.parties)]

    def fail():
        study.wire.down = True
        study.wire.cut()

    with pytest.raises(Unreachable, match="party-2, while publishing the model: it was lost"):
        train_watched(study, job, **on_first_message_of(Step.PUBLISH, fail))
    eventually(lambda: not any(service.admitted for service in study.services))
    assert [models(folder) for folder in (study.coordinator, *study.parties)] == before
    study.wire.down = False
    train_watched(study)
    assert not any(path for party in study.parties for path in party.glob("staged/*"))


@pytest.mark.parametrize("step", [Step.ALIGN, Step.SCORE])
def test_an_outage_while_scoring_names_the_party_and_the_next_query_is_answered(study, monkeypatch, step):
    model = ppsvm.load_model(study.parties[0], name=train_watched(study, "support vectors").model.header.id)
    watch = Watch(once_in(step, study.wire.cut))
    monkeypatch.setattr("ppsvm_coordinator.protocol.queries.QueryScorer", lambda folder: QueryScorer(folder, watch))
    with pytest.raises(Unreachable, match=f"party-2, while {step}: "):
        model.predict(patients(3))
    assert model.predictions(patients(3)).counts == {"scored": 3}


@pytest.mark.parametrize("job", ["weights", "noisy"])
def test_a_refusal_is_heard_though_the_coordinator_is_writing(study, monkeypatch, job):
    async def refuse(*_):
        raise Refused("refused the model.", public=True)

    def write_too_late(_party, _direction, tag, _array):
        time.sleep(0.2 * (tag == "model/file"))  # The refusal arrives while the coordinator's loop is held up.

    monkeypatch.setattr("ppsvm_party.protocol.train.publish", refuse)
    with pytest.raises(Refused, match="refused the model"):
        train_watched(study, job, observer=write_too_late)


def test_retries_come_to_an_end(study):
    attempts, said = [], []

    def cut(stage, _):
        if stage == Step.ALIGN:
            attempts.append(study.wire.cut())

    with pytest.raises(Unreachable, match=r"party-2.*attempt 3"):
        train_watched(study, progress=cut, delayed=said.append)
    assert len(attempts) == 3 and [line[-15:] for line in said] == ["attempt 2 of 3.", "attempt 3 of 3."]


@pytest.mark.parametrize(
    ("job", "fault"), [("support vectors", "cut"), ("support vectors", "silence"), ("noisy", "cut")]
)
def test_a_party_that_missed_the_broadcast_gets_the_model_later(study, job, fault, tmp_path):
    def observe(party, _direction, tag, _array):
        if (party, tag) == ("party-2", "model/store"):
            getattr(study.wire, fault)()

    outcome = train_watched(study, job, observer=observe)
    file = f"{outcome.model.header.id}.ppsvm"
    assert any("party-2" in notice and "ppsvm check" in notice for notice in outcome.model.header.run.notices)
    assert [file in models(party) for party in study.parties] == [True, False]
    eventually(lambda: not study.services[1].admitted)
    assert run("check", study.coordinator).code == 0
    patients(100, seed=1).to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", study.parties[1] / "models" / file, tmp_path / "new.csv", "--json").json["accuracy"] > 0.7


def test_a_party_that_computes_in_silence_is_not_lost(study, monkeypatch):
    """Its event loop is blocked for many pings, and for several times the silence that counts as a loss."""
    pauses = [3]

    async def slowly(*args):
        time.sleep(pauses.pop() if pauses else 0)
        return await summarize.summarize(*args)

    monkeypatch.setattr("ppsvm_party.protocol.train.summarize", slowly)
    assert not any("Lost" in notice for notice in train_watched(study).model.header.run.notices) and not pauses


def test_an_abandoned_job_expires(tmp_path):
    study = LocalStudy(tmp_path, patients(200), parties=2)
    configure(study.parties[0], idle_seconds=1)
    with study.serving() as services:
        wait = once_in(SOLVE, lambda: eventually(lambda: not services[0].jobs))
        with pytest.raises(Refused, match=r"party-1.*idle_seconds"):
            train_watched(study, progress=wait)
        assert "dropped" in run("party", "log", study.parties[0]).out and not models(study.coordinator)


def test_jobs_past_the_limit_are_refused_until_one_ends(tmp_path):
    study, second = LocalStudy(tmp_path, patients(200), parties=2), []
    configure(study.parties[1], max_jobs=1)
    with study.serving() as services, ThreadPoolExecutor() as pool:
        train_watched(study, progress=once_in(SOLVE, lambda: second.append(pool.submit(study.train).result())))
        assert second[0].code == 3 and "party-2" in second[0].err and "max_jobs = 1" in second[0].err
        eventually(lambda: not services[1].admitted)
        train_watched(study)
