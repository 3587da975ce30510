"""A histogram of one output's scores, exact or noisy, and the figures that follow from it.

Every figure is a ratio of sums that are linear in each side's counts. So noisy counts are used as they were opened,
negative ones too: to clip them at zero would invent rows at the wrong end.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.svm.metrics import ScoreBins
from ppsvm_common.svm.selection import Selection

_PARTS = 6  # Into which a bin is cut.
_NEWTON_STEPS, _STEEPEST = 30, 20.0  # The slope is per deviation of the scores.


@dataclass(frozen=True)
class ScoreCounts:
    """The bins rise along the last axis. The counts may have a first axis, of histograms that might have been."""

    scores: Floats  # Each bin's middle.
    widths: Floats  # Zero where all of a bin's rows have that very score.
    positives: Floats
    negatives: Floats
    noise: float = 0.0  # The deviation of each count.

    @classmethod
    def of_rows(cls, scores: Floats, positive: Flags) -> Self:
        distinct, places = np.unique(scores, return_inverse=True)
        above, below = (np.bincount(places, side).astype(float) for side in (positive, ~positive))
        return cls(distinct, np.zeros(len(distinct)), above, below)

    @classmethod
    def of_bins(cls, bins: ScoreBins) -> Self:
        scores, positives, negatives = (np.array(each, float) for each in (bins.scores, bins.positives, bins.negatives))
        return cls(scores, np.gradient(scores) if len(scores) > 1 else np.zeros(1), positives, negatives)

    @cached_property
    def parts(self) -> Self:
        """The same rows in narrower bins. Within a wide one, the positive rows lean upwards as they do overall."""
        if not self.widths.any():
            return self
        scores = self.scores[:, None] + self.widths[:, None] * ((np.arange(_PARTS) + 0.5) / _PARTS - 0.5)
        slope, offset = self._pilot
        odds = np.clip(slope * scores + offset, -30, 30)

        def cut(counts: Floats, leanings: Floats) -> Floats:
            fractions = leanings / leanings.sum(axis=1, keepdims=True)
            return np.asarray((counts[..., None] * fractions).reshape(*counts.shape[:-1], -1))

        positives, negatives = cut(self.positives, chance_of(odds)), cut(self.negatives, chance_of(-odds))
        rising = np.maximum.accumulate(scores.ravel())
        return replace(self, scores=rising, widths=np.zeros(scores.size), positives=positives, negatives=negatives)

    @property
    def cuts(self) -> Floats:
        """The score just under each bin."""
        return np.append(self.scores[0] - 1e-6, (self.scores[1:] + self.scores[:-1]) / 2)

    @cached_property
    def flagged(self) -> tuple[Floats, Floats]:
        """The positive and the negative rows that lie above each of `cuts`."""
        hits, alarms = (each[..., ::-1].cumsum(axis=-1)[..., ::-1] for each in (self.positives, self.negatives))
        return hits, alarms

    def auc(self) -> Floats:
        hits, alarms = self.flagged
        ordered = (self.negatives * (hits - self.positives / 2)).sum(axis=-1)
        return ratio(ratio(ordered, hits[..., 0]), alarms[..., 0])

    def average_precision(self) -> Floats:
        """Rows that tie are flagged together. Within a part of a wide bin, the mean row lies half way down."""
        parts, (hits, alarms), below = self.parts, self.parts.flagged, 0.5 * self.widths.any()
        found, others = hits - below * parts.positives, alarms - below * parts.negatives
        precisions = np.clip(found / np.maximum(found + others, 1e-9), 0, 1)
        return ratio((parts.positives * precisions).sum(axis=-1), hits[..., 0])

    def mean(self, of_positives: Floats | float, of_negatives: Floats | float) -> Floats:
        """The mean over all rows of what each bin gives its rows."""
        total = (self.positives * of_positives + self.negatives * of_negatives).sum(axis=-1)
        return ratio(total, (self.positives + self.negatives).sum(axis=-1))

    def slope(self) -> Floats:
        """Of a logistic regression of the side on the score."""
        return self._line(self.positives, self.negatives, self._pilot)[0]

    def threshold(self, selection: Selection) -> float:
        """The cut that just reaches the selection's sensitivity or specificity."""
        (hits, alarms), cuts = self.parts.flagged, self.parts.cuts
        if selection.sensitivity:
            return float(cuts[hits >= selection.sensitivity * hits[0] - 1e-9][-1])
        assert selection.specificity
        enough = alarms <= (1 - selection.specificity) * alarms[0] + 1e-9
        return float(cuts[enough][0] if enough.any() else self.parts.scores[-1] + 1e-6)

    @cached_property
    def _usual(self) -> tuple[Floats, Floats]:
        above, below = (np.atleast_2d(each).mean(axis=0) for each in (self.positives, self.negatives))
        return np.maximum(above, 0), np.maximum(below, 0)

    @cached_property
    def _pilot(self) -> tuple[float, float]:
        slope, offset = self._line(*self._usual, (0.0, 0.0))
        return float(slope), float(offset)

    def _line(self, positives: Floats, negatives: Floats, start: tuple[float, float]) -> tuple[Floats, Floats]:
        """Newton's method with short steps, for every histogram at once. Returns the slopes and the offsets."""
        rows, usual = positives + negatives, np.add(*self._usual) + 1e-12
        centre = float(np.average(self.scores, weights=usual))
        unit = float(np.sqrt(np.average((self.scores - centre) ** 2, weights=usual))) or 1.0
        design = np.stack([(self.scores - centre) / unit, np.ones(len(usual))])
        products = (design[:, None] * design).reshape(4, -1).T
        line = np.zeros((*rows.shape[:-1], 2)) + np.array([start[0] * unit, start[1] + start[0] * centre])
        for _ in range(_NEWTON_STEPS):
            chances = chance_of(line @ design)
            bend = (np.maximum(rows, 0) * chances * (1 - chances) @ products).reshape(*line.shape, 2) + 1e-6 * np.eye(2)
            step = np.linalg.solve(bend, ((positives - rows * chances) @ design.T)[..., None])[..., 0]
            before, step = line, step / np.maximum(1, abs(step).max(axis=-1, keepdims=True))
            line = np.clip(line + step, -_STEEPEST, _STEEPEST)
            if abs(line - before).max() < 1e-7:
                break
        return line[..., 0] / unit, line[..., 1] - line[..., 0] * centre / unit


def chance_of(log_odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where there are no rows to divide by, or noise has taken them away."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
