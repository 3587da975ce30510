"""Platt's sigmoids from noisy histograms of scores, and those histograms made smooth by them.

Maximum likelihood would take a few rows of noise in a far bin for gross errors, and flatten the sigmoid. Here each
bin's residual is linear in its two counts and is divided by its deviation, so such a bin bears on nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.metrics import ScoreBins
from ppsvm_common.svm.score_counts import ScoreCounts

# Weak priors, which decide only where the counts are mostly noise. Scores are in their own deviations.
_USUAL_SLOPE, _SLOPE_DOUBT = 3.0, 0.7  # The doubt is in the slope's logarithm.
_BOUNDARY_DOUBT = 0.3  # In the log odds at a score of zero, which the hinge loss puts near the even point.
_OUTPUT_DOUBT = 0.25  # In how far one of many outputs departs from their common line.
_MISFIT = 0.02  # Of a bin's rows: how far the truth may be from any sigmoid.
_REWEIGHTINGS = 4


def whole_counts(counts: Floats) -> Indices:
    """Round through the running total, so that the counts keep their sum. The result is flat."""
    return np.asarray(np.diff(np.rint(counts.cumsum()), prepend=0), np.int64)


@dataclass(frozen=True)
class NoisyBins:
    """The arrays are (bins, outputs). The counts are as opened, and may be negative."""

    scores: Floats
    negatives: Floats
    positives: Floats
    noise: float
    widths: Floats | float = 0.0

    def outputs(self) -> list[ScoreCounts]:
        arrays = self.scores, self.widths + 0 * self.scores, self.positives, self.negatives
        return [
            ScoreCounts(scores, widths, above, below, self.noise)
            for scores, widths, above, below in zip(*(each.T for each in arrays), strict=True)
        ]

    def platt(self, log_odds_at_zero: float = 0.0) -> Platt:
        """Fit one line to all outputs together, and then let each output depart from it."""
        centre, unit = float(self.scores.mean()), float(self.scores.std()) or 1.0
        scores, outputs = (self.scores - centre) / unit, self.scores.shape[1]

        def prior(line: Floats) -> Floats:
            # The heavy tail lets the counts overrule it, as for a rare class whose scores never reach zero.
            boundary = (line[1] - np.exp(line[0]) * centre / unit - log_odds_at_zero) / _BOUNDARY_DOUBT
            off = np.sign(boundary) * np.sqrt(2 * np.log1p(boundary**2)) if outputs == 1 else line[1] / 10
            return np.array([(line[0] - np.log(_USUAL_SLOPE)) / _SLOPE_DOUBT, off])

        start = np.array([np.log(_USUAL_SLOPE), np.clip(_USUAL_SLOPE * centre / unit, -2, 2)])
        lines = [common := self._fit(scores, slice(None), start, prior)]
        if outputs > 1:
            lines = [
                self._fit(scores, at, common, lambda line: (line - common) / _OUTPUT_DOUBT) for at in range(outputs)
            ]
        return Platt.of([(np.exp(steep) / unit, offset - np.exp(steep) * centre / unit) for steep, offset in lines])

    def smoothed(self, platt: Platt) -> tuple[ScoreBins, ...]:
        """Return whole counts. A bin departs from the sigmoid only as far as its own counts outweigh the noise."""
        chances = expit(self.scores * platt.slopes + platt.offsets)
        rows = np.maximum(self.positives + self.negatives, 0)
        # The variance of a true departure: by sampling, and since the truth is no sigmoid.
        real = rows * chances * (1 - chances) + (_MISFIT * rows) ** 2
        departure = (self.positives - rows * chances) * real / (real + self.noise**2 + 1e-30)
        positives = np.clip(rows * chances + departure, 0, rows)
        bins = []
        for scores, *sides in zip(self.scores.T, (rows - positives).T, positives.T, strict=True):
            # Each side keeps at least one row, in its own end bin.
            below, above = map(whole_counts, sides)
            below[0], above[-1] = below[0] + (not below.any()), above[-1] + (not above.any())
            used = below + above > 0
            bins.append(
                ScoreBins(scores=scores[used].tolist(), positives=above[used].tolist(), negatives=below[used].tolist())
            )
        return tuple(bins)

    def _fit(self, scores: Floats, outputs: int | slice, line: Floats, prior: Callable[[Floats], Floats]) -> Floats:
        """A line is the logarithm of its slope, and its offset."""
        scores, negatives, positives = (each[:, outputs].ravel() for each in (scores, self.negatives, self.positives))
        rows = positives + negatives

        def chances(line: Floats) -> Floats:
            return np.asarray(expit(np.exp(line[0]) * scores + line[1]))

        def residuals(line: Floats, deviations: Floats) -> Floats:
            return np.append((positives - rows * chances(line)) / deviations, prior(line))

        for _ in range(_REWEIGHTINGS):
            mixed = chances(line) * (1 - chances(line))
            deviations = np.sqrt(np.maximum(rows, 0) * mixed + self.noise**2 * (1 - 2 * mixed) + 1)
            line = least_squares(residuals, line, bounds=([-4, -np.inf], [4, np.inf]), args=(deviations,)).x
        return line
