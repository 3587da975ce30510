"""Calibrate the published classifier, set its threshold, and judge it by the folds' models."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.options import SvmOptions
from ppsvm_common.sums.queries import Folds
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.estimates import Estimates, from_scores
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.score_counts import ScoreCounts
from ppsvm_common.svm.selection import Selection
from ppsvm_coordinator.private.descent import Descent
from ppsvm_coordinator.private.judging.classifier import judge_classifier
from ppsvm_coordinator.private.judging.scores import Scorer

_OWN_PART = 0.4  # Of the cost: for the published model's histogram.
_LEAST_CORRELATION = 0.8
_RARE = 0.85  # Of the rows, in the other class.


@dataclass(frozen=True)
class TrainedFolds:
    """The folds' models, and the one that is published. That one has less noise, and so is calibrated by itself."""

    descent: Descent
    folds: Folds
    by_fold: Floats
    published: Floats
    self_pulls: Floats

    async def decide(
        self, summary: Summary, options: SvmOptions, selection: Selection, rho: float, for_sites: float
    ) -> tuple[Validation, Platt | None, float | None]:
        """Return what `SearchResult` has of these. `for_sites` adds to what the folds' counts may cost."""
        scorer = Scorer.of(self.descent, self.published, Folds(), self.self_pulls)
        (own,) = await scorer.histograms(rho * _OWN_PART)
        # With two classes, the boundary lies where their weighted chances are even.
        negative, positive = as_trained(options, selection, summary).class_weights(
            summary.classes, summary.class_counts
        )[:2]
        fitted = own.platt(float(np.log(negative / positive)))
        threshold = 0.0 if selection.sets_threshold(options) else None
        if selection.has_target:
            threshold = ScoreCounts.of_bins(own.smoothed(fitted)[0]).threshold(selection)
        platt = fitted.shifted(threshold or 0) if selection.probability else None

        correlation = self._correlation()
        flattening = max(correlation, _LEAST_CORRELATION)
        held_out, flattened = Scorer.of(self.descent, self.by_fold, self.folds), platt
        if platt or selection.has_target:  # The folds' scores are brought to the published model's scale.
            stretch = float(scorer.spreads.sum() / max(held_out.spreads.sum(), 1e-30)) or 1.0
            held_out = held_out.through(stretch, scorer.centres - stretch * held_out.centres - (threshold or 0))
            flattened = platt and _flattened(platt, held_out.centres, flattening)
        deciding = platt if threshold is None else None
        rho = rho * (1 - _OWN_PART) + for_sites
        validation = await judge_classifier(held_out, rho, summary.class_counts, flattened, deciding)
        if platt and validation.cutoffs:
            risks = platt.probabilities(np.array([[each.score] for each in validation.cutoffs]), OutputLayout(2))[:, 1]
            cutoffs = (
                each.model_copy(update={"risk": risk})
                for each, risk in zip(validation.cutoffs, risks.tolist(), strict=True)
            )
            validation = validation.model_copy(update={"cutoffs": tuple(cutoffs)})
        if not selection.leave_site_out:
            published = _within_reach(from_scores(own.outputs(), fitted if platt else None), validation, correlation)
            if slope := validation.estimates.get("calibration_slope"):  # The flattening may have been needless.
                published["calibration_slope"] = slope.model_copy(update={"low": slope.low * flattening})
            validation = validation.reaching(published)
        return validation, platt, threshold

    def _correlation(self) -> float:
        """Of a fold's scores with the published model's. Made-up rows overstate the noise where it is heavy."""
        rows = self.descent.features.made_up
        theirs, own = (np.tensordot(rows - rows.mean(axis=0), weights, 1) for weights in (self.by_fold, self.published))
        found = np.mean(theirs * own) / (np.sqrt(np.mean(theirs**2) * np.mean(own**2)) + 1e-300)
        return max(float(found), 0.1)


def _within_reach(published: Estimates, held_out: Validation, correlation: float) -> Estimates:
    """The published model's own histogram is very noisy, and it can be only so much better than models so like it."""
    own, theirs = published.get("auc"), held_out.estimates.get("auc")
    if not (own and theirs and 0.5 < theirs.high < own.high):
        return published
    best = ndtr(ndtri(theirs.high) / correlation**2)
    part = min(1.0, float(best - theirs.high) / (own.high - theirs.high))

    def nearer(far: Estimate, near: Estimate) -> Estimate:
        low, high = near.low + part * (far.low - near.low), near.high + part * (far.high - near.high)
        return Estimate(value=near.value, low=low, high=high)

    return {name: nearer(published[name], near) for name, near in held_out.estimates.items() if name in published}


def _flattened(platt: Platt, centres: Floats, correlation: float) -> Platt:
    """The published model's sigmoids as they apply to a fold's scores, which tell of its own only so well."""
    slopes = np.multiply(platt.slopes, correlation)
    return Platt.of(np.column_stack([slopes, platt.offsets + (platt.slopes - slopes) * centres]).tolist())


def as_trained(options: SvmOptions, selection: Selection, summary: Summary) -> SvmOptions:
    """Where one class is rare, the plain hinge gives nearly every row one score, and so poor probabilities.

    The classes are then balanced in training. The most probable class is still predicted.
    """
    counts = summary.class_counts
    if selection.probability and not options.class_weight and len(counts) == 2 and max(counts) > _RARE * sum(counts):
        return options.model_copy(update={"class_weight": "balanced"})
    return options
