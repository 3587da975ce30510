"""The sums of `local_rows`, over rows whose cells lie at several parties. Every role runs this, and nothing is opened.

A row beyond the last edge may overflow a score, and so spoil its own comparisons. Its weight is exactly zero.
The bounds also rest on each row having at most one label, which the coordinator checks as it matches the rows.
"""

from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData, RoleInput, row_tiles
from ppsvm_common.mpc import Engine, Fixed, Masked, join
from ppsvm_common.mpc.argmax import largest, negative_part, winners
from ppsvm_common.secure_svm.features.kernel_values import kernel_values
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

# Whatever is truncated by 42 bits is under 2^23 afterwards, even if it has wrapped. So are 64 parties' parts that are
# each within `_LARGEST_PART`. The squares of MAX_WIDTH such features cannot wrap, and so every length is exact.
_BASIS_BITS, PROJECTION_BITS = 42, FEATURE_BITS
_LARGEST_PART = 2.0**17
_RIVAL_BITS = 7  # Of the scores among which the best other class is found. Fewer bits make comparisons cheaper.


class SharedRows:
    def __init__(
        self, features: Fixed, bins: Fixed, classes: Fixed, targets: Fixed, grouped: RoleInput | None = None
    ) -> None:
        """Each has a row for each row. The first three are masked, and `bins` and `classes` mark one column with a 1.

        `grouped` is this role's input, if a row's fold follows from a group that only its label's holder knows.
        """
        self._grouped, self._folds = grouped, dict[Folds, Fixed]()
        self._features, self._bins, self._classes, self._targets = features, bins, classes, targets
        self._rows, self.sizes = features.shape[0], (features.shape[1], classes.shape[1])
        self._weighted: tuple[object, Fixed] | None = None  # The last gradient's row weights, which the next reuses.

    @classmethod
    async def share(
        cls, engine: Engine, own: RoleInput, rows: int, classes: int, query: Features, grouped: bool = False
    ) -> Self:
        width = query.projection.shape[1]
        features, bins = Masked.zeros((rows, width)), []
        for tile in row_tiles(rows, max(query.projection.shape)):
            mapped = await (_linear if query.kernel.name == "linear" else _against_landmarks)(engine, own, query, tile)
            features[tile] = mapped.masked
            # Capping the squares first makes the many comparisons with the edges short ones.
            over = (mapped * mapped).sum(axis=1).ldexp(2 * FEATURE_BITS) - (EDGE_SQUARES[-1] + 1)
            bins.append(await _one_hot(await negative_part(over, 59), EDGE_SQUARES - EDGE_SQUARES[-1], 35))

        def marks(local: LocalData) -> Ring:
            marked, (own_classes, values) = np.zeros(shape, np.uint64), labels_for_sums(local.targets, classes)
            marked[local.label_rows, :-1], marked[local.label_rows, -1] = own_classes, to_ring(values, FEATURE_BITS)
            return marked

        shape = rows, (classes or 2) + 1
        both = Fixed(engine, engine.input(await at_party(own, marks), shape))
        labels = await both[:, :-1].mask(), both[:, -1:].ldexp(-FEATURE_BITS)
        return cls(Fixed(engine, features, FEATURE_BITS), await join(bins).mask(), *labels, own if grouped else None)

    async def total(self, query: RowSum) -> Ring:
        """Return this role's share of the sum."""
        total = Fixed(self._features.engine, self._features.engine.input(None, query.shape))
        per_row = (
            int(np.prod(query.shape[1:])) if not isinstance(query, Bins | Confusion | Errors) else query.weights[0].size
        )
        for tile in row_tiles(self._rows, per_row * (len(query.edges) if isinstance(query, Bins) else 1)):
            total += (await self._part(query, tile)).apply(lambda share: share.reshape(query.shape))
        return total.extended(query.bits).secret.share

    async def _part(self, query: RowSum, tile: slice) -> Fixed:
        features = self._features[tile]
        match query:
            case Lengths():
                return self._bins[tile].sum(axis=0)
            case Spread():
                along = await features.unmasked.matmul_public(query.whole_directions / 2**FEATURE_BITS, FEATURE_BITS)
                factors = await along.rescale(to=FEATURE_BITS) * self._weights(row_weights(query.radius, 2), tile)
            case Clusters():
                scores = (await self._scores(query, tile))[:, 0]
                # Truncation rounds at random, and a sum without noise must come out the same in a repeated job.
                nearest = await winners(
                    scores if query.rho is None else await scores.truncate(_RIVAL_BITS), SCORE_RANGE
                )
                factors = await nearest.mask() * self._weights(row_weights(query.radius, 1), tile)
            case Gradient():
                factors = await self._slopes(query, tile)
            case Confusion():
                classes, scores = await self._held_out(query, tile)
                return await (classes.T @ await (await winners(scores, SCORE_RANGE)).mask())
            case Bins():
                classes, scores = await self._held_out(query, tile)
                positive = classes[:, -query.outputs :]
                sides = join([(classes.sum(axis=1) - positive)[..., None], positive[..., None]], 2)
                bins = await (await _one_hot(scores[:, None], query.edges, SCORE_RANGE + 1)).mask()
                return (bins[..., None] * sides[:, None]).sum(axis=0)
            case Errors():
                classes, scores = await self._held_out(query, tile)
                counted = classes.sum(axis=1)
                errors = await (await (await _beyond(scores, 0)).mask() * counted).mask()
                squares = (errors * errors).sum()
                return join([squares, counted.sum() - squares])
        return await (features.T @ await factors.mask())

    async def _slopes(self, query: Gradient, tile: slice) -> Fixed:
        scores, own = await self._scores(query, tile), self._classes[tile, None]
        weights = (await self._kept_weights(query))[tile, :, None]
        if query.tube is not None:
            slopes = await (-await _beyond(scores, query.tube)).mask() * weights
        elif query.outputs == 1:
            positive = join([own[..., 1:]] * query.folds.models, 1)
            slopes = await (await _ramp(scores, positive)).mask() * weights
        else:
            scores = await scores.rescale(to=_RIVAL_BITS)
            others = scores - (own * (2 << SCORE_RANGE)).unmasked
            rival, is_rival = await largest(others, SCORE_RANGE + 2)
            slope = await (await _ramp((scores * own).sum(axis=2) - rival)).mask()
            slopes = await (slope * weights).mask() * (own - await is_rival.mask())
        return slopes.apply(lambda share: share.reshape(len(share), -1))

    async def _kept_weights(self, query: Gradient) -> Fixed:
        """Each row's weight in each model, from its length, its class and its fold. A row with no class has none."""
        key = query.radius, query.class_weights, query.folds
        if self._weighted is None or self._weighted[0] != key:
            by_class = self._weights(row_weights(query.radius, 1, np.array(query.class_weights)), slice(None))
            weights = await (by_class * self._classes).sum(axis=1).mask()
            if (left_out := await self._secret_folds(query.folds)) is not None:
                self._weighted = key, await (weights * (1 - left_out)).mask()
            else:
                self._weighted = key, weights * (~query.folds.left_out(np.arange(self._rows))).astype(np.uint64)
        return self._weighted[1]

    async def _secret_folds(self, folds: Folds) -> Fixed | None:
        """`Folds.left_out` of the rows' groups, or None if the folds are public."""
        if self._grouped is None or folds == Folds():
            return None

        def marks(local: LocalData) -> Ring:
            marked = np.zeros((self._rows, folds.models), np.uint64)
            if local.groups is not None:
                marked[local.label_rows] = folds.left_out(local.groups)
            return marked

        if folds not in self._folds:
            engine, own = self._features.engine, await at_party(self._grouped, marks)
            self._folds = {folds: await Fixed(engine, engine.input(own, (self._rows, folds.models))).mask()}
        return self._folds[folds]

    def _weights(self, table: Floats, tile: slice) -> Fixed:
        return self._bins[tile].apply(lambda share: share @ to_ring(table, 0)).ldexp(-WEIGHT_BITS)

    async def _held_out(self, query: Confusion | Bins | Errors, tile: slice) -> tuple[Fixed, Fixed]:
        scores, left_out = await self._scores(query, tile), await self._secret_folds(query.folds)
        rows, models = (query.folds if left_out is None else Folds()).scored(np.arange(tile.start, tile.stop))
        within = 1 - self._bins[tile][rows, -1:]
        if left_out is None:
            scores = await scores[rows, models].truncate(to=SLOPE_BITS)
        else:
            scores = (await scores.rescale(to=SLOPE_BITS) * left_out[tile, :, None]).sum(axis=1)[:, 0]
            within = await (within * left_out[tile].sum(axis=1)).mask()
        classes = await (self._classes[tile][rows] * within).mask()
        if isinstance(query, Errors):
            return classes, scores
        return classes, scores - await classes.unmasked.matmul_public(query.cuts, SLOPE_BITS)

    async def _scores(self, query: Clusters | Gradient | Confusion | Bins | Errors, tile: slice) -> Fixed:
        """A product with public weights needs no message."""
        weights = query.weights
        scores = await self._features[tile].unmasked.matmul_public(weights.reshape(len(weights), -1), MODEL_BITS)
        if query.aim:
            scores -= await self._targets[tile].matmul_public(np.full((1, scores.shape[1]), query.aim), MODEL_BITS)
        return scores.apply(lambda share: share.reshape(-1, *weights.shape[1:]))


async def _linear(engine: Engine, own: RoleInput, query: Features, tile: slice) -> Fixed:
    """Each party's cells times the projection are already its share of the features."""
    shape = (tile.stop - tile.start, query.projection.shape[1])

    def part(local: LocalData) -> Ring:
        total = np.zeros(shape) + query.projection[-1] * (engine.role.index == 0)
        with np.errstate(all="ignore"):
            for block in local.blocks:
                span = block.within(tile)
                total[block.rows[span] - tile.start] += block.values[span] @ query.projection[block.features]
            return to_ring(np.fmin(np.fmax(total * 2**FEATURE_BITS, -_LARGEST_PART), _LARGEST_PART), 0)

    return await Fixed(engine, engine.input(await at_party(own, part), shape), FEATURE_BITS).mask()


async def _against_landmarks(engine: Engine, own: RoleInput, query: Features, tile: slice) -> Fixed:
    rows = np.arange(tile.start, tile.stop)
    values = await kernel_values(engine, own, query.kernel, query.landmarks, rows, query.longest_bits, _BASIS_BITS)
    mapped = await values.ldexp(-query.longest_bits).matmul_public(query.projection[:-1], PROJECTION_BITS)
    # A small gamma gives offsets beyond the ring. They wrap as `mapped` does, and the two cancel.
    period = 2.0 ** (64 - mapped.scale)
    offsets: Floats = query.projection[-1] - period * np.floor(query.projection[-1] / period + 0.5)
    return await (mapped + offsets).rescale(to=FEATURE_BITS)


async def _ramp(scores: Fixed, positive: Fixed | None = None) -> Fixed:
    """Return y clip(1.5 - y score, 0, 1), where y is 1, or -1 for a row that is not `positive`."""
    positive = positive if positive is not None else Fixed(scores.engine, scores.engine.integers(np.ones(scores.shape)))
    signs, scores = (2 * positive - 1).unmasked, scores.extended(max(scores.scale, SLOPE_BITS + 1))
    both = join([1.5 * signs - scores, 0.5 * signs - scores])
    _, kept = await both.truncate_relu(SLOPE_BITS, SCORE_RANGE + 3, SLOPE_BITS, join([positive, positive]))
    return kept[: scores.shape[0]] - kept[scores.shape[0] :]


async def _beyond(errors: Fixed, tube: float) -> Fixed:
    """Return the part of each error that is beyond the tube, clipped to [-1, 1]."""
    sides = await _ramp(join([tube + 1.5 - errors, errors + (tube + 1.5)]))
    return sides[: errors.shape[0]] - sides[errors.shape[0] :]


async def _one_hot(values: Fixed, edges: Floats | Indices, range_bits: int) -> Fixed:
    """Mark, along the second axis, the first of the rising edges that a value is under, or a last place if none."""
    under = await (values - np.asarray(edges, float)).is_negative(range_bits)
    return join([under[:, :1], under[:, 1:] - under[:, :-1], 1 - under[:, -1:]], 1)
