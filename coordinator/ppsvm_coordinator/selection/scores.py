"""From held-out rows' scores to pooled figures."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.svm.calibration import Platt, fit_sigmoid
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.selection import Metric

_MOST_BINS = 100


@dataclass(frozen=True)
class HeldOut:
    """Some rows, each scored by a model that was not trained on it."""

    targets: Floats
    scores: Floats
    layout: OutputLayout

    def score(self, metric: Metric) -> float:
        if metric == "rmse":
            return float(np.sqrt(np.mean((self.scores[:, 0] - self.targets) ** 2)))
        if metric == "auc":
            return float(np.mean([_auc(scores, positive) for scores, positive in self._outputs()]))
        counted = Validation.of(self._confusion(self.layout.winners(self.scores)), folds=1)
        return counted.figures()[metric.replace("-", "_")]

    def calibrate(self) -> Platt:
        sides = ((scores, positive.astype(np.float64)) for scores, positive in self._outputs())
        return Platt.of([fit_sigmoid(scores, positive, 1 - positive) for scores, positive in sides])

    def validation(self, folds: int, platt: Platt | None, min_rows: int) -> Validation:
        """Predict as the published model will (with `platt`, the most probable class), and pool the figures."""
        if not self.layout.classes:
            return Validation(rows=len(self.targets), folds=folds, rmse=self.score("rmse"))
        layout, scores = self.layout, self.scores
        predicted = platt.probabilities(scores, layout).argmax(axis=1) if platt else layout.winners(scores)
        bins = tuple(_bins(scores, positive, min_rows) for scores, positive in self._outputs())
        return Validation.of(self._confusion(predicted), folds, self.score("auc"), bins)

    def _confusion(self, predicted: Indices) -> Indices:
        classes = self.layout.classes
        cells = self.targets.astype(np.int64) * classes + predicted
        return np.bincount(cells, minlength=classes**2).reshape(classes, classes)

    def _outputs(self) -> Iterator[tuple[Floats, Flags]]:
        """Yield each output's scores for the rows that it tells apart, and which of those rows are positive."""
        if self.layout.against_rest:
            yield from ((scores, self.targets == own) for own, scores in enumerate(self.scores.T))
            return
        members = [np.flatnonzero(self.targets == index) for index in range(self.layout.classes)]
        for scores, (first, second) in zip(self.scores.T, self.layout.pairs(), strict=True):
            rows = np.sort(np.concatenate([members[first], members[second]]))
            yield scores[rows], self.targets[rows] == first


def _auc(scores: Floats, positive: Flags) -> float:
    """Return the fraction of pairs of a positive and a negative row that are in the right order. A tie counts half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(negatives, scores[positive], "right")
    return float(below.mean() / 2 / len(negatives))


def _bins(scores: Floats, positive: Flags, min_rows: int) -> ScoreBins:
    """Make bins of equal size, none of which has fewer than `min_rows` rows."""
    groups = np.array_split(np.argsort(scores), min(max(len(scores) // min_rows, 1), _MOST_BINS))
    return ScoreBins(
        scores=tuple(float(scores[rows].mean()) for rows in groups),
        positives=tuple(int(positive[rows].sum()) for rows in groups),
        negatives=tuple(int((~positive[rows]).sum()) for rows in groups),
    )
