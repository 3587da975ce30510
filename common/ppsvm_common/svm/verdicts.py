"""Estimates in words, for the terminal and the report alike."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from ppsvm_common.data.encoding import Summary
from ppsvm_common.svm.metrics import Estimate, Validation
from ppsvm_common.svm.selection import LOPSIDED
from ppsvm_common.text import quoted

# Each figure's title and format, in the order in which they are shown.
FIGURES = {
    "auc": ("AUC", ".3f"),
    "pr_auc": ("PR-AUC", ".3f"),
    "sensitivity": ("sensitivity", ".1%"),
    "specificity": ("specificity", ".1%"),
    "precision": ("precision", ".1%"),
    "accuracy": ("accuracy", ".1%"),
    "baseline": ("majority class", ".1%"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "prevalence": ("prevalence", ".1%"),
    "mean_risk": ("mean predicted risk", ".1%"),
    "brier": ("Brier score", ".3f"),
    "calibration_slope": ("calibration slope", ".2f"),
    "rmse": ("RMSE", ".4g"),
    "baseline_rmse": ("RMSE of the mean", ".4g"),
    "outside": ("rows outside", ".1%"),
}
_LITTLE_GAIN = 0.1  # Of the errors that a guess makes.
_TOO_WIDE = 0.6  # An interval of a fraction that is wider tells nothing.


def with_interval(name: str, estimate: Estimate, sign: str = "") -> str:
    form = sign + FIGURES[name][1]
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def weakness(estimates: Mapping[str, Estimate], summary: Summary, *, weighted: bool) -> str | None:
    """Say so if a model is not clearly better than a guess. If it is `weighted`, each class counts alike."""
    if "baseline_rmse" in estimates:
        rmse, guess = estimates["rmse"].value, estimates["baseline_rmse"].value
        if rmse < (1 - _LITTLE_GAIN / 2) * guess:
            return None
        how = "barely" if estimates["rmse"].high < guess else "no"
        return f"The model is weak: it is {how} better than predicting the mean (RMSE {rmse:.4g} against {guess:.4g})."
    if not {"gain", "balanced_accuracy"} <= estimates.keys():
        return None
    if weighted:
        score, guess, what = estimates["balanced_accuracy"], 1 / len(summary.classes), "balanced accuracy"
        clear = score.low > guess
    else:
        score, guess, what = estimates["accuracy"], estimates["baseline"].value, "accuracy"
        clear = estimates["gain"].low > 0
    if clear and score.value > guess + _LITTLE_GAIN * (1 - guess):
        return None
    common = quoted(max(zip(summary.class_counts, summary.classes, strict=True))[1])
    text = (
        f"The model is weak: it is {'barely' if clear else 'no'} better than always predicting {common} "
        f"({what} {score.value:.1%} against {guess:.1%})."
    )
    if not weighted and guess >= LOPSIDED:
        target = ", or --sensitivity 0.8" if len(summary.classes) == 2 else ""
        text += f" To find more of a rare class, use --class-weight balanced{target}."
    return text


def worse_sites(validation: Validation) -> dict[str, str]:
    """Name the sites at which the model does clearly worse than at the rest, and say how."""
    found = {}
    for site, own in validation.sites.items():
        others = [each for each in validation.sites.values() if each is not own]
        reasons = []
        for name in "auc" if "auc" in own.estimates else "balanced_accuracy", "gain", "rmse":
            if not (usual := _clearly_better(name, own, others)):
                continue
            if name != "gain":
                (title, form), here = FIGURES[name], own.estimates[name].value
                reasons.append(f"its {title} is {here:{form}}, against {usual.value:{form}} at the middle one of those")
            elif own.estimates["gain"].low <= 0 < usual.low and not _ranks_well(own, others):
                accuracy, baseline = (own.estimates[each].value for each in ("accuracy", "baseline"))
                reasons.append(
                    f"it is no better than that site's majority class ({accuracy:.0%} against {baseline:.0%})"
                )
        if reasons:
            found[site] = f"The model does worse at {site} than at the other sites: {', and '.join(reasons)}."
    return found


def _ranks_well(own: Validation, others: Sequence[Validation]) -> bool:
    """Whether a site's AUC is about the best one's. Then only the threshold does not suit its prevalence."""
    best = max((each.estimates["auc"].low for each in others if "auc" in each.estimates), default=1)
    return "auc" in own.estimates and own.estimates["auc"].low > max(best - 0.06, 0.7)


def _clearly_better(name: str, own: Validation, others: Sequence[Validation]) -> Estimate | None:
    """Return the figure of the other sites' median row, if this site's is clearly worse.

    A mean would let one poor site hide another.
    """
    sign = -1 if name == "rmse" else 1
    rest = sorted(
        ((each.estimates[name], each.rows) for each in others if name in each.estimates),
        key=lambda pair: sign * pair[0].value,
    )
    if name not in own.estimates or not rest:
        return None
    rows = np.cumsum([rows for _, rows in rest])
    here, usual = own.estimates[name], rest[int(np.searchsorted(rows, rows[-1] / 2))][0]
    if name == "gain":  # It is enough that the model is of use somewhere.
        usual = max((each for each, _ in rest), key=lambda each: each.low)
    if name != "rmse" and here.high - here.low > _TOO_WIDE:
        return None
    # An interval's better end may have been moved out for all sites alike, so the worse end tells its error.
    errors = (each.value - each.low if sign > 0 else each.high - each.value for each in (here, usual))
    # The more sites there are, the further one must lie, so that chance seldom marks any.
    stretch = NormalDist().inv_cdf(1 - 0.1 / (len(others) + 1)) / 1.96
    return usual if sign * (usual.value - here.value) > max(1, stretch) * math.hypot(*errors) else None
