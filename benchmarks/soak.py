"""Real daemons under wear: many jobs in a row, injected faults, many parties, and ten times the rows. Linux only.

usage: python -m benchmarks.soak [jobs | faults | times | silence | parties | rows] [--count N] [--seed N] [--step S]
"""

import argparse
import asyncio
import collections
import itertools
import os
import random
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from ppsvm_common.steps import Step
from ppsvm_party.protocol import summarize
from tests.support.rig import TIME_OUTS, Rig, jobs_in_a_row, running_rig, usage
from tests.support.small_jobs import HANG_SECONDS, JOBS, run_job

FAULTS = ["kill party", "freeze party", "pause party", "kill coordinator", "freeze coordinator"]
FAULTS += ["kill hub", "freeze hub", "pause hub"]
# The rig's split is arbitrary, so its Gram matrix takes a masked product.
STEPS = [Step.DESCRIBE, Step.OPEN_JOB, Step.ALIGN, Step.SUMMARIZE, Step.MASKED_PRODUCT, Step.DISCLOSE_LABELS]
STEPS += [Step.OPEN_WEIGHTS, Step.NOISY_SUMS, Step.TRAIN_ON_SHARES, Step.PUBLISH]


def inject_faults(count: int, seed: int, steps: list[str]) -> dict[str, int]:
    """Every fault in every step, again and again, each time in a random job, message and party."""
    choices, endings = random.Random(seed), collections.Counter[str]()
    with mock.patch.dict(os.environ, TIME_OUTS), running_rig(3) as study:
        for job in JOBS:
            study.clean_job(job)
        moments = dict(study.moments)  # A job after a fault may have more, to recover what the fault left open.
        # Noisy sums come first, since that is where budget is at stake and the list may be cut short.
        pairs = itertools.product(sorted(steps, key=lambda step: step != Step.NOISY_SUMS), FAULTS)
        for step, fault in itertools.islice(itertools.cycle(pairs), count):
            # The number of messages on shares or noisy sums varies, so only their first 100 are sure to come again.
            chances = [(job, at) for job in JOBS for at in moments[job] if at[0] == step and at[1] < 100]
            endings[f"{fault}: {study.inject(fault, *choices.choice(chances), choices.randrange(3))}"] += 1
    return dict(sorted(endings.items()))


def time_faults() -> dict[str, str]:
    """Under the default time-outs."""
    with running_rig() as study:
        study.clean_job("shares")
        endings = ((fault, study.inject(fault, "shares", (Step.TRAIN_ON_SHARES, 20), 1)) for fault in FAULTS)
        return {fault: f"{ending} after {study.seconds:.1f} s" for fault, ending in endings}


def outlast_silence(seconds: int) -> str:
    """One party sends nothing in the middle of a step, while the others wait on open streams."""
    agree_bound, pauses = summarize.agree_bound, [seconds]

    async def slowly(*args: Any) -> int:
        await asyncio.sleep(pauses.pop() if pauses else 0)
        return await agree_bound(*args)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(summarize, "agree_bound", slowly):
        study = Rig(Path(folder), 3, 400)
        with study.study.serving():
            outcome = run_job(study.study.coordinator, "weights", seconds=seconds + HANG_SECONDS)
        study.check("weights", outcome.model.header.id)
    assert not any("Lost" in notice for notice in outcome.model.header.run.notices)
    return f"the job finished after {outcome.model.header.run.seconds:.0f} s, and nobody was taken for lost"


def many_parties(parties: int) -> dict[str, float]:
    with running_rig(parties) as study:
        outcomes = {job: study.clean_job(job) for job in JOBS}
        for job, outcome in outcomes.items():
            study.check(job, outcome.model.header.id)
    return {job: round(outcome.model.header.run.seconds, 2) for job, outcome in outcomes.items()}


def cost_of(rows: int, job: str) -> dict[str, float]:
    with running_rig(3, rows) as study:
        outcome = min((study.clean_job(job) for _ in range(2)), key=lambda outcome: outcome.model.header.run.seconds)
        peak, _ = usage(study.daemons[0].pid, "VmHWM")
    sent = sum(cost.bytes for cost in outcome.model.header.run.costs)
    return {
        "seconds": round(outcome.model.header.run.seconds, 2),
        "MB sent": round(sent / 1e6, 1),
        "steps": outcome.model.header.run.iterations,
        "peak MB of a party": peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", nargs="?", choices=["jobs", "faults", "times", "silence", "parties", "rows"], help="default: all"
    )
    parser.add_argument(
        "--count", type=int, help="of jobs (200), faults (100), silent seconds (180), parties (16) or rows (20,000)"
    )
    parser.add_argument("--seed", type=int, default=0, help="picks the faults")
    parser.add_argument("--step", action="append", choices=[*map(str, STEPS)], help="strike here (default: anywhere)")
    args = parser.parse_args()
    if args.run in (None, "jobs"):
        with running_rig(3) as study:
            print("(MB, descriptors) after every 20 jobs:", *jobs_in_a_row(study, args.count or 200, 20), sep="\n")
    if args.run in (None, "faults"):
        print("How faults ended:", inject_faults(args.count or 100, args.seed, args.step or STEPS))
    if args.run in (None, "times"):
        print("Under the default time-outs:", time_faults())
    if args.run in (None, "silence"):
        print("With a silent party,", outlast_silence(args.count or 180))
    if args.run in (None, "parties"):
        print(f"Seconds with {args.count or 16} parties:", many_parties(args.count or 16))
    if args.run in (None, "rows"):
        for job, rows in itertools.product(
            ("weights", "shares", "noisy"), (args.count or 20_000, 10 * (args.count or 20_000))
        ):
            print(f"{job}, {rows:,} rows:", cost_of(rows, job))


if __name__ == "__main__":
    main()
