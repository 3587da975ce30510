"""A horizontal study whose coordinator is run by one of its parties."""

import asyncio

import pytest

from ppsvm_common.errors import Refused
from ppsvm_common.study.job import Job, Query, Scoring, new_id
from ppsvm_coordinator.opening import run_once
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.consent import check_job
from ppsvm_party.site import Site
from tests.support.enrolled import Enrolled, edit, halves, ok
from tests.support.private_studies import accuracy, blobs, model_of
from tests.support.small_jobs import JOBS
from tests.support.studies import run


@pytest.fixture
def study(tmp_path):
    """Both parties would allow every mode."""
    return Enrolled(tmp_path, halves(blobs()), "horizontal", "--hosted-by", "north", dialling_out=["south"])


def test_default_jobs_run_and_the_exact_modes_do_not(study):
    assert "HOSTED BY north" in study.join("south").err
    with study.serving():
        assert accuracy(model_of(study.train()), blobs(seed=1)) > 0.9
        for command in "train", "describe", "check":
            for mode in "exact-model", "kernel":
                refused = run(command, study.coordinator, "--disclose", mode)
                assert refused.code == 3 and "neutral coordinator" in refused.out + refused.err


@pytest.mark.parametrize("job", ["weights", "shares"])
def test_a_party_refuses_them_itself(study, job):
    with study.serving(), pytest.raises(Refused, match=r"(north|south), while agreeing keys: .* hosted by north"):
        ok("check", study.coordinator)
        asyncio.run(run_once(study.membership, JOBS[job], None, [], None))  # Past the coordinator's own check.
    tags = {event.get("tag") for party in study.parties for event in AuditLog(party).read().events}
    assert tags == {None, "description"}


def test_scoring_on_shares_is_refused_too(study):
    task = Scoring(client=0, query=Query(id=new_id(), model=new_id(), rows=1), disclose="model")
    with pytest.raises(Refused, match="neutral coordinator"):
        check_job(Site.open(study.parties[1]), Job(id=new_id(), study=study.study.fingerprint(), task=task))


def test_the_host_is_a_term_to_which_every_party_consents(study):
    hosted = study.fingerprint
    edit(study.file, 'hosted_by = "north"', "")
    assert study.fingerprint != hosted
    with study.serving():
        refused = study.train("--disclose", "kernel")
    assert refused.code == 3 and "differs from yours in the host" in refused.err
    ok("study", "amend", study.coordinator, "--hosted-by", "north")
    assert study.fingerprint == hosted


@pytest.mark.parametrize(
    ("split", "host", "cause"), [("vertical", "north", "only a horizontal"), ("horizontal", "west", "not one of its")]
)
def test_no_other_study_can_be_hosted(study, split, host, cause):
    cards = [folder / f"{folder.name}.card.toml" for folder in study.parties]
    flags = "--split", split, "--address", "hub.example.org:443", "--hosted-by", host
    refused = run("study", "create", study.root / "new", *cards, *flags)
    assert refused.code == 2 and cause in refused.err
