"""Score a raw table with a model: offline where the model allows, else through its study."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.labels import class_cells, labelled_rows, targets_of
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import label_key
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model
from ppsvm_common.tables import Table
from ppsvm_common.tables.writing import write_table
from ppsvm_common.text import listed, quoted

DEFAULT_WAIT_SECONDS = 600.0


@dataclass(frozen=True)
class Predictions:
    model: Model
    table: Table
    sources: dict[int, str]  # The model's columns that the table has, and their headers there.
    scores: Floats  # NaN for a row whose other columns no party has.

    @property
    def scored(self) -> Indices:
        return np.flatnonzero(~np.isnan(self.scores[:, 0]))

    @property
    def predictions(self) -> NDArray[Any]:
        return self._for_every_row(self.model.predictions(self.scores[self.scored]))

    def write(self, path: Path) -> None:
        """Write one line for each row of the table, blank where it was not scored."""
        header = self.model.header
        columns = {"prediction": self.predictions}
        if len(header.summary.classes) == 2 or header.options.type == "one-class":
            columns["score"] = self.scores[:, 0]
        if header.platt:
            probabilities = self.model.probabilities(self.scores[self.scored]).T
            names = [f"probability_{name}" for name in header.summary.classes]
            columns |= zip(names, map(self._for_every_row, probabilities), strict=True)
        write_table(path, columns, for_spreadsheet=True)

    def quality(self) -> dict[str, float]:
        """Return the accuracy or the root mean squared error, over the scored rows that have a label."""
        header, table = self.model.header, self.table
        if header.label is None or not table.has(header.label) or header.options.type == "one-class":
            return {}
        known = labelled_rows(table, header.label, header.options.classifies)
        known = known[~np.isnan(self.scores[known, 0])]
        if len(known) == 0:
            return {}
        classes = header.summary.classes
        targets = targets_of(table, header.label, header.label_groups, header.options, classes)[known]
        if classes:
            return {"accuracy": float(np.mean(self.model.winners(self.scores[known]) == targets))}
        return {"rmse": float(np.sqrt(np.mean((self.scores[known, 0] - targets) ** 2)))}

    def notices(self) -> list[str]:
        notices, unknown = [], []
        for index, header in self.sources.items():
            column = self.model.header.summary.encoding.columns[index]
            if column.kind == "text":
                cells = self.table.categories(header)
                if codes := [code for code, level in enumerate(cells.levels) if level not in column.counts]:
                    unknown.append(f"{int(np.isin(cells.codes, codes).sum()):,} in {quoted(header)}")
        if unknown:
            notices.append(f"Cells whose level is not in the model's list are scored as zeros: {', '.join(unknown)}.")
        if labels := self._unknown_labels():
            some = listed(list(map(quoted, labels)), 10)
            notices.append(f"The model has no class for the labels {some}, so their rows count as errors.")
        if left := self.table.rows - len(self.scored):
            notices.append(f"{left:,} of {self.table.rows:,} rows have no score: the other parties lack their ids.")
        return notices

    def _unknown_labels(self) -> list[str]:
        header = self.model.header
        if not (header.summary.classes and header.label and self.table.has(header.label)):
            return []
        known = set(map(label_key, header.summary.classes))
        try:
            found = class_cells(self.table, header.label, header.label_groups).levels
        except BadInput:  # Scoring needs no labels. `quality` reports their fault.
            return []
        return [label for label in dict.fromkeys(found) if label_key(label) not in known]

    def _for_every_row(self, cells: NDArray[Any]) -> NDArray[Any]:
        if len(cells) == self.table.rows:
            return cells
        padded = np.full(self.table.rows, None)
        padded[self.scored] = cells
        return padded


def predict(
    model: Model,
    table: Table,
    folder: Path | None = None,
    wait: float = DEFAULT_WAIT_SECONDS,
    on_query: Callable[[int, Query], None] | None = None,
) -> Predictions:
    """Score a table. What the model and the table lack is asked of the study, through the party's `folder`.

    Once that query waits in the folder, `on_query` is called with the party's place in the study and the query.
    """
    encoding = model.header.summary.encoding
    sources = {index: column.name for index, column in enumerate(encoding.columns) if column.width}
    if model.header.private or not all(map(table.has, sources.values())):
        from ppsvm_party.client.remote_scoring import score_remotely  # Offline scoring does without gRPC and numba.

        scores, sources = score_remotely(model, table, folder, wait, on_query)
    else:
        scores = model.predictor.scores(encoding.encode(table, sources))
    return Predictions(model, table, sources, scores)


def home_of(model: Model, path: Path) -> Path:
    """Return the member's folder that a model file belongs to, as far as the file and its place tell."""
    return Path(model.header.home) if model.header.home else path.resolve().parent.parent
