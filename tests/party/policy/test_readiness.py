"""Whatever would stop a job shows beforehand. A full or read-only disk is a real one, in a private mount namespace."""

import os
import subprocess
import sys

import pytest

from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.job_text import describe_site
from ppsvm_party.policy.readiness import check_ready
from ppsvm_party.site import Site
from tests.support.charges import spent_rho
from tests.support.daemons import running
from tests.support.enrolled import ok
from tests.support.studies import LocalStudy, patients, run

UNSHARE = ["unshare", "--map-root-user", "--mount"]
# For each line of input: spoil the folder by that command, and print what the party then says.
PROGRAM = """
import pathlib, subprocess, sys
from ppsvm_common.errors import MachineFault
from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.readiness import check_ready
from ppsvm_party.server.safe_errors import log_to_standard_error

folder = pathlib.Path(sys.argv[1])
log_to_standard_error()
for command in sys.stdin:
    subprocess.run(command, shell=True, cwd=folder, check=True)
    try:
        check_ready(folder)
        print("ready")
    except MachineFault as fault:
        print(fault.for_others().text)
    try:
        AuditLog(folder).append("asked", sync=True, task="x" * 5000)
    except MachineFault:
        pass
"""


def said_after(folder, *commands):
    try:
        subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "none", folder], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs a private mount namespace")
    lines = "\n".join([f"mount -t tmpfs -o size=2m,nr_inodes=40 none {folder}", *commands])
    command = [*UNSHARE, sys.executable, "-c", PROGRAM, folder]
    done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    assert str(folder) not in done.stdout
    return done.stdout.splitlines()[1:], done.stderr


def test_each_fault_of_the_disk_is_named_and_passes_when_it_is_mended(tmp_path):
    faults = {
        "head -c 1500000 /dev/zero > filler": ("rm filler", "its folder is full: a job needs 1 MiB"),
        "cat /dev/zero > filler || true": ("rm filler", "write to its folder: No space left"),
        "touch $(seq -f empty%g 40) || true": ("rm empty*", "write to its folder: No space left"),
        f"mount -o remount,ro {tmp_path}": (f"mount -o remount,rw {tmp_path}", "write to its folder: Read-only"),
        "touch staged": ("rm staged", "staged/ folder: Not a directory"),
        "mkdir staged; mount -t tmpfs -o size=64k none staged": (
            "umount staged; rmdir staged",
            "staged/ folder is full",
        ),
    }
    for name in "ledger", "models", "staged":
        faults[f"mkdir {name}; mount -t tmpfs -o ro none {name}"] = f"umount {name}", f"{name}/ folder: Read-only"
    for name in "log.jsonl", "log.head":
        faults[f"mount -o bind,ro {name} {name}"] = f"umount {name}", f"{name}: Read-only"
    said, errors = said_after(tmp_path, *(each for spoil, (mend, _) in faults.items() for each in (spoil, mend)))
    assert said[1::2] == ["ready"] * len(faults)
    assert [
        (text, fault) for text, (_, fault) in zip(said[::2], faults.values(), strict=True) if fault not in text
    ] == []
    assert '"not_logged": "cannot write to its log: No space left' in errors


def test_it_leaves_nothing_behind(tmp_path):
    check_ready(tmp_path)
    assert not list(tmp_path.iterdir())
    AuditLog(tmp_path).append("started", sync=True)
    check_ready(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"log.jsonl", "log.head"}


def test_a_real_daemon_stops_every_job_for_a_damaged_log_until_one_command(tmp_path):
    study, linear = LocalStudy(tmp_path, patients(), parties=2), ["--kernel", "linear"]
    party = study.parties[0]
    with running(study.parties):
        assert study.train(*linear).code == 0
        ok("party", "log", party, "--rotate")
        assert study.train(*linear, "--disclose", "kernel").code == 0
        spent = spent_rho(party)
        (party / "log.jsonl").write_text("")
        jobs = [study.train(*linear, "--disclose", mode) for mode in ("model", "kernel")]
        for result in *jobs, run("party", "health", party), run("check", party), run("check", study.coordinator):
            assert result.code == 4 and (result.out or result.err).count("--acknowledge") == 1
        ok("party", "log", party, "--acknowledge")
        ok("party", "health", party)
        assert spent_rho(party) == spent > 0 and study.train(*linear, "--disclose", "kernel").code == 0


def test_check_tries_the_folder_without_a_daemon(tmp_path):
    party = LocalStudy(tmp_path, patients(), parties=2).parties[0]
    (party / "models").touch()
    result = run("check", party)
    assert result.code == 4 and "cannot write to its models/ folder" in result.out


def test_the_log_names_the_study_as_people_do_and_a_table_by_its_time_alone(tmp_path):
    study, shown = LocalStudy(tmp_path, patients(), parties=2), []
    party = study.parties[0]
    for cell in 1, 1234.5:
        study.write(0, study.read(0).assign(a=cell))
        os.utime(party / "data.csv", (0, 86_400))
        shown.append(describe_site(Site.open(party)))
    assert shown[0] == shown[1] and shown[0]["study"] == ok("study", "show", party, "--json").json["fingerprint"]
    assert shown[0]["tables"] == {"data.csv": {"rows": 200, "modified": "1970-01-02T00:00:00.000+00:00"}}
