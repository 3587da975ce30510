"""The features of a linear model: the encoded table itself, and a constant."""

import math

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData, Region, RoleInput, regions_of, row_tiles
from ppsvm_common.data.encoding import Summary
from ppsvm_common.mpc import Engine, Masked
from ppsvm_common.mpc.roles import cells_of
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.inputs import SharedFeatures
from ppsvm_common.secure_svm.precision import FEATURE_BITS, Costs, Geometry, ladder
from ppsvm_common.svm.predictor import Predictor


async def linear_features(engine: Engine, own: RoleInput, summary: Summary, costs: Costs, tol: float) -> SharedFeatures:
    """Each party sends its own cells once, masked. A table that is out of range is refused before that."""
    means, variances = summary.encoding.feature_moments()
    mean_squares = np.append(means**2 + variances, 1.0)
    fraction_bits = _fraction_bits(summary, mean_squares, costs)
    row_norm = _row_norm(summary)
    ladder(Geometry.of(summary.rows, fraction_bits, mean_squares, row_norm), costs, tol)

    width, scales = len(mean_squares), np.exp2(fraction_bits)
    matrix = Masked.zeros((summary.rows, width))
    for tile in row_tiles(summary.rows, width, 1 << 17):
        shape, cells = (tile.stop - tile.start, width), None
        if isinstance(own, LocalData):
            cells = np.zeros(shape, np.uint64)
            for block in own.blocks:
                values = block.values[block.within(tile)] * scales[block.features]
                region = _in_tile(block, tile, width)
                cells[cells_of(region)] = int(scales[-1])
                cells[cells_of(Region(region.rows, block.features))] = to_ring(values, 0)
        regions = [[_in_tile(region, tile, width) for region in held] for held in regions_of(own)]
        matrix[tile] = await engine.input_cells(cells, shape, regions)

    def predictor(weights: Floats) -> Predictor:
        return Predictor(Kernel(name="linear"), weights[:-1], weights[-1], voting="one-against-rest")

    return SharedFeatures(matrix, fraction_bits, mean_squares, row_norm, predictor)


def _fraction_bits(summary: Summary, mean_squares: Floats, costs: Costs) -> Indices:
    """Powers of two that bring each column to about the size of a standardised one."""
    if summary.encoding.scale == "standard":
        return np.full(len(mean_squares), FEATURE_BITS)
    # A column below the floor is too small to move a score, whatever weight it can afford.
    sizes = np.sqrt(np.maximum(mean_squares, min(1.0, 1 / (costs.mean * summary.rows))))
    if summary.rows < len(sizes):
        sizes[:] = math.sqrt(mean_squares.mean())
    return FEATURE_BITS - np.rint(np.log2(sizes)).astype(np.int64)


def _row_norm(summary: Summary) -> float:
    encoding, square = summary.encoding, 1.0
    for column in encoding.columns:
        if column.kind == "text":
            square += 1
        else:
            shift, divisor = encoding.shift_and_divisor(column)
            farthest = (abs(column.mean - shift) + column.deviation * math.sqrt(column.present)) / divisor
            square += min(farthest, 2.0**summary.bound_bits) ** 2
    return math.sqrt(square)


def _in_tile(region: Region, tile: slice, width: int) -> Region:
    """A region's part of a tile. Whoever holds a row's last feature also brings the constant beside it."""
    features = np.append(region.features, width - 1) if width - 2 in region.features[-1:] else region.features
    return Region(region.rows[region.within(tile)] - tile.start, features)
