"""Judge a model on a local table."""

import numpy as np

from ppsvm_common.arrays import Flags, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.svm.estimates import fraction_of
from ppsvm_common.svm.metrics import Validation
from ppsvm_common.text import quoted
from ppsvm_coordinator.selection.scores import HeldOut
from ppsvm_party.client.predictions import Predictions

_MOST_PARTS = 200


def judge_table(predictions: Predictions, by: str | None = None) -> Validation:
    """With `by`, the rows that share each value of that column stand for a site."""
    if predictions.model.header.options.type == "one-class":
        return _judge_detector(predictions, by)
    header, (known, targets) = predictions.model.header, predictions.labelled()
    if not len(known):
        if header.label and not predictions.table.has(header.label):
            raise BadInput(f"{predictions.table.source} has no column {quoted(header.label)}, which is the label.")
        raise BadInput(f"No scored row of {predictions.table.source} has a label and is in the model's cohort.")
    if header.summary.classes and (targets < 0).all():
        raise BadInput(f"No label in {predictions.table.source} is one of the model's classes.")
    held_out, sites = HeldOut(targets, predictions.scores[known], header.layout), by and _parts(predictions, by, known)
    return held_out.validation(1, header.platt, 1, most_probable=header.predicts_most_probable, sites=sites or None)


def _judge_detector(predictions: Predictions, by: str | None) -> Validation:
    def judged(outside: Flags) -> Validation:
        counts = np.array([outside.sum(), (~outside).sum()], float)
        return Validation(rows=len(outside), folds=1, estimates={"outside": fraction_of(counts)})

    counted, in_cohort = predictions.scored, predictions.in_cohort
    if not len(counted := counted if in_cohort is None else counted[in_cohort[counted]]):
        raise BadInput(f"No scored row of {predictions.table.source} is in the model's cohort.")
    outside, parts = predictions.scores[counted, 0] <= 0, _parts(predictions, by, counted) if by else {}
    return judged(outside).model_copy(update={"sites": {name: judged(outside[rows]) for name, rows in parts.items()}})


def _parts(predictions: Predictions, column: str, known: Indices) -> dict[str, Indices]:
    cells = predictions.table.categories(column)
    if len(cells.levels) > _MOST_PARTS:
        raise BadInput(
            f"--by takes a column of at most {_MOST_PARTS} values, and {quoted(column)} has {len(cells.levels):,}."
        )
    parts = {
        name: np.flatnonzero(cells.codes[known] == code) for code, name in enumerate(["(missing)", *cells.levels], -1)
    }
    return {name: rows for name, rows in sorted(parts.items()) if len(rows)}
