"""LIBSVM's model file, the encoding that goes beside it, and rows as `svm-predict` reads them.

LIBSVM knows one kind of model: support vectors grouped by class, and a vote over all pairs of classes, in which a
positive value is for the pair's first class. Every model is rewritten in that form.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppsvm.export.decision import decision_facts
from ppsvm.export.inputs import reading_facts
from ppsvm.export.spellings import Spellings
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.data.labels import targets_of
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED, Derived, Entry, SiteColumns
from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.spelling import column_key
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.tables import Table
from ppsvm_party.client.own_columns import read_locally

# A reader that knows nothing of ranges, or of a dictionary, would encode rows wrongly where a model needs them.
FORMAT, FORMAT_WITH_RANGES, FORMAT_WITH_DICTIONARY = 1, 2, 3
MAX_NUMBERS = 100_000_000  # About 2 GB of text.
_KERNELS = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}
_SMALLEST = np.finfo(float).tiny  # svm-predict rejects a subnormal number.


@dataclass(frozen=True)
class _Group:
    """One class's support vectors: `vectors[chosen]`, each with a coefficient for every other class."""

    chosen: Indices
    coefficients: Floats


def encoding_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.json")


def write_model(model: Model, out: Path) -> None:
    """Write `out` and its `encoding_path`."""
    with atomic_write(out, private=model.confidential) as file:
        file.writelines(f"{line}\n".encode() for line in _model_lines(model))
        with atomic_write(encoding_path(out)) as beside:
            beside.write(json.dumps(_describe_encoding(model), indent=1).encode() + b"\n")


def write_rows(
    model: Model, table: Table, out: Path, site: SiteColumns | None = None, folder: Path | None = None
) -> None:
    """Encode a raw table and write it. Each row's label, if it has one, lets `svm-predict` report the accuracy."""
    header = model.header
    encoding, classes = header.summary.encoding, header.summary.classes
    table, sources, _ = read_locally(header, table, site, folder)
    targets = np.full(table.rows, -1.0 if classes else 0.0)
    if header.label and table.has(header.label):
        targets = np.nan_to_num(targets_of(table, header.label, header.label_groups, header.options, classes))
    if classes:
        numbers = _class_numbers(classes)
        targets = np.array([*numbers, max(numbers) + 1], float)[targets.astype(int)]  # The last is for no class.
    rows = encoding.encode(table, sources)
    with atomic_write(out, private=True) as file:
        for tile in row_tiles(*rows.shape):
            file.writelines(f"{line}\n".encode() for line in _sparse_lines(targets[tile, None], rows[tile]))


def _model_lines(model: Model) -> Iterator[str]:
    header, predictor, kernel = model.header, model.predictor, model.predictor.kernel
    numbers = _class_numbers(header.summary.classes)
    # A linear model's weights serve as its support vectors.
    vectors = predictor.coefficients.T if predictor.centres is None else predictor.centres
    if len(numbers) > 2 and header.voting == "one-against-one":
        groups, intercepts = list(_pair_groups(model)), predictor.intercepts
    else:
        # LIBSVM gives a value of zero to the later class, and ppsvm to the earlier.
        numbers.reverse()
        groups, intercepts = _score_groups(model)
    total = sum(len(group.chosen) for group in groups)
    if total * (predictor.features + len(numbers)) > MAX_NUMBERS:
        cause = f"in LIBSVM's format this model is over the limit of {MAX_NUMBERS:,} numbers."
        raise BadInput(cause, "Use --format onnx.")

    yield f"svm_type {header.options.type.replace('-', '_')}"
    yield f"kernel_type {_KERNELS[kernel.name]}"
    if kernel.name == "poly":
        yield f"degree {kernel.degree}"
    if kernel.name != "linear":
        yield f"gamma {kernel.gamma:.17g}"
    if kernel.name in ("poly", "sigmoid"):
        yield f"coef0 {kernel.coef0:.17g}"
    yield f"nr_class {len(numbers) or 2}"
    yield f"total_sv {total}"
    yield "rho " + " ".join(f"{-intercept:.17g}" for intercept in intercepts)
    if numbers:
        yield "label " + " ".join(map(str, numbers))
        if header.platt and len(numbers) == 2:
            # For a model that predicts its most probable class, the decision value is already the log-odds.
            slope, offset = (1, 0) if header.predicts_most_probable else (*header.platt.slopes, *header.platt.offsets)
            yield from [f"probA {-slope:.17g}", f"probB {-offset:.17g}"]
        yield "nr_sv " + " ".join(str(len(group.chosen)) for group in groups)
    yield "SV"
    for group in groups:
        yield from _sparse_lines(group.coefficients, vectors[group.chosen])


def _pair_groups(model: Model) -> Iterator[_Group]:
    """Group the support vectors of a one-against-one model, which is LIBSVM's own scheme."""
    predictor, classes = model.predictor, len(model.header.summary.classes)
    if model.header.predicts_most_probable:
        raise BadInput(
            "LIBSVM's format cannot hold this model: it predicts its most probable class, and LIBSVM would combine "
            "the pairs of classes in another way and so give other labels.",
            "Use --format onnx, or train without --probability.",
        )
    if predictor.class_sizes is not None:
        for chosen in np.split(np.arange(len(predictor.coefficients)), np.cumsum(predictor.class_sizes)[:-1]):
            yield _Group(chosen, predictor.coefficients[chosen])
        return
    # Each class carries the whole of its pairs with the later classes.
    first, _ = np.transpose(model.header.layout.pairs())
    for index in range(classes):
        pairs = np.flatnonzero(first == index)
        if predictor.centres is None:
            yield _Group(pairs, np.eye(classes - 1)[index:])
        else:
            chosen = np.flatnonzero(predictor.coefficients[:, pairs].any(axis=1))
            yield _Group(chosen, np.pad(predictor.coefficients[np.ix_(chosen, pairs)], [(0, 0), (index, 0)]))


def _score_groups(model: Model) -> tuple[list[_Group], Floats]:
    """Return the groups, last class first, and each pair's intercept, for a model with one score or one per class."""
    predictor, platt = model.predictor, model.header.platt
    coefficients = np.eye(len(predictor.intercepts)) if predictor.centres is None else predictor.coefficients
    intercepts = predictor.intercepts
    if platt and model.header.predicts_most_probable:  # That is the class with the highest log-odds.
        coefficients, intercepts = coefficients * platt.slopes, intercepts * platt.slopes + platt.offsets
    if len(intercepts) == 1:
        signs = [np.flatnonzero(coefficients > 0), np.flatnonzero(coefficients < 0)]
        return [_Group(chosen, coefficients[chosen]) for chosen in signs], intercepts
    # A pair's value is the difference of its classes' scores, so the highest score wins all of its votes.
    classes, groups = len(intercepts), []
    for place, own in enumerate(coefficients.T[::-1]):
        chosen = np.flatnonzero(own)
        groups.append(_Group(chosen, np.outer(own[chosen], np.where(np.arange(classes - 1) < place, -1, 1))))
    first, second = np.transpose(OutputLayout(classes).pairs())
    return groups, intercepts[::-1][first] - intercepts[::-1][second]


def _sparse_lines(leading: Floats, vectors: Floats) -> Iterator[str]:
    for numbers, vector in zip(leading.tolist(), vectors.tolist(), strict=True):
        cells = [f"{index}:{value:.17g}" for index, value in enumerate(vector, 1) if abs(value) >= _SMALLEST]
        yield " ".join([*(f"{number:.17g}" for number in numbers), *cells])


def _class_numbers(classes: tuple[str, ...]) -> list[int]:
    """Number the classes, as LIBSVM requires: by their names if those are integers, else by their positions."""
    own = [int(name) for name in classes if re.fullmatch(r"[-+]?[0-9]{1,9}", name)]
    return own if len(set(own)) == len(classes) else list(range(len(classes)))


def interpreted_columns(header: Header) -> list[str]:
    """Name the columns whose features a reader cannot make from the cells as they are written."""
    entries = (header.dictionary or NO_DICTIONARY).entries()
    names = (column.name for column in header.summary.encoding.columns if column.width)
    return [name for name in names if _is_interpreted(entries.get(column_key(name), UNDECLARED))]


def _is_interpreted(entry: Entry) -> bool:
    if isinstance(entry, Derived) or entry.kind == "date":
        return True
    if entry.kind == "number":
        return bool(entry.missing or entry.unit)
    # A boolean without levels is named False and True, however its table spells it.
    return any(entry.levels.values()) if entry.levels else entry.kind == "boolean"


def _describe_encoding(model: Model) -> dict[str, Any]:
    header = model.header
    entries = (header.dictionary or NO_DICTIONARY).entries()
    encoding, classes = header.summary.encoding, header.summary.classes
    features: list[dict[str, Any]] = []
    for column in encoding.columns:
        if column.kind == "number":
            shift, divisor = encoding.shift_and_divisor(column)
            features.append({"column": column.name, "missing": column.mean, "subtract": shift, "divide": divisor})
            if encoding.clip:
                features[-1]["lowest"], features[-1]["highest"] = encoding.raw_range(column)
        else:
            spellings = Spellings(entries.get(column_key(column.name), UNDECLARED))
            for level in column.counts:
                others = spellings.known(level)[1:]
                features.append({"column": column.name, "level": level} | ({"spellings": others} if others else {}))
    plain = FORMAT_WITH_RANGES if encoding.clip else FORMAT
    return {
        "format": FORMAT_WITH_DICTIONARY if interpreted_columns(header) else plain,
        "model": header.id,
        "privacy": header.guarantee,
        "labels": dict(zip(map(str, _class_numbers(classes)), classes, strict=True)),
        **decision_facts(model),
        "features": [{"index": index, **feature} for index, feature in enumerate(features, 1)],
        **reading_facts(header),
    }
