"""The formats and the row weights that bound what one row adds to a sum, in the clear and on shares alike.

Features, weights and slopes are whole numbers. A row's weight follows from the exact length of its rounded features,
so no rounding can take a row past the bound.
"""

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats

FEATURE_BITS, WEIGHT_BITS, SLOPE_BITS = 12, 12, 10
MAX_WIDTH = 4096  # Features of a row.
MAX_REACH = 1024  # Of an RBF kernel whose values come from a dealt table, which grows with it.

# A row's length is placed among these edges. A feature map makes a usual row's length about 1.
EDGES = np.exp2([*np.arange(-9, 13) / 6, 2.5, 3, 4, 5])
EDGE_SQUARES = np.floor(EDGES**2 * 4.0**FEATURE_BITS)
MAX_RADIUS = 4.0

# The length of one output's weights, and so the range of the score of any row that is within the last edge.
MAX_NORM, SCORE_RANGE = 2.0**10, 16
# A label to fit is clipped at so many deviations, and enters a score times at most so much. That stays in range too.
MAX_TARGET, MAX_AIM = 2.0**10, 16
MODEL_BITS = 14  # On shares, of the public weights and the aim.

# No batch has fewer of the pooled rows. The noise does not rest on this.
LEAST_BATCH_ROWS = 4096


def labels_for_sums(targets: Floats, classes: int) -> tuple[NDArray[np.int16], Floats]:
    """Return each row's class or -1, and its bounded value to fit. With no classes, all are in the second of two."""
    if classes:
        named = (targets >= 0) & (targets < classes)
        return np.where(named, targets, -1).astype(np.int16), np.broadcast_to(0.0, len(targets))
    return np.ones(len(targets), np.int16), np.clip(np.nan_to_num(targets), -MAX_TARGET, MAX_TARGET)


def row_weights(radius: float, power: int, factors: Floats | float = 1.0) -> Floats:
    """Whole weights with a row for each bin of lengths, such that weight x length^power is at most radius^power.

    There is a column for each factor, which is at most 1. A row that is beyond the last edge has no weight.
    """
    weights = np.append(np.minimum(1, radius / EDGES) ** power, 0)
    return np.floor(np.ldexp(np.outer(weights, factors), WEIGHT_BITS)).astype(float)
