"""The attacks of a member who already knows nearly all of the table, and reads the rest out of a job's results."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm.audit import inference, scoring
from ppsvm.audit.equations import Equations
from ppsvm.audit.findings import Score, Scores
from ppsvm.audit.sample import Sample
from ppsvm.frames import table_from
from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.data.labels import class_cells, class_indices
from ppsvm_common.spelling import column_key
from ppsvm_common.study.model_file import Header
from ppsvm_common.tables import Table

_RARE = 0.05  # Of the rows.
_ATTACKED_ROWS = 8


@dataclass(frozen=True)
class HiddenBits:
    """One fact of each member. The attacker has two versions of the row, and does not know which is true."""

    truth: Flags
    prior: Floats  # The log odds that prediction alone gives.
    decoys: Table  # The members, each with the other value.

    def odds(self, equations: Equations, header: Header, members: Table) -> Floats:
        """Return the log odds once the equations are known."""
        (rows, classes), (decoy_rows, decoy_classes) = encoded(header, members), encoded(header, self.decoys)
        zeros, ones = (
            equations.terms(np.where(true[:, None], rows, decoy_rows), np.where(true, classes, decoy_classes))
            for true in (~self.truth, self.truth)
        )
        return inference.odds_of_bits(equations.totals, zeros, ones, self.prior)


@dataclass(frozen=True)
class Secrets:
    """What is hidden from the attacker, in turn. It is the same in every mode, and so is what prediction gives."""

    sample: Sample
    labels: HiddenBits
    rare_cells: HiddenBits | None
    unusual_rows: Indices  # Those whose labels are the least expected. A row far on its own side leaves no trace.

    @classmethod
    def of(cls, sample: Sample) -> Self:
        own = np.eye(sample.classes.max() + 1)[sample.classes]
        scores = inference.predictions(sample.rows, own)
        rivals = np.where(own, -np.inf, scores).argmax(axis=1)
        margins = (scores * own).sum(axis=1) - scores[np.arange(len(own)), rivals]
        truth = sample.classes > rivals
        prior = inference.calibrated(np.where(truth, margins, -margins), truth, offset=False)
        donors = np.unique(sample.classes, return_index=True)[1][rivals]
        labels = HiddenBits(truth, prior, _with_cells_of(sample.members, sample.label, donors))
        return cls(sample, labels, _rare_cells(sample, own), margins.argsort()[:_ATTACKED_ROWS])

    def attack(self, equations: Equations, header: Header) -> Scores:
        members, labels = self.sample.members, self.labels
        scores: Scores = {
            "labels": scoring.bits_recovered(labels.odds(equations, header, members), labels.prior, labels.truth),
            "whole-row": self._whole_rows(equations, *encoded(header, members)),
        }
        if rare := self.rare_cells:
            scores["rare-column"] = scoring.holders_named(rare.odds(equations, header, members), rare.prior, rare.truth)
        return scores

    def _whole_rows(self, equations: Equations, rows: Floats, classes: Indices) -> Score:
        scores = []
        for row in self.unusual_rows.tolist():
            guess = inference.likeliest_row(equations, np.delete(rows, row, axis=0), np.delete(classes, row))
            scores.append(scoring.row_recovered(guess, rows, row)[:2])
        return Score(*np.mean(scores, axis=0).tolist())


def encoded(header: Header, table: Table) -> tuple[Floats, Indices]:
    """Return the rows and their classes as this job has them."""
    assert header.label is not None  # An audit needs one.
    table = header.read(table)
    classes = class_indices(class_cells(table, header.label, header.label_groups), header.summary.classes)
    return header.summary.encoding.encode(table), classes


def _rare_cells(sample: Sample, labels: Floats) -> HiddenBits | None:
    """Hide who has a rare value: of a column with two values if there is one, or else a number among the highest."""
    rows, encoding = sample.rows, sample.encoding
    highest = rows == rows.max(axis=0)
    two_valued = (highest ^ (rows == rows.min(axis=0))).all(axis=0)
    marked = np.where(two_valued, highest ^ (highest.mean(axis=0) > 0.5), rows > np.quantile(rows, 1 - _RARE, axis=0))
    usable = np.flatnonzero(marked.any(axis=0))
    if not len(usable):
        return None
    feature = min(usable, key=lambda at: (not two_valued[at], abs(np.log(marked[:, at].mean() / _RARE))))
    column = int(np.searchsorted(np.cumsum([each.width for each in encoding.columns]), feature, "right"))

    truth, random = marked[:, feature], np.random.default_rng(0)
    known = np.column_stack([np.delete(rows, encoding.features_of([column]), axis=1), labels])
    prior = inference.calibrated(inference.predictions(known, truth[:, None].astype(float))[:, 0], truth, offset=True)
    donors = np.where(truth, *(random.choice(np.flatnonzero(side), len(truth)) for side in (~truth, truth)))
    return HiddenBits(truth, prior, _with_cells_of(sample.members, encoding.columns[column].name, donors))


def _with_cells_of(table: Table, column: str, donors: Indices) -> Table:
    """Give each row another row's cell in one column."""
    cells = {name: table.cells(name) for name in table.names}
    name = next(name for name in cells if column_key(name) == column_key(column))
    return table_from(cells | {name: np.array(cells[name], object)[donors].tolist()})
