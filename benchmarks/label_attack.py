"""Spend a vertical party's whole default budget on reading its labels, and count those that the attacker gets wrong.

The attacker is the coordinator. It knows every other cell, and the law from which the labels were drawn.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.canary import noise_divided
from ppsvm.audit.equations import Equations, Terms
from ppsvm.audit.inference import odds_of_bits
from ppsvm.audit.recording import Recording
from ppsvm.frames import table_from
from ppsvm_common.accounting import epsilon_of
from ppsvm_common.options import SvmOptions
from ppsvm_common.study.policy import Policy
from ppsvm_coordinator.plan import Request
from tests.support.studies import LocalStudy

ROWS = 1100


class Strategy(NamedTuple):
    jobs: int  # They share the budget. The first buys an encoding that the others reuse, and each has new landmarks.
    options: dict[str, Any]
    divisor: int = 1  # Of the noise.


STRATEGIES = {
    "one job": Strategy(1, {}),
    "12 jobs": Strategy(12, {}),
    # A small C leaves every row its full slope, and a large gamma sets the rows' features apart.
    "12 jobs with `--C 1e-4 --gamma 1.2`": Strategy(12, {"C": 1e-4, "gamma": 1.2}),
    "one job, with a tenth of the noise": Strategy(1, {}, 10),
}


def wrong_labels(strategy: Strategy, seed: int) -> tuple[int, int]:
    """Return the attack's errors, and those of prediction alone."""
    random = np.random.default_rng(seed)
    cells = random.normal(size=(ROWS, 8)).round(2)
    signal = cells[:, :3].sum(axis=1) / 1.5
    truth, prior = signal + random.normal(size=ROWS) > 0, norm.logcdf(signal) - norm.logsf(signal)
    frame = pd.DataFrame(cells).add_prefix("x").assign(label=np.where(truth, "yes", "no"))
    options, totals, zeros, ones = SvmOptions(solver="surrogate", **strategy.options), [], [], []
    epsilon = epsilon_of(Policy().budget_rho / strategy.jobs * (1 - 1e-6))
    with tempfile.TemporaryDirectory() as folder, noise_divided(strategy.divisor):
        study = LocalStudy(Path(folder), frame, "vertical", 2, allow="model")
        with study.serving():
            for _ in range(strategy.jobs):
                job = Recording(study.membership, Request(options=options, dp_epsilon=epsilon))
                rows = job.model.header.summary.encoding.encode(table_from(frame))
                opened = job.opened_sums(by_coordinator=True)
                equations = Equations.of_sums(
                    [dataclasses.replace(each, deviation=each.deviation / strategy.divisor) for each in opened]
                )
                totals += equations.totals
                zeros += equations.terms(rows, np.zeros(ROWS, int)).parts
                ones += equations.terms(rows, np.ones(ROWS, int)).parts
    found = odds_of_bits(totals, Terms(zeros), Terms(ones), prior)
    return int(((found > 0) != truth).sum()), int(((prior > 0) != truth).sum())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.label_attack", description=__doc__)
    parser.add_argument("--tables", type=int, default=3, metavar="N", help="draw this many")
    tables = parser.parse_args().tables
    print(f"| budget spent on | wrong of {ROWS:,} | by prediction alone | errors kept |\n|---|---|---|---|")
    for name, strategy in STRATEGIES.items():
        wrong, predicted = zip(*(wrong_labels(strategy, seed) for seed in range(tables)), strict=True)
        counts = " | ".join(", ".join(map(str, each)) for each in (wrong, predicted))
        print(f"| {name} | {counts} | {sum(wrong) / sum(predicted):.0%} |", flush=True)


if __name__ == "__main__":
    main()
