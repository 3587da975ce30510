"""Which class each held-out row is given, counted against its true class."""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.secure_svm.precision import RELAXATION, bits_for
from ppsvm_common.secure_svm.validation.held_out import SCORE_BITS, SCORE_RANGE, SharedFolds, negative_part
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.calibration import Platt

_SLOPE_BITS = 13


async def confusion(held_out: SharedFolds, scores: Fixed, platt: Platt | None = None) -> Fixed:
    """Count rows by true and predicted class, in secret. With `platt`, the most probable class is predicted."""
    engine, classes = scores.engine, len(held_out.counts)
    counts = Fixed(engine, engine.input(None, (classes, classes)))
    for tile in row_tiles(scores.shape[0], classes):
        predicted = await _winners(scores[tile] if platt is None else await _log_odds(scores[tile], platt))
        counts += await (held_out.classes[tile].T @ await predicted.mask())
    return counts


async def open_accuracy(held_out: SharedFolds, counts: Fixed, *, balanced: bool) -> float:
    """Open the number of rows that were predicted rightly or, if `balanced`, that number for each class."""
    hits = counts.apply(lambda array: array.diagonal().copy() if balanced else np.array([array.trace()]))
    rows = held_out.counts if balanced else held_out.counts.sum()
    # An exact sum, so that every role ranks the candidates alike.
    return math.fsum(await hits.open(Disclosure.HITS) / rows) / hits.shape[0]


async def _log_odds(scores: Fixed, platt: Platt) -> Fixed:
    """Return the log odds over the largest slope, which keeps their signs and their order."""
    steepest = max(platt.slopes)
    slopes = to_ring(np.divide(platt.slopes, steepest), _SLOPE_BITS)
    offsets: Floats = RELAXATION * np.divide(platt.offsets, steepest)
    return await (scores * slopes).ldexp(-_SLOPE_BITS).truncate(to=SCORE_BITS) + offsets


async def _winners(scores: Fixed) -> Fixed:
    """Return a column for each class, with a 1 where the row is given that class."""
    if (classes := scores.shape[1]) == 1:
        last = await (-scores).is_negative(SCORE_RANGE)
        return join([1 - last, last], 1)
    # Low bits that differ by class break every tie, in favour of the first.
    tie_breaks: Floats = np.arange(classes) / 2**SCORE_BITS
    distinct = largest = scores * classes - tie_breaks
    range_bits = SCORE_RANGE + 1 + bits_for(classes)
    while (left := largest.shape[1]) > 1:
        first, second = largest[:, : left // 2], largest[:, -(left // 2) :]
        larger = first - await negative_part(first - second, range_bits)
        largest = join([larger, largest[:, left // 2 : -(left // 2)]], 1)
    return 1 - await (distinct - largest).is_negative(range_bits)
