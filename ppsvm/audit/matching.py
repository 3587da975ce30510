"""Undo the secret order of a real job's rows, so that a guess can be scored. The auditor can, as it owns the table."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ppsvm_common.arrays import Floats, Indices

# This is far above fixed-point rounding. A looser bound would let sorted noise pass for a narrow table.
_TOLERANCE = 2e-3
_MOST_ANCHORS = 64


def in_true_order(seen: Floats, truth: Floats) -> Floats | None:
    """Reorder `seen` as `truth`, or return None if they differ by more than order, shift, scale and rotation."""
    ours, theirs = _normalised(seen), _normalised(truth)
    if ours is None or theirs is None:
        return None
    lengths = [np.sort((rows**2).sum(axis=1)) for rows in (ours, theirs)]
    if abs(lengths[0] - lengths[1]).mean() > _TOLERANCE:
        return None

    # Rows that look alike are told apart by their products with anchors: rows that have been paired already.
    our_keys, their_keys, unexplained = _invariants(ours), _invariants(theirs), theirs
    for _ in range(_MOST_ANCHORS):
        left = (unexplained**2).sum(axis=1)
        anchor = left.argmax()
        if left[anchor] < _TOLERANCE**2:
            break
        twin = ((our_keys - their_keys[anchor]) ** 2).sum(axis=1).argmin()
        our_keys = np.column_stack([our_keys, ours @ ours[twin]])
        their_keys = np.column_stack([their_keys, theirs @ theirs[anchor]])
        unexplained = unexplained - np.outer(unexplained @ unexplained[anchor], unexplained[anchor]) / left[anchor]
    order: Indices = linear_sum_assignment(cdist(their_keys, our_keys, "sqeuclidean"))[1]
    return seen[order]


def _normalised(rows: Floats) -> Floats | None:
    centred = rows - rows.mean(axis=0)
    size = np.sqrt((centred**2).sum() / len(rows))
    return centred / size if size > 0 else None


def _invariants(rows: Floats) -> Floats:
    """Return figures of each row that no reordering or rotation changes."""
    gram = rows @ rows.T
    squares = gram * gram
    return np.column_stack([gram.diagonal(), squares.mean(axis=1), (squares * gram).mean(axis=1)])
