"""The features in which the model is trained: a Nyström map (Williams and Seeger 2001), then a preconditioner.

Both come from made-up rows. The preconditioner evens out the directions that the rows fill, so that a few steps of
gradient descent reach them all, and damps those in which the noise would outweigh the rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import NumberColumn, Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.secure_svm.features.width import private_landmarks
from ppsvm_common.sums.local_rows import basis_values
from ppsvm_common.sums.queries import Features
from ppsvm_common.sums.shared_rows import PROJECTION_BITS
from ppsvm_common.svm.predictor import Predictor
from ppsvm_coordinator.private.population import Population

_MADE_UP_ROWS = 3000
_SHRINK = 0.8  # Landmarks that lie a little towards a centre are near more rows.
_LEAST_NOVELTY = 1e-4  # A landmark is left out if the others span all but this much of its squared length.
_FLOOR = 33  # A direction that holds less than this many rows' variance is not magnified further.
_LEAST_VARIANCE = 0.02  # In the same unit. A direction that holds less is left out.
_MOST_LONGEST_BITS = 16
_LARGEST_WHOLE = 2.0**62  # The ring holds no more. Only a kernel that barely varies asks for it.


@dataclass(frozen=True)
class FeatureMap:
    """The last feature is a constant. A usual row's features have a length of about 1."""

    query: Features
    made_up: Floats  # The features of some made-up rows.
    norms: Floats  # The model's squared norm in the kernel's space is the sum of these times the squared weights.
    variance: float  # Of the rows in the kernel's space.
    retained: float  # The fraction of the made-up rows' squared length there that the landmarks span.

    @classmethod
    def make(cls, summary: Summary, population: Population, kernel: Kernel, most_width: int) -> Self:
        encoding, rows, random = summary.encoding, summary.rows, np.random.default_rng()
        count = 0 if kernel.name == "linear" else private_landmarks(rows, len(summary.classes), encoding.features)
        shrinks = np.repeat([_SHRINK, 1.0], [count, max(_MADE_UP_ROWS, 2 * encoding.features)])
        landmarks, made_up = np.split(population.draw(encoding, shrinks, random), [count])
        query = Features(kernel=kernel, landmarks=landmarks, projection=np.zeros((1, 1)))
        if count:
            query, whitening = _nystrom(query, _longest_bits(summary, kernel, made_up))
            values = basis_values(query, made_up)
            mapped = values @ whitening
            retained = float(np.mean((mapped**2).sum(axis=1) / lengths(kernel, made_up) ** 2))
        else:
            values, mapped, whitening, retained = made_up, made_up, np.eye(encoding.features), 1.0

        centred = mapped - mapped.mean(axis=0)
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        variance = max(float(variances.sum()), 1e-30)
        filled = max(1, int((rows * variances > _LEAST_VARIANCE * variance).sum()))
        kept = slice(-min(filled, most_width - 1) if count else 0, None)
        # The constant has a sixth of the others' variance, and its weight is regularised as theirs are.
        variances = np.append(np.maximum(variances[kept], 0), variance / 6)
        gains = (_FLOOR * variance + rows * variances) ** -0.5
        gains /= math.sqrt(float(variances @ gains**2))

        projection = np.zeros((len(whitening) + 1, len(gains)))
        projection[:-1, :-1] = whitening @ (directions[:, kept] * gains[:-1])
        if count:  # As it is on shares, so that the model is the one that was trained.
            whole = np.clip(np.rint(projection * 2**PROJECTION_BITS), -_LARGEST_WHOLE, _LARGEST_WHOLE)
            projection = whole / 2**PROJECTION_BITS
        projection[-1] = -values.mean(axis=0) @ projection[:-1]
        projection[-1, -1] = math.sqrt(variance / 6) * gains[-1]
        query = query.model_copy(update={"projection": projection})
        return cls(query, values @ projection[:-1] + projection[-1], gains**2, variance, retained)

    @cached_property
    def mean_squares(self) -> Floats:
        """Of each feature, over the made-up rows."""
        return np.asarray((self.made_up**2).mean(axis=0))

    @property
    def constant(self) -> float:
        return float(self.query.projection[-1, -1])

    def predictor(self, weights: Floats, target: NumberColumn | None = None) -> Predictor:
        """Write the model with these weights, which have a column for each output, over the encoded rows.

        With a `target` its scores are in the label's own units.
        """
        query, combined = self.query, self.query.projection @ weights
        if target:
            combined *= target.deviation or 1
            combined[-1] += target.mean
        if query.kernel.name == "linear":
            return Predictor(query.kernel, combined[:-1], combined[-1], voting="one-against-rest")
        scales = lengths(query.kernel, query.landmarks) * 2.0**query.longest_bits
        return Predictor(
            query.kernel, combined[:-1] / scales[:, None], combined[-1], query.landmarks, voting="one-against-rest"
        )


def _nystrom(query: Features, longest_bits: int) -> tuple[Features, Floats]:
    """Keep the landmarks that add something, by a pivoted Cholesky factorisation, and return their whitening."""
    gram = basis_values(query, query.landmarks) / lengths(query.kernel, query.landmarks)[:, None]
    factor, order, rank, _ = lapack.dpstrf(gram, tol=_LEAST_NOVELTY)
    whitening = solve_triangular(factor[:rank, :rank], np.eye(rank)) * 2.0**longest_bits
    kept = query.landmarks[order[:rank] - 1]
    return query.model_copy(update={"landmarks": kept, "longest_bits": longest_bits}), whitening


def _longest_bits(summary: Summary, kernel: Kernel, made_up: Floats) -> int:
    """Bound a row's length in the kernel's space, from the ranges to which its cells are clipped."""
    if kernel.name == "rbf":
        return 0
    with np.errstate(over="ignore"):
        longest = lengths(kernel, np.sqrt([[summary.encoding.row_square_bound(summary.bound_bits)]]))[0]
        usual = float(np.median(lengths(kernel, made_up)))
    if not (usual > 2.0**-60 and longest < min(usual * 2**_MOST_LONGEST_BITS, 2.0**60)):
        cause = f"a polynomial kernel of degree {kernel.degree} is too large for the 64-bit arithmetic of the sums."
        scale = "--scale standard or " * (summary.encoding.scale != "standard")
        raise BadInput(cause, f"Lower --degree, or use {scale}--kernel rbf.")
    return math.ceil(math.log2(longest))
