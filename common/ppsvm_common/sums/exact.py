"""The only sums that have no noise: those from which an exact job draws its landmarks, or evaluates a model."""

import numpy as np

from ppsvm_common.arrays import Ring
from ppsvm_common.mpc import Engine, Fixed, Shared
from ppsvm_common.sums.bounds import FEATURE_BITS, WEIGHT_BITS
from ppsvm_common.sums.queries import Features

MAX_COVARIANCE_WIDTH = 1024  # A larger one would be slow to sum and, in a default job, mostly noise.
MAX_CLUSTERS, CLUSTER_ROUNDS = 128, 5

PILOT_EDGES, MOST_EDGES = 9, 23  # Of the two histograms of scores in an evaluation.
# Of a histogram of a regression's errors, in the label's deviations.
ERROR_EDGES = np.concatenate([-np.exp2(np.arange(8, -5, -1)), [0], np.exp2(np.arange(-4, 9))])


def most_evaluation_counts(classes: int) -> int:
    """Both histograms for each output, and the confusion counts. For a regression, two histograms and two sums."""
    if not classes:
        return 2 * 2 * (len(ERROR_EDGES) + 2)
    return 2 * (PILOT_EDGES + MOST_EDGES + 2) * (classes if classes > 2 else 1) + classes**2


def only_standardises(query: Features) -> bool:
    """Whether a row's features are its own cells, each shifted and scaled, and then a constant."""
    cells, constant = query.projection[:-1], query.projection[-1, -1]
    is_square = query.projection.shape[1] == len(query.projection) <= MAX_COVARIANCE_WIDTH + 1
    mixes = np.count_nonzero(cells) > np.count_nonzero(cells.diagonal())
    return bool(query.kernel.name == "linear" and is_square and not mixes and 2.0**-FEATURE_BITS <= constant <= 1)


async def without_small_clusters(engine: Engine, share: Ring, features: Features, min_rows: int) -> Ring:
    """Turn a role's share of the clusters' sums into one where a cluster of under `min_rows` rows has only zeros.

    Every role runs this, and nothing is opened. The last feature is a constant and no row's weight is over 1, so that
    feature's sum never overstates a cluster's rows.
    """
    sums = await Fixed(engine, Shared(share, among_parties=False)).mask()
    one_row = np.rint(features.projection[-1, -1] * 2**FEATURE_BITS) * 2**WEIGHT_BITS
    is_small = await (sums[-1:] - min_rows * one_row).is_negative()
    kept: Fixed = sums * await (1 - is_small).mask()
    return kept.secret.share
