"""The labels, sample weights and folds of the rows whose labels this party holds."""

import hashlib

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.data.encoding import Summary
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.svm.folds import assign_folds, check_folds
from ppsvm_party.alignment import Alignment
from ppsvm_party.pseudonyms import cell_codes


async def disclose_labels(
    context: PartyContext, task: Training, alignment: Alignment, summary: Summary, local: LocalData, party: str
) -> None:
    """Send the pseudonymous rows' labels, weights and folds in the clear. Only under `--disclose kernel`."""
    await context.channel.send(Disclosure.LABELS, local.targets)
    if task.weight:
        await context.channel.send(Disclosure.SAMPLE_WEIGHTS, local.weights)
    if task.selection:
        folds = own_folds(alignment, local, summary, task, party)
        await context.channel.send(Disclosure.FOLDS, folds.astype(np.float64))


def own_folds(alignment: Alignment, local: LocalData, summary: Summary, task: Training, party: str) -> Indices:
    """Return a fold for each of `local.label_rows`. The folds follow from the labels, and are as secret as those."""
    selection, classifies = task.selection, task.options.classifies
    assert selection is not None  # Only a job that validates has folds.
    check_folds(selection, summary, task.min_rows)
    positions = [
        placed.positions[placed.labelled][np.argsort(placed.picked[placed.labelled])] for placed in alignment.tables
    ]
    in_file_order = np.searchsorted(local.label_rows, np.concatenate(positions))
    folds = np.empty(len(in_file_order), np.int64)
    secret = _digest(alignment) if selection.holdout else b""
    groups = None if local.groups is None else local.groups[in_file_order]
    folds[in_file_order] = assign_folds(local.targets[in_file_order], classifies, selection, party, secret, groups)
    return folds


def _digest(alignment: Alignment) -> bytes:
    """Digest this party's tables. Nobody else can know the result, yet a repeated job holds out the same rows."""
    digest = hashlib.sha256()
    for placed in alignment.tables:
        for name in placed.table.names:
            digest.update(cell_codes(placed.table, name).tobytes())
    return digest.digest()
