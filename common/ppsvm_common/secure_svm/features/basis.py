"""The public part of a Nyström map: landmarks and their whitening.

A row's features are its kernel values against the landmarks, times the whitening (Williams and
Seeger 2001). They are coordinates of a projection of the row, so their squares sum to at most k(x, x).
"""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.features.landmarks import synthetic_rows
from ppsvm_common.svm.nystrom import whitening_matrix
from ppsvm_common.svm.predictor import Predictor

WHITENING_BITS = 13
# Rounding the whitening can lengthen a row of features by this factor at most.
ROUNDING_SLACK = 1.07

_SMALLEST_EIGENVALUE = 1e-6  # Whitening then magnifies the rounding of a kernel value at most 1,000 times.
# A small table allows few weights but can afford many landmarks, among which the best directions are kept.
_AFFORDABLE_CELLS, _MOST_CANDIDATES = 1 << 18, 768
_SYNTHETIC_ROWS = 2048


@dataclass(frozen=True)
class Basis:
    kernel: Kernel
    bounds: Bounds
    landmarks: Floats
    # (landmarks, features), for landmarks scaled to k(l, l) = 1. Exact in WHITENING_BITS fraction bits.
    whitening: Floats

    @property
    def width(self) -> int:
        return int(self.whitening.shape[1])

    def features(self, rows: Floats) -> Floats:
        """Work out the features of whole rows, in the clear."""
        return kernel_matrix(self.kernel, rows, self.landmarks) @ self._projection()

    def predictor(self, weights: Floats) -> Predictor:
        """Write the classifier with these weights, whose last row is the bias, as an expansion over the landmarks."""
        coefficients = self._projection() @ weights[:-1]
        return Predictor(self.kernel, coefficients, weights[-1], self.landmarks, voting="one-against-rest")

    def _projection(self) -> Floats:
        return self.whitening / lengths(self.kernel, self.landmarks)[:, None]


def lengths(kernel: Kernel, rows: Floats) -> Floats:
    """sqrt(k(x, x)) for each row, and 1 in place of 0."""
    if kernel.name == "rbf":
        return np.ones(len(rows))
    squares = (kernel.gamma * np.einsum("ij,ij->i", rows, rows) + kernel.coef0) ** kernel.degree
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def draw_landmarks(summary: Summary, kernel: Kernel, width: int) -> Floats:
    count = max(width, min(_AFFORDABLE_CELLS // summary.rows, _MOST_CANDIDATES))
    rows = synthetic_rows(summary.encoding, count, "landmarks")
    if kernel.name != "rbf":
        return rows
    # Move landmarks towards the mean, where they are near more rows. But keep a value that the kernel sets far from
    # the mean, such as the 1 of a rare 0/1 column: only a landmark that has it too can represent it.
    means, variances = summary.encoding.feature_moments()
    offsets = rows - means
    nearness = np.exp(-((kernel.gamma * offsets**2 / 2) ** 2) - 2 * kernel.gamma * variances)
    return np.asarray(rows - nearness * offsets / 2)


def whiten(summary: Summary, kernel: Kernel, landmarks: Floats, width: int) -> Floats:
    """Find the `width` orthonormal directions among the landmarks that retain the most of synthetic rows.

    Where the landmarks span fewer, the other columns are zero.
    """
    scale = lengths(kernel, landmarks)
    gram = kernel_matrix(kernel, landmarks, landmarks) / np.outer(scale, scale)
    directions = whitening_matrix(gram, absolute_floor=_SMALLEST_EIGENVALUE)
    if directions.shape[1] > width:
        rows = synthetic_rows(summary.encoding, _SYNTHETIC_ROWS, "population")
        features = kernel_matrix(kernel, rows, landmarks) / np.outer(lengths(kernel, rows), scale) @ directions
        directions = directions @ np.linalg.eigh(features.T @ features)[1][:, -width:]
    whitening = np.zeros((len(landmarks), width))
    whitening[:, : directions.shape[1]] = np.rint(directions * 2**WHITENING_BITS) / 2**WHITENING_BITS
    return whitening
