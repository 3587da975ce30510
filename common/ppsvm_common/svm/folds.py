"""Which rows are held out together. Whoever holds a row's label decides, from the seed and its own file."""

import hashlib
import heapq
from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.svm.selection import Selection
from ppsvm_common.text import quoted

NEVER_HELD_OUT = -1


def assign_folds(
    targets: Floats,
    classifies: bool,
    selection: Selection,
    holder: str = "",
    secret: bytes = b"",
    groups: Indices | None = None,
) -> Indices:
    """Return each row's fold, from 0. `targets` and `groups` are in file order, and `holder` is the party's name.

    The rows are shuffled, sorted by class and dealt out in turn, so that each fold gets its part of each class.
    A held-out fraction is rounded at random, and its pooled counts are opened. If others could predict the rounding,
    jobs with several fractions would tell them this holder's class counts. So it comes from the holder's `secret`.
    """
    if groups is not None and selection.leave_site_out:
        return groups
    random = np.random.default_rng([selection.seed, *(holder.encode() or [0])])
    if groups is not None and len(groups):
        return _group_folds(targets if classifies else 0 * targets, groups, selection, random, secret)
    order = random.permutation(len(targets))
    if classifies:
        order = order[np.argsort(targets[order], kind="stable")]
    folds = np.empty(len(targets), np.int64)
    if selection.holdout:
        folds[order] = _held_out(len(targets), selection, secret)
    else:
        folds[order] = (np.arange(len(targets)) + random.integers(selection.splits)) % selection.splits
    return folds


def _held_out(count: int, selection: Selection, secret: bytes) -> Indices:
    assert selection.holdout
    rounding = hashlib.sha256(secret + f"{selection.seed} {selection.holdout!r}".encode()).digest()
    taken = np.floor(np.arange(count + 1) * selection.holdout + int.from_bytes(rounding[:4]) / 2**32)
    return np.where(np.diff(taken), 0, NEVER_HELD_OUT)


def _group_folds(
    classes: Floats, groups: Indices, selection: Selection, random: np.random.Generator, secret: bytes
) -> Indices:
    """Deal out whole groups, sorted by the rarest class that each has, and then from large to small.

    Folds may be disclosed, and a group's number follows from a cell such as an id. So only its first row counts.
    """
    _, firsts, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    _check_group_count(selection, len(sizes))
    _, places, rows = np.unique(classes, return_inverse=True, return_counts=True)
    rarest = np.full(len(sizes), len(rows))
    np.minimum.at(rarest, members, np.argsort(np.argsort(rows, kind="stable"))[places])
    order = random.permutation(np.argsort(firsts))
    order = order[np.lexsort([-sizes[order], rarest[order]])]
    folds = np.empty(len(sizes), np.int64)
    if selection.holdout:
        folds[order] = _held_out(len(sizes), selection, secret)
    else:
        runs = np.split(sizes[order], np.flatnonzero(np.diff(rarest[order])) + 1)
        folds[order] = random.permutation(selection.splits)[_evened(runs, selection.splits)]
    return np.asarray(folds[members])


def _evened(runs: Sequence[Indices], splits: int) -> list[int]:
    """Give each group, by its size, to the fold that has the fewest rows of its run, and then the fewest in all."""
    loads, folds = [(0, 0, fold) for fold in range(splits)], []
    for sizes in runs:
        loads = sorted((0, rows, fold) for _, rows, fold in loads)
        for size in sizes.tolist():
            of_run, rows, fold = loads[0]
            heapq.heapreplace(loads, (of_run + size, rows + size, fold))
            folds.append(fold)
    return folds


def _check_group_count(selection: Selection, groups: int) -> None:
    """The error may leave a party, so it does not give the count."""
    fraction, column = selection.holdout, quoted(selection.fold_by or "")
    if fraction and min(fraction, 1 - fraction) * groups < 1 - 1e-9:
        cause, remedy = f"to hold out {fraction:g} of them", "Choose a fraction nearer 0.5, or another column."
    elif groups < selection.splits:
        cause, remedy = f"for {selection.splits} folds", "Use fewer --folds, or another column."
    else:
        return
    raise BadInput(f"--fold-by: column {column} has too few different values {cause}.", remedy, public=True)


def shown_sites(rows: Sequence[int], min_rows: int) -> list[int]:
    """List the sites whose own figures may be given, from their numbers of held-out rows.

    The pooled figures less those give the rest's. So if the rest has some rows but too few, another site joins it.
    """
    shown = [site for site, count in enumerate(rows) if count >= max(1, min_rows)]
    if shown and 0 < sum(rows) - sum(rows[site] for site in shown) < min_rows:
        shown.remove(min(shown, key=rows.__getitem__))
    return shown


def check_held_out(selection: Selection, rows: int, min_rows: int) -> None:
    """How many rows a fraction of the groups has is not known beforehand."""
    if selection.fold_by and selection.holdout and rows < min_rows:
        cause = f"the groups that --holdout {selection.holdout:g} takes have fewer than {min_rows} rows."
        raise BadInput(cause, "Choose a larger fraction, or use --folds.", public=True)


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
