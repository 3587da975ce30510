"""A simulation leaves no table behind, however it ends. Each here is a real process."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from ppsvm.simulation.scratch import scratch_folder
from tests.support.studies import patients
from tests.support.watched import eventually

# It stops at the given moment, and prints the process ids of its launcher and of any child.
SCRIPT = """
import os, subprocess, sys, time
import ppsvm
from ppsvm.api import study
from ppsvm.simulation import split

moment, started, popen, furnish = sys.argv[1], [], subprocess.Popen, split._furnish

def pause(now, *children):
    if now == moment:
        print(started[0].pid, *children, flush=True)
        time.sleep(300)

subprocess.Popen = lambda *args, **how: started.append(popen(*args, **how)) or started[-1]
split._furnish = lambda *args: (furnish(*args), pause("writing"))
study._load_compiled_code = lambda _: pause("starting")
with ppsvm.simulate("table.csv", "label", split="horizontal", parties=2):
    pause("serving")
    if not (child := os.fork()):
        time.sleep(300)
    pause("forked", child)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    patients(100).to_csv(tmp_path / "table.csv", index=False)
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@contextlib.contextmanager
def paused(temporary, moment):
    with subprocess.Popen([sys.executable, "-c", SCRIPT, moment], cwd=temporary.parent, stdout=subprocess.PIPE) as own:
        children = []
        try:
            launcher, *children = map(int, own.stdout.readline().split())
            assert list(temporary.glob("*/party-1/data.csv"))
            yield own, launcher
        finally:
            own.kill()
            for child in children:
                os.kill(child, signal.SIGKILL)


@pytest.mark.parametrize("moment", ["writing", "starting", "serving", "forked"])
def test_the_launcher_removes_the_tables_of_a_killed_simulation(temporary, moment):
    with paused(temporary, moment) as (simulation, _):
        assert {path.stat().st_mode & 0o777 for path in [*temporary.glob("*"), *temporary.glob("*/*")]} == {0o700}
        simulation.kill()
        eventually(lambda: not os.listdir(temporary), 120)


@pytest.mark.parametrize("moment", ["writing", "serving"])
def test_it_does_so_though_sigterm_reaches_it_too(temporary, moment):
    with paused(temporary, moment) as (simulation, launcher):
        os.killpg(launcher, signal.SIGTERM)
        simulation.terminate()
        eventually(lambda: not os.listdir(temporary), 120)


def test_the_next_simulation_sweeps_what_killing_both_leaves_and_spares_a_live_one(temporary):
    with paused(temporary, "writing") as (simulation, launcher):
        (left,) = temporary.iterdir()
        with scratch_folder():
            assert (left / "party-1" / "data.csv").exists()
        os.kill(launcher, signal.SIGKILL)
        simulation.kill()
    assert list(temporary.iterdir()) == [left]
    with scratch_folder() as own:
        assert list(temporary.iterdir()) == [own]
    assert not os.listdir(temporary)


def test_a_sweep_spares_other_names_links_and_other_users_folders(temporary, monkeypatch):
    (named := temporary / "ppsvm-simulation-results").mkdir()
    (named / "model").touch()
    (temporary / f"ppsvm-simulation-{'0' * 16}").symlink_to(named)
    with scratch_folder():
        assert len(os.listdir(temporary)) == 3 and (named / "model").exists()
    (temporary / f"ppsvm-simulation-{'1' * 16}").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: named.stat().st_uid + 1)
    with scratch_folder():
        assert len(os.listdir(temporary)) == 4
