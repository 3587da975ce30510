"""Held-out scores counted into bins, for the AUC, the curves and the probabilities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.secure_svm.precision import RELAXATION, bits_for
from ppsvm_common.secure_svm.validation.held_out import SCORE_RANGE, SharedFolds
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.svm.metrics import ScoreBins
from ppsvm_common.svm.score_counts import ScoreCounts
from ppsvm_common.svm.selection import Selection

# Scores are clipped at about nine margins, so that no row can stand out in a mean, and then kept as short integers.
_CLIP_RANGE, _SHORT_BITS = 4, 15
_SHORT_RANGE = _CLIP_RANGE + _SHORT_BITS
# In deviations from the mean: a seventh of one apart in the middle, and out to eight.
_EDGES = np.sinh(np.linspace(-2.8, 2.8, 39)).round(3)
_ROWS, _POSITIVES = 0, 1
_UNIT = 2**_SHORT_BITS * RELAXATION  # A score of one, as a short integer.


@dataclass
class Histogram:
    held_out: SharedFolds
    edges: Floats  # (edges, outputs), as scores.
    # (sites, edges, outputs, 3): of the rows under an edge, their number, the positive ones' number, and their scores'
    # sum. No row is under the first edge, and every row is under the last.
    under: Fixed
    _kept: Flags = field(init=False)  # The edges of the pooled bins, once those are opened.

    @classmethod
    async def count(cls, held_out: SharedFolds, scores: Fixed) -> Self:
        """Open the mean and the deviation of each output's scores, which say where the edges go."""
        engine, outputs, short = scores.engine, held_out.outputs, await _shortened(scores)
        edges, sites = await _edges(held_out, short), held_out.sites
        rows = join([held_out.classes.sum(axis=1)] * outputs, 1)
        marks = join([part[:, None, :, None] for part in (rows, held_out.classes[:, -outputs:], short)], 3)
        under = Fixed(engine, engine.input(None, (len(sites), len(_EDGES), outputs, 3)))
        for tile in row_tiles(short.shape[0], math.prod(under.shape[1:])):
            below = await (await (short.unmasked[tile, None] - edges).is_negative(_SHORT_RANGE + 2)).mask()
            under += sites.totals(below[..., None] * marks[tile], tile)
        everything = sites.totals(marks.unmasked, slice(0, short.shape[0]))
        limit = np.full((1, outputs), 2 << _SHORT_RANGE)
        return cls(held_out, np.vstack([-limit, edges, limit]) / _UNIT, join([0 * everything, under, everything], 1))

    async def open_auc(self) -> float:
        counts = self.held_out.counts
        own, (pairs,) = counts[-self.held_out.outputs :], await _open_ordered_pairs(self.under.sum(axis=0))
        return math.fsum(pairs / (own * (counts.sum() - own))) / len(own)

    async def open_site_aucs(self, sides: Mapping[int, Floats]) -> dict[int, float]:
        """For two classes. `sides` has the rows of each, at the sites that are wanted."""
        if not sides:
            return {}
        pairs = await _open_ordered_pairs(self.under[list(sides)])
        return {site: float(own[0] / rows.prod()) for (site, rows), own in zip(sides.items(), pairs, strict=True)}

    async def open_bins(self, min_rows: int) -> tuple[ScoreBins, ...]:
        """Open which edges are kept, and the totals between them. Each such bin has at least `min_rows` rows."""
        pooled = self.under.sum(axis=0)
        self._kept = await self._open_kept_edges(pooled, np.ones(self.edges.shape, np.bool_), min_rows)
        return (await _open_totals(pooled, self._kept, 0.0))[0]

    async def open_site_bins(
        self, sites: list[int], threshold: float, min_rows: int
    ) -> dict[int, tuple[ScoreBins, ...]]:
        """Likewise for these sites, after `open_bins`, with the threshold taken off the scores.

        Were a site to have edges of its own, the pooled bins less the sites' could single out a row. So the edges are
        some of the pooled ones, and leave `min_rows` rows between them at each site, and at the rest together.
        """
        if not sites:
            return {}
        rest = [site for site, rows in enumerate(self.held_out.site_rows) if rows and site not in sites]
        parts = join([self.under[sites], *([self.under[rest].sum(axis=0)] if rest else [])])
        kept = await self._open_kept_edges(parts, self._kept, min_rows)
        return dict(zip(sites, await _open_totals(self.under[sites], kept, threshold), strict=True))

    def threshold(self, bins: ScoreBins, selection: Selection) -> float:
        """Return the edge of the opened bins that just reaches the target.

        Every role finds the same one from whole numbers, and the confusion counts there follow from the bins.
        """
        places = np.arange(len(bins.scores), dtype=float)
        by_place = ScoreCounts(places, 0 * places, np.array(bins.positives, float), np.array(bins.negatives, float))
        return float(self.edges[self._kept][math.ceil(by_place.threshold(selection))])

    async def _open_kept_edges(self, parts: Fixed, offered: Flags, min_rows: int) -> Flags:
        """From below, an edge is kept if each part has enough rows between it and the last one kept, and above it."""
        rows, bits = parts[..., _ROWS], bits_for(int(self.held_out.counts.sum()) + min_rows + 1) + 1
        too_high = await (rows[:, -1:] - rows - min_rows).is_negative(bits)
        # An edge with too few rows above it counts as having none below.
        reach = await rows.mask() * await (1 - too_high).mask()
        kept, outputs = offered.copy(), np.arange(rows.shape[2])
        last = np.zeros(len(outputs), np.int64)
        for edge in np.flatnonzero(offered.any(axis=1))[1:-1]:
            too_small = await (reach[:, edge] - rows[:, last, outputs] - min_rows).is_negative(bits)
            kept[edge] &= ~(await too_small.open(Disclosure.SMALL_BINS)).any(axis=0)
            last[kept[edge]] = edge
        return kept


def shifted_bins(bins: ScoreBins, threshold: float) -> ScoreBins:
    return bins.model_copy(update={"scores": tuple(score - threshold for score in bins.scores)})


async def _open_ordered_pairs(parts: Fixed) -> Floats:
    """Open, for each part and output, how many pairs of a positive and a negative row are in the right order.

    Two rows in one bin count half.
    """
    under = await parts[..., : _POSITIVES + 1].mask()
    positives, negatives = under[..., _POSITIVES], under[..., _ROWS] - under[..., _POSITIVES]
    pairs = 0.5 * (positives[:, 1:] - positives[:, :-1]) * (negatives[:, 1:] + negatives[:, :-1])
    return await pairs.sum(axis=1)[:, 0].open(Disclosure.AUC)


async def _open_totals(parts: Fixed, kept: Flags, threshold: float) -> list[tuple[ScoreBins, ...]]:
    under = np.zeros(parts.shape, np.int64)
    under[:, kept] = await parts[:, kept].open(Disclosure.SCORE_BINS)

    def bins(totals: Indices) -> ScoreBins:
        rows, positives, sums = np.diff(totals, axis=0).T
        scores, above, below = (tuple(each.tolist()) for each in (sums / rows / _UNIT, positives, rows - positives))
        # Unchecked, since a site may lack a class. Its bins are never stored.
        return shifted_bins(ScoreBins.model_construct(scores=scores, positives=above, negatives=below), threshold)

    return [tuple(bins(own[edges, output]) for output, edges in enumerate(kept.T)) for own in under]


async def _shortened(scores: Fixed) -> Fixed:
    limit, parts = 2**_CLIP_RANGE, []
    for tile in row_tiles(scores.shape[0], 2 * scores.shape[1]):
        part = scores[tile]
        beyond = await _negative_part(join([(limit - part)[None], (part + limit)[None]]))
        parts.append(await (part + beyond[0] - beyond[1]).ldexp(_SHORT_BITS).rescale(to=0))
    return join(parts)


async def _edges(held_out: SharedFolds, short: Fixed) -> Floats:
    """Return whole numbers, with a row for each edge and a column for each output."""
    sums = join([short.sum(axis=0), (short * short).sum(axis=0)])
    mean, square = await sums.open(Disclosure.SCORE_MOMENTS) / held_out.counts.sum()
    edges = mean + np.sqrt(np.maximum(square - mean**2, 0)) * _EDGES[:, None]
    return np.asarray(np.trunc(np.clip(edges, -(2 << _SHORT_RANGE), 2 << _SHORT_RANGE)))


async def _negative_part(x: Fixed) -> Fixed:
    """Return min(x, 0). It is exact, since the one bit that is truncated is a zero."""
    return (await x.extended(x.scale + 1).truncate_relu(x.scale, SCORE_RANGE, exact_bits=x.scale + 1))[1]
