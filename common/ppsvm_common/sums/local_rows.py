"""Sums over whole rows, which a party of a horizontal study works out in the clear. `queries` defines each one."""

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.data.blocks import LocalData, row_tiles
from ppsvm_common.secure_svm.features.basis import lengths
from ppsvm_common.sums.bounds import EDGE_SQUARES, EDGES, FEATURE_BITS, SLOPE_BITS, labels_for_sums, row_weights
from ppsvm_common.sums.queries import (
    COUNT_BITS,
    Bins,
    Clusters,
    Confusion,
    Errors,
    Features,
    Gradient,
    Lengths,
    RowSum,
    Spread,
)

_LARGEST_FEATURE = 2.0 ** (FEATURE_BITS + 6)  # A row with such a feature is beyond the last edge.
_EXACT_ROWS = 1 << 12  # Float64 holds the total of this many rows' terms exactly.


def basis_values(features: Features, rows: Floats) -> Floats:
    if features.kernel.name == "linear":
        return rows
    values = kernel_matrix(features.kernel, rows, features.landmarks)
    if features.kernel.name == "poly":
        values /= lengths(features.kernel, features.landmarks) * 2.0**features.longest_bits
    return values


class LocalRows:
    def __init__(self, local: LocalData, classes: int, query: Features) -> None:
        positions = np.concatenate([block.rows for block in local.blocks])
        places = np.searchsorted(local.label_rows, positions)
        targets = local.targets[places]
        self._fold_keys = positions if local.groups is None else local.groups[places]
        self._classes, self._targets = labels_for_sums(targets, classes)
        self.sizes = query.projection.shape[1], self._classes.shape[1]
        # Whole numbers, which float32 holds exactly.
        self._features = np.empty((len(targets), query.projection.shape[1]), np.float32)
        self._bins = np.empty(len(targets), np.int64)
        # Raw cells under --scale none may need all their digits.
        projection = (query.projection * 2**FEATURE_BITS).astype(np.float32 if query.kernel.name == "rbf" else float)
        done = 0
        for block in local.blocks:
            for tile in row_tiles(len(block.rows), len(projection)):
                with np.errstate(all="ignore"):
                    values = basis_values(query, block.values[tile]).astype(projection.dtype, copy=False)
                    mapped = values @ projection[:-1] + projection[-1]
                # Unlike `clip`, these two also replace NaN.
                mapped = np.rint(np.fmin(np.fmax(mapped, -_LARGEST_FEATURE), _LARGEST_FEATURE))
                rows = slice(done, done := done + len(mapped))
                self._features[rows] = mapped
                self._bins[rows] = np.searchsorted(EDGE_SQUARES, np.einsum("ij,ij->i", mapped, mapped, dtype=float))

    def total(self, query: RowSum) -> Ring:
        match query:
            case Lengths():
                total = np.bincount(self._bins, minlength=len(EDGES) + 1) << COUNT_BITS
            case Spread():
                total = self._spread(query)
            case Clusters():
                weights = row_weights(query.radius, 1)[self._bins]
                total = self._times_features(self._nearest(query) * weights)
            case Gradient():
                total = self._times_features(self._slopes(query))
            case Confusion():
                classes, scores = self._held_out(query)
                total = (classes.T.astype(float) @ _winners(scores)).astype(np.int64) << COUNT_BITS
            case Bins():
                total = self._histograms(query) << COUNT_BITS
            case Errors():
                classes, scores = self._held_out(query)
                squares = np.rint(_beyond(scores[classes.any(axis=1)], 0) * 2**SLOPE_BITS).astype(np.int64) ** 2
                total = np.array([squares.sum(), (4**SLOPE_BITS - squares).sum()])
        return total.reshape(query.shape).view(np.uint64)

    def _spread(self, query: Spread) -> Indices:
        total, directions = np.zeros(query.shape, np.int64), query.whole_directions / 2**FEATURE_BITS
        weights = row_weights(query.radius, 2)[self._bins]
        for tile in row_tiles(len(weights), 1, _EXACT_ROWS):
            features = self._features[tile].astype(float)
            total += (features.T @ (np.rint(features @ directions) * weights[tile])).astype(np.int64)
        return total

    def _nearest(self, query: Clusters) -> np.ndarray:
        if query.rho is not None:
            return _winners(self._scores(query)[:, 0])
        # In float32 a near tie could turn on the order of the rows, and a repeated job must give the same sum.
        nearest = np.empty((len(self._features), query.outputs), np.bool_)
        for tile in row_tiles(len(nearest), max(query.shape)):
            nearest[tile] = _winners(self._features[tile] @ query.weights[:, 0])
        return nearest

    def _slopes(self, query: Gradient) -> Floats:
        """Whole numbers, with a column for each model and output."""
        scores, own = self._scores(query), self._classes[:, None]
        if query.tube is not None:
            return self._weighted(query, -1, _beyond(scores[..., 0], query.tube))
        if query.outputs == 1:
            pulls = np.where(own[..., 1:], 1, -1).astype(np.int8)
        else:
            pulls = own.view(np.int8) - _winners(np.where(own, -np.inf, scores)).view(np.int8)
        return self._weighted(query, pulls, _ramp(np.einsum("imk,imk->im", scores, pulls)))

    def _weighted(self, query: Gradient, pulls: np.ndarray | int, slopes: Floats) -> Floats:
        slopes = np.rint(slopes * 2**SLOPE_BITS)
        weights = row_weights(query.radius, 1, np.array(query.class_weights))[self._bins]
        kept = np.einsum("ik,ik->i", weights, self._classes)[:, None] * ~query.folds.left_out(self._fold_keys)
        return np.asarray((pulls * (slopes * kept)[..., None]).reshape(len(slopes), query.weights[0].size))

    def _histograms(self, query: Bins) -> Indices:
        (classes, scores), total = self._held_out(query), np.zeros(query.shape, np.int64)
        for output, positive in enumerate(classes.T[-query.outputs :]):
            bins = np.searchsorted(query.edges[:, output], scores[:, output], "right")
            np.add.at(total[:, output], (bins, positive.view(np.int8)), classes.any(axis=1))
        return total

    def _held_out(self, query: Confusion | Bins | Errors) -> tuple[np.ndarray, Floats]:
        """The scored rows' classes and scores. A row that is beyond the last edge has no class."""
        rows, models = query.folds.scored(self._fold_keys)
        classes = self._classes[rows] & (self._bins[rows, None] < len(EDGES))
        scores = self._scores(query)[rows, models]
        return classes, scores if isinstance(query, Errors) else scores - classes @ query.cuts

    def _scores(self, query: Clusters | Gradient | Confusion | Bins | Errors) -> Floats:
        weights = query.weights
        scores = self._features @ (weights.reshape(len(weights), -1) / 2**FEATURE_BITS).astype(np.float32)
        if query.aim:
            scores -= query.aim * self._targets[:, None]
        return np.asarray(scores.reshape(-1, *weights.shape[1:]))

    def _times_features(self, factors: Floats) -> Indices:
        """Sum each row's features times its whole factors, exactly."""
        total = np.zeros((self._features.shape[1], factors.shape[1]), np.int64)
        used = np.flatnonzero(factors.any(axis=1))
        for tile in row_tiles(len(used), len(total), min(1 << 16, _EXACT_ROWS * len(total))):
            total += (self._features[used[tile]].astype(float).T @ factors[used[tile]]).astype(np.int64)
        return total


def _ramp(margins: Floats) -> Floats:
    return np.clip(1.5 - margins, 0, 1)


def _beyond(errors: Floats, tube: float) -> Floats:
    return np.clip(errors - np.clip(errors, -tube, tube), -1, 1)


def _winners(scores: Floats) -> np.ndarray:
    """Mark each row's highest score, along the last axis. One output stands for two classes."""
    if scores.shape[-1] == 1:
        return np.concatenate([scores <= 0, scores > 0], axis=-1)
    return np.asarray(np.equal.outer(scores.argmax(axis=-1), np.arange(scores.shape[-1])))
