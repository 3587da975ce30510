"""The sums of `mapped_rows`, over rows whose cells lie at several parties. Every role runs this, and nothing is opened.

A row beyond the last edge may overflow a score, and so spoil its own comparisons. Its weight is exactly zero.
The bounds also rest on each row having at most one label, which the coordinator checks as it matches the rows.
"""

from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Ring
from ppsvm_common.compute import ring
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData, RoleInput, row_tiles
from ppsvm_common.mpc import Engine, Fixed, join
from ppsvm_common.mpc.argmax import Tournament, winners
from ppsvm_common.mpc.comparison import negative_bit
from ppsvm_common.secure_svm.inputs import at_party
from ppsvm_common.sums.bounds import (
    EDGE_SQUARES,
    FEATURE_BITS,
    MODEL_BITS,
    SCORE_RANGE,
    SLOPE_BITS,
    WEIGHT_BITS,
    labels_for_sums,
    row_weights,
)
from ppsvm_common.sums.queries import (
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
from ppsvm_common.sums.shared_map import shared_features

SUM_CELLS = 1 << 20  # Of the numbers that are worked out in the same round trips.
SQUARE_RANGE = 59 - 2 * FEATURE_BITS
_SCORE_BITS = FEATURE_BITS + MODEL_BITS
# A comparison of 24 bits is the cheapest. Those of a score then reach down to 2^-7.
_RANGE = SCORE_RANGE + 1
_IGNORED_BITS = _SCORE_BITS + _RANGE - 24
# The fractions of the golden ratio and of the root of 2, whose multiples spread evenly over the ring.
_BY_STEP, _BY_ROW = 0x9E3779B97F4A7C15, np.uint64(0x6A09E667F3BCC909)


class SharedRows:
    def __init__(
        self, features: Fixed, bins: Fixed, labels: Fixed, positions: range, grouped: RoleInput | None = None
    ) -> None:
        """`bins` marks one column of each row with a 1. So do the masked `labels`, and then give the value to fit.

        `grouped` is this role's input, if a row's fold follows from a group that only its label's holder knows.
        """
        self._engine, self._grouped, self._folds = features.engine, grouped, dict[Folds, Fixed]()
        self._features, self._bins, self._positions = features, bins, positions
        self._classes, self._targets = labels[:, :-1], labels[:, -1:].ldexp(-FEATURE_BITS)
        self.sizes = features.shape[1], self._classes.shape[1]
        self._weighted: tuple[object, Fixed] | None = None  # The last gradient's row weights, which the next reuses.
        self._steps = 0

    @classmethod
    async def share(
        cls, engine: Engine, own: RoleInput, rows: int, classes: int, query: Features, grouped: bool = False
    ) -> Self:
        positions = query.batch.of(range(rows))
        features = await shared_features(engine, own, positions, query)
        tiles = [features[tile] for tile in row_tiles(len(positions), features.shape[1], 1 << 16)]
        squares = join([(tile * tile).sum(axis=1) for tile in tiles])[:, 0]
        edges = (EDGE_SQUARES + 1) / 4**FEATURE_BITS
        tiles = [squares[tile] for tile in row_tiles(len(positions), len(edges), SUM_CELLS)]
        bins = join([await _one_hot(tile, edges, SQUARE_RANGE) for tile in tiles])

        def marks(local: LocalData) -> Ring:
            marked, (own_classes, values) = np.zeros((rows, width), np.uint64), labels_for_sums(local.targets, classes)
            marked[local.label_rows, :-1] = np.equal.outer(own_classes, np.arange(width - 1))
            marked[local.label_rows, -1] = to_ring(values, FEATURE_BITS)
            return marked[positions.start : positions.stop]

        width = (classes or 2) + 1
        labels = await Fixed(engine, engine.input(await at_party(own, marks), (len(positions), width))).mask()
        return cls(features, bins, labels, positions, own if grouped else None)

    async def total(self, query: RowSum) -> Ring:
        """Return this role's share of the sum."""
        total = Fixed(self._engine, self._engine.input(None, query.shape))
        rows, self._steps = query.batch.of(range(len(self._positions))), self._steps + 1
        width = query.row_width * (len(query.edges) if isinstance(query, Bins) else 1)
        for tile in row_tiles(len(rows), width, SUM_CELLS):
            part = await self._part(query, slice(rows.start + tile.start, rows.start + tile.stop))
            total += part.apply(lambda share: share.reshape(query.shape))
        return total.extended(query.bits).secret.share

    async def _part(self, query: RowSum, tile: slice) -> Fixed:
        features = self._features[tile]
        match query:
            case Lengths():
                return self._bins[tile].sum(axis=0)
            case Spread():
                weights = await self._weights(row_weights(query.radius, 2), tile)
                along = await features.unmasked.matmul_public(query.whole_directions / 2**FEATURE_BITS, FEATURE_BITS)
                factors = await along.rescale(to=FEATURE_BITS) * weights
            case Clusters():
                # What is ignored turns on the masks, and a sum without noise must come out the same in a repeated job.
                scores = self._masked_scores(query, tile)[:, 0]
                nearest = await Tournament.play(scores, _RANGE, _IGNORED_BITS if query.rho else 0)
                factors = await nearest.award(await self._weights(row_weights(query.radius, 1), tile))
            case Gradient():
                factors = await (self._slopes if query.outputs == 1 else self._rival_slopes)(query, tile)
            case Confusion():
                classes, scores = await self._held_out(query, tile)
                return await (classes.T @ await (await winners(scores, SCORE_RANGE)).mask())
            case Bins():
                classes, scores = await self._held_out(query, tile)
                positive = classes[:, -query.outputs :]
                sides = join([(classes.sum(axis=1) - positive)[..., None], positive[..., None]], 2)
                bins = await (await _one_hot(scores, query.edges.T, _RANGE)).mask()
                return (bins[..., None] * sides[:, :, None]).sum(axis=0)[0].apply(lambda share: share.swapaxes(0, 1))
            case Errors():
                classes, scores = await self._held_out(query, tile)
                counted = classes.sum(axis=1)
                errors = await (await (await _clipped(await scores.mask())).mask() * counted).mask()
                squares = (errors * errors).sum()
                return join([squares, counted.sum() - squares])
        return await (features.T @ await factors.mask())

    async def _slopes(self, query: Gradient, tile: slice) -> Fixed:
        """A slope between 0 and 1 is the chance that it exceeds a uniform dither, and that takes one comparison.

        The scores are linear in what is already masked, so they need no message, nor even their shares.
        """
        weights, classes = (await self._kept_weights(query))[tile, :, None], self._classes[tile].masked.masking
        scores = ring.matmul(self._features[tile].masked.masking, to_ring(query.weights[..., 0], MODEL_BITS))
        scores -= self._targets[tile].masked.masking * to_ring(np.array([query.aim]), MODEL_BITS)
        if query.tube is not None:
            edges = self._dither(tile, query.tube)
            under = await self._scores_under(scores, np.concatenate([-edges, edges], axis=2))
            return ((await weights.times_bit(under)).sum(axis=2) - weights)[..., 0]
        # A positive row pulls if its score is under 1.5 - u, and a negative one unless its score is under -0.5 - u.
        negative, positive = classes[:, :1], classes[:, 1:]
        under = await self._scores_under(scores - ((positive - negative) << np.uint64(_SCORE_BITS)), self._dither(tile))
        # The lowest bits of G and x + G differ just where x is odd.
        return (await weights.times_bit(under ^ (negative[..., None] & np.uint64(1))))[..., 0]

    async def _rival_slopes(self, query: Gradient, tile: slice) -> Fixed:
        scores, own = self._masked_scores(query, tile), self._classes[tile, None]
        weights = (await self._kept_weights(query))[tile, :, None]
        rivals = await Tournament.play(scores - own * (1 << SCORE_RANGE), _RANGE, _IGNORED_BITS)
        margins = (scores * own).sum(axis=2) - rivals.best - 1
        masking = await self._engine.role.reveal_masked(margins.secret.share[..., 0])
        slopes = await (await weights.times_bit(await self._scores_under(masking, self._dither(tile)))).mask()
        return (slopes * own - await rivals.award(slopes)).apply(lambda share: share.reshape(len(share), -1))

    def _dither(self, tile: slice, least: float = -0.5) -> Ring:
        """For each row, an edge up to 1 above `least`. Over the steps a row's edges spread evenly. They are public."""
        spread = np.arange(tile.start, tile.stop, dtype=np.uint64) * _BY_ROW + np.uint64(self._steps * _BY_STEP % 2**64)
        return ((spread >> np.uint64(64 - _SCORE_BITS)) + to_ring(np.array([least]), _SCORE_BITS))[:, None, None]

    async def _scores_under(self, masking: Ring, edges: Ring) -> Ring:
        edges = edges + np.uint64(1 << _IGNORED_BITS - 1)  # The ignored bits lower an edge by this much on average.
        return await negative_bit(self._engine.role, masking, _SCORE_BITS + _RANGE, _IGNORED_BITS, edges)

    async def _kept_weights(self, query: Gradient) -> Fixed:
        """Each row's weight in each model, from its length, its class and its fold. A row with no class has none.

        Of two classes, the first one's weights are negative.
        """
        key = query.radius, query.class_weights, query.folds
        if self._weighted is None or self._weighted[0] != key:
            table = row_weights(query.radius, 1, np.array(query.class_weights)) * ([-1, 1] if query.outputs == 1 else 1)
            weights = await (await self._weights(table, slice(None)) * self._classes).sum(axis=1).mask()
            if (left_out := await self._secret_folds(query.folds)) is not None:
                self._weighted = key, await (weights * (1 - left_out)).mask()
            else:
                self._weighted = key, weights * (~query.folds.left_out(np.asarray(self._positions))).astype(np.uint64)
        return self._weighted[1]

    async def _secret_folds(self, folds: Folds) -> Fixed | None:
        """`Folds.left_out` of the rows' groups, or None if the folds are public."""
        if self._grouped is None or folds == Folds():
            return None
        first, shape = self._positions.start, (len(self._positions), folds.models)

        def marks(local: LocalData) -> Ring:
            marked, held = (
                np.zeros(shape, np.uint64),
                slice(*np.searchsorted(local.label_rows, [first, first + shape[0]])),
            )
            if local.groups is not None:
                marked[local.label_rows[held] - first] = folds.left_out(local.groups[held])
            return marked

        if folds not in self._folds:
            own = await at_party(self._grouped, marks)
            self._folds = {folds: await Fixed(self._engine, self._engine.input(own, shape)).mask()}
        return self._folds[folds]

    async def _weights(self, table: Floats, tile: slice) -> Fixed:
        return await (await self._bins[tile].matmul_public(table, 0)).ldexp(-WEIGHT_BITS).mask()

    async def _held_out(self, query: Confusion | Bins | Errors, tile: slice) -> tuple[Fixed, Fixed]:
        scores, left_out = await self._scores(query, tile), await self._secret_folds(query.folds)
        rows, models = (query.folds if left_out is None else Folds()).scored(np.asarray(self._positions[tile]))
        within = await (1 - self._bins[tile][rows, -1:]).mask()
        if left_out is None:
            scores = await scores[rows, models].truncate(to=SLOPE_BITS)
        else:
            scores = (await scores.rescale(to=SLOPE_BITS) * left_out[tile, :, None]).sum(axis=1)[:, 0]
            within = await (within * left_out[tile].sum(axis=1)).mask()
        classes = await (self._classes[tile][rows] * within).mask()
        if isinstance(query, Errors):
            return classes, scores
        return classes, scores - await classes.unmasked.matmul_public(query.cuts, SLOPE_BITS)

    async def _scores(self, query: Confusion | Bins | Errors, tile: slice) -> Fixed:
        """A product with public weights needs no message."""
        weights = query.weights
        scores = await self._features[tile].unmasked.matmul_public(weights.reshape(len(weights), -1), MODEL_BITS)
        if query.aim:
            aims = np.full((1, scores.shape[1]), query.aim)
            scores -= await self._targets[tile].unmasked.matmul_public(aims, MODEL_BITS)
        return scores.apply(lambda share: share.reshape(-1, *weights.shape[1:]))

    def _masked_scores(self, query: Clusters | Gradient, tile: slice) -> Fixed:
        """The same for several outputs, with the mask that follows from the features' own."""
        weights = to_ring(query.weights.reshape(len(query.weights), -1), MODEL_BITS)
        scores = self._features[tile].apply(
            lambda rows: ring.matmul(rows, weights).reshape(-1, *query.weights.shape[1:])
        )
        return scores.ldexp(-MODEL_BITS)


async def _is_under(values: Fixed, masking: Ring, edges: Floats, range_bits: int) -> Ring:
    return await negative_bit(values.engine.role, masking, values.scale + range_bits, 0, to_ring(edges, values.scale))


async def _clipped(errors: Fixed) -> Fixed:
    """Clip masked errors to [-1, 1], exactly."""
    under = await _is_under(errors, errors.masked.masking, np.array([-1.0, 1.0]), _RANGE)
    below = await (errors[..., None] + np.array([1.0, -1.0])).times_bit(under)
    return below[..., 1] - below[..., 0] + 1


async def _one_hot(values: Fixed, edges: Floats, range_bits: int) -> Fixed:
    """Mark, along a new last axis, the first of the rising edges that a value is under, or a last place if none."""
    engine = values.engine
    masking = await engine.role.reveal_masked(values.secret.share)
    under = Fixed(engine, await engine.share_bit(await _is_under(values, masking, edges, range_bits)))
    return join([under[..., :1], under[..., 1:] - under[..., :-1], 1 - under[..., -1:]], -1)
