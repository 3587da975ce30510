"""From scores to probabilities (Platt 1999)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from ppsvm_common.arrays import Floats
from ppsvm_common.schema import Schema
from ppsvm_common.svm.predictor import Voting

# Per deviation of the scores. On a small table, chance alone can make probability fall as the score rises.
_LEAST_SLOPE = 0.01
_ROUNDING = 1e-9  # Scores that differ by less are all one.


class Platt(Schema):
    """For each output, the log-odds `slope * score + offset` of the class that a high score speaks for."""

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

    def probabilities(self, scores: Floats, classes: int, voting: Voting) -> Floats:
        """(rows, classes). Pairs are coupled as by Price, Knerr, Personnaz and Dreyfus (1995)."""
        odds = scores * self.slopes + self.offsets
        # Each class's weight is 1 / (1 + the sum of the odds against it), kept as a logarithm.
        if classes == 2:
            against = np.logaddexp(0, np.hstack([odds, -odds]))
        elif voting == "one-against-rest":
            against = np.logaddexp(0, -odds)
        else:
            against = np.zeros((len(scores), classes))
            for first, second, pair in zip(*np.triu_indices(classes, 1), odds.T, strict=True):
                against[:, first] = np.logaddexp(against[:, first], -pair)
                against[:, second] = np.logaddexp(against[:, second], pair)
        weights: Floats = np.exp(against.min(axis=1, keepdims=True) - against)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights


def fit_sigmoid(scores: Floats, positives: Floats, negatives: Floats) -> tuple[float, float]:
    """The likeliest slope and offset, given how many rows of each side have each score.

    Platt's targets stop a little short of 0 and 1, so that classes which do not overlap give a finite slope.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    rows, above, below = positives + negatives, positives.sum(), negatives.sum()
    shares = rows / rows.sum()
    targets = (positives * (above + 1) / (above + 2) + negatives / (below + 2)) / rows.sum()
    mean = float(shares @ scores)
    deviation = float(np.sqrt(shares @ (scores - mean) ** 2))
    if deviation <= _ROUNDING * max(1.0, abs(mean)):
        deviation = 1.0
    terms = np.stack([(scores - mean) / deviation, np.ones(len(scores))])

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = line @ terms
        return shares @ np.logaddexp(0, odds) - targets @ odds, terms @ (shares * expit(odds) - targets)

    bounds, precise = [(_LEAST_SLOPE, None), (None, None)], {"ftol": 1e-14, "gtol": 1e-9}
    slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options=precise).x.tolist()
    return slope / deviation, offset - slope * mean / deviation
