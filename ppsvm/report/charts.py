"""The page's line charts. A point is a pair of fractions of the two axes; the template draws the rest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ppsvm.explain import output_names
from ppsvm.report.formats import number
from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.metrics import Estimate, RiskGroup

Polyline = list[tuple[float, float]]
Ticks = list[tuple[float, str]]

_COLOURS = 6
_MOST_CURVES, _MOST_DOTS = 400, 30
_UNIT_TICKS = [(at / 5, number(at / 5)) for at in range(6)]


@dataclass(frozen=True)
class Curve:
    points: Polyline
    style: str
    name: str | None = None  # In the legend.


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    y_name: str
    curves: list[Curve]
    x_ticks: Ticks = field(default_factory=_UNIT_TICKS.copy)
    y_ticks: Ticks = field(default_factory=_UNIT_TICKS.copy)
    dots: bool = False
    whiskers: Sequence[Sequence[float]] = ()  # Upright intervals: across, from and to.
    threshold: tuple[float, float] | None = None  # The point at which the model decides.


def roc_chart(header: Header, estimates: Mapping[str, Estimate]) -> Chart | None:
    if not (header.validation and header.validation.bins):
        return None
    # Noise can leave one side of an output with no rows, and so with no curve.
    named = zip(output_names(header), header.validation.bins, strict=False)
    drawable = [(name, each) for name, each in named if any(each.positives) and any(each.negatives)]
    if not drawable:
        return None
    bins = [each for _, each in drawable]
    if header.outputs == 1:  # The table has its AUC, which is from the counts before they were smoothed.
        curves = [_diagonal("Guessing"), Curve(_points(*bins[0].roc()), "colour-0", drawable[0][0])]
        known = {"sensitivity", "specificity"} <= estimates.keys()
        own = (1 - estimates["specificity"].value, estimates["sensitivity"].value) if known else None
        return Chart("ROC curve", "1 \u2212 specificity", "Sensitivity", curves, threshold=own)
    areas = [each.auc() for each in bins]
    names = [f"{name}: AUC {area:.3f}" for (name, _), area in zip(drawable, areas, strict=True)]
    if len(bins) <= _COLOURS:
        curves = [Curve(_points(*bins[at].roc()), f"colour-{at}", name) for at, name in enumerate(names)]
    else:
        weakest, *others = np.argsort(areas)[:_MOST_CURVES].tolist()
        which = "other" if len(bins) <= _MOST_CURVES else "next weakest"
        curves = [Curve(_points(*bins[at].roc()), "faint") for at in others[1:]]
        curves.append(Curve(_points(*bins[others[0]].roc()), "faint", f"The {which} {len(others):,}"))
        curves.append(Curve(_points(*bins[weakest].roc()), "colour-1", f"The weakest, {names[weakest]}"))
    return Chart("ROC curve", "False positive rate", "True positive rate", [_diagonal("Guessing"), *curves])


def calibration_chart(header: Header, groups: Sequence[RiskGroup]) -> Chart | None:
    """Both axes end just past the highest risk, so that a rare outcome's groups do not crowd into a corner."""
    if not groups:
        return None
    highest = max(max(group.predicted, group.observed.high, 1e-4) for group in groups)
    step = round_step(highest / 5)
    steps = math.ceil(highest / step - 1e-9)
    figures = [(each.predicted, each.observed.value, each.observed.low, each.observed.high) for each in groups]
    predicted, observed, low, high = np.transpose(figures) / (steps * step)
    name = header.summary.classes[1] if header.outputs == 1 else f"All {header.outputs:,} two-class scores together"
    ticks = [(at / steps, f"{number(100 * at * step)}%") for at in range(steps + 1)]
    return Chart(
        "Calibration curve",
        "Predicted risk",
        "Observed rate",
        [_diagonal("Perfect"), Curve(_points(predicted, observed), "colour-0", name)],
        ticks,
        ticks,
        dots=True,
        whiskers=np.column_stack([predicted, low, high])[low < high].tolist(),
    )


def convergence_chart(header: Header) -> Chart | None:
    history = [point for point in (header.run.convergence if header.run else ()) if point[1] > 0]
    if header.privacy or len(history) < 2:
        return None
    steps, violations = np.array(history).T
    logs, tolerance = np.log10(violations), math.log10(header.options.tol)
    low, high = math.floor(min(logs.min(), tolerance - 0.1)), math.ceil(max(logs.max(), tolerance + 0.1))
    powers = range(high, low - 1, -math.ceil((high - low) / 6))
    spacing = round(round_step(max(1, steps.max() / 4)))
    last = spacing * max(1, math.ceil(steps.max() / spacing))
    name = "Measured" if header.outputs == 1 else f"The slowest of {header.outputs:,} scores"
    level = (tolerance - low) / (high - low)
    return Chart(
        "Convergence",
        "Solver steps",
        "Distance from optimality",
        [
            Curve([(0, level), (1, level)], "guide", f"Tolerance, {number(header.options.tol)}"),
            Curve(_points(steps / last, (logs - low) / (high - low)), "colour-0", name),
        ],
        x_ticks=[(at / last, number(at)) for at in range(0, last + 1, spacing)],
        y_ticks=[((power - low) / (high - low), _power_of_ten(power)) for power in powers],
        dots=len(history) <= _MOST_DOTS,  # A small table is measured only at the start and the end.
    )


def round_step(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    unit: float = 10.0 ** math.floor(math.log10(value))
    return next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= value)


def _power_of_ten(power: int) -> str:
    """Write a tick's label, short enough not to run into the axis's name."""
    return number(10.0**power) if abs(power) <= 3 else f"1e{power}".replace("-", "\u2212")


def _diagonal(name: str) -> Curve:
    return Curve([(0, 0), (1, 1)], "guide", name)


def _points(across: ArrayLike, up: ArrayLike) -> Polyline:
    return [(x, y) for x, y in np.column_stack([across, up]).tolist()]
