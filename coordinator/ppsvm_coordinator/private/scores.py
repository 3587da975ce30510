"""Noisy counts of the rows' scores, made into the figures that a model stores."""

import math

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.sums.bounds import MAX_NORM
from ppsvm_common.sums.queries import Bins, Confusion, Folds
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.sigmoids import NoisyBins, whole_counts

_FEWEST_EDGES, _MOST_EDGES, _ROWS_PER_NOISE = 7, 23, 4


def scored_rows(rows: int, folds: Folds) -> int:
    return math.floor(rows * folds.holdout) if folds.holdout else rows


async def confusion(
    descent: Descent, weights: Floats, folds: Folds, rho: float, handicaps: Floats | float = 0
) -> tuple[Indices, float]:
    """Return whole counts that are not negative, and the deviation of the noise in each."""
    scale, cuts = _scaled(weights, handicaps)
    query = Confusion(rho=rho, weights=weights / scale, folds=folds, handicaps=cuts)
    counts, rows = await descent.sums.total(query), scored_rows(descent.sums.rows, folds)
    # Take the same off each count that stays positive. Only clipping at zero would invent rows.
    total, falling = np.clip(counts.sum(), 1, rows), np.sort(counts, axis=None)[::-1]
    cut = ((falling.cumsum() - total) / np.arange(1, counts.size + 1)).max()
    return whole_counts(np.maximum(counts - cut, 0)).reshape(counts.shape), descent.sums.noise.total(query)


async def score_bins(
    descent: Descent, weights: Floats, folds: Folds, rho: float, handicaps: Floats | float = 0
) -> NoisyBins:
    """The edges come from the scores of made-up rows. There are more of them where the rows outweigh the noise."""
    scores, outputs = descent.features.made_up @ weights.mean(axis=1), weights.shape[2]
    scale, cuts = _scaled(weights, handicaps)
    query = Bins(rho=rho, weights=weights / scale, folds=folds, handicaps=cuts, edges=np.zeros((1, outputs)))
    afforded = scored_rows(descent.sums.rows, folds) / max(2, outputs) / descent.sums.noise.total(query)
    count = int(np.clip(afforded / _ROWS_PER_NOISE, _FEWEST_EDGES, _MOST_EDGES))
    # Among many classes, an output's own rows score far above the rest.
    low, high = (-2.5, 2.5) if outputs == 1 else (-1.5, 4.0)
    marks = scores.mean(axis=0) + np.linspace(low, high, 2 * count + 1)[:, None] * scores.std(axis=0)
    edges, middles = np.clip(marks[1::2] / scale, -MAX_NORM, MAX_NORM), marks[::2]
    counts = await descent.sums.total(query.model_copy(update={"edges": edges}))
    return NoisyBins(middles, counts[..., 0], counts[..., 1], descent.sums.noise.total(query))


def _scaled(weights: Floats, handicaps: Floats | float) -> tuple[float, list[float]]:
    """Return a divisor for the weights, and the handicaps divided by it. It changes no row's rank.

    On shares the tiny weights of a small C would otherwise round to zero.
    """
    scale = min(1.0, float(np.linalg.norm(weights, axis=0).max())) or 1.0
    return scale, np.minimum(handicaps / scale, [MAX_NORM]).tolist()
