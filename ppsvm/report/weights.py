"""A linear model's weights, in the columns' own names and units."""

from dataclasses import dataclass

import numpy as np

from ppsvm.report.formats import output_names
from ppsvm_common.study.model_file import Model

_MOST_PAIRS = 10  # Past this, a class's pairs are averaged into one list.
_MOST_WEIGHTS = 5_000  # Over all lists. An export has the rest.


@dataclass(frozen=True)
class Weight:
    column: str
    level: str | None
    per_unit: float
    effect: float  # The weight times the feature's pooled deviation, which compares across columns.


@dataclass(frozen=True)
class WeightList:
    name: str
    base: float  # The score of a row whose numbers are at their means, and that has no named level.
    weights: list[Weight]  # By falling effect.


def weight_lists(model: Model) -> list[WeightList]:
    header, predictor, encoding = model.header, model.predictor, model.header.summary.encoding
    if predictor.centres is not None:
        return []
    names, weights, intercepts = output_names(header), predictor.coefficients, predictor.intercepts
    if not header.layout.against_rest and len(names) > _MOST_PAIRS:
        classes = header.summary.classes
        names = [f"{name} against each other class, on average" for name in classes]
        both = np.vstack([weights, intercepts]).T
        means = header.layout.by_class(both, -both).T / (len(classes) - 1)
        weights, intercepts = means[:-1], means[-1]

    features: list[tuple[str, str | None]] = []
    figures: list[tuple[float, float, float]] = []  # The base row's encoded value, the divisor and the deviation.
    for column in encoding.columns:
        if column.kind == "number":
            shift, divisor = encoding.shift_and_divisor(column)
            features.append((column.name, None))
            figures.append(((column.mean - shift) / divisor, divisor, column.deviation))
        else:
            features += [(column.name, level) for level in column.counts]
            fractions = [min(count / encoding.rows, 1) for count in column.counts.values()]  # A count may be noisy.
            figures += [(0.0, 1.0, (fraction * (1 - fraction)) ** 0.5) for fraction in fractions]
    base_row, divisors, deviations = np.array(figures).T

    lists = []
    for name, own, intercept in zip(names, weights.T, intercepts, strict=True):
        per_unit = own / divisors
        effects = per_unit * deviations
        order = np.argsort(-abs(effects), kind="stable")[: _MOST_WEIGHTS // len(names)]
        listed = [Weight(*features[at], float(per_unit[at]), float(effects[at])) for at in map(int, order)]
        lists.append(WeightList(name, float(base_row @ own + intercept), listed))
    return lists
