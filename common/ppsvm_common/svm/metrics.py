"""How well a model does on rows that it was not trained on. Every figure is pooled over rows and folds."""

import math
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.schema import Schema
from ppsvm_common.svm.selection import Metric

NEEDS_KERNEL = "trainable only with --disclose kernel"
# Stored text, in which the first release's words for `NEEDS_KERNEL` are replaced as it is read.
Reworded = Annotated[str, AfterValidator(lambda text: text.replace("out of reach on shares", NEEDS_KERNEL))]
# Of the figures that are not fractions.
RANGES = {"gain": (-1, 1), "calibration_slope": (-10, 10), "rmse": (0, math.inf), "baseline_rmse": (0, math.inf)}
# In a model with less noise. A threshold may also fall a little otherwise there, and trade one error for the other.
_MAY_BE_LOWER = {"sensitivity", "specificity", "precision", "brier", "calibration_slope", "rmse"}
_MAY_BE_HIGHER = {"sensitivity", "specificity", "precision", "auc", "pr_auc", "accuracy", "balanced_accuracy", "gain"}


class ScoreBins(Schema):
    """One output's held-out scores in rising bins, from which ROC and calibration curves are drawn."""

    scores: tuple[float, ...]  # Each bin's mean score.
    positives: tuple[NonNegativeInt, ...]  # Each bin's rows of the output's positive class.
    negatives: tuple[NonNegativeInt, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.scores) == len(self.positives) == len(self.negatives):
            raise ValueError("each bin needs a score and two counts")
        if not any(self.positives) or not any(self.negatives):
            raise ValueError("the bins need rows of both sides")
        return self

    def roc(self) -> tuple[Floats, Floats]:
        """Return the false and the true positive rates, from (0, 0) to (1, 1)."""
        false, true = (np.cumsum([0.0, *counts[::-1]]) for counts in (self.negatives, self.positives))
        return false / false[-1], true / true[-1]

    def auc(self) -> float:
        false, true = self.roc()
        return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


class Estimate(Schema):
    """A figure and its 95% interval, which allows for the choice of rows and for any noise."""

    value: float
    low: float
    high: float


class Cutoff(Schema):
    """What it would give to call positive the rows above a score."""

    score: float
    risk: float | None  # The probability at that score, if the model gives those.
    flagged: Estimate  # The fraction of all rows.
    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate


class RiskGroup(Schema):
    """Rows of like probability."""

    predicted: float
    observed: Estimate
    rows: PositiveInt


class Validation(Schema):
    """How the published candidate did on held-out rows, or how a finished model does on some table."""

    rows: PositiveInt
    folds: PositiveInt  # 1 for a held-out fraction.
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auc: float | None = None  # With several outputs, their mean.
    rmse: NonNegativeFloat | None = None
    confusion: tuple[tuple[NonNegativeInt, ...], ...] = ()  # By true class, then by predicted class.
    bins: tuple[ScoreBins, ...] = ()  # One for each of the model's outputs.
    # By the names in `verdicts.FIGURES`, and "gain", which is the accuracy less the baseline.
    estimates: dict[str, Estimate] = Field(default_factory=dict)
    cutoffs: tuple[Cutoff, ...] = ()  # For two classes, by rising score.
    calibration: tuple[RiskGroup, ...] = ()
    sites: dict[str, "Validation"] = Field(default_factory=dict)  # In a horizontal study, each party's own rows.

    @classmethod
    def of(cls, confusion: Indices, folds: int, auc: float | None = None, bins: tuple[ScoreBins, ...] = ()) -> Self:
        hits, rows = confusion.diagonal(), confusion.sum(axis=1)
        return cls(
            rows=int(rows.sum()),
            folds=folds,
            accuracy=float(hits.sum() / rows.sum()),
            balanced_accuracy=float(np.mean(hits[rows > 0] / rows[rows > 0])),
            auc=auc,
            confusion=confusion.tolist(),
            bins=bins,
        )

    def reaching(self, published: Mapping[str, Estimate]) -> Self:
        """Widen each interval to reach the published model's own estimate, and each site's by as much.

        Under noise the folds' models are worse than the published one, so their own intervals would often miss it.
        """

        def moved(name: str, own: Estimate) -> Estimate:
            if name not in published or name not in self.estimates:
                return own
            (least, most), theirs, pooled = RANGES.get(name, (0, 1)), published[name], self.estimates[name]
            down = max(0, pooled.low - theirs.low) if name in _MAY_BE_LOWER else 0
            up = max(0, theirs.high - pooled.high) if name in _MAY_BE_HIGHER else 0
            return Estimate(value=own.value, low=max(least, own.low - down), high=min(most, own.high + up))

        def widened(judged: "Validation") -> dict[str, Estimate]:
            return {name: moved(name, own) for name, own in judged.estimates.items()}

        sites = {site: own.model_copy(update={"estimates": widened(own)}) for site, own in self.sites.items()}
        return self.model_copy(update={"estimates": widened(self), "sites": sites})

    def figures(self) -> dict[str, float]:
        return self.model_dump(include={"accuracy", "balanced_accuracy", "auc", "rmse"}, exclude_none=True)


class Candidate(Schema):
    C: PositiveFloat
    gamma: PositiveFloat | None  # None for the linear kernel.
    score: float | None  # The mean over the folds or, on shares, pooled over them. None if it was skipped.
    skipped: Reworded | None = None  # The reason, if it was skipped.


class Grid(Schema):
    metric: Metric
    candidates: tuple[Candidate, ...]  # By C, then by gamma.
    best: NonNegativeInt  # The position of the published one.
