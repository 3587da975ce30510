"""How good a private model is, from one noisy count of its errors, and what the analyst should be told of it."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import LabelGroups
from ppsvm_common.data.statistics import case_notices
from ppsvm_common.secure_svm.features.width import map_notices
from ppsvm_common.sums.queries import Folds
from ppsvm_common.svm.estimates import Estimates, from_confusion
from ppsvm_common.svm.verdicts import weakness
from ppsvm_common.text import listed, quoted
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.feature_map import FeatureMap
from ppsvm_coordinator.private.judging.scores import Scorer, whole_confusion
from ppsvm_coordinator.private.search import Trained

_LITTLE_SIGNAL = 500
_LEAST_PULL = 30  # C times the rows, in the label's deviations.


@dataclass(frozen=True)
class Verdict:
    summary: Summary
    counts: Indices  # The training rows, by true and predicted class.
    noise: float  # The deviation of one count.
    too_long: float  # The rows that are in no count since their features are too long.
    estimates: Estimates = field(default_factory=dict)

    @classmethod
    async def of(cls, summary: Summary, trained: Trained, rho: float) -> Self:
        """Each row's margin is cut by its own pull on the model. Otherwise even random labels would score well."""
        scorer, search = Scorer.of(trained.descent, trained.weights, Folds(), trained.self_pulls), trained.search
        if search.threshold is not None:
            scorer = scorer.through(1.0, -search.threshold)
        elif search.platt:
            scorer = scorer.most_probable(search.platt)
        opened, noise = await scorer.confusion(rho)
        counts = whole_confusion(opened, scorer.rows)
        estimates = from_confusion(opened, noise, np.array(summary.class_counts, float))
        return cls(summary, counts, noise, trained.descent.too_long, estimates)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.summary.rows)

    @property
    def baseline(self) -> float:
        return float(self.counts.sum(axis=1).max() / self.summary.rows)

    @property
    def accuracy_noise(self) -> float:
        return self.noise * math.sqrt(len(self.counts)) / self.summary.rows

    @property
    def has_new_classes(self) -> bool:
        """Whether clearly more rows lack a class than did when the classes were named."""
        return sum(self.summary.class_counts) - int(self.counts.sum()) - self.too_long > self._margin

    def limits(self, features: FeatureMap, signal: float) -> list[str]:
        """`signal` is the rows over the noise in a count that cost as much as the model."""
        notices = []
        if signal < _LITTLE_SIGNAL * math.log2(len(self.counts)):
            notices.append(
                "The noise limits this model, and may cost it several points of accuracy. More rows or a larger "
                "--dp-epsilon would help."
            )
        return notices + map_notices(features.query.kernel, features.retained)

    def omissions(self, groups: LabelGroups) -> list[str]:
        """Say which columns, rows and label groups the noise has hidden, and which levels look misspelled."""
        summary = self.summary
        notices = left_out(summary, self.too_long if self.too_long > self._margin else 0)
        if (missing := summary.rows - round(self.counts.sum() + self.too_long)) > self._margin:
            why = "new. The next job will name them" if self.has_new_classes else "too rare to be named under noise"
            notices.append(f"About {missing:,} rows were left out, since their classes are {why}.")
        # A mistyped label would send its rows to the class of the rest unseen.
        rows, few = dict(zip(summary.classes, self.counts.sum(axis=1), strict=True)), 5 * self.noise
        thin = [name for name in groups if rows.get(name, 0) < few * math.sqrt(len(rows))]
        return notices + [
            f"Few rows or none have a label of the group {quoted(name)}. Check its spelling." for name in thin
        ]

    @property
    def _margin(self) -> float:
        return max(self.summary.rows / 100, 5 * self.noise * len(self.counts))


def left_out(summary: Summary, too_long: float) -> list[str]:
    """Say which columns the noise has hidden, which levels look misspelled, and how many rows were too long."""
    texts = [column for column in summary.encoding.columns if column.kind == "text"]
    notices = case_notices((column.name, level) for column in texts for level in column.counts)
    if unused := [quoted(column.name) for column in summary.encoding.columns if not column.width]:
        notices.append(f"The model does not use {listed(unused, 10)}: no level is common enough to be named.")
    if too_long:
        notices.append(
            f"About {min(round(too_long), summary.rows):,} rows were left out, since their features are too "
            "long for the sums. Try a lower --degree, or the default --gamma and --scale."
        )
    return notices


def limits_without_classes(summary: Summary, descent: Descent, signal: float) -> list[str]:
    """What `Verdict.limits` and `Verdict.omissions` say, for a regression or a detector."""
    notices = map_notices(descent.features.query.kernel, descent.features.retained)
    if signal < _LITTLE_SIGNAL:
        notices.insert(0, "The noise limits this model. More rows or a larger --dp-epsilon would help.")
    is_clear = descent.too_long > max(summary.rows / 100, 5 * descent.count_noise)
    return notices + left_out(summary, descent.too_long * is_clear)


def regression_doubts(summary: Summary, cost: float, estimates: Estimates) -> list[str]:
    """Say if C is far too small for the label's units, or if the model may be weak and the figures cannot tell."""
    notices, rmse, guess = [], estimates["rmse"], estimates["baseline_rmse"]
    if summary.target and cost * summary.rows < _LEAST_PULL * summary.target.deviation:
        notices.append(
            f"--C is in the label's units, and {cost:g} is so small there that it flattens the model. "
            f"Try --C {float(f'{summary.target.deviation:.1g}'):g}, which is about the label's deviation."
        )
    doubt = math.hypot(rmse.value - rmse.low, guess.value - guess.low)
    if guess.value - rmse.value < doubt and not weakness(estimates, summary, weighted=False):
        notices.append(
            "The model may be no better than predicting the mean: the gain is too small to tell from chance."
        )
    return notices
