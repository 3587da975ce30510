"""From scores to probabilities (Platt 1999)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from ppsvm_common.arrays import Floats
from ppsvm_common.schema import Schema
from ppsvm_common.svm.metrics import ScoreBins
from ppsvm_common.svm.outputs import OutputLayout

# The slope per standard deviation of the scores stays positive: on a small table, chance alone could reverse it.
_LEAST_SLOPE = 0.01
_ROUNDING = 1e-9  # Scores that differ by less count as equal.


class Platt(Schema):
    """For each output, the log-odds `slope * score + offset` of its positive class."""

    slopes: tuple[PositiveFloat, ...]
    offsets: tuple[float, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.slopes) != len(self.offsets):
            raise ValueError("each slope needs one offset")
        return self

    @classmethod
    def of(cls, lines: Sequence[Sequence[float]]) -> Self:
        slopes, offsets = zip(*lines, strict=True)
        return cls(slopes=slopes, offsets=offsets)

    @classmethod
    def fitted_to(cls, outputs: Sequence[ScoreBins]) -> Self:
        return cls.of([fit_sigmoid(*map(np.array, (bins.scores, bins.positives, bins.negatives))) for bins in outputs])

    def shifted(self, threshold: float) -> Self:
        """The same probabilities, for scores from which `threshold` has been taken."""
        return self.of(
            [(slope, offset + slope * threshold) for slope, offset in zip(self.slopes, self.offsets, strict=True)]
        )

    def probabilities(self, scores: Floats, layout: OutputLayout) -> Floats:
        """Return (rows, classes). Pairs are coupled as by Price, Knerr, Personnaz and Dreyfus (1995)."""
        odds = scores * self.slopes + self.offsets
        # Each class's weight is 1 / (1 + the sum of the odds against it), kept as a logarithm.
        against = np.logaddexp(0, -odds) if layout.against_rest else layout.by_class(-odds.T, odds.T, np.logaddexp).T
        weights: Floats = np.exp(against.min(axis=1, keepdims=True) - against)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights


def fit_sigmoid(scores: Floats, positives: Floats, negatives: Floats) -> tuple[float, float]:
    """Fit the slope and the offset by maximum likelihood, given how many rows of each side have each score.

    Platt's targets stop a little short of 0 and 1, so that classes which do not overlap give a finite slope.
    """
    from scipy.optimize import minimize  # It is slow to import, and scoring does without it.
    from scipy.special import expit

    rows, above, below = positives + negatives, positives.sum(), negatives.sum()
    fractions = rows / rows.sum()
    targets = (positives * (above + 1) / (above + 2) + negatives / (below + 2)) / rows.sum()
    mean = float(fractions @ scores)
    deviation = float(np.sqrt(fractions @ (scores - mean) ** 2))
    if deviation <= _ROUNDING * max(1.0, abs(mean)):
        deviation = 1.0
    design = np.stack([(scores - mean) / deviation, np.ones(len(scores))])

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = line @ design
        return fractions @ np.logaddexp(0, odds) - targets @ odds, design @ (fractions * expit(odds) - targets)

    bounds, precise = [(_LEAST_SLOPE, None), (None, None)], {"ftol": 1e-14, "gtol": 1e-9}
    slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options=precise).x.tolist()
    return slope / deviation, offset - slope * mean / deviation
