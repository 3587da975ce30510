"""docs/deployment.md, followed command by command. Each machine is a folder."""

import contextlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from ppsvm import cli
from ppsvm.simulation.ports import free_ports
from tests.support import daemons
from tests.support.enrolled import edit, ok
from tests.support.links import hosts
from tests.support.studies import PPSVM, Result, patients
from tests.support.watched import eventually

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/deployment.md").read_text()
FIRST_MODEL = GUIDE[: GUIDE.index("## Firewalls")]
UNITS = sorted(ROOT.glob("deploy/*.service"))
HOSPITALS = ["north", "south", "east", "west"]


def commands_of(text):
    lines = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL)).splitlines()
    return [line.split("$ ") for line in lines]


class Machines(contextlib.ExitStack):
    """`spelling` has what stands here for the guide's addresses, and `namespaces` any machine's own network."""

    def __init__(self, root, spelling, namespaces=None):
        super().__init__()
        self.root, self.spelling, self.namespaces = root, spelling, namespaces or {}
        self.daemons, self.starting, self.models, self.spent = {}, [], [], []
        for seed, machine in enumerate([*HOSPITALS, "hub"]):
            (root / machine).mkdir()
            if machine != "hub":
                patients(150, seed).to_csv(root / machine / "patients.csv", index=False)

    def follow(self, text):
        for machine, line in commands_of(text):
            for written, meant in self.spelling.items():
                line = line.replace(written, meant)
            program, *args = shlex.split(line)
            if program == "scp":
                shutil.copy(self.root / machine / args[0], self.root / args[1].rstrip(":"))
            elif args[1] == "serve":
                self.serve(machine, *args)
            else:
                self._note(self.run(machine, *args))

    def serve(self, machine, *args):
        launcher = self.namespaces[machine].launcher if self.namespaces else ()
        folder = self.root / machine / args[2]
        self.daemons[machine] = daemon = self.enter_context(daemons.start(folder, 2, launcher, args[:2]))
        self.callback(daemon.kill)
        self.starting.append((folder, daemon))

    def run(self, machine, *args):
        calls_others = args[0] in ("check", "train")
        while self.starting and calls_others:
            daemons.wait_until_ready(*self.starting.pop())
        with contextlib.chdir(self.root / machine):
            if not (self.namespaces and calls_others):
                return ok(*args).out
            done = subprocess.run([*self.namespaces[machine].launcher, *PPSVM, *args], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

    def _note(self, out):
        if found := re.search(r"^Fingerprint: (\S+)", out, re.MULTILINE):
            self.spelling["FINGERPRINT"] = found[1]
        if found := re.search(r"^Model: (.+)", out, re.MULTILINE):
            self.models.append(Path(found[1]).name)
            self.spelling["MODEL"] = self.models[-1]
        if found := re.search(r"^(?:Privacy: this job spent epsilon =|Spent: epsilon) ([\d.]+)", out, re.MULTILINE):
            self.spent.append(float(found[1]))

    def held(self, name):
        return {path.name for path in (self.root / name / name).glob("models/*.ppsvm")}


def test_the_guide_works_as_written(tmp_path):
    hub, west = (f"127.0.0.1:{port}" for port in free_ports(2))
    spelling = {"hub.example.org:7443": hub, "west.example.org:7443": west, "0.0.0.0:7443": west}
    with Machines(tmp_path, spelling | {"--proxy http://proxy.south.example.org:3128": ""}) as machines:
        machines.follow(GUIDE)
    first, second = machines.models
    assert list(map(machines.held, HOSPITALS)) == [{first, second}, {first}, {first, second}, {second}]
    first_job, balance, _ = machines.spent
    assert 0 < first_job < 18 and balance == pytest.approx(first_job, abs=0.11)  # A balance is rounded up.
    scores = (tmp_path / "north/scores.csv").read_text()
    assert scores == (tmp_path / "north/scores-again.csv").read_text() and len(scores.splitlines()) == 151


@contextlib.contextmanager
def tinyproxy(host, folder):
    (folder / "proxy.conf").write_text("Port 3128\nConnectPort 7443\nLogLevel Critical\n")
    with subprocess.Popen([*host.launcher, "tinyproxy", "-d", "-c", folder / "proxy.conf"]) as proxy:
        try:
            eventually(lambda: ":3128" in host.run("ss -ltn"))
            yield
        finally:
            proxy.kill()


@pytest.mark.skipif(not shutil.which("tinyproxy"), reason="needs tinyproxy (Debian: tinyproxy-bin)")
def test_three_firewalled_parties_train_in_every_mode_and_outlast_restarts(tmp_path):
    """South's only link leads to its proxy, which forwards no packets."""
    if reason := hosts.why_not():
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        nets = {name: stack.enter_context(hosts.host()) for name in ("hub", "proxy", *HOSPITALS[:3])}
        ways = [nets[name].connect(nets["hub"], at) for at, name in enumerate(("north", "east", "proxy"))]
        for name, way in zip(("east", "proxy"), ways[1:], strict=True):
            nets[name].run(f"ip route add {ways[0]} via {way}")
        spelling = {"hub.example.org": ways[0], "proxy.south.example.org": nets["south"].connect(nets["proxy"], 3)}
        for name in HOSPITALS[:3]:
            nets[name].block_inbound()
        machines = stack.enter_context(Machines(tmp_path, spelling, nets))

        def train(mode):
            flags = "--disclose", mode, "--kernel", "linear", "--json"
            result = Result(0, machines.run("hub", "train", "heart", *flags), "").json
            assert all(f"{result['id']}.ppsvm" in machines.held(name) for name in HOSPITALS[:3])
            scored = ok("predict", result["model"], tmp_path / "west/patients.csv", "--json").json
            assert scored["accuracy"] > 0.7

        with tinyproxy(nets["proxy"], tmp_path):
            machines.follow(FIRST_MODEL)
            assert all(machines.held(name) == set(machines.models) for name in HOSPITALS[:3])
            assert [nets[name].run("ss -Hltn") for name in HOSPITALS[:3]] == [""] * 3
            for name in HOSPITALS[:3]:
                edit(tmp_path / name / name / "party.toml", 'allow = "model"', 'allow = "kernel"')
            machines.daemons["hub"].kill()
            machines.daemons["hub"].wait()
            machines.serve("hub", "study", "serve", "heart")
            train("exact-model")
        with tinyproxy(nets["proxy"], tmp_path):
            train("kernel")


def test_a_party_needs_three_commands_for_the_first_model():
    commands = commands_of(GUIDE[: GUIDE.index("north$ ppsvm predict")] + "```")
    members = [machine for machine, line in commands if line.startswith("ppsvm")]
    assert sorted(members) == sorted(HOSPITALS[:3] * 3 + ["hub"] * 4)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_a_unit_runs_a_real_command_in_its_own_state_folder_and_keeps_trying(unit):
    settings = dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))
    argv = shlex.split(settings["ExecStart"])[1:]
    args = cli.PROGRAM.parser_for(argv).parse_args(argv)
    assert args.folder == Path("/var/lib", settings["StateDirectory"])
    assert settings["StartLimitIntervalSec"] == "0" and "RestartPreventExitStatus" not in settings


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not on the PATH")
@pytest.mark.parametrize("template", UNITS, ids=lambda unit: unit.name)
def test_systemd_accepts_the_unit(tmp_path, template):
    unit = tmp_path / template.name.replace("@", "@north")
    unit.write_text(template.read_text().replace("/opt/ppsvm/bin/ppsvm", shlex.join(PPSVM)))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, timeout=60)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
