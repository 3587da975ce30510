"""The reconstruction attacks. Each takes only what its attacker has, and returns a guess for scoring.py to judge."""

import numpy as np
from scipy.optimize import nnls

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.encoding import Encoding

# Singular values under this fraction of the largest are rounding.
_FLOOR = 1e-5
_STARTS, _PASSES, _SHARPENINGS, _ROUNDINGS = 192, 3, 6, 8


def from_products(known: Floats, products: Floats) -> Floats:
    """Solve `known @ rows.T = products` for the rows. Exact once the known rows span the columns."""
    return (np.linalg.pinv(known, _FLOOR) @ products).T


def from_known_rows(factor: Floats, known: Floats) -> Floats:
    """Recover the other rows from a factor of the Gram matrix, at any scale, whose first rows are known."""
    return factor[len(known) :] @ np.linalg.pinv(factor[: len(known)], _FLOOR) @ known


def leading_column(factor: Floats) -> Floats:
    """Return the Gram matrix's leading eigenvector. For a one-column party, that is the column, up to sign."""
    return np.linalg.svd(factor, full_matrices=False)[0][:, :1]


def from_decoy_lists(lists: Floats) -> Floats:
    """The true summands add up to something small: find the smallest mixture that takes weight 1 from each list."""
    count, length = lists.shape[:2]
    matrices = lists.reshape(count * length, -1)
    values, vectors = np.linalg.eigh(matrices @ matrices.T)
    sizes = (vectors * np.sqrt(abs(values) / (values[-1] or 1))).T
    one_from_each = np.kron(np.eye(count), np.ones(length))
    wanted = np.append(np.zeros(len(sizes)), np.ones(count))
    weights = nnls(np.vstack([sizes, one_from_each]), wanted, maxiter=100 * len(sizes))[0]
    choices = weights.reshape(count, length).argmax(axis=1)
    total: Floats = lists[np.arange(count), choices].sum(axis=0)
    return total


def binary_columns(factor: Floats) -> Flags:
    """Search for 0/1 vectors in the span of the Gram matrix, in which every column of the table lies.

    Each search starts at one row. It squares and projects until it nears a sparse vector of the span, and then rounds
    and projects to settle on it. Each pass searches only the directions that earlier passes have not explained.
    """
    rows = len(factor)
    span = _basis(np.column_stack([factor / (abs(factor).max() or 1), np.ones(rows)]))
    found = np.ones((rows, 1), bool)
    for start in range(_PASSES):
        explained = _basis(found.astype(float))
        left = _basis(span - explained @ (explained.T @ span), largest=1)
        vectors = left @ left[start :: max(1, rows // _STARTS)].T
        for _ in range(_SHARPENINGS):
            vectors = left @ (left.T @ np.maximum(vectors, 0) ** 2)
            vectors /= abs(vectors).max(axis=0) + 1e-300
        guesses = vectors > (vectors.max(axis=0) + vectors.min(axis=0)) / 2
        for _ in range(_ROUNDINGS):
            vectors = span @ (span.T @ guesses)
            guesses = vectors > 0.5
        settled = guesses[:, abs(vectors - guesses).max(axis=0) < 0.01]
        if not settled.any():
            break
        found = np.column_stack([found, settled])
    return found


def added_row(before: Encoding, after: Encoding) -> Floats:
    """Recover the row by which two jobs differ from their pooled means and counts, as the later job encodes it."""
    earlier = {column.name: column for column in before.columns}
    cells: list[float] = []
    for new in after.columns:
        old = earlier[new.name]
        if new.kind == "number" and old.kind == "number":
            shift, divisor = after.shift_and_divisor(new)
            cell = new.mean + old.present * (new.mean - old.mean)
            cells.append((cell - shift) / divisor)
        elif new.kind == "text" and old.kind == "text":
            # A level that only the later job names has just reached min_rows.
            cells += [count - old.counts.get(level, count - 1) for level, count in new.counts.items()]
    return np.array(cells, float)


def _basis(columns: Floats, largest: float | None = None) -> Floats:
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    basis: Floats = vectors[:, values > _FLOOR * (largest or values[0])]
    return basis
