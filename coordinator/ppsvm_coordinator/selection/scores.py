"""From held-out rows' scores to pooled figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.svm.calibration import Platt, fit_sigmoid
from ppsvm_common.svm.estimates import estimated, from_confusion, from_errors, tables_of
from ppsvm_common.svm.metrics import ScoreBins, Validation
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.score_counts import ScoreCounts
from ppsvm_common.svm.selection import Metric

_MOST_BINS = 100


@dataclass(frozen=True)
class HeldOut:
    """Some rows, each scored by a model that was not trained on it. A target of -1 is a label that it lacks."""

    targets: Floats
    scores: Floats
    layout: OutputLayout

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        targets = np.concatenate([part.targets for part in parts])
        return cls(targets, np.concatenate([part.scores for part in parts]), parts[0].layout)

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

    def only(self, rows: Indices) -> Self:
        return replace(self, targets=self.targets[rows], scores=self.scores[rows])

    def validation(
        self,
        folds: int,
        platt: Platt | None,
        min_rows: int,
        *,
        most_probable: bool = True,
        sites: Mapping[str, Indices] | None = None,
    ) -> Validation:
        """Predict as the published model will (with `platt`, if `most_probable`, that class), and pool the figures.

        `sites` has each site's rows. No bin of scores, and no site that is shown, has fewer than `min_rows` of them.
        """
        deciding = platt if most_probable else None
        shown = {name: self.only(rows) for name, rows in (sites or {}).items() if len(rows) >= max(1, min_rows)}
        by_site = {name: own._judged(folds, platt, deciding, None) for name, own in shown.items()}
        return self._judged(folds, platt, deciding, max(1, min_rows)).model_copy(update={"sites": by_site})

    def _judged(self, folds: int, platt: Platt | None, deciding: Platt | None, min_rows: int | None) -> Validation:
        """Without `min_rows` it is a site's, which has no curves, and an AUC only with two classes."""
        layout, scores, classes = self.layout, self.scores, self.layout.classes
        if not classes:
            estimates = from_errors(self.targets, scores[:, 0])
            return Validation(rows=len(scores), folds=folds, rmse=self.score("rmse"), estimates=estimates)
        predicted = deciding.probabilities(scores, layout).argmax(axis=1) if deciding else layout.winners(scores)
        counts = self._confusion(predicted)
        known = counts[:classes, :classes]
        outputs = [_Ranked.of(*each) for each in self._outputs() if len(each[0])] if min_rows or classes == 2 else []
        exact = [ScoreCounts.of_rows(*each) for each in outputs]
        validation = Validation.of(counts, folds).model_copy(update={"confusion": tuple(map(tuple, known.tolist()))})
        fine = [each.binned(1) for each in outputs]
        validation = estimated(validation, known.astype(float), fine, platt, exact=exact)
        published: dict[str, object] = {"cutoffs": (), "calibration": ()}
        if min_rows and len(outputs) == scores.shape[1] and all(each.has_both_sides for each in outputs):
            bins = published["bins"] = tuple(each.bins(min_rows) for each in outputs)
            if classes == 2:
                published |= tables_of(ScoreCounts.of_bins(bins[0]), platt)
        if len(counts) > classes:
            overall = from_confusion(counts.astype(float))
            published |= {name: overall[name].value for name in ("accuracy", "balanced_accuracy")}
            published["estimates"] = validation.estimates | overall
        return validation.model_copy(update=published)

    def _confusion(self, predicted: Indices) -> Indices:
        """Rows whose label the model lacks make one more class, which is never predicted."""
        classes = self.layout.classes + bool(self.targets.min() < 0)
        cells = self.targets.astype(np.int64) % classes * classes + predicted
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


class _Ranked(NamedTuple):
    """One output's rows, by rising score."""

    scores: Floats
    positive: Flags

    @classmethod
    def of(cls, scores: Floats, positive: Flags) -> Self:
        order = np.argsort(scores)
        return cls(scores[order], positive[order])

    @property
    def has_both_sides(self) -> bool:
        return bool(self.positive.any() and not self.positive.all())

    def binned(self, min_rows: int) -> ScoreCounts:
        """Make bins of equal size, none of which has fewer than `min_rows` rows."""
        count = min(max(len(self.scores) // min_rows, 1), _MOST_BINS)
        size, larger = divmod(len(self.scores), count)
        sizes = size + (np.arange(count) < larger)
        sums, positives = (np.add.reduceat(each.astype(float), sizes.cumsum() - sizes) for each in self)
        return ScoreCounts(sums / sizes, np.zeros(count), positives, sizes - positives)

    def bins(self, min_rows: int) -> ScoreBins:
        counts = self.binned(min_rows)
        positives, negatives = counts.positives.tolist(), counts.negatives.tolist()
        return ScoreBins(scores=counts.scores.tolist(), positives=positives, negatives=negatives)
