"""What a model makes of each column. Without rows, all of it follows from the model file and costs no privacy."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.encoding import Encoding, NumberColumn, TextColumn
from ppsvm_common.errors import BadInput
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.predictor import Predictor
from ppsvm_common.tables import Table

_MOST_ROWS, _FEWEST_ROWS = 2_000, 32
_MOST_VALUES = 2e8  # Of the kernel, over all the shuffles of one model.
_MOST_HELD = 8e6  # Numbers in one array.


@dataclass(frozen=True)
class Weight:
    output: str  # The score that it adds to, with the positive side first.
    column: str
    level: str | None
    per_deviation: float  # For one pooled deviation of the feature, which compares across columns.
    per_unit: float  # For one of the column's own units, or for having the level.
    missing: float  # The column's share of missing cells. Of text, that includes levels too rare to be named.

    @property
    def feature(self) -> str:
        return feature_name(self.column, self.level)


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


def feature_name(column: str, level: str | None) -> str:
    return column if level is None else f"{column}={level}"


def is_linear(model: Model) -> bool:
    return model.predictor.kernel.name == "linear"


def weights(model: Model, *, by_class: bool = False) -> list[Weight]:
    """List a linear model's weights by output, then by falling size. `by_class` averages each class's pairs."""
    encoding = model.header.summary.encoding
    features: list[tuple[str, str | None, float]] = []
    deviations: list[float] = []
    for column in encoding.columns:
        missing = _missing_share(column, encoding.rows)
        if column.kind == "number":
            features.append((column.name, None, missing))
            deviations.append(column.deviation)
        else:
            features += [(column.name, level, missing) for level in column.counts]
            fractions = [min(count / encoding.rows, 1) for count in column.counts.values()]  # A count may be noisy.
            deviations += [(fraction * (1 - fraction)) ** 0.5 for fraction in fractions]

    found, divisors = [], _scaling(encoding)[1]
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


def raw_line(model: Model) -> tuple[Floats, Floats]:
    """A linear model's weights, as (outputs, features), and its intercepts, for numbers in their own units."""
    shifts, divisors = _scaling(model.header.summary.encoding)
    lines = np.array([line for _, line in _lines(model, by_class=False)])
    per_unit = lines[:, :-1] / divisors
    return per_unit, lines[:, -1] - per_unit @ shifts


def importance(model: Model, rows: Table | None = None, sources: dict[int, str] | None = None) -> list[Importance]:
    """Rank the columns by how far the scores move when one is shuffled, among `rows` or else among made-up ones.

    `rows` are as `Header.read` gives them, and `sources` as `Encoding.encode` takes them.
    """
    if model.header.private:
        raise BadInput(
            "This model's support vectors are at the parties, so its file cannot tell what each column does.",
            "Train it without --disclose kernel, or with --kernel linear.",
        )
    encoding, random = model.header.summary.encoding, np.random.default_rng(0)
    values = model.header.outputs + (0 if model.predictor.centres is None else len(model.predictor.centres))
    affordable = min(_MOST_VALUES / values / len(encoding.columns), _MOST_HELD / max(values, encoding.features))
    count = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
    if rows is None:
        encoded = _made_up_rows(encoding, count, random)
    elif rows.rows < 2:
        raise BadInput("One row cannot be shuffled.", "Give more rows, or none.")
    else:  # A small table is gone through several times.
        order = np.concatenate([random.permutation(rows.rows) for _ in range(0, count, rows.rows)])
        encoded = encoding.encode(rows, sources, order[:count])
    moves = [float(np.sqrt(np.mean(move**2))) for move in _moves(model.predictor, encoded, _spans(encoding))]
    total = sum(moves) or 1
    found = [
        Importance(column.name, move / total, _missing_share(column, encoding.rows))
        for column, move in zip(encoding.columns, moves, strict=True)
    ]
    return sorted(found, key=lambda each: -each.share)


def _lines(model: Model, by_class: bool) -> list[tuple[str, Floats]]:
    """Each output's name, and its weights followed by its intercept."""
    header, predictor = model.header, model.predictor
    if not is_linear(model):
        cause = f"Only a linear model has weights, and this one has the {header.kernel.name} kernel."
        raise BadInput(cause, "Ask for its columns' importance, or train with --kernel linear.")
    slopes = predictor.coefficients if predictor.centres is None else _combined(predictor, predictor.centres.T)
    names, lines = output_names(header), np.vstack([slopes, predictor.intercepts]).T
    if by_class and header.layout.classes > 2 and not header.layout.against_rest:
        names = [f"{name} against each other class, on average" for name in header.summary.classes]
        lines = header.layout.by_class(lines, -lines) / (len(names) - 1)
    return list(zip(names, lines, strict=True))


def _moves(predictor: Predictor, rows: Floats, spans: list[slice]) -> Iterator[Floats]:
    """For each span of features, how the scores change when each row takes those from the row before it.

    Only that span's part of the products is redone. To score the rows anew would cost the square of the width.
    """
    kernel, centres, others = predictor.kernel, predictor.centres, np.roll(rows, 1, axis=0)
    if centres is None:
        yield from ((others[:, span] - rows[:, span]) @ predictor.coefficients[span] for span in spans)
        return
    if kernel.name == "rbf":  # Measuring from the rows' mean keeps large values from cancelling.
        rows, others, centres = (each - rows.mean(axis=0) for each in (rows, others, centres))
    products, squares, centre_squares = rows @ centres.T, (rows**2).sum(axis=1), (centres**2).sum(axis=1)

    def scores(products: Floats, squares: Floats) -> Floats:
        if kernel.name == "rbf":
            products = np.exp(kernel.gamma * (2 * products - squares[:, None] - centre_squares))
        elif kernel.name != "linear":
            products = kernel.gamma * products + kernel.coef0
            products = np.tanh(products) if kernel.name == "sigmoid" else products**kernel.degree
        return _combined(predictor, products)

    before = scores(products, squares)
    for span in spans:
        old, new = rows[:, span], others[:, span]
        yield scores(products + np.dot(new - old, centres[:, span].T), squares + (new**2 - old**2).sum(axis=1)) - before


def _combined(predictor: Predictor, values: Floats) -> Floats:
    """Weigh (rows, centres) into (rows, outputs)."""
    if (sizes := predictor.class_sizes) is None:
        return values @ predictor.coefficients
    runs = pairwise(accumulate(sizes, initial=0))
    sums = np.hstack([values[:, start:end] @ predictor.coefficients[start:end] for start, end in runs])
    return np.asarray(sums[:, OutputLayout(len(sizes)).pair_slots()].sum(axis=1))


def _spans(encoding: Encoding) -> list[slice]:
    """Each column's features."""
    return [slice(*ends) for ends in pairwise(accumulate((each.width for each in encoding.columns), initial=0))]


def _scaling(encoding: Encoding) -> Floats:
    """Each feature's shift, and its divisor."""
    pairs = [encoding.shift_and_divisor(each) if each.kind == "number" else (0.0, 1.0) for each in encoding.columns]
    return np.repeat(pairs, [each.width for each in encoding.columns], axis=0).T


def _missing_share(column: NumberColumn | TextColumn, rows: int) -> float:
    present = column.present if column.kind == "number" else sum(column.counts.values())
    return max(0.0, 1 - present / rows)  # Noise can put a count above the rows.


def _made_up_rows(encoding: Encoding, count: int, random: np.random.Generator) -> Floats:
    """Draw each column on its own, with its pooled mean and variance or its levels' shares."""
    means, variances = encoding.feature_moments()
    rows = np.zeros((count, encoding.features))
    for column, span in zip(encoding.columns, _spans(encoding), strict=True):
        if column.kind == "number":
            rows[:, span] = random.normal(means[span], variances[span] ** 0.5, (count, 1))
        elif column.width:
            ends = np.cumsum(means[span])
            levels = np.searchsorted(ends, random.uniform(0, max(1, ends[-1]), count))
            rows[:, span] = np.equal.outer(levels, np.arange(column.width))
    return rows
