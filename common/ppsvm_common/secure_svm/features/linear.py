"""The features of a linear model: the encoded table itself, and a constant."""

import math

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData, Region, regions_of, row_tiles
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Fixed, Masked
from ppsvm_common.mpc.roles import cells_of
from ppsvm_common.options import Kernel
from ppsvm_common.secure_svm.inputs import SecureJob, SharedFeatures
from ppsvm_common.secure_svm.precision import FEATURE_BITS, Costs, Geometry, plan_penalties
from ppsvm_common.svm.predictor import Predictor

# The side of the largest matrix that is inverted on shares. Its cost grows with the cube.
MAX_INVERSE = 4096


async def linear_features(job: SecureJob, costs: Costs, tol: float) -> SharedFeatures:
    """Each party sends its own cells once, masked. A table that is out of range at this C is refused first."""
    engine, own, summary, encoding = job.engine, job.own, job.summary, job.summary.encoding
    if min(encoding.features + 1, summary.rows) > MAX_INVERSE:
        cause = f"--disclose exact-model takes at most {MAX_INVERSE - 1:,} encoded columns, not {encoding.features:,}."
        raise BadInput(cause, "Use --drop, or --disclose kernel.", public=True)
    mean_squares = np.append(encoding.mean_squares(), 1.0)
    row_norm = math.sqrt(encoding.row_square_bound(summary.bound_bits) + 1)
    geometry = Geometry(summary.rows, _fraction_bits(summary, mean_squares, costs), mean_squares, row_norm)
    plan_penalties(geometry, costs, tol)

    width, scales = len(mean_squares), np.exp2(geometry.fraction_bits)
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

    return SharedFeatures(Fixed(engine, matrix, FEATURE_BITS), geometry, predictor)


def _fraction_bits(summary: Summary, mean_squares: Floats, costs: Costs) -> Indices:
    """Choose the powers of two that bring each column to about the size of a standardised one."""
    if summary.encoding.scale == "standard":
        return np.full(len(mean_squares), FEATURE_BITS)
    # A column below the floor is too small to move a score, whatever weight it can afford.
    sizes = np.sqrt(np.maximum(mean_squares, min(1.0, 1 / (costs.mean * summary.rows))))
    if summary.rows < len(sizes):
        sizes[:] = math.sqrt(mean_squares.mean())
    return FEATURE_BITS - np.rint(np.log2(sizes)).astype(np.int64)


def _in_tile(region: Region, tile: slice, width: int) -> Region:
    """Cut a region down to a tile. Whoever holds a row's last feature also brings the constant beside it."""
    features = np.append(region.features, width - 1) if width - 2 in region.features[-1:] else region.features
    return Region(region.rows[region.within(tile)] - tile.start, features)
