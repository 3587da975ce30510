"""Run the job again without one row, and subtract the two jobs' pooled means."""

import csv
import shutil
from collections.abc import Sequence
from pathlib import Path

from ppsvm.audit import attacks, scoring
from ppsvm.audit.findings import REFUSED, Score, Scores
from ppsvm.audit.recording import Recording
from ppsvm.audit.sample import Sample
from ppsvm.simulation.launcher import running
from ppsvm_common.study.config import COORDINATOR, Membership
from ppsvm_coordinator.private.figures import FOLDER
from ppsvm_party.policy.ledger import Ledger


def attack_by_differencing(folder: Path, sample: Sample, jobs: Sequence[Recording]) -> list[Scores]:
    """Return the scores for each job. `folder` is a copy of the study that ran them, with its ledgers."""
    coordinator = Membership.load(folder / COORDINATOR)
    parties = [folder / name for name in coordinator.study.party_names]
    for file in (file for party in parties for file in party.glob("data*.csv")):
        _remove_first_member(file)
    shutil.rmtree(coordinator.folder / FOLDER, ignore_errors=True)  # A private job would reuse its noisy means.
    with running(parties):
        asked = [Recording(coordinator, job.request) for job in jobs]
        approved = [_once_approved(job, coordinator, parties) for job in asked]
    return [
        {"differencing": _subtract(job, first, sample), "approved-differencing": _subtract(job, second, sample)}
        for job, first, second in zip(jobs, asked, approved, strict=True)
    ]


def _once_approved(job: Recording, coordinator: Membership, parties: list[Path]) -> Recording:
    for ledger in map(Ledger, parties):
        if waiting := ledger.waiting():
            ledger.approve(waiting)
    return job if job.summary else Recording(coordinator, job.request)


def _remove_first_member(file: Path) -> None:
    """Delete the first training row. `split` has numbered the rows from 1, in the first column."""
    with file.open(newline="", encoding="utf-8") as stream:
        lines = [line for line in csv.reader(stream) if line[0] != "1"]
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(lines)


def _subtract(with_row: Recording, without_row: Recording, sample: Sample) -> Score:
    if not (with_row.summary and without_row.summary):
        return REFUSED
    before, after = without_row.summary.encoding, with_row.summary.encoding
    return scoring.row_recovered(attacks.added_row(before, after), after.encode(sample.members), 0)
