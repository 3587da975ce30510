"""docker-compose.yml without a Docker engine: the file is validated, and its commands run as processes."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from ppsvm.simulation.ports import free_ports
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.model_file import Model
from ppsvm_party.config import PartyConfig
from tests.support.studies import patients, run

ROOT = Path(__file__).parents[2]
PARTIES = ["party-1", "party-2", "party-3"]


def services_with(**variables):
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: variables.get(found[1], found[2]), text)
    return yaml.safe_load(text)["services"]


class Container:
    """A folder in which only the service's own mounts appear."""

    def __init__(self, base, name, service, addresses):
        self.root, self.service, self.addresses = base / name, service, addresses
        for mount in service["volumes"]:
            if isinstance(mount, str):
                volume, target = mount.split(":")
                source = base / "volumes" / volume / "data"
                source.mkdir(parents=True, exist_ok=True)
            else:
                source, target = ROOT / mount["source"], mount["target"]
            link = self.root / target.lstrip("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)

    def local(self, command):
        moved = [re.sub(r"/(study|input)\b", rf"{self.root}/\1", word) for word in command]
        return [re.sub(r"hub:\d+", lambda found: self.addresses.get(found[0], found[0]), word) for word in moved]

    def start(self, command=None):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | self.service.get("environment", {}) | {"PATH": path}
        return subprocess.Popen(
            self.local(command or self.service["command"]), env=environment, stdout=subprocess.PIPE, text=True
        )

    def health(self):
        return self.start(self.service["healthcheck"]["test"][1:])


def finish(process):
    with process:
        return process.communicate(timeout=300)[0], process.returncode


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on the PATH")
def test_compose_accepts_the_file_and_reads_the_variables():
    variables = {"PPSVM_SPLIT": "vertical", "PPSVM_TABLE": "mine.csv", "PPSVM_LABEL": "my outcome"}
    command = ["docker-compose", "config", "--format", "json"]
    shown = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, check=True, timeout=60)
    assert not shown.stderr
    services = json.loads(shown.stdout)["services"]
    assert {name: service["command"] for name, service in services.items()} == {
        name: service["command"] for name, service in services_with(**variables).items()
    }
    assert services["split"]["volumes"][0]["source"] == str(ROOT.resolve() / "mine.csv")


def test_each_member_is_unprivileged_and_mounts_only_its_own_volume():
    services = services_with()
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE) == ["10001"]
    for service, name in {
        "hub": "coordinator",
        "coordinator": "coordinator",
        **{name: name for name in PARTIES},
    }.items():
        assert services[service]["volumes"] == [f"{name}:/study/{name}"]
        assert f"/study/{name}" in dockerfile
        assert not {"user", "ports", "privileged"} & set(services[service])
    assert int(services["party-1"]["stop_grace_period"].removesuffix("s")) > PartyConfig().stop_seconds
    assert services["coordinator"]["depends_on"] == {name: {"condition": "service_healthy"} for name in PARTIES}


def test_the_image_is_given_every_package():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {f"!{package}" for package in packages["packages"]} <= set((ROOT / ".dockerignore").read_text().split())


def test_split_lets_containers_reach_each_other_and_can_run_again(tmp_path):
    patients(60).rename(columns={"label": "outcome"}).to_csv(tmp_path / "mine.csv", index=False)
    mine = {"PPSVM_TABLE": str(tmp_path / "mine.csv"), "PPSVM_LABEL": "outcome", "PPSVM_SPLIT": "vertical"}
    split = Container(tmp_path, "split", services_with(**mine)["split"], {})
    for _ in range(2):
        assert run(*split.local(split.service["command"])[1:]).code == 0
    study = StudyConfig.read_toml(split.root / "study/coordinator/study.toml")
    assert (study.partition, study.label) == ("vertical", "outcome")
    assert [member.address for member in study.members] == ["hub:7443", None, None, None]


def test_the_services_own_commands_train_with_noise_and_on_the_kernel(tmp_path):
    addresses = {"hub:7443": f"127.0.0.1:{free_ports(1)[0]}"}
    containers = {name: Container(tmp_path, name, service, addresses) for name, service in services_with().items()}
    assert finish(containers["split"].start())[1] == 0
    assert finish(containers["party-1"].health())[1] == 4
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(containers[name].start()) for name in ("hub", *PARTIES)]
        for daemon in daemons:
            stack.callback(daemon.terminate)
        assert all("ready" in daemon.stdout.readline() for daemon in daemons)
        assert all("dialled in" in daemons[0].stdout.readline() for _ in PARTIES)
        checks = [containers[name].health() for name in PARTIES]
        assert [finish(check)[1] for check in checks] == [0, 0, 0]
        out, code = finish(containers["coordinator"].start())
    assert code == 0, out
    for name in "coordinator", *PARTIES:
        headers = [Model.load(path).header for path in (tmp_path / "volumes" / name).glob("data/models/*.ppsvm")]
        assert sorted((header.origin.disclose, header.summary.rows) for header in headers) == [
            ("kernel", 569),
            ("model", 569),
        ]
