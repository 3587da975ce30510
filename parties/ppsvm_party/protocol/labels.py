"""The folds of the rows whose labels this party holds."""

import hashlib

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.svm.folds import assign_folds
from ppsvm_common.svm.selection import Selection
from ppsvm_party.protocol.align import Alignment


def own_folds(alignment: Alignment, local: LocalData, classifies: bool, selection: Selection, party: int) -> Indices:
    """One for each of the holding's `label_rows`. They follow from the labels, and are as secret as those."""
    positions = [
        placed.positions[placed.labelled][np.argsort(placed.picked[placed.labelled])] for placed in alignment.tables
    ]
    in_file_order = np.searchsorted(local.label_rows, np.concatenate(positions))
    folds = np.empty(len(in_file_order), np.int64)
    secret = _digest(alignment) if selection.holdout else b""
    folds[in_file_order] = assign_folds(local.targets[in_file_order], classifies, selection, party, secret)
    return folds


def _digest(alignment: Alignment) -> bytes:
    """Of this party's tables. Nobody else can know it, yet the same tables and seed hold out the same rows again."""
    digest = hashlib.sha256()
    for placed in alignment.tables:
        for name in placed.table.names:
            digest.update(placed.table.cell_codes(name).tobytes())
    return digest.digest()
