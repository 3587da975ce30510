"""What the parties' logs say that jobs cost."""

from collections import defaultdict

import pytest

from ppsvm_common.study.model_file import Model
from ppsvm_party.policy.audit_log import AuditLog
from tests.support.small_jobs import ANSWERS
from tests.support.studies import run


def charges(party):
    """Each job's rho, in the order of the jobs. No noisy sum may have left before its job's first charge."""
    paid = defaultdict(float)
    for event in AuditLog(party).read().events:
        if event["event"] == "charged":
            paid[event["job"]] += event["rho"]
        elif event["event"] == "disclosing" and event["tag"].startswith("noisy/"):
            assert event["job"] in paid
    return dict(paid)


def spent_rho(party):
    return run("party", "budget", party, "--json").json["spent_rho"]


def assert_all_is_charged(study):
    """At every party the balance is the sum of the charges, and each private model's job was charged in full."""
    headers = [Model.load(path).header for path in study.coordinator.glob("models/*.ppsvm")]
    costs = {header.id: header.privacy.rho for header in headers if header.privacy}
    for party in study.parties:
        paid = charges(party)
        assert spent_rho(party) == pytest.approx(sum(paid.values()))
        assert {job: paid.get(job) for job in costs} == pytest.approx(costs)


def assert_no_answer_was_free(study):
    """Each job, finished or not, was charged at least the rho of the answers that the coordinator got."""
    used, paid = defaultdict(float), {party.name: charges(party) for party in study.parties}
    for party, job, rho in map(str.split, (study.coordinator.parent / ANSWERS).read_text().splitlines()):
        used[party, job] += float(rho)
    assert all(0 < rho <= paid[party][job] * (1 + 1e-9) for (party, job), rho in used.items())
