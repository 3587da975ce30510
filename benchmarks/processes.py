"""Commands and daemons, timed from outside."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ppsvm.column_roles import ColumnRoles, dictionary_from
from ppsvm.frames import table_from
from ppsvm.simulation.ports import free_ports
from ppsvm.simulation.split import Split, split
from ppsvm_common.limits import MAX_BUDGET_EPSILON
from ppsvm_common.study.config import CONFIG_FILE, COORDINATOR
from ppsvm_common.tables import read_table
from ppsvm_coordinator.private.figures import FOLDER
from ppsvm_party.config import PartyConfig
from tests.support.daemons import running
from tests.support.links.delay import delayed

PPSVM = [sys.executable, "-m", "ppsvm"]


def output_of(*command: object) -> str:
    """Run a command in an empty folder, since some peers leave files behind."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return done.stdout


def ppsvm(*arguments: object) -> dict[str, Any]:
    """The command's JSON, with `whole`, its seconds from start to exit, and `peak`, its largest memory in MB."""
    started, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([*PPSVM, *map(str, arguments), "--json"], stdout=output, stderr=errors)
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.02)
        whole = time.perf_counter() - started
        if process.returncode:
            raise RuntimeError(os.pread(errors.fileno(), 1 << 16, 0).decode().strip().rpartition("\n")[2])
        output.seek(0)
        return {**json.load(output), "whole": whole, "peak": peak}


def peak_megabytes(process: int) -> float:
    """From Linux's own high-water mark. `getrusage` would count the memory of the parent that forked it."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


@dataclass(frozen=True)
class Served:
    coordinator: Path
    daemons: list[int]

    def forget_figures(self) -> None:
        """Make the next default job a first one, which pays for the encoding in time and traffic too."""
        shutil.rmtree(self.coordinator / FOLDER, ignore_errors=True)

    def train(self, **options: object) -> dict[str, Any]:
        """`ppsvm train`, as a study's first job. Its `peak` covers the daemons too."""
        self.forget_figures()
        result = ppsvm("train", self.coordinator, *(f"--{name}={value}" for name, value in options.items()))
        return result | {"peak": max(result["peak"], *map(peak_megabytes, self.daemons))}


class Link(NamedTuple):
    """The coordinator's, which all parties share."""

    round_trip: float = 0
    bits_per_second: float | None = None  # In each direction.


@contextlib.contextmanager
def served(
    table: pd.DataFrame | Path,
    partition: str,
    parties: int = 3,
    link: Link | None = None,
    dictionary: object = None,
    **policy: object,
) -> Iterator[Served]:
    """A daemon for each part of the table, with a new party's policy but for these settings.

    The budget lasts any number of runs, and does not change their noise.
    """
    policy["dp_epsilon"] = MAX_BUDGET_EPSILON
    ports = free_ports(parties)
    with (
        tempfile.TemporaryDirectory() as temporary,
        delayed(ports, link.round_trip, bits_per_second=link.bits_per_second)
        if link
        else contextlib.nullcontext(ports) as dialled,
    ):
        addresses = [f"127.0.0.1:{port}" for port in dialled]
        how = Split.parse({"partition": partition, "parties": parties, "policy": policy, "addresses": addresses}, "")
        roles = ColumnRoles(label="label", dictionary=dictionary_from(dictionary))
        study, _ = split(
            read_table(table) if isinstance(table, Path) else table_from(table), roles, how, Path(temporary)
        )
        folders = [Path(temporary, name) for name in study.party_names]
        for folder, port in zip(folders, ports, strict=True):
            config = PartyConfig.read_toml(folder / CONFIG_FILE)
            config.model_copy(update={"listen": f"127.0.0.1:{port}"}).write_toml(folder / CONFIG_FILE)
        with running(folders) as daemons:
            yield Served(Path(temporary, COORDINATOR), [daemon.pid for daemon in daemons])
