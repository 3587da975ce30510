"""Held-out scores counted into bins, for the AUC, the curves and the probabilities."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Indices
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Masked, Shared, concatenate
from ppsvm_common.secure_svm.precision import bits_for
from ppsvm_common.secure_svm.validation.held_out import SCORE_RANGE, SCORE_UNIT, SharedFolds, column_sums, negative_part
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.metrics import ScoreBins

# Scores are clipped at about nine margins, so that no row can stand out in a mean, and then shortened.
_CLIP_BITS, _DROPPED_BITS = 24, 5
_SHORT_RANGE = _CLIP_BITS - _DROPPED_BITS
# In deviations from the mean: a seventh of one apart in the middle, and out to eight.
_EDGES = np.sinh(np.linspace(-2.8, 2.8, 39)).round(3)
_ROWS, _POSITIVES = 0, 1


@dataclass(frozen=True)
class Histogram:
    held_out: SharedFolds
    # (edges, outputs, 3): of the rows under an edge, their number, the positive ones' number, and their scores' sum.
    # No row is under the first edge, and every row is under the last.
    under: Shared

    @classmethod
    async def count(cls, held_out: SharedFolds, scores: Shared) -> Self:
        """Opens the mean and the deviation of each output's scores, which say where the edges go."""
        engine, outputs = held_out.engine, held_out.outputs
        short = await _shortened(held_out, scores)
        edges = engine.integers(await _edges(held_out, short))
        rows = held_out.classes.apply(lambda array: array.sum(axis=1, keepdims=True).repeat(outputs, axis=1))
        marks = concatenate([part[:, None, :, None] for part in (rows, held_out.classes[:, -outputs:], short)], 3)
        under = engine.input(None, (len(_EDGES), outputs, 3))
        for tile in row_tiles(short.shape[0], under.share.size):
            below = await engine.mask(await engine.is_negative(short.shared[tile, None] - edges, _SHORT_RANGE + 2))
            under += engine.multiply(below[..., None], marks[tile]).apply(column_sums)
        everything = marks.shared.apply(column_sums)
        return cls(held_out, concatenate([everything * 0, under, everything]))

    async def open_auc(self) -> float:
        """Opens, for each output, how many pairs of a positive and a negative row are in the right order.

        Two rows in one bin count half.
        """
        engine, counts = self.held_out.engine, self.held_out.counts.tolist()
        under = await engine.mask(self.under[:, :, : _POSITIVES + 1])
        positives, negatives = under[:, :, _POSITIVES], under[:, :, _ROWS] - under[:, :, _POSITIVES]
        pairs = engine.multiply(positives[1:] - positives[:-1], negatives[1:] + negatives[:-1])
        doubled = (await engine.open(pairs.apply(column_sums), Disclosure.AUC)).tolist()
        own_counts = counts[-len(doubled) :]
        areas = [twice / (2 * own * (sum(counts) - own)) for twice, own in zip(doubled, own_counts, strict=True)]
        return math.fsum(areas) / len(areas)

    async def open_bins(self, min_rows: int) -> tuple[ScoreBins, ...]:
        """Opens which edges are kept, and the totals between them. Each such bin has at least `min_rows` rows."""
        engine, kept = self.held_out.engine, await self._open_kept_edges(min_rows)
        totals = await engine.open(self.under[kept], Disclosure.SCORE_BINS)
        under = np.zeros(self.under.shape, np.int64)
        under[kept] = totals.view(np.int64)
        outputs = []
        for output in range(self.held_out.outputs):
            rows, positives, sums = np.diff(under[kept[:, output], output], axis=0).T
            scores = sums / rows * SCORE_UNIT * 2**_DROPPED_BITS
            negatives = rows - positives
            outputs.append(
                ScoreBins(scores=scores.tolist(), positives=positives.tolist(), negatives=negatives.tolist())
            )
        return tuple(outputs)

    async def _open_kept_edges(self, min_rows: int) -> NDArray[np.bool_]:
        """From below, an edge is kept if enough rows lie between it and the last one kept, and enough above it."""
        engine, rows = self.held_out.engine, self.under[:, :, _ROWS]
        least, bits = engine.integers(min_rows), bits_for(int(self.held_out.counts.sum()) + min_rows + 1) + 1
        too_high = await engine.is_negative(rows[-1] - rows - least, bits)
        # An edge with too few rows above it counts as having none below.
        reach = engine.multiply(await engine.mask(rows), await engine.mask(engine.integers(1) - too_high))
        kept, outputs = np.ones(rows.shape, np.bool_), np.arange(rows.shape[1])
        last = np.zeros(len(outputs), np.int64)
        for edge in range(1, len(kept) - 1):
            short = await engine.is_negative(reach[edge] - rows[last, outputs] - least, bits)
            kept[edge] = await engine.open(short, Disclosure.SMALL_BINS) == 0
            last[kept[edge]] = edge
        return kept


async def _shortened(held_out: SharedFolds, scores: Shared) -> Masked:
    engine, limit, parts = held_out.engine, held_out.engine.integers(1 << _CLIP_BITS), []
    for tile in row_tiles(scores.shape[0], 2 * held_out.outputs):
        part = scores[tile]
        beyond = await negative_part(engine, concatenate([(limit - part)[None], (limit + part)[None]]), SCORE_RANGE)
        parts.append(await engine.rescale(part + beyond[0] - beyond[1], _DROPPED_BITS))
    return concatenate(parts)


async def _edges(held_out: SharedFolds, short: Masked) -> Indices:
    """(edges, outputs)"""
    engine = held_out.engine
    powers = concatenate([short.shared[:, None], engine.multiply(short, short)[:, None]], 1)
    opened = await engine.open(powers.apply(column_sums), Disclosure.SCORE_MOMENTS)
    mean, square = opened.view(np.int64) / held_out.counts.sum()
    edges = mean + np.sqrt(np.maximum(square - mean**2, 0)) * _EDGES[:, None]
    return np.array(np.clip(edges, -(2 << _SHORT_RANGE), 2 << _SHORT_RANGE), np.int64)
