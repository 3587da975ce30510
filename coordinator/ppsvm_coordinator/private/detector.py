"""A one-class SVM (Schölkopf et al. 2001): a classifier's gradient with every row positive, and a public pull back."""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.sums.costs import STEPS
from ppsvm_common.sums.queries import Folds, Gradient
from ppsvm_common.svm.estimates import fraction_of
from ppsvm_common.svm.metrics import Estimate
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.judging.scores import Scorer

_PLACING, _COUNTING = 0.2, 0.06  # Parts of the cost. The gradients get the rest.
_WIDTH = 0.6  # Of the smoothed hinge, in deviations of the scores.
# The outside rows alone shape the model. If they are few for the noise it is trained for a larger nu, up to the most.
_ROWS_PER_NOISE, _MOST_NU = 100, 0.7
_HISTOGRAMS, _FIRST_EDGES, _LATER_EDGES = 3, 15, 7  # They close in on the boundary.
_ABOVE_FAR = 0.01  # Of the way from a far row's score to a usual one's.


async def train_detector(descent: Descent, nu: float, rho: float) -> tuple[Floats, Estimate]:
    """Return weights as `Descent.run` does, at LIBSVM's scale, and the fraction of the rows that score under zero."""
    weights = await _shape(descent, nu, rho * (1 - _PLACING - _COUNTING))
    scorer = Scorer.of(descent, weights * nu * descent.sums.rows, Folds())
    scorer = scorer.through(1.0, -await _boundary(descent, scorer, nu, rho * _PLACING))
    counts, noise = await scorer.confusion(rho * _COUNTING)
    return scorer.weights, fraction_of(counts[1], noise)


async def _shape(descent: Descent, nu: float, rho: float) -> Floats:
    """Minimise |w|^2 / 2 - level + the rows' shortfalls from that level, over nu x rows."""
    features, rows = descent.features, descent.sums.rows
    # The features are centred, so the level is the score of their mean, less the constant's part.
    mean, norms = -features.query.projection[-1], np.append(features.norms[:-1], 0)
    start = np.append(mean[:-1] / norms[:-1], 0)  # The rows' mean in the kernel's space, which is right for nu = 1.
    scores = features.made_up @ start
    width = _WIDTH * float(scores.std()) or 1.0
    query = Gradient(rho=rho / STEPS, weights=np.zeros((len(start), 1, 1)), radius=descent.radius, class_weights=(1, 1))
    noise = descent.sums.noise.total(query) / math.sqrt(STEPS)
    outside = max(nu * rows, min(_ROWS_PER_NOISE * noise, _MOST_NU * rows))
    # A gradient's slope is a half at a score of 1.
    start[-1] = (width - np.quantile(scores, outside / rows)) / features.constant
    start, ridge, pull = (each[:, None, None] for each in (start / width, outside * width * norms, outside * mean))
    return width * await descent.descend(query, start, ridge, STEPS, pull)


async def _boundary(descent: Descent, scorer: Scorer, nu: float, rho: float) -> float:
    """The score under which nu of the rows lie. It stays above that of a row that is far from all landmarks."""
    features, weights = descent.features, scorer.weights[:, 0, 0]
    far, centre = float(features.query.projection[-1] @ weights), float(scorer.centres[0])
    # Real rows can score very unlike made-up ones, so the first edges reach far both ways.
    edges = centre + np.sinh(np.linspace(-4, 4, _FIRST_EDGES)) * max(float(scorer.spreads[0]), 1e-9)
    edges = np.unique(np.maximum(edges, far + _ABOVE_FAR * abs(centre - far)))
    for _ in range(_HISTOGRAMS):
        counts = (await scorer.counts(rho / _HISTOGRAMS, edges[:, None]))[:, 0, 1]
        # The total is known, so its error can be taken off the counts.
        under = (counts - (counts.sum() - scorer.rows) / len(counts)).cumsum()[:-1]
        rising = (np.maximum.accumulate(under) + np.minimum.accumulate(under[::-1])[::-1]) / 2
        places = np.arange(len(edges))
        place = float(np.interp(nu * scorer.rows, rising, places))
        low, found, high = np.interp([place - 1, place, place + 1], places, edges)
        edges = np.linspace(low, high, _LATER_EDGES)
    return float(found)
