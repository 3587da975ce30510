"""The page's line charts. A point is a pair of fractions of the two axes; the template draws the rest."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ppsvm.report.formats import number, output_names
from ppsvm_common.arrays import Floats
from ppsvm_common.study.model_file import Header

Polyline = list[tuple[float, float]]
Ticks = list[tuple[float, str]]

_COLOURS = 6
_MOST_CURVES, _MOST_DOTS = 400, 30
_CALIBRATION_GROUPS, _LEAST_GROUP_ROWS = 10, 30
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


def roc_chart(header: Header) -> Chart | None:
    if not (header.validation and header.validation.bins):
        return None
    # Noise can leave one side of an output with no rows, and so with no curve.
    named = zip(output_names(header), header.validation.bins, strict=False)
    drawable = [(name, each) for name, each in named if any(each.positives) and any(each.negatives)]
    if not drawable:
        return None
    bins = [each for _, each in drawable]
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


def calibration_chart(header: Header) -> Chart | None:
    """Pool the bins of all outputs, and group them by predicted probability."""
    if not (header.platt and header.validation and header.validation.bins):
        return None
    outputs = list(zip(header.validation.bins, header.platt.slopes, header.platt.offsets, strict=False))
    odds = np.concatenate([np.multiply(bins.scores, slope) + offset for bins, slope, offset in outputs])
    positives = np.concatenate([bins.positives for bins, _, _ in outputs])
    rows = positives + np.concatenate([bins.negatives for bins, _, _ in outputs])
    if not rows.any():  # Noise took them all.
        return None
    predicted = np.exp(-np.logaddexp(0, -odds))
    groups = _groups(predicted, rows)
    sizes = np.bincount(groups, rows)
    points = _points(np.bincount(groups, predicted * rows) / sizes, np.bincount(groups, positives) / sizes)
    name = output_names(header)[0] if len(outputs) == 1 else f"All {len(outputs):,} two-class scores together"
    curves = [_diagonal("Perfect"), Curve(points, "colour-0", name)]
    return Chart("Calibration", "Predicted probability", "Observed fraction", curves, dots=True)


def convergence_chart(header: Header) -> Chart | None:
    history = [point for point in (header.run.convergence if header.run else ()) if point[1] > 0]
    if header.privacy or len(history) < 2:
        return None
    steps, violations = np.array(history).T
    logs, tolerance = np.log10(violations), math.log10(header.options.tol)
    low, high = math.floor(min(logs.min(), tolerance - 0.1)), math.ceil(max(logs.max(), tolerance + 0.1))
    powers = range(high, low - 1, -math.ceil((high - low) / 6))
    spacing = _round_up(max(1, steps.max() / 4))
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


def _groups(probabilities: Floats, rows: Floats) -> list[int]:
    """Group the bins by tenths of probability. A tenth with too few rows is merged with its neighbour."""
    tenths = np.minimum(probabilities * _CALIBRATION_GROUPS, _CALIBRATION_GROUPS - 1).astype(int)
    sizes = np.bincount(tenths, rows)
    group_of, group, held = [], 0, 0.0
    for tenth, size in enumerate(sizes):
        if min(held, sizes[tenth:].sum()) >= _LEAST_GROUP_ROWS:
            group, held = group + 1, 0.0
        group_of.append(group)
        held += size
    return [group_of[tenth] for tenth in tenths]


def _power_of_ten(power: int) -> str:
    """Write a tick's label, short enough not to run into the axis's name."""
    return number(10.0**power) if abs(power) <= 3 else f"1e{power}".replace("-", "\u2212")


def _round_up(value: float) -> int:
    """Round up to 1, 2 or 5 times a power of ten."""
    unit: int = 10 ** math.floor(math.log10(value))
    return next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= value)


def _diagonal(name: str) -> Curve:
    return Curve([(0, 0), (1, 1)], "guide", name)


def _points(across: ArrayLike, up: ArrayLike) -> Polyline:
    return [(x, y) for x, y in np.column_stack([across, up]).tolist()]
