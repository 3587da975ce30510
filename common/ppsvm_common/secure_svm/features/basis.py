"""The public part of a Nyström map: landmarks and their whitening.

A row's features are its kernel values against the landmarks, times the whitening (Williams and
Seeger 2001). They are coordinates of a projection of the row, so their squares sum to at most k(x, x),
times the square of any gain.
"""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.bounds import Bounds
from ppsvm_common.secure_svm.inputs import MadeUpRows
from ppsvm_common.svm.nystrom import whitening_matrix
from ppsvm_common.svm.predictor import Predictor

WHITENING_BITS = 13
# Rounding the whitening can lengthen a row of features by this factor at most.
ROUNDING_SLACK = 1.07

_SMALLEST_EIGENVALUE = 1e-6  # Whitening then magnifies the rounding of a kernel value at most 1,000 times.
# The solver's cost grows with the cube of the width, so a wider RBF map than this gives up a sliver of what it retains.
_CHEAP_WIDTH, _SLIVER = 256, 0.001
_FAINT, _VERY_FAINT = 0.35, 0.08  # Retained fractions of an RBF kernel.
_AMPLE_ROWS = 8  # For each feature.


@dataclass(frozen=True)
class Basis:
    kernel: Kernel
    bounds: Bounds
    landmarks: Floats
    # (landmarks, features), for landmarks scaled to k(l, l) = 1. Exact in `whitening_bits`.
    whitening: Floats
    gain_bits: int = 0  # The whitening and the bounds include a gain of 2^gain_bits.

    @property
    def whitening_bits(self) -> int:
        return WHITENING_BITS - self.gain_bits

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


def gain_bits_for(kernel: Kernel, retained: float, rows_per_feature: float) -> int:
    """A faint map has short features, which act as a smaller C would. So they are doubled.

    They are doubled again if it is very faint, or has too few features to overfit its rows.
    """
    if kernel.name != "rbf" or retained >= _FAINT:
        return 0
    return 2 if retained < _VERY_FAINT or rows_per_feature >= _AMPLE_ROWS else 1


def whiten(kernel: Kernel, made_up: MadeUpRows, width: int) -> tuple[Floats, float]:
    """Find up to `width` orthonormal directions among the landmarks that retain the most of the sample.

    Returns them, padded with columns of zeros, and the fraction that they retain.
    """
    landmarks, rows = made_up.landmarks, made_up.sample
    scale = lengths(kernel, landmarks)
    gram = kernel_matrix(kernel, landmarks, landmarks) / np.outer(scale, scale)
    directions = whitening_matrix(gram, absolute_floor=_SMALLEST_EIGENVALUE)
    features = kernel_matrix(kernel, rows, landmarks) / np.outer(lengths(kernel, rows), scale) @ directions
    fractions, turns = np.linalg.eigh(features.T @ features / len(rows))
    needed = int((fractions.cumsum() >= _SLIVER * fractions.sum()).sum()) if kernel.name == "rbf" else width
    kept = min(width, len(fractions), max(_CHEAP_WIDTH, needed))
    whitening = np.zeros((len(landmarks), width))
    whitening[:, :kept] = np.rint(directions @ turns[:, ::-1][:, :kept] * 2**WHITENING_BITS) / 2**WHITENING_BITS
    return whitening, float(fractions[::-1][:kept].sum())
