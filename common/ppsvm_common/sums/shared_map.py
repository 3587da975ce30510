"""The features of rows whose cells lie at several parties. Every role runs this, and nothing is opened."""

import math
from collections.abc import AsyncIterator, Callable, Sequence

import numpy as np

from ppsvm_common.arrays import Floats, Ring
from ppsvm_common.compute import ring
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import Block, LocalData, RoleInput, row_tiles
from ppsvm_common.mpc import Engine, Fixed, Masked, Shared
from ppsvm_common.mpc.exponential import NARROWEST_STEP, WIDEST_STEP, Exponential
from ppsvm_common.secure_svm.features.costs import most_steps
from ppsvm_common.secure_svm.features.kernel_values import kernel_values
from ppsvm_common.secure_svm.inputs import at_party
from ppsvm_common.sums.bounds import FEATURE_BITS
from ppsvm_common.sums.queries import Features

# Whatever is truncated by 42 bits is under 2^23 afterwards, even if it has wrapped. So are 64 parties' parts that are
# each within `_LARGEST_PART`. The squares of MAX_WIDTH such features cannot wrap, and so every length is exact.
_BASIS_BITS, PROJECTION_BITS = 42, FEATURE_BITS
_LARGEST_PART = 2.0**17
_POINT_BITS = 32  # Of each factor of a distance.
_TABLE_ERROR, _MOST_ERROR = 0.1, 0.015  # The first is measured, in units of 2^((step - _BASIS_BITS) / 2).
_ABOVE_ZERO = 2.0**-26  # Is added to a distance, which rounding could otherwise make negative.


def widest_step(projection: Floats) -> int:
    """The cheapest table whose errors, once this projection has magnified them, are slight beside a row's features."""
    error = _TABLE_ERROR * float(np.linalg.norm(projection[:-1])) + 1e-30
    return int(np.clip(_BASIS_BITS + 2 * math.log2(_MOST_ERROR / error), NARROWEST_STEP, WIDEST_STEP))


async def shared_features(engine: Engine, own: RoleInput, rows: range, query: Features) -> Fixed:
    """Return the masked features of the rows at these positions."""
    shape, tiles = (len(rows), query.projection.shape[1]), list(row_tiles(len(rows), max(query.projection.shape)))
    if query.kernel.name == "linear":
        features = Masked.zeros(shape)
        for tile in tiles:
            features[tile] = await _linear(engine, own, query, rows[tile])
        return Fixed(engine, features, FEATURE_BITS)

    mapped, projection = np.zeros(shape, np.uint64), to_ring(query.projection[:-1], PROJECTION_BITS)
    # A small gamma gives offsets beyond the ring. They wrap as the products do, and the two cancel.
    period = 2.0 ** (64 - _BASIS_BITS - PROJECTION_BITS)
    offsets = query.projection[-1] - period * np.floor(query.projection[-1] / period + 0.5)
    constant = engine.constant(to_ring(offsets, _BASIS_BITS + PROJECTION_BITS))
    async for tile, values in _basis(engine, own, query, rows, tiles):
        if not (engine.is_coordinator and values.among_parties):
            mapped[tile] = (await engine.matmul_public(values, projection) + constant).share
    return Fixed(engine, await engine.rescale_matrix(Shared(mapped, False), _BASIS_BITS, tiles), FEATURE_BITS)


async def _linear(engine: Engine, own: RoleInput, query: Features, rows: range) -> Masked:
    """Each party's cells times the projection are already its share of the features."""
    shape = len(rows), query.projection.shape[1]

    def part(local: LocalData) -> Ring:
        total = _over_blocks(local, rows, shape[1], lambda block, cells: cells @ query.projection[block.features])
        total += query.projection[-1] * (engine.role.index == 0)
        return to_ring(np.fmin(np.fmax(total * 2**FEATURE_BITS, -_LARGEST_PART), _LARGEST_PART), 0)

    return await engine.mask(engine.input(await at_party(own, part), shape))


async def _basis(
    engine: Engine, own: RoleInput, query: Features, rows: range, tiles: Sequence[slice]
) -> AsyncIterator[tuple[slice, Shared]]:
    """Yield each tile's basis values. An RBF kernel that is too sharp for a short table is multiplied out."""
    exponential = Exponential.reaching(query.reach or 0, query.widest_step)
    if query.kernel.name == "rbf" and query.reach is not None and exponential.steps <= most_steps(engine.role.parties):
        async for tile, distances in _distances(engine, own, query, rows, tiles, exponential.period):
            yield tile, await engine.exp2(distances, exponential, _BASIS_BITS)
        return
    for tile in tiles:
        some = np.asarray(rows[tile])
        values = await kernel_values(engine, own, query.kernel, query.landmarks, some, query.longest_bits, _BASIS_BITS)
        yield tile, values.secret


async def _distances(
    engine: Engine, own: RoleInput, query: Features, rows: range, tiles: Sequence[slice], period: int
) -> AsyncIterator[tuple[slice, Ring]]:
    """Yield the masking of -log2 k(x, l) / period, with 64 fraction bits.

    In suitable units that is |x|^2 / 2 - x'l + |l|^2 / 2, which is linear in a row's cells and its squared length.
    So those are masked once, and no distance needs a message.
    """
    origin, unit = query.landmarks[0], math.sqrt(2 * query.kernel.gamma / math.log(2) / period)
    landmarks, width = (query.landmarks - origin) * unit, len(origin) + 1

    def point(block: Block, cells: Floats) -> Floats:
        cells, points = (cells - origin[block.features]) * unit, np.zeros((len(cells), width))
        points[:, block.features], points[:, -1] = cells, np.einsum("ij,ij->i", cells, cells) / 2
        return points

    async def masked(some: range) -> Ring:
        part = await at_party(own, lambda local: to_ring(_over_blocks(local, some, width, point), _POINT_BITS))
        return (await engine.mask(engine.input(part, (len(some), width)))).masking

    factors = to_ring(np.vstack([-landmarks.T, np.ones(len(landmarks))]), _POINT_BITS)
    squares = to_ring((landmarks**2).sum(axis=1) / 2 + _ABOVE_ZERO, _POINT_BITS) << np.uint64(_POINT_BITS)
    for tile, points in [(tile, await masked(rows[tile])) for tile in tiles]:
        distances = ring.matmul(points, factors)
        yield tile, distances + squares if engine.is_coordinator else distances


def _over_blocks(local: LocalData, rows: range, width: int, part: Callable[[Block, Floats], Floats]) -> Floats:
    """Add up, for each of these rows, what each of a party's blocks brings to it."""
    total = np.zeros((len(rows), width))
    for block in local.blocks:
        span = block.within(slice(rows.start, rows.stop))
        places = slice(None) if span.stop - span.start == len(rows) else block.rows[span] - rows.start
        total[places] += part(block, block.values[span])
    return total
