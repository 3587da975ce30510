"""Ask for counts of the rows' scores."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.sums.bounds import MAX_NORM
from ppsvm_common.sums.exact import MOST_EDGES
from ppsvm_common.sums.queries import Bins, Confusion, Folds
from ppsvm_common.svm.calibration import Platt
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.judging.sigmoids import NoisyBins, whole_counts
from ppsvm_coordinator.private.sums import Sums

_FEWEST_EDGES, _ROWS_PER_NOISE = 7, 8
_TAIL = 0.9  # In deviations: the width that is given to an outer bin, whose rows lie mostly near its edge.


def scored_rows(rows: int, folds: Folds) -> int:
    return math.floor(rows * folds.holdout) if folds.holdout else rows


def whole_confusion(counts: Floats, rows: int) -> Indices:
    """Return whole counts that are not negative, of at most so many rows."""
    # Take the same off each count that stays positive. Only clipping at zero would invent rows.
    total, falling = np.clip(counts.sum(), 1, max(1, rows)), np.sort(counts, axis=None)[::-1]
    cut = ((falling.cumsum() - total) / np.arange(1, counts.size + 1)).max()
    return whole_counts(np.maximum(counts - cut, 0)).reshape(counts.shape)


@dataclass(frozen=True)
class Scorer:
    """Models on the features that the parties now hold, of which the last is `constant`.

    A row is scored by the model that leaves it out. With `handicaps`, its margin is first cut by its class's.
    """

    sums: Sums
    weights: Floats  # (features, models, outputs)
    folds: Folds
    constant: float
    centres: Floats  # About where each output's scores lie,
    spreads: Floats  # and how widely.
    handicaps: Floats | float = 0

    @classmethod
    def of(cls, descent: Descent, weights: Floats, folds: Folds, handicaps: Floats | float = 0) -> Self:
        """Made-up rows show where the scores lie."""
        features = descent.features
        scores = (features.made_up @ weights.reshape(len(weights), -1)).reshape(-1, weights.shape[2])
        return cls(descent.sums, weights, folds, features.constant, scores.mean(axis=0), scores.std(axis=0), handicaps)

    @property
    def rows(self) -> int:
        return scored_rows(self.sums.rows, self.folds)

    def through(self, slopes: Floats | float, offsets: Floats | float) -> Self:
        """The models whose scores are these lines of this one's."""
        weights = self.weights * slopes
        weights[-1] += np.divide(offsets, self.constant)
        centres, spreads = self.centres * slopes + offsets, self.spreads * slopes
        return replace(
            self, weights=weights, centres=centres, spreads=spreads, handicaps=self.handicaps * np.mean(slopes)
        )

    def most_probable(self, platt: Platt) -> Self:
        """The models whose highest score is this one's most probable class."""
        steepest = max(platt.slopes)
        return self.through(np.divide(platt.slopes, steepest), np.divide(platt.offsets, steepest))

    async def confusion(self, rho: float | None, *, by_site: bool = False) -> tuple[Floats, float]:
        """Return the counts as they were opened, and the deviation of the noise in each."""
        query = Confusion(rho=rho, by_site=by_site, **self._fields()[1])
        return await self.sums.total(query), self.sums.noise.total(query)

    async def confusions(self, rho: float | None, by_site: bool) -> list[tuple[Floats, float]]:
        """The same for each site, or for the pooled rows alone."""
        counts, noise = await self.confusion(rho, by_site=by_site)
        return [(own, noise) for own in (counts if by_site else [counts])]

    async def histograms(
        self, rho: float | None, *, by_site: bool = False, cut: float | None = None, rarest: float | None = None
    ) -> list[NoisyBins]:
        """Return each site's, or the pooled one alone. With one output, an edge lies at `cut`.

        There are more edges where the rows outweigh the noise. `rarest` is the fewest that a histogram's side has.
        """
        outputs, blank = self.weights.shape[2], np.zeros((1, self.weights.shape[2]))
        noise = self.sums.noise.total(Bins(rho=rho, by_site=by_site, edges=blank, **self._fields()[1]))
        afforded = (rarest or 2 * self.rows / max(2, outputs)) / max(noise, 1e-9) / _ROWS_PER_NOISE
        count = int(np.clip(afforded, _FEWEST_EDGES, MOST_EDGES - 1))
        # Among many classes, an output's own rows score far above the rest.
        reach = float(np.interp(count, [_FEWEST_EDGES, MOST_EDGES], [1.5, 2.8]))
        marks = np.linspace(-reach, reach, count) if outputs == 1 else np.linspace(-1.2, 3.7, count)
        spreads = np.maximum(self.spreads, 1e-9)
        edges = self.centres + marks[:, None] * spreads
        if cut is not None:
            nearest = edges[abs(edges - cut).argmin(), 0]
            edges = edges - nearest + cut if edges[0, 0] <= cut <= edges[-1, 0] else np.sort([*edges, [cut]], axis=0)
        tail = _TAIL * spreads
        lows, highs = np.vstack([edges[0] - tail, edges]), np.vstack([edges, edges[-1] + tail])
        # A bin that reaches out to a far cut has its rows at its inner end.
        lows, highs = (
            np.maximum(lows, np.minimum(highs, self.centres) - tail),
            np.minimum(highs, np.maximum(lows, self.centres) + tail),
        )
        counts = await self.counts(rho, edges, by_site=by_site)
        middles, widths = (lows + highs) / 2, highs - lows
        return [
            NoisyBins(middles, own[..., 0], own[..., 1], noise, widths) for own in (counts if by_site else [counts])
        ]

    async def counts(self, rho: float | None, edges: Floats, *, by_site: bool = False) -> Floats:
        # Scores that barely vary about a large offset would otherwise all round alike.
        scale, fields = self.through(1.0, -self.centres)._fields()
        edges = np.clip((edges - self.centres) / scale, -MAX_NORM, MAX_NORM)
        return await self.sums.total(Bins(rho=rho, by_site=by_site, edges=edges, **fields))

    def _fields(self) -> tuple[float, dict[str, Any]]:
        """Return a divisor, which changes no row's rank, and a query's fields divided by it.

        On shares the tiny weights of a small C would otherwise round to zero.
        """
        length = float(np.linalg.norm(self.weights, axis=0).max())
        scale = max(min(1.0, length), 1.01 * length / MAX_NORM) or 1.0
        handicaps = np.minimum(self.handicaps / scale, [MAX_NORM]).tolist()
        return scale, {"weights": self.weights / scale, "folds": self.folds, "handicaps": handicaps}
