"""From held-out rows' scores to pooled figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.svm.calibration import Platt, fit_sigmoid
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.svm.selection import Metric

_MOST_BINS = 100


@dataclass(frozen=True)
class HeldOut:
    """Some rows, each scored by a model that was not trained on it."""

    targets: Floats
    scores: Floats
    classes: int  # 0 for regression.
    predictor: Predictor  # Any one that lays out its outputs as these scores are.

    def score(self, metric: Metric) -> float:
        if metric == "rmse":
            return float(np.sqrt(np.mean((self.scores[:, 0] - self.targets) ** 2)))
        if metric == "auc":
            return float(np.mean([_auc(scores, positive) for scores, positive in self._outputs()]))
        counted = Validation.of(self._confusion(self.predictor.winners(self.scores, self.classes)), folds=1)
        return counted.figures()[metric.replace("-", "_")]

    def calibrate(self) -> Platt:
        sides = ((scores, positive.astype(np.float64)) for scores, positive in self._outputs())
        return Platt.of([fit_sigmoid(scores, positive, 1 - positive) for scores, positive in sides])

    def validation(self, folds: int, platt: Platt | None, min_rows: int) -> Validation:
        """Classes are predicted as the published model will: with `platt`, the most probable one."""
        if not self.classes:
            return Validation(rows=len(self.targets), folds=folds, rmse=self.score("rmse"))
        if platt:
            predicted = platt.probabilities(self.scores, self.classes, self.predictor.voting).argmax(axis=1)
        else:
            predicted = self.predictor.winners(self.scores, self.classes)
        bins = tuple(_bins(scores, positive, min_rows) for scores, positive in self._outputs())
        return Validation.of(self._confusion(predicted), folds, self.score("auc"), bins)

    def _confusion(self, predicted: Indices) -> Indices:
        cells = self.targets.astype(np.int64) * self.classes + predicted
        return np.bincount(cells, minlength=self.classes**2).reshape(self.classes, self.classes)

    def _outputs(self) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
        """For each output, the scores of the rows that it tells apart, and which of them a high score speaks for."""
        if self.classes == 2 or self.predictor.voting == "one-against-rest":
            for scores, own in zip(self.scores.T, [1] if self.classes == 2 else range(self.classes), strict=True):
                yield scores, self.targets == own
            return
        members = [np.flatnonzero(self.targets == index) for index in range(self.classes)]
        for scores, (first, second) in zip(self.scores.T, combinations(members, 2), strict=True):
            yield scores[np.concatenate([first, second])], np.arange(len(first) + len(second)) < len(first)


def _auc(scores: Floats, positive: NDArray[np.bool_]) -> float:
    """The share of pairs of a positive and a negative row that are in the right order. A tie counts half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(negatives, scores[positive], "right")
    return float(below.mean() / 2 / len(negatives))


def _bins(scores: Floats, positive: NDArray[np.bool_], min_rows: int) -> ScoreBins:
    """Bins of equal size, none of which has fewer than `min_rows` rows."""
    groups = np.array_split(np.argsort(scores), min(max(len(scores) // min_rows, 1), _MOST_BINS))
    return ScoreBins(
        scores=tuple(float(scores[rows].mean()) for rows in groups),
        positives=tuple(int(positive[rows].sum()) for rows in groups),
        negatives=tuple(int((~positive[rows]).sum()) for rows in groups),
    )
