"""The whitening of the Nyström method (Williams and Seeger 2001)."""

import numpy as np

from ppsvm_common.arrays import Floats


def whitening_matrix(gram: Floats, *, absolute_floor: float = 0.0, relative_floor: float = 0.0) -> Floats:
    """Return `W`, of shape (landmarks, features), with `W.T @ gram @ W` the identity.

    `gram` is the landmarks' kernel matrix, and a row's features are its kernel values against the landmarks times `W`.
    A direction is kept only if its eigenvalue exceeds both floors. `relative_floor` is a fraction of the largest
    eigenvalue's magnitude.
    """
    values, vectors = np.linalg.eigh(gram)
    kept = values > max(absolute_floor, relative_floor * np.abs(values).max())
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))
