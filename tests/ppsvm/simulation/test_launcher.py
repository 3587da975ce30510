import os
import signal
import subprocess
import sys

import pytest

from ppsvm import BadInput, simulate
from ppsvm.simulation.launcher import running
from tests.support.studies import LocalStudy, patients, run


def test_a_script_needs_no_main_guard_and_may_simulate_twice(tmp_path):
    patients().to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "script.py").write_text(
        """
import ppsvm
print("started")
for split in "horizontal", "vertical":
    with ppsvm.simulate("table.csv", "label", split=split) as study:
        print(study.train(kernel="linear").header.summary.rows)
"""
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "started\n400\n400\n"), done.stderr


def test_the_daemons_end_with_a_launcher_that_is_killed(tmp_path, monkeypatch):
    study, started, popen = LocalStudy(tmp_path, patients(100)), [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **how: started.append(popen(*args, **how)) or started[-1])
    with running(study.parties):
        assert run("check", study.coordinator).code == 0
        (launcher,) = started
        os.kill(launcher.pid, signal.SIGKILL)
        assert launcher.stdout.read() == b""  # Each daemon holds this pipe open until it ends.
        assert [run("party", "health", party).code for party in study.parties] == [4, 4, 4]


def test_no_party_takes_the_coordinators_name():
    tables = {"coordinator": patients(50), "north": patients(50, seed=1)}
    with pytest.raises(BadInput, match="named coordinator"), simulate(tables, "label", split="horizontal"):
        pass
