"""All that a party runs lies in parties/, common/ and protos/."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from ppsvm.simulation.ports import free_ports
from ppsvm_party.cli import PARTY_COMMANDS
from tests.support.enrolled import Enrolled, ok
from tests.support.studies import LocalStudy, patients

OWN_PACKAGES = {"ppsvm_party", "ppsvm_common", "ppsvm_protos"}
DISPATCHER = {"ppsvm": {"ppsvm", "ppsvm.cli", "ppsvm.cli.roles"}, "ppsvm_party": set()}
# Python runs this as it starts. The last line of standard error then lists every module that was loaded.
LIST_MODULES = "import atexit, sys\natexit.register(lambda: print('loaded', *sys.modules, file=sys.stderr))\n"


class Terminal:
    """Runs commands in fresh interpreters, and notes which of the project's modules each has loaded."""

    def __init__(self, program, folder):
        (folder / "sitecustomize.py").write_text(LIST_MODULES)
        self.program, self.folder, self.loaded = program, folder, {}

    def start(self, command, *args):
        line = [sys.executable, "-m", self.program, *command.split(), *map(str, args)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(line, env=os.environ | {"PYTHONPATH": str(self.folder)}, text=True, **pipes)

    def finish(self, command, process):
        out, err = process.communicate(timeout=300)
        assert process.returncode == 0, out + err
        modules = {name for name in err.rpartition("loaded ")[2].split() if name.startswith("ppsvm")}
        assert "ppsvm_common.cli.dispatch" in modules
        self.loaded.setdefault(command, set()).update(modules)
        return out

    def run(self, command, *args):
        return self.finish(command, self.start(command, *args))

    def foreign(self, command):
        return {name for name in self.loaded[command] if name.partition(".")[0] not in OWN_PACKAGES}


@pytest.mark.parametrize("program", DISPATCHER)
def test_a_partys_commands_load_only_its_own_packages(tmp_path, program):
    frame, north, terminal = patients(240), tmp_path / "north", Terminal(program, tmp_path)
    table, scores = tmp_path / "north.csv", tmp_path / "scores.csv"
    frame[:80].to_csv(table, index=False)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    terminal.run("party init", north, "--table", table, "--address", address, "--allow", "kernel")
    study = Enrolled(tmp_path, {"south": frame[80:160], "east": frame[160:]}, joined=False)
    ok("study", "add", study.coordinator, north / "north.card.toml")
    terminal.run("study join", north, study.file, "--fingerprint", study.fingerprint)
    assert study.join("south").code == study.join("east").code == 0
    assert study.fingerprint in terminal.run("study show", north)

    with (
        study.serving(tmp_path / "south", tmp_path / "east"),
        terminal.start("party serve", north, "--until-stdin-closes") as daemon,
    ):
        assert "ready" in daemon.stdout.readline()
        terminal.run("party health", north)
        assert "Errors: 0. Warnings: 0." in terminal.run("check", north)
        public, private = (study.train("--disclose", "kernel", "--kernel", name).json for name in ("linear", "rbf"))
        assert public["id"] in terminal.run("models", north)
        assert "Scored 80 rows" in terminal.run("predict", north / "models" / f"{public['id']}.ppsvm", table)
        with ThreadPoolExecutor(1) as pool:
            model = north / "models" / f"{private['id']}.ppsvm"
            submitted = pool.submit(terminal.run, "predict", model, table, "--scores", scores)
            while not submitted.done():
                ok("study", "answer", study.coordinator)
        assert "Scored 80 rows" in submitted.result() and pd.read_csv(scores).score.notna().all()
        terminal.finish("party serve", daemon)
    assert "intact" in terminal.run("party log", north)
    assert "Budget: epsilon 30" in terminal.run("party budget", north)
    assert "Nothing waits" in terminal.run("party approve", north)
    assert 'label = "label"' in terminal.run("dictionary", table, "--label", "label")
    assert "Made a new key" in terminal.run("study renew", north)

    assert terminal.loaded.keys() == PARTY_COMMANDS.keys()
    assert not {
        command: extra for command in PARTY_COMMANDS if (extra := terminal.foreign(command) - DISPATCHER[program])
    }


def test_the_coordinators_half_would_be_noticed(tmp_path):
    study = Enrolled(tmp_path, {"north": patients(20), "south": patients(20, seed=1)})
    terminal = Terminal("ppsvm", tmp_path)
    terminal.run("study renew", study.coordinator)
    assert "ppsvm_coordinator.enrolment" in terminal.foreign("study renew")


def test_the_log_shows_a_line_for_each_step_and_explains_each_disclosure_once(tmp_path):
    study = LocalStudy(tmp_path, patients())
    with study.serving():
        for _ in range(2):
            assert study.train("--kernel", "linear").code == 0
    events = ok("party", "log", study.parties[0], "--json").json["events"]
    disclosed = [event for event in events if event["event"] == "disclosing"]
    shown = ok("party", "log", study.parties[0]).out
    lines = [line for line in shown.splitlines() if " disclosing " in line]
    # A charge stands between the sums that it parts.
    runs = itertools.groupby(events, lambda event: event["event"] == "disclosing" and (event.get("job"), event["step"]))
    assert len(lines) == sum(bool(step) for step, _ in runs) < len(disclosed)
    for event in disclosed:
        assert shown.count(f"{event['tag']}: {event['what']}") == 1
        assert any(event["tag"] in line and event["step"] in line and event.get("job", "") in line for line in lines)
