"""Which class each held-out row is given, counted against its true class."""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.mpc.argmax import winners
from ppsvm_common.secure_svm.precision import RELAXATION
from ppsvm_common.secure_svm.validation.held_out import SCORE_BITS, SCORE_RANGE, SharedFolds
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.calibration import Platt

_SLOPE_BITS = 13


async def confusion(held_out: SharedFolds, scores: Fixed, platt: Platt | None = None) -> Fixed:
    """Count rows by site, true class and predicted class, in secret. With `platt`, the most probable is predicted."""
    engine, classes = scores.engine, len(held_out.counts)
    counts = [Fixed(engine, engine.input(None, (1, classes, classes)))] * len(held_out.sites)
    for tile in row_tiles(scores.shape[0], classes):
        predicted = await winners(scores[tile] if platt is None else await _log_odds(scores[tile], platt), SCORE_RANGE)
        true, predicted = held_out.classes[tile], await predicted.mask()
        for site, run in enumerate(held_out.sites.within(tile)):
            if run.start < run.stop:
                counts[site] += await (true[run].T @ predicted[run])
    return join(counts)


async def open_accuracy(held_out: SharedFolds, counts: Fixed, *, balanced: bool) -> float:
    """Open the number of rows that were predicted rightly or, if `balanced`, that number for each class."""
    hits = counts.sum(axis=0)[0].apply(lambda array: array.diagonal().copy() if balanced else np.array([array.trace()]))
    rows = held_out.counts if balanced else held_out.counts.sum()
    # An exact sum, so that every role ranks the candidates alike.
    return math.fsum(await hits.open(Disclosure.HITS) / rows) / hits.shape[0]


async def _log_odds(scores: Fixed, platt: Platt) -> Fixed:
    """Return the log odds over the largest slope, which keeps their signs and their order."""
    steepest = max(platt.slopes)
    slopes = to_ring(np.divide(platt.slopes, steepest), _SLOPE_BITS)
    offsets: Floats = RELAXATION * np.divide(platt.offsets, steepest)
    return await (scores * slopes).ldexp(-_SLOPE_BITS).truncate(to=SCORE_BITS) + offsets
