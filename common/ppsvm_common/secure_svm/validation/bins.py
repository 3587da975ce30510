"""Held-out scores counted into bins, for the AUC, the curves and the probabilities."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.mpc.argmax import negative_part
from ppsvm_common.secure_svm.precision import RELAXATION, bits_for
from ppsvm_common.secure_svm.validation.held_out import SCORE_RANGE, SharedFolds
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.metrics import ScoreBins

# Scores are clipped at about nine margins, so that no row can stand out in a mean, and then kept as short integers.
_CLIP_RANGE, _SHORT_BITS = 4, 15
_SHORT_RANGE = _CLIP_RANGE + _SHORT_BITS
# In deviations from the mean: a seventh of one apart in the middle, and out to eight.
_EDGES = np.sinh(np.linspace(-2.8, 2.8, 39)).round(3)
_ROWS, _POSITIVES = 0, 1


@dataclass(frozen=True)
class Histogram:
    held_out: SharedFolds
    # (edges, outputs, 3): of the rows under an edge, their number, the positive ones' number, and their scores' sum.
    # No row is under the first edge, and every row is under the last.
    under: Fixed

    @classmethod
    async def count(cls, held_out: SharedFolds, scores: Fixed) -> Self:
        """Open the mean and the deviation of each output's scores, which say where the edges go."""
        engine, outputs, short = scores.engine, held_out.outputs, await _shortened(scores)
        edges = await _edges(held_out, short)
        rows = join([held_out.classes.sum(axis=1)] * outputs, 1)
        marks = join([part[:, None, :, None] for part in (rows, held_out.classes[:, -outputs:], short)], 3)
        under = Fixed(engine, engine.input(None, (len(_EDGES), outputs, 3)))
        for tile in row_tiles(short.shape[0], math.prod(under.shape)):
            below = await (await (short.unmasked[tile, None] - edges).is_negative(_SHORT_RANGE + 2)).mask()
            under += (below[..., None] * marks[tile]).sum(axis=0)[0]
        everything = marks.unmasked.sum(axis=0)[0]
        return cls(held_out, join([0 * everything, under, everything]))

    async def open_auc(self) -> float:
        """Open, for each output, how many pairs of a positive and a negative row are in the right order.

        Two rows in one bin count half.
        """
        under, counts = await self.under[:, :, : _POSITIVES + 1].mask(), self.held_out.counts
        positives, negatives = under[:, :, _POSITIVES], under[:, :, _ROWS] - under[:, :, _POSITIVES]
        pairs = 0.5 * (positives[1:] - positives[:-1]) * (negatives[1:] + negatives[:-1])
        own = counts[-self.held_out.outputs :]
        return math.fsum(await pairs.sum(axis=0)[0].open(Disclosure.AUC) / (own * (counts.sum() - own))) / len(own)

    async def open_bins(self, min_rows: int) -> tuple[ScoreBins, ...]:
        """Open which edges are kept, and the totals between them. Each such bin has at least `min_rows` rows."""
        kept, under, outputs = await self._open_kept_edges(min_rows), np.zeros(self.under.shape, np.int64), []
        under[kept] = await self.under[kept].open(Disclosure.SCORE_BINS)
        for output in range(self.held_out.outputs):
            rows, positives, sums = np.diff(under[kept[:, output], output], axis=0).T
            scores, negatives = (sums / rows / 2**_SHORT_BITS / RELAXATION).tolist(), (rows - positives).tolist()
            outputs.append(ScoreBins(scores=scores, positives=positives.tolist(), negatives=negatives))
        return tuple(outputs)

    async def _open_kept_edges(self, min_rows: int) -> Flags:
        """From below, an edge is kept if enough rows lie between it and the last one kept, and enough above it."""
        rows, bits = self.under[:, :, _ROWS], bits_for(int(self.held_out.counts.sum()) + min_rows + 1) + 1
        too_high = await (rows[-1] - rows - min_rows).is_negative(bits)
        # An edge with too few rows above it counts as having none below.
        reach = await rows.mask() * await (1 - too_high).mask()
        kept, outputs = np.ones(rows.shape, np.bool_), np.arange(rows.shape[1])
        last = np.zeros(len(outputs), np.int64)
        for edge in range(1, len(kept) - 1):
            too_small = await (reach[edge] - rows[last, outputs] - min_rows).is_negative(bits)
            kept[edge] = await too_small.open(Disclosure.SMALL_BINS) == 0
            last[kept[edge]] = edge
        return kept


async def _shortened(scores: Fixed) -> Fixed:
    limit, parts = 2**_CLIP_RANGE, []
    for tile in row_tiles(scores.shape[0], 2 * scores.shape[1]):
        part = scores[tile]
        beyond = await negative_part(join([(limit - part)[None], (part + limit)[None]]), SCORE_RANGE)
        parts.append(await (part + beyond[0] - beyond[1]).ldexp(_SHORT_BITS).rescale(to=0))
    return join(parts)


async def _edges(held_out: SharedFolds, short: Fixed) -> Floats:
    """Return whole numbers, with a row for each edge and a column for each output."""
    sums = join([short.sum(axis=0), (short * short).sum(axis=0)])
    mean, square = await sums.open(Disclosure.SCORE_MOMENTS) / held_out.counts.sum()
    edges = mean + np.sqrt(np.maximum(square - mean**2, 0)) * _EDGES[:, None]
    return np.asarray(np.trunc(np.clip(edges, -(2 << _SHORT_RANGE), 2 << _SHORT_RANGE)))
