"""Which rows are held out together. Whoever holds a row's label decides, from the seed and its own file."""

import hashlib

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.svm.selection import Selection

NEVER_HELD_OUT = -1


def assign_folds(
    targets: Floats, classifies: bool, selection: Selection, holder: int = 0, secret: bytes = b""
) -> Indices:
    """Return each row's fold, from 0. `targets` is in file order, and `holder` is the party's place in the study.

    The rows are shuffled, sorted by class and dealt out in turn, so that each fold gets its part of each class.
    A held-out fraction is rounded at random, and its pooled counts are opened. If others could predict the rounding,
    jobs with several fractions would tell them this holder's class counts. So it comes from the holder's `secret`.
    """
    random = np.random.default_rng([selection.seed, holder])
    order = random.permutation(len(targets))
    if classifies:
        order = order[np.argsort(targets[order], kind="stable")]
    folds = np.empty(len(targets), np.int64)
    if selection.holdout:
        rounding = hashlib.sha256(secret + f"{selection.seed} {selection.holdout!r}".encode()).digest()
        taken = np.floor(np.arange(len(targets) + 1) * selection.holdout + int.from_bytes(rounding[:4]) / 2**32)
        folds[order] = np.where(np.diff(taken), 0, NEVER_HELD_OUT)
    else:
        folds[order] = (np.arange(len(targets)) + random.integers(selection.splits)) % selection.splits
    return folds


def check_folds(selection: Selection, summary: Summary, min_rows: int) -> None:
    """Refuse, from the public counts, folds that cannot be trained on and totals that would rest on too few rows."""
    groups = {f'class "{name}"': count for name, count in zip(summary.classes, summary.class_counts, strict=True)}
    name, rows = min((groups or {"the table": summary.rows}).items(), key=lambda group: group[1])
    fraction = selection.holdout
    if fraction and min(fraction, 1 - fraction) * rows < min_rows - 1e-9:
        cause = f"--holdout {fraction:g} would leave fewer than {min_rows} of the {rows:,} rows of {name} on one side."
        raise BadInput(cause, "Choose a fraction nearer 0.5, or use --folds.", public=True)
    if rows < 2:
        cause = f"{name} has one row, which cannot be both trained on and held out."
        raise BadInput(cause, "Add rows, or use --group.", public=True)
    check_fold_count(selection, summary.rows)


def check_fold_count(selection: Selection, rows: int) -> None:
    if selection.splits > rows:
        raise BadInput(f"--folds {selection.splits} is more than the {rows:,} rows.", "Use fewer folds.", public=True)
