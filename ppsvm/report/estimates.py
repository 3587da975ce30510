"""A model's figures, each beside what a guess would give."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.estimates import Estimates, from_confusion
from ppsvm_common.svm.metrics import Estimate

# The span within which a figure says something about a model. For any other fraction it is 0 to 1.
_SPANS = {"auc": (0.5, 1.0), "gain": (-0.25, 0.25), "brier": (0.0, 0.25), "calibration_slope": (0.0, 2.0)}
_NEARLY_ALL = 0.75
_VAGUE_RATIO = 4  # Of an RMSE's upper end to its lower.


@dataclass(frozen=True)
class BesideBaseline:
    name: str  # In `verdicts.FIGURES`.
    estimate: Estimate
    baseline: float | None
    source: str  # Of the baseline.


def estimates_of(header: Header) -> Estimates:
    """The held-out figures, or failing those a private job's own."""
    validation = header.validation
    if validation is None:
        return header.privacy.estimates if header.privacy else {}
    points = {name: without_interval(value) for name, value in validation.figures().items()}
    if validation.confusion and not (validation.estimates or header.privacy):  # As from the first release.
        return points | from_confusion(np.array(validation.confusion, float))
    return points | validation.estimates


def without_interval(value: float) -> Estimate:
    """The page shows no interval where the two ends are equal."""
    return Estimate(value=value, low=value, high=value)


def comparisons(header: Header, estimates: Mapping[str, Estimate]) -> list[BesideBaseline]:
    values = {name: each.value for name, each in estimates.items()}
    prevalence, classes = values.get("prevalence"), len(header.summary.classes)
    baselines = {
        "sensitivity": (None, ""),
        "specificity": (None, ""),
        "precision": (prevalence, "the prevalence"),
        "auc": (0.5, "guessing"),
        "pr_auc": (prevalence, "the prevalence"),
        "accuracy": (values.get("baseline"), "the majority class"),
        "balanced_accuracy": (1 / max(classes, 1), "guessing"),
        "brier": (prevalence and prevalence * (1 - prevalence), "the prevalence as the risk"),
        "calibration_slope": (1.0, "perfect calibration"),
        "mean_risk": (prevalence, "the prevalence"),
        "rmse": (values.get("baseline_rmse"), "predicting the mean"),
        "outside": (header.options.nu, "nu, as asked"),
    }
    return [
        BesideBaseline(name, estimates[name], *baseline) for name, baseline in baselines.items() if name in estimates
    ]


def is_vague(estimate: Estimate, name: str) -> bool:
    """Whether the interval spans nearly everything, so that the value would only mislead."""
    if name.endswith("rmse"):
        return estimate.high > _VAGUE_RATIO * estimate.low
    least, most = _SPANS.get(name, (0.0, 1.0))
    return min(estimate.high, most) - max(estimate.low, least) >= _NEARLY_ALL * (most - least)
