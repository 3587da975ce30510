"""Which class each held-out row is given, counted against its true class."""

import math

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Shared, concatenate
from ppsvm_common.secure_svm.precision import bits_for
from ppsvm_common.secure_svm.validation.held_out import SCORE_RANGE, SCORE_UNIT, SharedFolds, negative_part
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.calibration import Platt

_SLOPE_BITS = 13


async def confusion(held_out: SharedFolds, scores: Shared, platt: Platt | None = None) -> Shared:
    """Rows by true class and predicted class, still secret. With `platt`, the most probable class is predicted."""
    engine, classes = held_out.engine, len(held_out.counts)
    counts = engine.input(None, (classes, classes))
    for tile in row_tiles(scores.shape[0], classes):
        compared = scores[tile] if platt is None else await _log_odds(held_out, scores[tile], platt)
        predicted = await engine.mask(await _winners(held_out, compared))
        counts += await engine.matmul(held_out.classes[tile].apply(np.transpose), predicted)
    return counts


async def open_accuracy(held_out: SharedFolds, counts: Shared, *, balanced: bool) -> float:
    """Opens the number of rows that were predicted rightly or, if `balanced`, that number for each class."""
    hits = counts.apply(lambda array: array.diagonal().copy() if balanced else np.array([array.trace()]))
    opened = (await held_out.engine.open(hits, Disclosure.HITS)).view(np.int64)
    # Python's own arithmetic, so that every role ranks the candidates alike.
    rows = held_out.counts.tolist() if balanced else [int(held_out.counts.sum())]
    return math.fsum(right / count for right, count in zip(opened.tolist(), rows, strict=True)) / len(rows)


async def open_confusion(held_out: SharedFolds, counts: Shared) -> Indices:
    return (await held_out.engine.open(counts, Disclosure.CONFUSION)).view(np.int64)


async def _log_odds(held_out: SharedFolds, scores: Shared, platt: Platt) -> Shared:
    """Over the largest slope, which keeps their signs and their order."""
    steepest = max(platt.slopes)
    scaled = await held_out.engine.truncate(
        scores * to_ring(np.divide(platt.slopes, steepest), _SLOPE_BITS), _SLOPE_BITS
    )
    return scaled + held_out.engine.constant(to_ring(np.divide(platt.offsets, steepest * SCORE_UNIT), 0))


async def _winners(held_out: SharedFolds, scores: Shared) -> Shared:
    """(rows, classes), with one 1 in each row."""
    engine, classes, one = held_out.engine, scores.shape[1], held_out.engine.integers(1)
    if classes == 1:
        last = await engine.is_negative(-scores, SCORE_RANGE)
        return concatenate([one - last, last], 1)
    # Low bits that differ by class break every tie, in favour of the first.
    bits = SCORE_RANGE + 1 + bits_for(classes)
    distinct = largest = scores * classes - engine.integers(np.arange(classes))
    while (left := largest.shape[1]) > 1:
        first, second = largest[:, : left // 2], largest[:, -(left // 2) :]
        larger = first - await negative_part(engine, first - second, bits)
        largest = concatenate([larger, largest[:, left // 2 : -(left // 2)]], 1)
    return one - await engine.is_negative(distinct - largest, bits)
