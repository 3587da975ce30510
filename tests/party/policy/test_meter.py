"""In real jobs, a party answers only what a charge on its disk has paid for."""

import json
import math
from unittest import mock

import pytest

from ppsvm_common.accounting import naming_chance
from ppsvm_common.errors import BadInput, Refused
from ppsvm_common.net.channel import Channel
from ppsvm_common.sums.queries import Charge, Lengths, Levels, Magnitudes, Names
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.meter import Meter
from ppsvm_party.protocol.sums import _Answers
from tests.support.asking import ask, put
from tests.support.studies import LocalStudy, patients

PAID = Charge(rho=0.5, purpose="model")


def costing(rho):
    return Magnitudes(rho=rho, columns=(0,))


UNPAID = {
    "no charge": [costing(0.1)],
    "no charge for names": [Names(rho=0.1, columns=(5,))],
    "no noise": [PAID, costing(None)],
    "more than the charge": [PAID, costing(0.50001)],
    "more than is left": [PAID, costing(0.25), Names(rho=0.25, columns=(5,)), costing(1e-6)],
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = LocalStudy(tmp_path_factory.mktemp("meter"), patients(), parties=2, allow="model", dp_epsilon=1000.0)
    with study.serving():
        yield study


def answers_to(study, queries, heard):
    """Collect in `heard` the tags of the answers to the last query."""

    async def script(job):
        for query in queries:
            heard.clear()
            await put(job.sums, query)

    ask(study, script, observer=lambda _party, way, tag, _array: way == "received" and heard.append(tag))


@pytest.mark.parametrize("case", UNPAID)
def test_what_is_not_paid_for_is_refused(study, case):
    with pytest.raises(Refused, match="no charge pays for"):
        answers_to(study, UNPAID[case], heard := [])
    assert not heard


@pytest.mark.parametrize("case", ["no charge", "no noise", "more than is left"])
def test_without_the_meter_it_would_be_answered(study, monkeypatch, case):
    monkeypatch.setattr(Meter, "spend", lambda _meter, _rho: None)
    answers_to(study, UNPAID[case], heard := [])
    assert heard == ["noisy/magnitudes"] * 2


def test_charges_cannot_pass_what_the_job_stated(study):
    """The job's epsilon of 20 is a rho of 4.7, and the budget could pay for far more."""
    with pytest.raises(Refused, match="beyond the cost that the job stated"):
        answers_to(study, [Charge(rho=2.5, purpose="model")] * 2 + [costing(0.1)], heard := [])
    assert not heard


@pytest.mark.parametrize("query", [Levels(levels=((5, "north"),)), Lengths(rho=0.1)])
def test_a_query_that_comes_too_early_is_refused(study, query):
    with pytest.raises(BadInput, match="does not fit the job so far"):
        answers_to(study, [PAID, query], heard := [])
    assert not heard


@pytest.mark.parametrize("recorded", [True, False])
def test_the_charge_is_on_disk_before_each_answer(tmp_path, monkeypatch, recorded):
    study = LocalStudy(tmp_path, patients(), parties=2, allow="model")
    asked, covered, answer, send = {}, [], _Answers.answer, Channel.send

    async def add_up(answers, query):
        _, rho = asked.get(answers._channel, (None, 0))
        cost = 0 if isinstance(query, Charge) else getattr(query, "rho", 0)
        asked[answers._channel] = study.parties[answers._context.index], rho + cost
        await answer(answers, query)

    async def look_first(channel, tag, array):
        if tag.startswith("noisy/"):
            folder, rho = asked[channel]
            file = folder / "ledger" / "budget.json"
            in_ledger = json.loads(file.read_text())["last"]["spent_rho"] if file.exists() else 0
            in_log = math.fsum(event["rho"] for event in AuditLog(folder).read().events if event["event"] == "charged")
            covered.append(0 < rho <= min(in_ledger, in_log) * (1 + 1e-9))
        await send(channel, tag, array)

    monkeypatch.setattr(_Answers, "answer", add_up)
    monkeypatch.setattr(Channel, "send", look_first)
    if not recorded:
        monkeypatch.setattr(Budget, "charge", lambda *_: 1)
    with study.serving():
        assert study.train("--kernel", "linear").code == 0
    assert len(covered) > 60 and set(covered) == {recorded}


def test_the_names_of_one_charge_stay_within_its_part_of_delta():
    meter = Meter(mock.Mock(charge=mock.Mock(side_effect=[3, 7])), "job", 1, 1e-6)
    for number in 3, 7:
        meter.charge(0.5, "classes")
        assert 0.99 < sum(meter.naming_chance() for _ in range(20)) / naming_chance(1e-6, number) < 1
