"""Run the job again without one row, and subtract the two jobs' pooled means."""

import csv
from pathlib import Path

from ppsvm.audit import attacks, scoring
from ppsvm.audit.findings import REFUSED, Score, Scores
from ppsvm.audit.recording import Recording
from ppsvm.audit.sample import Sample
from ppsvm.simulation.launcher import running
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.errors import Refused
from ppsvm_common.study.config import COORDINATOR, Membership
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_coordinator.plan import Request
from ppsvm_party.policy.ledger import Ledger


def attack_by_differencing(folder: Path, sample: Sample, first: Recording, requests: list[Request]) -> list[Scores]:
    """Return the scores of each request. `folder` is a copy of the study that ran `first`, with its ledgers."""
    coordinator = Membership.load(folder / COORDINATOR)
    parties = [folder / name for name in coordinator.study.party_names]
    for file in (file for party in parties for file in party.glob("data*.csv")):
        _remove_first_member(file)
    with running(parties):
        asked = [Recording(coordinator, request) for request in requests]
        approved = [_once_approved(job, coordinator, parties) for job in asked]
    return [
        {"differencing": _subtract(first, job, sample), "approved-differencing": _subtract(first, again, sample)}
        for job, again in zip(asked, approved, strict=True)
    ]


def _once_approved(job: Recording, coordinator: Membership, parties: list[Path]) -> Recording:
    """Approve and rerun until the job pools its figures. One party's refusal can hide another's, hence the loop."""
    for _ in range(len(parties) + 1):
        if job.sent(Disclosure.MOMENTS):
            break
        for ledger in map(Ledger, parties):
            if waiting := ledger.waiting():
                ledger.approve(waiting)
        job = Recording(coordinator, job.request)
    return job


def _remove_first_member(file: Path) -> None:
    """Delete the first training row. `split` has numbered the rows from 1, in the first column."""
    with file.open(newline="", encoding="utf-8") as stream:
        lines = [line for line in csv.reader(stream) if line[0] != "1"]
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(lines)


def _subtract(with_row: Recording, without_row: Recording, sample: Sample) -> Score:
    if isinstance(without_row.result, Refused) and not without_row.sent(Disclosure.MOMENTS):
        return REFUSED
    before, after = map(_pooled_figures, (without_row, with_row))
    return scoring.row_recovered(attacks.added_row(before, after), after.encode(sample.members), 0)


def _pooled_figures(job: Recording) -> Encoding:
    sent = job.sent(Disclosure.MOMENTS)
    # A job that failed before it pooled anything has no model either, and asking for one raises its error.
    return (Summary.parse(sent[0].tobytes(), Disclosure.MOMENTS) if sent else job.model.header.summary).encoding
