"""docs/deployment.md, followed command by command. Each machine is a folder, and each host a loopback port."""

import contextlib
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ppsvm import cli
from ppsvm.simulation.ports import free_ports
from tests.support.enrolled import ok
from tests.support.studies import PPSVM, patients

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy/ppsvm-party@.service"
HOSPITALS = ["north", "south", "east"]


def commands_of(text):
    lines = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL)).splitlines()
    return [line.split("$ ") for line in lines]


def stop(daemon):
    with daemon:
        daemon.send_signal(signal.SIGINT)
    assert daemon.returncode == 0


def test_the_guide_works_as_written(tmp_path):
    for seed, machine in enumerate([*HOSPITALS, "hub"]):
        (tmp_path / machine).mkdir()
        if machine != "hub":
            patients(150, seed).to_csv(tmp_path / machine / "patients.csv", index=False)
    ports = dict(zip(HOSPITALS, free_ports(3), strict=True))
    daemons, starting, printed, models, spent = {}, [], {}, [], []
    try:
        for machine, line in commands_of((ROOT / "docs/deployment.md").read_text()):
            line = re.sub(r"\S+:7443", f"127.0.0.1:{ports.get(machine)}", line)
            program, *args = shlex.split(re.sub("FINGERPRINT|MODEL", lambda word: printed[word[0]], line))
            if program == "scp":
                shutil.copy(tmp_path / machine / args[0], tmp_path / args[1].rstrip(":"))
                continue
            assert program == "ppsvm"
            if args[:2] == ["party", "serve"]:
                if machine in daemons:
                    stop(daemons[machine])
                daemons[machine] = subprocess.Popen([*PPSVM, *args], cwd=tmp_path / machine, stdout=subprocess.PIPE)
                starting.append(daemons[machine])
                continue
            while starting and machine == "hub":
                assert b"ready" in starting.pop().stdout.readline()
            with contextlib.chdir(tmp_path / machine):
                out = ok(*args).out
            if found := re.search(r"^Fingerprint: (\S+)", out, re.MULTILINE):
                printed["FINGERPRINT"] = found[1]
            if found := re.search(r"^Model: (.+)", out, re.MULTILINE):
                models.append(Path(found[1]).name)
                printed["MODEL"] = models[-1]
            if found := re.search(r"^(?:Privacy: this job spent epsilon =|Spent: epsilon) ([\d.]+)", out, re.MULTILINE):
                spent.append(float(found[1]))
    finally:
        for daemon in daemons.values():
            with daemon:
                daemon.kill()

    held = {name: {path.name for path in (tmp_path / name / name).glob("models/*.ppsvm")} for name in HOSPITALS}
    assert held == {"north": set(models), "south": {models[0]}, "east": {models[1]}}
    first_job, balance, _ = spent
    assert 0 < first_job < 18 and balance == pytest.approx(first_job, abs=0.11)  # A balance is rounded up.
    scores = (tmp_path / "north/scores.csv").read_text()
    assert scores == (tmp_path / "north/scores-again.csv").read_text() and len(scores.splitlines()) == 151


def test_each_member_needs_three_commands_for_the_first_model():
    guide = (ROOT / "docs/deployment.md").read_text()
    commands = commands_of(guide[: guide.index("north$ ppsvm predict")] + "```")
    members = [machine for machine, line in commands if line.startswith("ppsvm")]
    assert sorted(members) == sorted(["north", "south", "hub"] * 3)


def test_the_unit_runs_a_real_command_in_its_own_state_folder():
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT.read_text(), re.MULTILINE))
    argv = shlex.split(settings["ExecStart"])[1:]
    args = cli.PROGRAM.parser_for(argv).parse_args(argv)
    assert args.folder == Path("/var/lib", settings["StateDirectory"])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not on the PATH")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "ppsvm-party@north.service"
    unit.write_text(UNIT.read_text().replace("/opt/ppsvm/bin/ppsvm", shlex.join(PPSVM)))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, timeout=60)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
