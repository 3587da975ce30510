"""Each job uses the policy, the study and the table that are on disk, and no daemon is restarted."""

import os
import socket

import pytest

import ppsvm
from ppsvm.simulation.ports import free_ports
from ppsvm_common.errors import MachineFault
from ppsvm_common.net import supervision
from ppsvm_common.net.transport import host_and_port
from ppsvm_common.steps import Step
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.site import Site
from tests.support import daemons
from tests.support.enrolled import Enrolled, edit, halves, ok
from tests.support.private_studies import blobs, model_of
from tests.support.studies import run, run_process
from tests.support.watched import configure, eventually, once_in, train_watched

KERNEL = "--disclose", "kernel", "--kernel", "linear"
LINEAR = "--kernel", "linear", "--dp-epsilon", 2


@pytest.fixture
def study(tmp_path):
    return Enrolled(tmp_path, halves(blobs(600)))


def rows_used(study):
    return model_of(study.train(*LINEAR)).header.summary.rows


def test_consent_that_is_withdrawn_or_given_holds_for_the_next_job(study):
    with study.serving():
        assert study.train(*KERNEL).code == 0
        configure(study.parties[0], allow="model")
        assert study.train(*KERNEL).code == 3 and study.train(*LINEAR).code == 0
        configure(study.parties[0], dp_epsilon=2.5)
        assert study.train(*LINEAR).code == 3
        configure(study.parties[0], dp_epsilon=30.0)
        assert study.train(*LINEAR).code == 0
    reloads = [event for event in AuditLog(study.parties[0]).read().events if event["event"] == "reloaded"]
    assert [event["dp_epsilon"] for event in reloads] == [30, 2.5, 30]


@pytest.mark.parametrize(("settings", "cause"), [({"allow": "model"}, "allows only"), ({"min_rows": 5000}, "min_rows")])
def test_the_party_itself_holds_a_job_to_a_change_that_came_after_its_description(study, settings, cause):
    with study.serving(), pytest.raises(ppsvm.Refused, match=f"north.*{cause}"):
        train_watched(study, progress=once_in(Step.OPEN_JOB, lambda: configure(study.parties[0], **settings)))


def test_withdrawn_rows_are_not_used_and_a_table_that_is_gone_is_not_remembered(study):
    table = study.root / "north-0.csv"
    lines = table.read_text().splitlines(keepends=True)
    with study.serving():
        assert rows_used(study) == 600
        table.write_text("".join(lines[:200]))
        assert rows_used(study) == 499
        table.unlink()
        failed = study.train(*LINEAR)
        assert failed.code == 4 and failed.err.startswith("error: north") and str(study.root) not in failed.err
        assert run("party", "health", study.parties[0]).code == run("check", study.coordinator).code == 4
        table.write_text("".join(lines))
        assert rows_used(study) == 600 and run("party", "health", study.parties[0]).code == 0


def test_a_table_is_not_read_while_it_grows(study, monkeypatch):
    table, site = study.root / "north-0.csv", Site.open(study.parties[0])
    lines = table.read_text().splitlines(keepends=True)
    table.write_text("".join(lines[:100]))
    rest = [lines[100:200], lines[200:], []]

    def write_more(_seconds):
        with table.open("a") as file:
            file.writelines(rest.pop(0))

    monkeypatch.setattr(supervision, "_STILL_SECONDS", 3600)
    monkeypatch.setattr(supervision.time, "sleep", write_more)
    assert site.reopened().rows == 300 and not rest
    rest = [lines[1:2]] * 10
    with pytest.raises(MachineFault, match="still being written"):
        site.reopened()
    os.utime(table, (0, 0))  # A file that was finished long ago costs no wait.
    assert site.reopened().rows == 310


def test_a_job_is_planned_again_if_a_table_changes_as_it_opens(study):
    table = study.root / "north-0.csv"
    cut = once_in(Step.OPEN_JOB, lambda: table.write_text("".join(table.read_text().splitlines(keepends=True)[:200])))
    with study.serving():
        header = train_watched(study, progress=cut).model.header
    assert header.summary.rows == 499 and any("started again" in notice for notice in header.run.notices)


def test_a_policy_that_cannot_be_read_lets_no_job_through(study):
    with study.serving():
        edit(study.parties[0] / "party.toml", 'allow = "kernel"', 'alow = "secret word"')
        failed = study.train(*KERNEL)
        assert failed.code == 2 and "north" in failed.err and "secret word" not in failed.err
        health = run("party", "health", study.parties[0])
        assert health.code == 4 and "alow" in health.err


def test_new_certificates_ports_and_members_need_no_restart(tmp_path):
    study = Enrolled(tmp_path, halves(blobs(600)), allow=None, dialling_out=["north", "east"])
    kept = ppsvm.Study(study.coordinator)
    with daemons.hub(study.coordinator), daemons.running(study.parties):
        assert rows_used(study) == 600
        moved = f"127.0.0.1:{free_ports(1)[0]}"
        ok("study", "renew", study.coordinator, "--address", f"127.0.0.1:{free_ports(1)[0]}")
        ok("study", "replace", study.coordinator, ok("study", "renew", study.parties[0], "--json").json["card"])
        ok("study", "add", study.coordinator, study.init("east", blobs(300, seed=1), None))
        edit(study.file, study.study.parties[1].address, moved)
        configure(study.parties[1], listen=moved)
        study.join_all()
        with daemons.running(study.parties[2:]):
            assert kept.train(kernel="linear", dp_epsilon=2).header.summary.rows == 900


def test_both_daemons_outlast_a_new_port_that_is_taken_for_a_while(tmp_path):
    study = Enrolled(tmp_path, halves(blobs(600)), allow=None, dialling_out=["north"])
    old, (south, hub) = study.study, (f"127.0.0.1:{port}" for port in free_ports(2))
    with daemons.hub(study.coordinator), daemons.running(study.parties):
        with socket.create_server(host_and_port(south)), socket.create_server(host_and_port(hub)):
            edit(study.file, old.coordinator.address, hub)
            edit(study.file, old.parties[1].address, south)
            configure(study.parties[1], listen=south)
            for log in study.parties[1] / "log.jsonl", study.coordinator / "daemon.err":
                eventually(lambda log=log: "Address already in use" in log.read_text())
        edit(study.parties[0] / "study.toml", old.coordinator.address, hub)
        eventually(lambda: run("check", study.coordinator).code == 0)
        assert rows_used(study) == 600


def test_check_fails_where_the_coordinator_could_not_keep_a_model(study):
    (study.coordinator / "models").write_text("")
    with study.serving():
        failed = run("check", study.coordinator)
    assert failed.code and "cannot write to" in failed.out


def test_a_fault_at_the_start_that_may_pass_has_its_own_exit_code(study):
    with socket.create_server(host_and_port(study.study.parties[0].address)):
        taken = run_process("party", "serve", study.parties[0])
    assert taken.code == 4 and "Address already in use" in taken.err
    configure(study.parties[0], listen="192.0.2.1:7443")  # As before a VPN is up.
    absent = run_process("party", "serve", study.parties[0])
    assert absent.code == 4 and "Cannot assign requested address" in absent.err
    (study.root / "north-0.csv").unlink()
    assert run_process("party", "serve", study.parties[0]).code == 4
