"""Scoring through a study of a lender and a partner, with real daemons: one applicant, and a batch. Linux only.

usage: python -m benchmarks.scoring [--rows N] [--applicants N] [--round-trip SECONDS] [--dial-out]
"""

import argparse
import contextlib
import logging
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import ppsvm
from benchmarks import processes
from ppsvm.simulation.ports import free_ports
from tests.support.daemons import running
from tests.support.enrolled import ok
from tests.support.links.delay import delayed
from tests.support.studies import run
from tests.support.watched import configure, eventually

KERNELS = "linear", "rbf"
OWN = {"lender": ["id", "a", "b", "c", "d", "e"], "partner": ["id", "f", "g", "h", "i", "plan"]}


def customers(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 9)).round(4), columns=list("abcdefghi"))
    frame["plan"], frame["id"] = random.choice(["prepaid", "monthly"], rows), [f"C{seed}-{at}" for at in range(rows)]
    risk = frame.a + frame.f + frame.b * frame.g + (frame.plan == "prepaid") + random.normal(size=rows)
    return frame.assign(label=np.where(risk > 1, "yes", "no"))


def enrol(root: Path, current: pd.DataFrame, ports: list[int], dial_out: bool) -> None:
    """`ports` are the lender's, the partner's and the coordinator's."""
    past = customers(10_000, seed=0)
    for (name, columns), port in zip(OWN.items(), ports, strict=False):
        past[columns + ["label"] * (name == "lender")].to_csv(root / f"{name}.csv", index=False)
        way = [] if dial_out else ["--address", f"127.0.0.1:{port}", "--listen", f"127.0.0.1:{port}"]
        ok("party", "init", root / name, "--table", root / f"{name}.csv", *way)
        configure(root / name, max_queries=10**9)
    current[OWN["partner"]].sample(frac=1).to_csv(root / "partner" / "current.csv", index=False)
    configure(root / "partner", scoring_tables=("current.csv",))
    terms = ["--split", "vertical", "--label", "label", *["--address", f"127.0.0.1:{ports[2]}"] * dial_out]
    made = ok("study", "create", root / "hub", *root.glob("*/*.card.toml"), *terms, "--json").json
    for name in OWN:
        ok("study", "join", root / name, root / "hub" / "study.toml", "--fingerprint", made["fingerprint"])


@contextlib.contextmanager
def serving(root: Path, port: int) -> Iterator[list[int]]:
    """Run the three daemons, and yield the ids of their processes."""
    command = [*processes.PPSVM, "study", "serve", str(root / "hub"), "--listen", f"127.0.0.1:{port}"]
    with (root / "hub.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as hub:
        try:
            eventually(lambda: "ready" in (root / "hub.log").read_text())
            with running([root / name for name in OWN]) as parties:
                eventually(lambda: run("check", root / "hub").code == 0)
                yield [daemon.pid for daemon in (*parties, hub)]
        finally:
            hub.terminate()


def cpu_seconds(daemons: list[int]) -> float:
    ticks = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13] for pid in daemons)
    return time.process_time() + sum(int(tick) for pair in ticks for tick in pair) / os.sysconf("SC_CLK_TCK")


def timed(model: ppsvm.TrainedModel, asks: list[object], daemons: list[int]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return all scores, each call's seconds, and the mean CPU seconds of a call in all four processes."""
    scores, seconds, before = [], [], cpu_seconds(daemons)
    for rows in asks:
        started = time.perf_counter()
        scores.append(model.decision_function(rows))
        seconds.append(time.perf_counter() - started)
    return np.concatenate(scores), np.array(seconds), (cpu_seconds(daemons) - before) / len(asks)


def measure(root: Path, kernel: str, current: pd.DataFrame, applicants: int, daemons: list[int]) -> dict[str, float]:
    model, own = ppsvm.load_model(root / "lender", name=kernel), current[OWN["lender"]]
    expected, records = model.decision_function(current), own[: applicants + 1].to_dict("records")
    _, (first,), _ = timed(model, records[-1:], daemons)
    singly, seconds, one_cpu = timed(model, records[:-1], daemons)
    together, (batch,), batch_cpu = timed(model, [own], daemons)
    return {
        "first applicant, ms": 1000 * first,
        "one applicant, median ms": 1000 * float(np.median(seconds)),
        "one applicant, slowest ms": 1000 * seconds.max(),
        "one applicant, CPU ms": 1000 * one_cpu,
        "batch, s": batch,
        "batch, CPU s": batch_cpu,
        "largest error of a score": max(abs(together - expected).max(), abs(singly - expected[:applicants]).max()),
        "landmarks": 0 if model.model.predictor.centres is None else len(model.model.predictor.centres),
        "largest daemon, MB": max(map(processes.peak_megabytes, daemons)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="of the partner's scoring table, and of the batch")
    parser.add_argument("--applicants", type=int, default=50, help="scored one at a time")
    parser.add_argument("--round-trip", type=float, default=0.1, help="between the coordinator and each party")
    parser.add_argument("--dial-out", action="store_true", help="the parties dial the coordinator's daemon")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ppsvm.Notice)
    logging.getLogger("asyncio").disabled = True  # The relay complains of each call to a daemon that is starting.
    current, ports, results = customers(args.rows, seed=1), free_ports(3), {}
    with tempfile.TemporaryDirectory() as temporary, delayed(ports, args.round_trip) as slow:
        root = Path(temporary)
        enrol(root, current, ports, args.dial_out)
        for link in "loopback", "delayed":
            if link == "delayed":
                for copy in root.glob("*/study.toml"):  # Addresses are no part of the fingerprint.
                    for port, relay in zip(ports, slow, strict=True):
                        copy.write_text(copy.read_text().replace(f'127.0.0.1:{port}"', f'127.0.0.1:{relay}"'))
            with serving(root, ports[2]) as daemons:
                for kernel in KERNELS:
                    if link == "loopback":
                        ok("train", root / "hub", "--kernel", kernel, "--name", kernel)
                    results[kernel, link] = measure(root, kernel, current, args.applicants, daemons)
    print(pd.DataFrame(results).to_string(float_format="{:.4g}".format))
    for kernel in KERNELS:
        near, far = (results[kernel, link]["one applicant, median ms"] for link in ("loopback", "delayed"))
        trips, target = (far - near) / (1000 * args.round_trip), 100 + 4000 * args.round_trip
        print(f"{kernel}: one applicant takes {trips:.1f} round trips; {far:.0f} ms, against a target of {target:.0f}.")


if __name__ == "__main__":
    main()
