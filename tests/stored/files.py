"""Working copies of the files in v1/, which no test may change."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import ppsvm
from ppsvm.simulation.ports import free_ports
from tests.support.enrolled import edit, ok
from tests.support.studies import LocalStudy

V1 = Path(__file__).parent / "v1"
ROWS = V1 / "rows.csv"
MODELS = json.loads((V1 / "models.json").read_text())
STUDIES = json.loads((V1 / "studies.json").read_text())
PARTIES = ["north", "south"]


def unpacked(split, tmp_path):
    root = shutil.copytree(V1 / split, tmp_path / split)
    for key in root.glob("*/key.pem"):
        key.chmod(0o600)  # Git does not keep the mode.
    for archive in root.glob("*/ledger.zip"):
        shutil.unpack_archive(archive, archive.with_suffix(""))
    return root


def renewed(split, tmp_path):
    """With new certificates and free ports, so that it serves on any date."""
    root = unpacked(split, tmp_path)
    hub = root / "coordinator"
    stored = ok("study", "show", hub, "--json").json["study"]["parties"]
    for party, port in zip(stored, free_ports(len(stored)), strict=True):
        ok("study", "renew", root / party["name"], "--address", f"127.0.0.1:{port}")
        edit(root / party["name"] / "party.toml", party["address"], f"127.0.0.1:{port}")
    ok("study", "renew", hub)
    ok("study", "replace", hub, *root.glob("*/*.card.toml"))
    fingerprint = ok("study", "show", hub, "--json").json["fingerprint"]
    for name in PARTIES:
        ok("study", "join", root / name, hub / "study.toml", "--fingerprint", fingerprint)
    return LocalStudy.at(root)


def answered(study, ask):
    """A party asks about ROWS, while the coordinator answers what waits."""
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(ask, ROWS)
        while wait([asked], 0.05).not_done:
            ppsvm.Study(study.coordinator).answer()
        return asked.result()
