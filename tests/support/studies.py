"""Tables, local studies and commands for the tests that cross real sockets."""

import asyncio
import contextlib
import io
import json
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppsvm import cli
from ppsvm.column_roles import ColumnRoles
from ppsvm.frames import table_from
from ppsvm.simulation.split import Split, split
from ppsvm_common.limits import MAX_BUDGET_EPSILON
from ppsvm_common.study.config import Membership
from ppsvm_common.study.policy import Policy
from ppsvm_coordinator.daemon.hub import Hub
from ppsvm_party.server.daemon import listening
from ppsvm_party.server.service import PartyService
from ppsvm_party.site import Site

PARTITIONS = ["horizontal", "vertical", "arbitrary"]
ENDLESS = MAX_BUDGET_EPSILON  # A dp_epsilon for a party that must serve many default jobs.
PPSVM = [sys.executable, "-m", "ppsvm"]


def patients(rows=400, seed=0, classes=2):
    """Numbers of very different scales, missing cells, and text columns, one with a rare level."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(rows, 5))
    frame = pd.DataFrame(signal * [1, 20, 0.01, 3, 1000] + [0, 50, 0, -7, 1e6], columns=list("abcde"))
    frame["ward"] = random.choice(["north", "south", "east"], rows)
    frame["smoker"] = random.choice(["yes", "no"], rows)
    frame.loc[:2, "ward"] = "annex"
    frame.loc[random.random(rows) < 0.05, "b"] = np.nan
    risk = signal[:, 0] + signal[:, 1] * signal[:, 2] / 2 - signal[:, 4] / 2 + (frame.smoker == "yes")
    risk += random.normal(size=rows) / 2
    frame["label"] = pd.qcut(risk, classes, labels=["fair", "good", "poor", "weak"][:classes]).astype(str)
    return frame


def encode_with_pandas(training, scored=None):
    """The documented encoding, written independently of the product."""
    training = training.drop(columns=["label", "id"], errors="ignore")
    scored = training if scored is None else scored
    parts = []
    for name, column in training.items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(((scored[name] - column.mean()) / (column.std(ddof=0) or 1)).fillna(0))
        else:
            parts += [scored[name] == level for level, count in sorted(column.value_counts().items()) if count >= 10]
    return np.column_stack(parts).astype(float)


def assert_scores_agree(ours, theirs):
    np.testing.assert_array_less(abs(ours - theirs), np.maximum(0.02, 0.02 * abs(theirs)))


def assert_sides_agree(ours, theirs):
    """For a private model with slight noise. Its loss and its descent are not the exact solver's."""
    clear = abs(theirs) > 0.5
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9 and np.mean((ours > 0)[clear] == (theirs > 0)[clear]) > 0.9


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run(*args):
    """The command, inside this process: much quicker than `run_process`."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = cli.run([str(arg) for arg in args])
    return Result(code, out.getvalue(), err.getvalue())


def run_process(*args, launcher=(), **options):
    done = subprocess.run([*launcher, *PPSVM, *map(str, args)], capture_output=True, text=True, timeout=300, **options)
    return Result(done.returncode, done.stdout, done.stderr)


class LocalStudy:
    """The folders that `ppsvm split` makes. Edit them, then enter `serving`."""

    def __init__(self, folder, frame, partition="horizontal", parties=3, label="label", address=None, **policy):
        """With the coordinator's `address`, the parties dial out."""
        policy = {"allow": "kernel", "min_rows_per_total_weight": 0} | policy
        how = Split(partition=partition, parties=parties, policy=Policy(**policy), address=address)
        split(table_from(frame), ColumnRoles(label=label), how, folder)
        self._open(folder)

    @classmethod
    def at(cls, folder):
        study = cls.__new__(cls)
        study._open(folder)
        return study

    def _open(self, folder):
        self.coordinator = folder / "coordinator"
        self.study = self.membership.study
        self.parties = [folder / name for name in self.study.party_names]

    @property
    def membership(self):
        return Membership.load(self.coordinator)

    def read(self, party, file="data.csv"):
        return pd.read_csv(self.parties[party] / file, dtype={"id": str})

    def write(self, party, frame, file="data.csv"):
        frame.to_csv(self.parties[party] / file, index=False)

    def train(self, *flags):
        return run("train", self.coordinator, "--json", *flags)

    @contextlib.contextmanager
    def serving(self, *only):
        """Serve the parties, or `only` some, on real TLS sockets but in this process, where a test can reach them."""
        services = [PartyService(Site.open(folder)) for folder in only or self.parties]
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        servers = contextlib.AsyncExitStack()

        def on_thread(coroutine):
            return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

        try:
            if address := self.study.coordinator.address:
                on_thread(servers.enter_async_context(Hub(self.membership, lambda _: None).open(address)))
            for service in services:
                on_thread(servers.enter_async_context(listening(service)))
            yield services
        finally:
            on_thread(servers.aclose())
            on_thread(loop.shutdown_default_executor())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
