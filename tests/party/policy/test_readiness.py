"""A party's folder on a disk that is really full or read-only: a small tmpfs in a mount namespace of its own."""

import subprocess
import sys

import pytest

from ppsvm_party.policy.audit_log import AuditLog
from ppsvm_party.policy.readiness import check_ready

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
    for name in "ledger", "models", "staged", "queries":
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
