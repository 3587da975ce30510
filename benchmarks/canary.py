"""Tell real private jobs with a worst-case row from jobs without it, and bound epsilon from below by the errors.

The bound must stay under the job's epsilon, and pass it once this process has cut the noise to a tenth.
"""

import argparse
import contextlib
import functools
import itertools
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import beta, norm

from benchmarks.speed.bench import Cases, Result
from ppsvm.audit.equations import Equations
from ppsvm.audit.informed import encoded
from ppsvm.audit.recording import Recording
from ppsvm.frames import table_from
from ppsvm_common.accounting import DEFAULT_DELTA
from ppsvm_common.arrays import Indices, Shape
from ppsvm_common.limits import MAX_BUDGET_EPSILON
from ppsvm_common.options import SvmOptions
from ppsvm_common.sums import noise
from ppsvm_common.sums.queries import Gradient
from ppsvm_coordinator.plan import Request
from tests.support.studies import LocalStudy

EPSILON, CONFIDENCE, ROWS = 8.0, 0.95, 200
JOBS = {1: 150, 10: 40}  # For each table, by the divisor of the noise.
PARTITIONS = ["horizontal", "vertical"]


class Trial(NamedTuple):
    jobs: int  # For each of the two tables.
    claimed: float
    errors: tuple[int, int]  # With the canary, and with its neighbour.

    @property
    def error_rates(self) -> list[float]:
        """Upper bounds (Clopper and Pearson 1934) that hold together with `CONFIDENCE`."""
        level = (1 + CONFIDENCE) / 2
        return [beta.ppf(level, count + 1, self.jobs - count) if count < self.jobs else 1 for count in self.errors]

    @property
    def any_mechanism(self) -> float:
        """Epsilon is at least this, from the definition alone."""
        low, high = sorted(self.error_rates)
        return math.log(max(1, (1 - DEFAULT_DELTA - high) / low))

    @property
    def gaussian(self) -> float:
        """The same if the errors trade off as under Gaussian noise (Dong, Roth and Su 2022)."""
        mu = norm.isf(self.error_rates).sum()

        def excess(epsilon: float) -> float:
            ratio = epsilon / mu
            return norm.cdf(mu / 2 - ratio) - math.exp(epsilon + norm.logcdf(-mu / 2 - ratio)) - DEFAULT_DELTA

        return brentq(excess, 0, 1000) if mu > 0 and excess(0) > 0 else 0.0


@contextlib.contextmanager
def noise_divided(divisor: float) -> Iterator[list[Indices]]:
    """Cut the noise of every member in this process. Yields a list that gets each draw."""
    draws, sampler = [], noise.discrete_gaussian

    def draw(deviation: int, shape: Shape) -> Indices:
        draws.append(drawn := sampler(math.ceil(deviation / divisor), shape))
        return drawn

    with mock.patch.object(noise, "discrete_gaussian", draw):
        yield draws


def neighbours(partition: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The last row is the canary, whose gradient has the most that a row's may. It is then left out, or relabelled."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, 3)).round(2), columns=["a", "b", "c"])
    table["label"] = np.where(table.a + random.normal(size=ROWS) > 0, "yes", "no")
    table.loc[ROWS - 1] = [0, 9, 9, "yes"]
    return table, table[:-1] if partition == "horizontal" else table.assign(label=[*table.label[:-1], "no"])


def seems_first(job: Recording, tables: tuple[pd.DataFrame, pd.DataFrame], draws: list[Indices]) -> bool:
    """Whether the opened gradients are likelier from the first table. The attacker knows both in full."""
    opened = [each for each in job.opened_sums(by_coordinator=True) if isinstance(each.query, Gradient)]
    if job.study.partition == "horizontal":
        # The guarantee also covers the coordinator together with a party, so take off one of the two draws.
        drawn = [each for each in draws if each.shape == opened[0].total.shape]
        for each, own in zip(opened, drawn[-2 * len(opened) :: 2], strict=True):
            each.total[...] -= own / 2**Gradient.bits
    equations, misfits = Equations.of_sums(opened), []
    for table in tables:
        left = equations.terms(*encoded(job.model.header, table_from(table))).taken_from(equations.totals)
        misfits.append(sum((each**2).sum() for each in left))
    return bool(misfits[0] < misfits[1])


def run_trial(partition: str, divisor: int, jobs: int, epsilon: float = EPSILON) -> Trial:
    # So small a C keeps the weights near zero, where every row has its full slope in every step.
    request = Request(options=SvmOptions(solver="surrogate", kernel="linear", C=1e-4), dp_epsilon=epsilon)
    tables, errors = neighbours(partition), []
    for table in tables:
        with tempfile.TemporaryDirectory() as folder, noise_divided(divisor) as draws:
            study = LocalStudy(Path(folder), table, partition, 2, allow="model", dp_epsilon=MAX_BUDGET_EPSILON)
            with study.serving():
                # A first job buys the encoding, so that the others spend nearly all on gradients.
                claimed = Recording(study.membership, request).model.header.privacy.epsilon
                guesses = [seems_first(Recording(study.membership, request), tables, draws) for _ in range(jobs)]
        errors.append(guesses.count(table is not tables[0]))
    return Trial(jobs, claimed, (errors[0], errors[1]))


def measure(partition: str, divisor: int, jobs: int, epsilon: float = EPSILON) -> Result:
    started, trial = time.perf_counter(), run_trial(partition, divisor, jobs, epsilon)
    figures = {"claimed epsilon": trial.claimed, "bound": trial.any_mechanism, "Gaussian bound": trial.gaussian}
    answer = f"{trial.errors[0]} and {trial.errors[1]} wrong of {jobs} each"
    return Result(time.perf_counter() - started, {}, answer, (trial.gaussian > trial.claimed) == (divisor > 1), figures)


def cases(_bench: object = None, epsilon: float = EPSILON, scale: float = 1) -> Cases:
    for partition, (divisor, jobs) in itertools.product(PARTITIONS, JOBS.items()):
        title = f"canary: {partition}, {'the real noise' if divisor == 1 else 'a tenth of the noise'}"
        yield title, functools.partial(measure, partition, divisor, math.ceil(jobs * scale), epsilon)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.canary", description=__doc__)
    parser.add_argument("--dp-epsilon", type=float, default=EPSILON, metavar="E", help="of each job")
    parser.add_argument("--scale", type=float, default=1, help="run this many times the usual number of jobs")
    args, agree = parser.parse_args(), True
    print("| study | guesses | claimed ε | bound | Gaussian bound | seconds |\n|---|---|---|---|---|---|")
    for title, run in cases(None, args.dp_epsilon, args.scale):
        result = run()
        figures = " | ".join(f"{figure:.1f}" for figure in result.figures.values())
        print(f"| {title.partition(': ')[2]} | {result.answer} | {figures} | {result.seconds:.0f} |", flush=True)
        agree &= result.agrees
    return not agree


if __name__ == "__main__":
    sys.exit(main())
