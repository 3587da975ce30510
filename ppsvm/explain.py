"""What a model makes of each column. Without rows, all of it follows from the model file and costs no privacy."""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding, NumberColumn, TextColumn
from ppsvm_common.errors import BadInput
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.tables import Table

_MOST_ROWS, _FEWEST_ROWS = 2_000, 16
_WORK = 2e10  # Multiplications for all the shuffles of one model.


@dataclass(frozen=True)
class Weight:
    output: str  # The score that it adds to, with the positive side first.
    column: str
    level: str | None
    per_deviation: float  # For one pooled deviation of the feature, which compares across columns.
    per_unit: float  # For one of the column's own units, or for having the level.
    missing: float  # The column's share of missing cells. Of text, that includes levels too rare to be named.


@dataclass(frozen=True)
class Importance:
    column: str
    share: float  # Of how far the scores move, over all columns.
    missing: float  # As in `Weight`.


def output_names(header: Header) -> list[str]:
    """Name each output, with its positive side first."""
    classes = header.summary.classes
    if not classes:
        return ["inside against outside" if header.options.type == "one-class" else str(header.label)]
    if header.layout.against_rest:
        return [f"{name} against the rest" for name in classes]
    return [f"{classes[first]} against {classes[second]}" for first, second in header.layout.pairs()]


def is_linear(model: Model) -> bool:
    return model.predictor.centres is None


def weights(model: Model, *, by_class: bool = False) -> list[Weight]:
    """List a linear model's weights by output, then by falling size. `by_class` averages each class's pairs."""
    encoding = model.header.summary.encoding
    features: list[tuple[str, str | None, float]] = []
    figures: list[tuple[float, float]] = []  # The divisor and the deviation.
    for column in encoding.columns:
        missing = _missing_share(column, encoding.rows)
        if column.kind == "number":
            features.append((column.name, None, missing))
            figures.append((encoding.shift_and_divisor(column)[1], column.deviation))
        else:
            features += [(column.name, level, missing) for level in column.counts]
            fractions = [min(count / encoding.rows, 1) for count in column.counts.values()]  # A count may be noisy.
            figures += [(1.0, (fraction * (1 - fraction)) ** 0.5) for fraction in fractions]
    divisors, deviations = np.array(figures).T

    found = []
    for output, line in _lines(model, by_class):
        per_unit = line[:-1] / divisors
        effects = per_unit * deviations
        for at in np.argsort(-abs(effects), kind="stable").tolist():
            name, level, missing = features[at]
            found.append(Weight(output, name, level, float(effects[at]), float(per_unit[at]), missing))
    return found


def base_scores(model: Model, *, by_class: bool = False) -> dict[str, float]:
    """A linear model's scores for a row whose numbers are at their means, and that has no named level."""
    encoding = model.header.summary.encoding
    is_number = [column.kind == "number" for column in encoding.columns for _ in range(column.width)]
    row = np.append(encoding.feature_moments()[0] * is_number, 1)
    return {output: float(row @ line) for output, line in _lines(model, by_class)}


def importance(model: Model, rows: Table | None = None) -> list[Importance]:
    """Rank the columns by how far the scores move when one is shuffled. `rows` are as `Header.read` gives them."""
    if model.header.private:
        raise BadInput(
            "This model's support vectors are at the parties, so its file cannot tell what each column does.",
            "Train it without --disclose kernel, or with --kernel linear.",
        )
    encoding, predictor, random = model.header.summary.encoding, model.predictor, np.random.default_rng(0)
    work = len(encoding.columns) * encoding.features * (1 if is_linear(model) else len(predictor.coefficients))
    count = int(np.clip(_WORK / work, _FEWEST_ROWS, _MOST_ROWS))
    if rows is None:
        encoded = _made_up_rows(encoding, count, random)
    else:
        encoded = encoding.encode(rows, rows=random.permutation(rows.rows)[:count])
    scores, moves = predictor.scores(encoded), []
    for index in range(len(encoding.columns)):
        features, shuffled = encoding.features_of([index]), encoded.copy()
        shuffled[:, features] = np.roll(encoded[:, features], 1, axis=0)
        moves.append(float(np.sqrt(np.mean((predictor.scores(shuffled) - scores) ** 2))))
    found = [
        Importance(column.name, move / (sum(moves) or 1), _missing_share(column, encoding.rows))
        for column, move in zip(encoding.columns, moves, strict=True)
    ]
    return sorted(found, key=lambda each: -each.share)


def _lines(model: Model, by_class: bool) -> list[tuple[str, Floats]]:
    """Each output's name, and its weights followed by its intercept."""
    header, predictor = model.header, model.predictor
    if not is_linear(model):
        cause = f"Only a linear model has weights, and this one has the {header.kernel.name} kernel."
        raise BadInput(cause, "Ask for its columns' importance, or train with --kernel linear.")
    names, lines = output_names(header), np.vstack([predictor.coefficients, predictor.intercepts]).T
    if by_class and header.layout.classes > 2 and not header.layout.against_rest:
        names = [f"{name} against each other class, on average" for name in header.summary.classes]
        lines = header.layout.by_class(lines, -lines) / (len(names) - 1)
    return list(zip(names, lines, strict=True))


def _missing_share(column: NumberColumn | TextColumn, rows: int) -> float:
    present = column.present if column.kind == "number" else sum(column.counts.values())
    return max(0.0, 1 - present / rows)  # Noise can put a count above the rows.


def _made_up_rows(encoding: Encoding, count: int, random: np.random.Generator) -> Floats:
    """Draw each column on its own, with its pooled mean and variance or its levels' shares."""
    means, variances = encoding.feature_moments()
    rows, at = np.zeros((count, encoding.features)), 0
    for column in encoding.columns:
        if column.kind == "number":
            rows[:, at] = random.normal(means[at], variances[at] ** 0.5, count)
        elif column.width:
            ends = np.cumsum(means[at : at + column.width])
            levels = np.searchsorted(ends, random.uniform(0, max(1, ends[-1]), count))
            rows[:, at : at + column.width] = np.equal.outer(levels, np.arange(column.width))
        at += column.width
    return rows
