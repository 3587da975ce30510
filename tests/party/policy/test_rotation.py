"""The log can be archived at any moment, and the counts outlast the archives and the loss of either record."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ppsvm_common.errors import MachineFault, Refused
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import model_path
from ppsvm_common.study.policy import Policy
from ppsvm_party.config import PartyConfig
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.budget import Budget
from ppsvm_party.policy.inputs import Inputs
from ppsvm_party.policy.ledger import Ledger, Release
from ppsvm_party.policy.readiness import check_ready
from ppsvm_party.policy.recovery import recover_records
from ppsvm_party.store import log_chain
from tests.stored.files import V1
from tests.support.enrolled import edit, ok
from tests.support.studies import LocalStudy, patients, run

POLICY, JOB, MODEL = Policy(), "0123456789abcdef", "66141788be092e37"
QUERY = Query(id=JOB, model=MODEL, rows=30)
SCORED = "ledger/scored.json"


def release(task, weights):
    return Release(job=JOB, inputs=Inputs(rows=400, parties={"north": "00"}, terms={}), task=task, weights=weights)


@pytest.fixture
def party(tmp_path):
    """It has spent rho 1.5, opened 12 weights and scored 60 rows. The folder `backup` has half of each."""
    PartyConfig().write_toml((folder := tmp_path / "north") / "party.toml")
    recover_records(folder, POLICY)
    for task in "first", "second":
        shutil.copytree(folder, tmp_path / "backup", dirs_exist_ok=True)
        AuditLog(folder).append("asked", job=JOB, task=task)
        Budget(folder, POLICY).charge(JOB, 0.75, "model")
        assert Ledger(folder).check(release(task, 6), POLICY, record=True) is None
        Ledger(folder).record_queries(QUERY, 100)
    (folder / "models").mkdir()
    shutil.copy(model_path(V1 / "horizontal/north", MODEL), folder / "models")
    return folder


def counts(party):
    ledger = Ledger(party)
    return Budget(party, POLICY).spent(), ledger.released().weights, ledger.check_queries(QUERY, 10**6)


def test_the_chain_runs_through_the_archives_which_may_then_be_moved(party, tmp_path):
    before = (party / "log.jsonl").read_bytes()
    archives = [shutil.move(ok("party", "log", party, "--rotate", "--json").json["archive"], tmp_path) for _ in "ab"]
    shown = [ok("party", "log", party, "--archive", path, "--json").json for path in archives]
    shown.append(ok("party", "log", party, "--json").json)
    assert [each["follows"] for each in shown] == [None, shown[0]["last_hash"], shown[1]["last_hash"]]
    with open(archives[0], "rb") as first:
        assert first.read().startswith(before) and os.stat(archives[0]).st_mode & 0o077 == 0

    Budget(party, POLICY).charge(JOB, 0.5, "later")
    budget = ok("party", "budget", party, "--json").json
    assert ([each["rho"] for each in budget["charges"]], budget["unlisted_rho"]) == ([0.5], 1.5)
    assert budget["exact_since"] and os.path.basename(archives[1]) in ok("party", "budget", party).out
    shutil.rmtree(party / "ledger")
    ok("party", "budget", party, "--mend")
    assert counts(party) == (2, 12, 60)


@pytest.mark.parametrize("keep", [slice(1, None), slice(-1), slice(0)], ids=["start", "end", "all"])
def test_an_archive_that_has_lost_lines_does_not_verify(party, keep):
    archive = AuditLog(party).rotate("me")
    archive.write_text("".join(archive.read_text().splitlines(keepends=True)[keep]))
    result = run("party", "log", party, "--archive", archive)
    assert result.code == 2 and f"{archive} does not verify" in result.err


def test_an_archive_cannot_stand_in_for_the_log(party):
    shutil.copy(AuditLog(party).rotate("me"), party / "log.jsonl")
    with pytest.raises(MachineFault, match="does not verify"):
        check_ready(party)


@pytest.mark.parametrize("damaged", [False, True], ids=["rotate", "acknowledge"])
@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_crash_at_any_point_loses_nothing_and_hides_no_damage(party, tmp_path, monkeypatch, call, damaged):
    if damaged:
        (party / "log.jsonl").write_text("".join((party / "log.jsonl").read_text().splitlines(keepends=True)[:3]))
    before, real, flag = (party / "log.jsonl").read_bytes(), getattr(os, call), ["--rotate", "--acknowledge"][damaged]
    for crash_at in itertools.count():
        folder, calls = shutil.copytree(party, tmp_path / str(crash_at)), itertools.count(-crash_at)
        with monkeypatch.context() as patched:
            patched.setattr(os, call, lambda *args, calls=calls: (1 / next(calls), real(*args)))
            try:
                recover_records(folder, POLICY, "me") if damaged else AuditLog(folder).rotate("me")
                break
            except ZeroDivisionError:
                pass
        AuditLog(folder).append("started", sync=True)
        log = AuditLog(folder).read()
        assert bool(log.fault) == (damaged and log.events[0]["event"] != "acknowledged")
        ok("party", "log", folder, flag)
        assert counts(folder) == (1.5, 12, 60)
        assert any(path.read_bytes().startswith(before) for path in folder.glob("log-*.jsonl"))
    assert crash_at >= 2


def test_another_process_may_rotate_while_charges_are_made_and_checked(party):
    program = "import sys, pathlib, time; from ppsvm_party.policy.audit_log import AuditLog\n"
    program += "for _ in range(15): AuditLog(pathlib.Path(sys.argv[1])).rotate('me'); time.sleep(0.01)"
    budget = Budget(party, POLICY)
    with subprocess.Popen([sys.executable, "-c", program, party]) as rotating, ThreadPoolExecutor(4) as pool:

        def work(_):
            numbers = []
            while rotating.poll() is None:
                check_ready(party)
                numbers.append(budget.charge(JOB, 2**-20, "model"))
            return numbers

        made = sorted(itertools.chain(*pool.map(work, range(4))))
    files = [*sorted(party.glob("log-*.jsonl")), party / "log.jsonl"]
    events = [json.loads(line) for path in files for line in path.read_text().splitlines()]
    assert (rotating.returncode, len(files), budget.spent()) == (0, 16, 1.5 + len(made) * 2**-20)
    assert all(later["previous"] == earlier["hash"] for earlier, later in itertools.pairwise(events))
    assert [event["totals"]["charges"] for event in events if event["event"] == "charged"] == [1, 2, *made]


@pytest.mark.parametrize(
    "logrotate", [lambda path: path.write_text(""), lambda path: path.rename(f"{path}.1")], ids=["copytruncate", "mv"]
)
def test_after_logrotate_the_message_names_one_command_that_loses_no_count(party, logrotate):
    check_ready(party)
    logrotate(party / "log.jsonl")
    for _ in "at once", "after another line":
        with pytest.raises(MachineFault, match=r"--acknowledge.*logrotate.*--rotate") as raised:
            check_ready(party)
        assert raised.value.public is True and str(party) not in raised.value.text
        AuditLog(party).append("failed", sync=True)
    assert "--acknowledge" in run("party", "log", party, "--rotate").err
    archive = ok("party", "log", party, "--acknowledge", "--json").json["archive"]
    check_ready(party)
    (first,) = AuditLog(party).read().events
    assert (first["event"], first["by"], "removed" in first["fault"]) == ("acknowledged", f"user {os.getuid()}", True)
    assert counts(party) == (1.5, 12, 60) and Ledger(party).check(release("third", 6), POLICY, record=False) is None
    assert run("party", "log", party, "--archive", archive).code == 2
    assert ok("party", "log", party, "--acknowledge", "--json").json["archive"] is None


def test_a_log_that_is_put_back_at_once_needs_no_command(party):
    (party / "log.jsonl").rename(party / "moved")
    with pytest.raises(MachineFault, match="missing or empty"):
        check_ready(party)
    (party / "moved").rename(party / "log.jsonl")
    assert counts(party) == (1.5, 12, 60)


@pytest.mark.parametrize("name", ["ledger/exact.json", SCORED])
@pytest.mark.parametrize("lose", [lambda old, path: path.unlink(), shutil.copy], ids=["deleted", "put back"])
def test_a_lost_or_older_file_of_the_ledger_lowers_no_count(party, name, lose):
    lose(party.with_name("backup") / name, party / name)
    assert counts(party) == (1.5, 12, 60)
    assert bool(Ledger(party).check(release("second", 6), POLICY, record=False)) == (name != SCORED)

    recover_records(party, POLICY)  # The file is written again, so the log can now be lost too.
    assert AuditLog(party).read().events[-1]["file"] == name
    (party / "log.jsonl").unlink()
    ok("party", "log", party, "--acknowledge")
    assert counts(party) == (1.5, 12, 60)


def test_an_altered_count_of_scored_rows_refuses_until_it_is_deleted(party):
    edit(party / SCORED, ":60", ":10")
    with pytest.raises(Refused, match=r"damaged.*or delete it"):
        counts(party)
    (party / SCORED).unlink()
    assert counts(party) == (1.5, 12, 60)


@pytest.mark.parametrize("gone", [["log.jsonl"], ["log.jsonl", "log.head"]], ids=["log", "log and head"])
def test_with_both_records_gone_every_limit_takes_the_worst_case(party, gone):
    shutil.rmtree(party / "ledger")
    for name in gone:
        (party / name).unlink()
    recover_records(party, POLICY)
    with pytest.raises(MachineFault, match="--acknowledge"):
        check_ready(party)
    assert "--mend" in ok("party", "log", party, "--acknowledge").err
    assert "--spent-epsilon" in run("party", "budget", party, "--mend").err
    assert Ledger(party).check(release("second", 6), POLICY, record=False) and Ledger(party).released().weights
    with pytest.raises(Refused, match="has used 100,000"):
        Ledger(party).check_queries(QUERY, POLICY.max_queries)


def test_scored_rows_that_are_lost_with_the_log_count_as_all_used(party):
    for name in SCORED, "log.jsonl":
        (party / name).unlink()
    ok("party", "log", party, "--acknowledge")
    assert counts(party) == (1.5, 12, POLICY.max_queries)


def test_a_job_reads_no_line_of_the_log_that_an_earlier_one_has(tmp_path, monkeypatch):
    study, parsed, parse = LocalStudy(tmp_path, patients(), parties=2), [], log_chain.parse
    for party, _ in itertools.product(study.parties, range(30)):
        AuditLog(party).append("asked", task="long ago")
    AuditLog(study.parties[0]).append("stopped", sync=True)
    with study.serving():
        assert study.train("--kernel", "linear").code == 0
        monkeypatch.setattr(log_chain, "parse", lambda line: parsed.append(line) or parse(line))
        assert study.train("--kernel", "linear").code == study.train("--disclose", "kernel").code == 0
    assert parsed and not [line for line in parsed if b"long ago" in line]
