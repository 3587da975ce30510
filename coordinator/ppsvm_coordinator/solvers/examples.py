"""The training rows, checked, with repeats merged and in an order that depends on their values alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio (Knuth's multiplicative hash).


class Examples(NamedTuple):
    """Distinct (row, target) pairs, each with the total weight of its copies."""

    rows: Floats
    targets: NDArray[Any]
    weights: Floats
    origins: Indices  # Each given row's example, or -1 if its weight is zero.


def gather(rows: Floats, targets: NDArray[Any], weights: Floats) -> Examples:
    """Merge repeats and reorder, so that a weight of k acts as k copies and the rows' order does not matter."""
    _check(rows, targets, weights)
    used = np.flatnonzero(weights > 0)
    keys = (np.einsum("ij,j->i", rows, np.cos(np.arange(1, rows.shape[1] + 1))) + targets)[used]
    if not np.isfinite(keys).all():
        raise BadInput("a row or a label holds a number that is not finite.")
    order = np.argsort(keys.view(np.uint64) * _SCRAMBLE)
    used, keys = used[order], keys[order]
    alike = np.flatnonzero(keys[1:] == keys[:-1])
    before, after = used[alike], used[alike + 1]
    first = np.ones(len(used), np.bool_)
    first[alike + 1] = (rows.take(before, 0) != rows.take(after, 0)).any(axis=1) | (targets[before] != targets[after])
    example, origins = np.cumsum(first) - 1, np.full(len(rows), -1)
    origins[used] = example
    totals = np.bincount(example, weights[used]).astype(np.float64, copy=False)
    return Examples(rows.take(used[first], axis=0), targets[used[first]], totals, origins)


def _check(rows: Floats, targets: NDArray[Any], weights: Floats) -> None:
    if rows.ndim != 2 or not len(rows) or targets.shape != (len(rows),) or weights.shape != (len(rows),):
        raise BadInput("training needs at least one row, and one label and one weight for each.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise BadInput("a weight is negative or not finite; weights must be numbers from zero up.")
    if not weights.any():
        raise BadInput("every weight is zero, so there is nothing to train on.")
