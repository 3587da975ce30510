"""The features in which the model is trained: a Nyström map (Williams and Seeger 2001), then a preconditioner.

Both come from made-up rows. The preconditioner evens out the directions that the rows fill, so that a few steps of
gradient descent reach them all, and damps those in which the noise would outweigh the rows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh, get_blas_funcs, lapack

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.compute.threads import one_blas_thread
from ppsvm_common.data.encoding import Encoding, NumberColumn, Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.secure_svm.features.width import FULL_MAP_ROWS, private_landmarks
from ppsvm_common.sums.bounds import MAX_REACH
from ppsvm_common.sums.mapped_rows import basis_values
from ppsvm_common.sums.queries import Features
from ppsvm_common.sums.shared_map import PROJECTION_BITS, widest_step
from ppsvm_common.sums.wire import single
from ppsvm_common.svm.predictor import Predictor
from ppsvm_coordinator.private.population import Population

_MADE_UP_ROWS, _SCORED_ROWS = 3000, 1000
_SHRINK = 0.8  # Landmarks that lie a little towards a centre are near more rows.
# A landmark is left out if the others span all of its squared length but for so many rows' variance, within limits.
_NOVELTY_ROWS, _LEAST_NOVELTY = 80, (1e-4, 1e-3)
_FLOOR = 33  # A direction that holds less than this many rows' variance is not magnified further.
# In the same unit, among at least FULL_MAP_ROWS rows. The ridge would leave a direction that holds less almost unused.
_LEAST_VARIANCE = 0.5
_LEAST_RBF_VARIANCE = 1e-8  # Under a tiny gamma, a map that magnified the values further would magnify their rounding.
_MOST_LONGEST_BITS = 16
_LARGEST_WHOLE = 2.0**62  # The ring holds no more. Only a kernel that barely varies asks for it.


@dataclass(frozen=True)
class FeatureMap:
    """The last feature is a constant. A usual row's features have a length of about 1."""

    query: Features
    made_up: Floats  # The features of some made-up rows.
    norms: Floats  # The model's squared norm in the kernel's space is the sum of these times the squared weights.
    mean_squares: Floats  # Of each feature, over the made-up rows.
    variance: float  # Of the rows in the kernel's space.
    retained: float  # The fraction of the made-up rows' squared length there that the landmarks span.

    @classmethod
    @one_blas_thread()
    def make(cls, summary: Summary, population: Population, kernel: Kernel, most_width: int) -> Self:
        encoding, rows, random = summary.encoding, summary.rows, np.random.default_rng()
        count = 0 if kernel.name == "linear" else private_landmarks(rows, len(summary.classes), encoding.features)
        shrinks = np.repeat([_SHRINK, 1.0], [count, max(_MADE_UP_ROWS, 2 * encoding.features)])
        landmarks, made_up = np.split(population.draw(encoding, shrinks, random), [count])
        query = Features(kernel=kernel, landmarks=landmarks, projection=np.zeros((1, 1)))
        whitening = np.eye(encoding.features)
        if count:
            query, whitening = _nystrom(query, _longest_bits(summary, kernel, made_up), rows)
        # An RBF map is worked out in float32, as the parties do, in half the time.
        values = basis_values(query, made_up)
        mean, whitening = values.mean(axis=0, dtype=np.float64), whitening.astype(values.dtype)
        centred = values - mean.astype(values.dtype)
        mapped, retained = centred, 1.0
        if count:
            mapped = get_blas_funcs("trmm", [centred])(1.0, whitening, centred.T, trans_a=True).T
            whole = mapped[:_SCORED_ROWS] + mean.astype(values.dtype) @ whitening
            retained = float(np.mean((whole**2).sum(axis=1) / lengths(kernel, made_up[:_SCORED_ROWS]) ** 2))

        variances, directions = eigh(mapped.T @ mapped / len(mapped), driver="evd")
        variance = max(float(variances.sum()), _LEAST_RBF_VARIANCE if kernel.name == "rbf" else 1e-30)
        filled = max(1, int((max(rows, FULL_MAP_ROWS) * variances > _LEAST_VARIANCE * variance).sum()))
        kept = slice(-min(filled, most_width - 1) if count else 0, None)
        # The constant has a sixth of the others' variance, and its weight is regularised as theirs are.
        variances = np.append(np.maximum(variances[kept], 0), variance / 6)
        gains = (_FLOOR * variance + rows * variances) ** -0.5
        gains /= math.sqrt(float(variances @ gains**2))

        projection = np.zeros((len(whitening) + 1, len(gains)))
        projection[:-1, :-1] = whitening @ (directions[:, kept] * gains[:-1].astype(values.dtype))
        if count:  # As it is on shares, so that the model is the one that was trained.
            whole = np.clip(np.rint(projection * 2**PROJECTION_BITS), -_LARGEST_WHOLE, _LARGEST_WHOLE)
            projection = whole / 2**PROJECTION_BITS
        projection[-1] = -mean @ projection[:-1]
        projection[-1, -1] = math.sqrt(variance / 6) * gains[-1]
        features = centred[:_SCORED_ROWS] @ projection[:-1].astype(values.dtype)
        features[:, -1] = projection[-1, -1]
        if kernel.name == "rbf":
            query = query.model_copy(update={"reach": _reach(encoding, query), "widest_step": widest_step(projection)})
            projection = single(projection)
        query = query.model_copy(update={"projection": projection})
        return cls(query, features.astype(float), gains**2, variances * gains**2, variance, retained)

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


def _nystrom(query: Features, longest_bits: int, rows: int) -> tuple[Features, Floats]:
    """Keep the landmarks that add something, by a pivoted Cholesky factorisation, and return their whitening."""
    scales = lengths(query.kernel, query.landmarks)
    gram = kernel_matrix(query.kernel, query.landmarks, query.landmarks) / scales / scales[:, None]
    novelty = float(np.clip(_NOVELTY_ROWS * (1 - gram.mean()) / rows, *_LEAST_NOVELTY))
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=novelty, overwrite_a=True)
    whitening = np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) * 2.0**longest_bits
    kept = query.landmarks[order[:rank] - 1]
    return query.model_copy(update={"landmarks": kept, "longest_bits": longest_bits}), whitening


def _reach(encoding: Encoding, query: Features) -> float | None:
    """Bound -log2 k(x, l), from the ranges to which a row's cells are clipped."""
    low, high = encoding.feature_ranges()
    furthest = np.maximum(high - query.landmarks, query.landmarks - low)
    reach = 1.001 * query.kernel.gamma / math.log(2) * float((furthest**2).sum(axis=1).max())
    return reach if reach < MAX_REACH else None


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
