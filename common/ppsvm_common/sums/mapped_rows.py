"""Some whole rows' features, and the sums over them in the clear. `queries` defines each sum."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.compute.kernels import Reals, kernel_matrix
from ppsvm_common.compute.short_rows import ShortRows
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.sums.bounds import EDGE_SQUARES, EDGES, FEATURE_BITS, SLOPE_BITS, labels_for_sums, row_weights
from ppsvm_common.sums.queries import (
    COUNT_BITS,
    Bins,
    Clusters,
    Confusion,
    Errors,
    Features,
    Folds,
    Gradient,
    Lengths,
    RowSum,
    Spread,
)

_EXACT_ROWS = 1 << 12  # Float64 holds the total of this many rows' terms exactly.
_SHARP = 100  # A distance is a difference of squares. Where those are larger, float32 loses too much of it.
_Factors = NDArray[np.int32]


def basis_values(features: Features, rows: Floats) -> Floats:
    """RBF values lie within [0, 1], and mostly come in float32. Cells under --scale none may need all their digits."""
    if features.kernel.name == "linear":
        return rows
    if features.kernel.name == "rbf":
        if features.kernel.gamma * features.landmarks.var(axis=0).sum() < _SHARP:
            return kernel_matrix(features.kernel, rows, features.landmarks, np.float32)
        return np.minimum(kernel_matrix(features.kernel, rows, features.landmarks), 1)
    values = kernel_matrix(features.kernel, rows, features.landmarks)
    return values / (lengths(features.kernel, features.landmarks) * 2.0**features.longest_bits)


class Tile(NamedTuple):
    """Some encoded rows."""

    cells: Floats
    targets: Floats
    fold_keys: Indices
    present: Flags  # The others are gaps, and add to no sum.


@dataclass(frozen=True)
class MappedRows:
    """Each field has an entry for each row."""

    features: ShortRows
    bins: NDArray[np.int8]  # Of the length, among `EDGES`.
    classes: NDArray[np.int16]  # -1 for a row that has none.
    targets: Floats
    fold_keys: Indices
    present: Flags

    @classmethod
    def of(cls, query: Features, classes: int, tile: Tile) -> Self:
        with np.errstate(all="ignore"):
            values = basis_values(query, tile.cells)
            projection = np.multiply(query.projection, 2**FEATURE_BITS, dtype=values.dtype)
            features, squares = ShortRows.rounded(values @ projection[:-1], projection[-1])
        # Like a row beyond the last edge, a gap has no weight and is not scored.
        bins = np.where(tile.present, np.searchsorted(EDGE_SQUARES, squares), len(EDGES)).astype(np.int8)
        return cls(features, bins, *labels_for_sums(tile.targets, classes), tile.fold_keys, tile.present)

    def total(self, query: RowSum, rows: slice) -> Indices:
        """The sum over some of these rows."""
        with np.errstate(all="ignore"):
            return type(self)(*(each[rows] for each in vars(self).values()))._total(query).reshape(query.shape)

    def _total(self, query: RowSum) -> Indices:
        match query:
            case Lengths():
                return np.bincount(self.bins[self.present], minlength=len(EDGES) + 1) << COUNT_BITS
            case Spread():
                return self._spread(query)
            case Clusters():
                weights = row_weights(query.radius, 1)[self.bins].astype(np.int32)
                return self.features.weighted_sums(_winners(self._scores(query)[:, 0]) * weights)
            case Gradient():
                return self.features.weighted_sums(self._slopes(query))
            case Confusion():
                classes, scores = self._held_out(query)
                marks = np.equal.outer(np.arange(query.shape[0]), classes)
                return np.asarray((marks.astype(float) @ _winners(scores)).astype(np.int64) << COUNT_BITS)
            case Bins():
                return self._histograms(query) << COUNT_BITS
            case Errors():
                squares = np.rint(_beyond(self._held_out(query)[1], 0) * 2**SLOPE_BITS).astype(np.int64) ** 2
                return np.array([squares.sum(), (4**SLOPE_BITS - squares).sum()])

    def _spread(self, query: Spread) -> Indices:
        factors = np.rint(self.features.times(query.whole_directions / 2**FEATURE_BITS))
        factors *= row_weights(query.radius, 2)[self.bins]
        if query.shape[1] == 1:
            return self.features.weighted_sums(factors.astype(np.int32))
        factors *= self.features.units[:, None]
        total = np.zeros(query.shape, np.int64)
        for tile in row_tiles(len(factors), 1, _EXACT_ROWS):
            total += (self.features.digits[tile].astype(float).T @ factors[tile]).astype(np.int64)
        return total

    def _slopes(self, query: Gradient) -> _Factors:
        """Whole numbers, with a column for each model and output."""
        scores = self._scores(query)
        if query.tube is not None:
            return self._weighted(query, -_beyond(scores[..., 0], query.tube))
        if query.outputs == 1:
            signs = (2 * self.classes[:, None] - 1).astype(np.float32)
            return self._weighted(query, signs * _ramp(signs * scores[..., 0]))
        rows, models, own = np.arange(len(scores))[:, None], np.arange(query.folds.models), self.classes[:, None]
        margins, scores[rows, models, own] = scores[rows, models, own], -np.inf
        rivals = scores.argmax(axis=2)
        slopes = self._weighted(query, _ramp(margins - scores[rows, models, rivals]))
        factors = np.zeros(scores.shape, np.int32)
        factors[rows, models, own], factors[rows, models, rivals] = slopes, -slopes
        return factors.reshape(len(factors), query.weights[0].size)

    def _weighted(self, query: Gradient, slopes: Reals) -> _Factors:
        # The last column, of zeros, serves the rows that have no class.
        weights = row_weights(query.radius, 1, np.array([*query.class_weights, 0])).astype(np.int32)
        factors = np.rint(slopes * 2**SLOPE_BITS).astype(np.int32) * weights[self.bins, self.classes][:, None]
        return np.asarray(factors if query.folds == Folds() else factors * ~query.folds.left_out(self.fold_keys))

    def _histograms(self, query: Bins) -> Indices:
        (classes, scores), total = self._held_out(query), np.zeros(query.shape, np.int64)
        for output in range(query.outputs):
            bins = np.searchsorted(query.edges[:, output], scores[:, output], "right")
            np.add.at(total[:, output], (bins, (classes == output + (query.outputs == 1)).view(np.int8)), 1)
        return total

    def _held_out(self, query: Confusion | Bins | Errors) -> tuple[NDArray[np.int16], Reals]:
        """The scored rows' classes and scores, but for rows that have no class or are beyond the last edge."""
        rows, models = query.folds.scored(self.fold_keys)
        counted = ((self.classes >= 0) & (self.bins < len(EDGES)))[rows]
        classes, scores = self.classes[rows[counted]], self._scores(query)[rows[counted], models[counted]]
        return classes, scores if isinstance(query, Errors) else scores - query.cuts[classes]

    def _scores(self, query: Clusters | Gradient | Confusion | Bins | Errors) -> Reals:
        # In float32 a near tie could turn on the order of the rows, and a repeated exact job must give the same sum.
        weights, precision = query.weights, np.float32 if query.rho else np.float64
        scores = self.features.times(np.divide(weights.reshape(len(weights), -1), 2**FEATURE_BITS, dtype=precision))
        if query.aim:
            scores -= query.aim * self.targets[:, None]
        return scores.reshape(-1, *weights.shape[1:])


def _ramp(margins: Reals) -> Reals:
    return np.asarray(np.clip(1.5 - margins, 0, 1))


def _beyond(errors: Reals, tube: float) -> Reals:
    return np.clip(errors - np.clip(errors, -tube, tube), -1, 1)


def _winners(scores: Reals) -> Flags:
    """Mark each row's highest score. One output stands for two classes."""
    if scores.shape[1] == 1:
        return np.concatenate([scores <= 0, scores > 0], axis=1)
    return np.asarray(np.equal.outer(scores.argmax(axis=1), np.arange(scores.shape[1])))
