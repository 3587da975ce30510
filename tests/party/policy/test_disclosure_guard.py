"""Real jobs against the table of disclosures: the log, the consent text, and a party's refusal of anything else."""

import numpy as np
import pytest

from ppsvm_common.errors import Refused
from ppsvm_common.mpc import Engine
from ppsvm_common.study.disclosures import UNINFORMATIVE, Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.policy import Policy
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.consent_text import consent_text
from ppsvm_party.protocol import train as party_training
from tests.support.studies import ENDLESS, LocalStudy, patients, run
from tests.support.watched import configure, models, train_watched

LINEAR, EXACT = ("--kernel", "linear"), ("--disclose", "exact-model")


def disclosed(*parties):
    events = [event for party in parties for event in AuditLog(party).read().events]
    return {event["tag"] for event in events if event["event"] == "disclosing"}


@pytest.fixture
def study(tmp_path):
    """Under a real party's default policy, but for its consent to exact models."""
    return LocalStudy(tmp_path, patients(), "vertical", parties=2, **Policy(allow="exact-model").model_dump())


def test_every_entry_is_used_by_some_job_and_none_goes_unlogged(tmp_path):
    frame, seen = patients(600), set()
    study = LocalStudy(tmp_path / "study", frame, "vertical", parties=2, auto_approve=True, dp_epsilon=ENDLESS)
    study.write(0, study.read(0).assign(size=1))
    configure(study.parties[1], scoring_tables=("data.csv",))
    study.read(0).to_csv(new := tmp_path / "new.csv", index=False)
    jobs = [
        [*LINEAR, "--folds", 2, "--dp-epsilon", 1e4, "--drop", "size"],
        [*EXACT, "--gamma", 0.02, "--drop", "size"],
        [*EXACT, "--kernel", "poly", "--coef0", 1, "--drop", "size"],
        [*EXACT, *LINEAR, "--folds", 2, "--probability", "--drop", "size"],
        ["--disclose", "kernel", "--folds", 2, "--weight", "size"],
    ]
    with study.serving():
        model = [study.train(*flags) for flags in jobs][-1].json["id"]
        assert run("predict", study.parties[0] / "models" / f"{model}.ppsvm", new).code == 0
        for job in "weights", "noisy":
            train_watched(study, job, observer=lambda _party, _way, tag, _array: seen.add(tag))
        assert run("describe", study.coordinator).code == 0
        assert run("evaluate", study.coordinator, study.coordinator, *EXACT).code == 0
    other = LocalStudy(tmp_path / "other", frame.assign(label=frame.a), parties=2)
    with other.serving():
        assert run("describe", other.coordinator, *EXACT, "--type", "epsilon-svr").code == 0
        assert other.train(*LINEAR, "--type", "epsilon-svr").code == 0
    assert disclosed(*study.parties, *other.parties) == set(Disclosure) - {Disclosure.COHORT}  # Neither has one.
    assert Disclosure.SCORES in disclosed(study.parties[1])  # The supplier's log tells of them too.
    assert seen <= disclosed(*study.parties).union(*UNINFORMATIVE.values())


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.parametrize("allow", ["model", "exact-model", "kernel"])
def test_the_consent_text_has_all_that_the_log_later_shows(tmp_path, partition, allow):
    policy = Policy(allow=allow)
    study = LocalStudy(tmp_path, patients(), partition, parties=2, **policy.model_dump())
    with study.serving():
        assert study.train("--disclose", allow, *LINEAR, "--folds", 2).code == 0
    text = "\n".join(consent_text(study.study, policy))
    assert all(Disclosure(tag).sentence in text for tag in disclosed(*study.parties))
    assert (Disclosure.GRAM.sentence in text) == (allow == "kernel")
    assert (Disclosure.PSEUDONYMS.sentence in text) == (partition == "vertical")


@pytest.mark.parametrize(
    ("entry", "copies", "cause"),
    [
        ("open/everything", 1, "not among the disclosures of this job"),
        (Disclosure.GRAM, 1, "not among the disclosures of this job"),
        (Disclosure.CONFUSION, 1, "not among the disclosures of this job"),
        (Disclosure.WEIGHTS, 2, "more of"),
    ],
)
def test_a_party_opens_nothing_else_and_no_more(study, monkeypatch, entry, copies, cause):
    """Every role runs the altered program, as it would after a careless change to the solver."""
    open_, opened = Engine.open, []

    async def careless(engine, secret, asked):
        for _ in range(copies if asked == Disclosure.WEIGHTS else 0):
            opened.append(await open_(engine, secret, entry))
        return await open_(engine, secret, asked)

    monkeypatch.setattr(Engine, "open", careless)
    with study.serving():
        refused = study.train(*EXACT, *LINEAR)
    assert refused.code == 3 and cause in refused.err and not models(study.coordinator)
    assert len(opened) <= 3 * (copies - 1)


def test_the_limit_on_weights_is_the_models_own_size(study, monkeypatch):
    most = Training.most_opened_weights
    monkeypatch.setattr(Training, "most_opened_weights", lambda *args: most(*args) - 1)
    with study.serving():
        refused = study.train(*EXACT, *LINEAR)
    assert refused.code == 3 and "open/weights" in refused.err and "open/weights" not in disclosed(*study.parties)


@pytest.mark.parametrize(("job", "opened"), [("shares", Disclosure.WEIGHTS), ("noisy", Disclosure.GRADIENT)])
def test_a_party_sends_no_labels_unless_the_kernel_is_disclosed(tmp_path, monkeypatch, job, opened):
    study = LocalStudy(tmp_path, patients(), "vertical", parties=2, dp_epsilon=ENDLESS)
    publish, received = party_training.publish, set()

    async def careless(channel, *args):
        await channel.send(Disclosure.LABELS, np.zeros(1))
        await publish(channel, *args)

    monkeypatch.setattr(party_training, "publish", careless)
    with study.serving(), pytest.raises(Refused, match=r"labels/targets.* not among the disclosures"):
        train_watched(study, job, observer=lambda _party, _way, tag, _array: received.add(tag))
    assert opened in received and Disclosure.LABELS not in received


@pytest.mark.parametrize("entry", [Disclosure.WEIGHTS, Disclosure.SUMS, Disclosure.BOUND, Disclosure.CONVERGED])
def test_a_default_job_sends_no_exact_figure(study, monkeypatch, entry):
    async def careless(context, *_):
        await context.channel.send(entry, np.zeros(1, np.uint64))

    monkeypatch.setattr(party_training, "answer_queries", careless)
    with study.serving():
        refused = study.train(*LINEAR)
    assert refused.code == 3 and "not among the disclosures" in refused.err and entry not in disclosed(*study.parties)
