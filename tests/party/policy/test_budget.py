"""A party's privacy budget: what fits, what survives a crash, and what stops jobs until the owner mends it."""

import asyncio
import itertools
import json
import os
import re
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from ppsvm_common.accounting import epsilon_of, rho_of
from ppsvm_common.errors import BadInput, MachineFault, Refused
from ppsvm_common.study.job import Job, new_id
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.study.policy import Policy
from ppsvm_coordinator.plan import Request, plan_training
from ppsvm_coordinator.protocol.session import Session, Watch
from ppsvm_party.config import PartyConfig
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.recovery import recover_records
from ppsvm_party.store import log_chain
from tests.ppsvm.noisy_models import PRIVACY, as_private
from tests.stored.files import V1
from tests.support.enrolled import edit, ok
from tests.support.studies import LocalStudy, patients, run
from tests.support.watched import configure

POLICY, JOB = Policy(), "0123456789abcdef"
LEDGER, LOG, HEAD = "ledger/budget.json", "log.jsonl", "log.head"


@pytest.fixture
def party(tmp_path):
    PartyConfig().write_toml(tmp_path / "north/party.toml")
    return tmp_path / "north"


@pytest.fixture
def running(party):
    """A daemon's budget after charges of 1, 2 and 0.5. The folder `backup` is from before the last."""
    budget, log = Budget(party, POLICY), AuditLog(party)
    log.append("asked", job=JOB, task="train it")
    assert [budget.charge(JOB, 1.0, "encoding"), budget.charge(JOB, 2.0, "landmarks")] == [1, 2]
    shutil.copytree(party, party.with_name("backup"))
    assert budget.charge(JOB, 0.5, "model") == 3
    log.append("finished", sync=True, job=JOB)
    assert budget.spent() == 3.5
    return budget


def delete(*names):
    return lambda party: [(party / name).unlink() for name in names]


def restore(*names):
    return lambda party: [shutil.copy(party.with_name("backup") / name, party / name) for name in names]


def cut(name, length):
    return lambda party: (party / name).write_bytes((party / name).read_bytes()[:length])


def without_line(index):
    def damage(party):
        lines = (party / LOG).read_text().splitlines(keepends=True)
        (party / LOG).write_text("".join(lines[:index] + lines[index + 1 :]))

    return damage


DAMAGE = {
    "ledger deleted": delete(LEDGER),
    "its folder deleted": lambda party: shutil.rmtree(party / "ledger"),
    "ledger altered": lambda party: edit(party / LEDGER, "3.5", "0.5"),
    "ledger from a later release": lambda party: edit(party / LEDGER, '"version":1', '"version":2'),
    "ledger cut": cut(LEDGER, 40),
    "ledger emptied": cut(LEDGER, 0),
    "ledger restored": restore(LEDGER),
    "log deleted": delete(LOG),
    "log and head deleted": delete(LOG, HEAD),
    "log emptied": cut(LOG, 0),
    "log cut in a line": cut(LOG, -30),
    "log restored": restore(LOG),
    "log and head restored": restore(LOG, HEAD),
    "a charge removed from the log": without_line(2),
    "a charge altered in the log": lambda party: edit(party / LOG, '"spent_rho": 3.5', '"spent_rho": 8.5'),
    "a charge passed off as a mend": lambda party: edit(party / LOG, '"charged"', '"mended"'),
    "another line altered": lambda party: edit(party / LOG, "train it", "train at"),
}


@pytest.mark.parametrize("restarted", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_stops_jobs_until_it_is_mended_and_nothing_is_lost(party, running, damage, restarted):
    DAMAGE[damage](party)
    AuditLog(party).append("started", sync=True)  # To write on must not hide it.
    if restarted:
        recover_records(party, POLICY)
    budget = Budget(party, POLICY) if restarted else running
    of_ledger = damage.startswith(("ledger", "its folder"))
    error, command, flag = (Refused, "budget", "--mend") if of_ledger else (MachineFault, "log", "--acknowledge")
    for ask in budget.spent, lambda: budget.check(0.1), lambda: budget.charge(JOB, 0.1, "model"):
        with pytest.raises(error, match=flag):
            ask()
    assert flag in run("party", "budget", party).err

    ok("party", command, party, flag)
    assert ok("party", "budget", party, "--json").json["spent_rho"] == 3.5
    assert AuditLog(party).read().events[-1]["event"] == ("mended" if of_ledger else "acknowledged")
    assert 3 < budget.charge(JOB, 0.25, "model") < 10
    assert Budget(party, POLICY).spent() == 3.75


def test_damage_after_a_mend_stops_jobs_again(party, running):
    delete(LOG)(party)
    ok("party", "log", party, "--acknowledge")
    running.charge(JOB, 0.25, "again")
    edit(party / LOG, "again", "a gin")
    with pytest.raises(MachineFault, match="line 2 was altered"):
        running.spent()


@pytest.mark.parametrize("lose", [restore(LEDGER, LOG, HEAD), delete(LEDGER, LOG, HEAD)], ids=["restored", "deleted"])
def test_a_running_daemon_remembers_what_both_records_lost(party, running, lose):
    lose(party)
    for budget in running, Budget(party, POLICY):
        with pytest.raises(MachineFault, match="lost lines"):
            budget.spent()
    assert "--mend" in ok("party", "log", party, "--acknowledge").err
    ok("party", "budget", party, "--mend", "--spent-epsilon", 0)
    assert running.spent() == 3.5 and running.charge(JOB, 0.25, "model") > 3


@pytest.mark.parametrize(("stated", "spent"), [(epsilon_of(5), 5), (0, 3)], ids=["more", "less than the log shows"])
def test_without_a_whole_record_the_owner_must_say_what_was_spent(party, running, stated, spent):
    delete(LEDGER)(party)
    without_line(3)(party)
    assert "--mend" in ok("party", "log", party, "--acknowledge").err
    ok("party", "log", party, "--rotate")  # The doubt outlasts this, and a restart.
    recover_records(party, POLICY)
    asked = run("party", "budget", party, "--mend")
    assert asked.code == 2 and "--spent-epsilon" in asked.err
    mended = ok("party", "budget", party, "--mend", "--spent-epsilon", stated, "--json")
    assert mended.json["spent_rho"] == pytest.approx(spent) and ("figure stands" in mended.err) == (spent == 3)
    assert Budget(party, POLICY).charge(JOB, 0.25, "model") > 10**9  # Past any number that was lost.


def test_a_model_shows_a_charge_when_both_records_are_gone(party):
    model = Model.load(next(V1.glob("horizontal/north/models/6*.ppsvm")))
    model.save(model_path(party, new_id()))
    assert Budget(party, POLICY).spent() == 0
    as_private(model).save(model_path(party, new_id()))
    assert "models that were charged for" in run("party", "budget", party).err
    ok("party", "log", party, "--acknowledge")
    assert run("party", "budget", party, "--mend").code == 2
    assert ok("party", "budget", party, "--mend", "--spent-epsilon", 0, "--json").json["spent_rho"] == PRIVACY.rho


def test_mending_a_sound_budget_never_lowers_it(party, running):
    for flags in [], ["--spent-epsilon", 1]:
        shown = ok("party", "budget", party, "--mend", *flags, "--json").json
        assert (shown["mended"], shown["spent_rho"]) == (False, 3.5)
    assert ok("party", "budget", party, "--mend", "--spent-epsilon", 25, "--json").json["spent_epsilon"] == 25


@pytest.mark.parametrize("flags", [["--spent-epsilon", 1], *(["--mend", "--spent-epsilon", e] for e in (-1, "nan"))])
def test_a_bad_figure_is_refused(party, flags):
    refused = run("party", "budget", party, *flags)
    assert refused.code == 2 and "--spent-epsilon takes" in refused.err


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_crash_at_any_sync_neither_stops_jobs_nor_loses_a_charge(tmp_path, monkeypatch, earlier):
    outcomes = []
    for crash_at in range(5):
        (folder := tmp_path / str(crash_at)).mkdir()
        for _ in range(earlier):
            Budget(folder, POLICY).charge(JOB, 0.5, "earlier")
        calls = itertools.count()
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(os, "fsync", lambda _, calls=calls, crash_at=crash_at: 1 / (next(calls) - crash_at))
            Budget(folder, POLICY).charge(JOB, 1.0, "cut off")
        budget = Budget(folder, POLICY)
        outcomes.append(budget.spent() - earlier / 2)
        number = budget.charge(JOB, 0.25, "next")
        assert [event["totals"]["charges"] for event in AuditLog(folder).read().events] == list(range(1, number + 1))
    assert outcomes == [0, 1, 1, 1, 1]  # It counts from the moment that the ledger has it.


def test_a_log_that_cannot_be_written_fails_the_charge_and_keeps_it(party, running, monkeypatch):
    def fail(*_, **__):
        with open(party / LOG, "ab") as file:
            file.write(b'{"version": 1, "event": "char')
        raise BadInput("cannot write to its log.")

    with monkeypatch.context() as patched, pytest.raises(BadInput):
        patched.setattr(AuditLog, "append", fail)
        running.charge(JOB, 1.0, "model")
    assert running.spent() == 4.5 and running.charge(JOB, 0.5, "model") == 5
    assert running.spent() == Budget(party, POLICY).spent() == 5


def test_concurrent_charges_cannot_overspend(party):
    shared = Budget(party, POLICY)
    budgets = [shared, shared, Budget(party, POLICY), Budget(party, POLICY)] * 5
    with ThreadPoolExecutor(8) as pool:
        charges = [pool.submit(budget.charge, JOB, POLICY.budget_rho / 7, "model") for budget in budgets]
    assert sorted(each.result() for each in charges if not each.exception()) == [1, 2, 3, 4, 5, 6, 7]
    assert {str(each.exception())[:33] for each in charges} == {"None", "its privacy budget does not cover"}


@pytest.mark.parametrize("rho", [0, -1, float("nan"), float("inf")])
def test_no_charge_can_give_budget_back(running, rho):
    with pytest.raises(BadInput, match="positive number"):
        running.charge(JOB, rho, "model")
    assert running.spent() == 3.5


def test_each_line_of_the_log_is_read_once(party, running, monkeypatch):
    for _ in range(300):
        AuditLog(party).append("asked", sync=False)
    AuditLog(party).append("finished", sync=True)
    running.spent()
    parsed, parse = [], log_chain.parse
    monkeypatch.setattr(log_chain, "parse", lambda line: parsed.append(line) or parse(line))
    AuditLog(party).append("asked")
    running.charge(JOB, 0.5, "model")
    assert [running.spent() for _ in range(50)] == [4] * 50 and len(parsed) < 10


@pytest.mark.parametrize("delta", [1e-15, 1e-6, 1e-2])
@pytest.mark.parametrize(("budget", "share"), [(30, 0.0), (30, 0.63), (3, 0.999), (0.1, 0.5), (5000, 0.2)])
def test_following_either_advice_works_and_neither_is_wasteful(budget, share, delta):
    policy = Policy(dp_epsilon=budget, dp_delta=delta)
    spent, asked = share * policy.budget_rho, 1.234 * policy.budget_rho
    with pytest.raises(Refused) as refusal:
        policy.check_budget(spent, asked)
    smaller, larger = re.findall(r"(?:--dp-epsilon|consider dp_epsilon =) (\S+)", refusal.value.for_others().text)
    policy.check_budget(spent, rho_of(float(smaller), delta))
    Policy(dp_delta=delta, **tomllib.loads(f"dp_epsilon = {larger}")).check_budget(spent, asked)
    assert spent + rho_of(1.011 * float(smaller), delta) > policy.budget_rho
    assert rho_of(float(larger) / 1.011, delta) < spent + asked


def test_exactly_what_is_left_fits_and_then_nothing_does(running):
    running.charge(JOB, (POLICY.budget_rho - 3.5) * (1 + 1e-12), "model")
    with pytest.raises(Refused, match=r"epsilon 30 of its dp_epsilon = 30 is spent, and nothing is left. Ask its"):
        running.check(1e-6)


def test_a_budget_of_zero_refuses_every_job():
    with pytest.raises(Refused, match=r"consider dp_epsilon = 0\.001 "):
        Policy(dp_epsilon=0).check_budget(0, 1e-300)


def test_the_owner_sees_what_is_spent_and_on_what(party, running):
    shown = ok("party", "budget", party, "--json").json
    assert [(each["number"], each["purpose"], each["rho"], each["task"]) for each in shown["charges"]] == [
        *((1, "encoding", 1, "train it"), (2, "landmarks", 2, "train it"), (3, "model", 0.5, "train it"))
    ]
    assert shown["spent_epsilon"] == pytest.approx(epsilon_of(3.5), rel=0.01)
    assert shown["left_epsilon"] == pytest.approx(epsilon_of(rho_of(30) - 3.5), rel=0.01)
    text = ok("party", "budget", party).out
    assert f"may have epsilon {shown['left_epsilon']}" in text and "landmarks; train it" in text and "Exact" not in text


def test_init_writes_the_budget(tmp_path):
    (table := tmp_path / "table.csv").write_text("a,label\n1,x\n")
    for name, flags, expected in ("a", [], (30, 1e-6)), ("b", ["--dp-epsilon", 8, "--dp-delta", 1e-8], (8, 1e-8)):
        ok("party", "init", tmp_path / name, "--table", table, "--address", "127.0.0.1:7443", *flags)
        written = tomllib.loads((tmp_path / name / "party.toml").read_text())
        assert (written["dp_epsilon"], written["dp_delta"]) == expected
    refused = run("party", "init", tmp_path / "c", "--table", table, "--address", "127.0.0.1:7443", "--dp-delta", 0.5)
    assert refused.code == 2 and "dp_delta" in refused.err and not (tmp_path / "c").exists()


@pytest.fixture
def study(tmp_path):
    study = LocalStudy(tmp_path, patients(), parties=2)
    Budget(study.parties[1], POLICY).charge(JOB, 8.0, "model")
    return study


def test_a_party_refuses_for_itself_before_it_makes_a_key(study):
    sent = []

    async def open_job():
        watch = Watch(observer=lambda party, _way, tag, _array: sent.append((party, tag)))
        async with Session(study.membership, watch) as session:
            request = Request(disclose="kernel", options={"kernel": "linear"})
            task = plan_training(study.membership, await session.describe(), request).task
            task = task.model_copy(update={"disclose": "model", "rho": 1.0})
            await session.run(Job(id=new_id(), study=study.study.fingerprint(), task=task), lambda: asyncio.sleep(0))

    with study.serving(), pytest.raises(Refused, match=r"party-2.*does not cover.*--dp-epsilon"):
        asyncio.run(open_job())
    assert ("party-2", "job") in sent and ("party-2", "keys/own") not in sent


def test_check_shows_each_balance_to_the_coordinator_and_the_owner(study):
    with study.serving():
        budgets = ok("check", study.coordinator, "--json").json["budgets"]
        assert {party: each["spent_rho"] for party, each in budgets.items()} == {"party-1": 0, "party-2": 8}
        line = f"is spent, and one more job may have epsilon {budgets['party-2']['left_epsilon']}"
        assert line in ok("check", study.coordinator).out and line in ok("check", study.parties[1]).out


@pytest.mark.parametrize(
    ("spoil", "said"),
    [(delete(LEDGER), "--mend"), (lambda party: configure(party, dp_epsilon=8.0), "no privacy budget")],
)
def test_a_damaged_or_spent_budget_is_a_finding_and_stops_no_exact_job(study, spoil, said):
    spoil(study.parties[1])
    with study.serving():
        for folder in study.coordinator, study.parties[1]:
            result = run("check", folder, "--json")
            (finding,) = json.loads(result.out)["findings"]
            assert (result.code, finding["member"], finding["topic"]) == (3, "party-2", "budget")
            assert said in finding["text"] and str(folder.parent) not in finding["text"]
            assert "warning, budget" in ok("check", folder, "--disclose", "kernel").out
        assert study.train("--disclose", "kernel", "--kernel", "linear").code == 0
    shown = ok("party", "budget", study.parties[0], "--json").json
    assert (shown["spent_rho"], shown["exact_before"], shown["exact_since"]) == (0, False, True)
