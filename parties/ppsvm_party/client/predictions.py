"""Score a raw table with a model: offline where the model allows, else through its study."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.data.comparison import unlike_training
from ppsvm_common.data.labels import class_cells, class_named, labelled_rows, targets_of
from ppsvm_common.dictionary.cohort import in_cohort
from ppsvm_common.dictionary.entries import NO_DICTIONARY, SiteColumns
from ppsvm_common.dictionary.interpretation import each_column
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.dictionary.site import written_in
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import CONFIG_FILE, DEFAULT_ID
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model, model_path
from ppsvm_common.tables import FileOptions, Table, read_table
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_common.tables.writing import write_table
from ppsvm_common.text import listed, quoted
from ppsvm_party.client.own_columns import read_locally, shared_headers
from ppsvm_party.config import PartyConfig

DEFAULT_WAIT_SECONDS = 600.0


@dataclass(frozen=True)
class Predictions:
    model: Model
    table: Table
    sources: dict[int, str]  # The model's columns that the table has, and their headers there.
    scores: Floats  # NaN for a row whose other columns no party has.
    warnings: tuple[str, ...] = ()  # From reading the table.

    @property
    def id_column(self) -> str:
        return (self.model.header.dictionary or NO_DICTIONARY).id or DEFAULT_ID

    @cached_property
    def in_cohort(self) -> Flags | None:
        """Which rows meet those conditions of the model's cohort whose columns the table has, if there are any."""
        table, label = self.table, column_key(self.model.header.label or "")
        if not isinstance(table, ReadTable):
            return None
        # A row that is to be scored needs no label.
        cohort = {name: each for name, each in table.dictionary.cohort.items() if column_key(name) != label}
        testable = {name: condition for name, condition in cohort.items() if table.has(name)}
        return in_cohort(table, testable) if testable else None

    @property
    def scored(self) -> Indices:
        return np.flatnonzero(~np.isnan(self.scores[:, 0]))

    @property
    def predictions(self) -> NDArray[Any]:
        return self._for_every_row(self.model.predictions(self.scores[self.scored]))

    def write(self, path: Path, id_column: str | None = None) -> None:
        """Write one line for each row of the table, blank where it was not scored."""
        header = self.model.header
        columns = {"prediction": self.predictions}
        if len(header.summary.classes) == 2 or header.options.type == "one-class":
            columns["score"] = self.scores[:, 0]
        if header.platt:
            probabilities = self.model.probabilities(self.scores[self.scored]).T
            names = [f"probability_{name}" for name in header.summary.classes]
            columns |= zip(names, map(self._for_every_row, probabilities), strict=True)
        if self.in_cohort is not None:
            columns["in_cohort"] = self.in_cohort.astype(np.int64)
        if id_column:
            ids = np.array(self.table.column(id_column).text.to_pylist(), object)
            columns = {"id" if column_key(id_column) in columns else id_column: ids} | columns
        write_table(path, columns, for_spreadsheet=True)

    def labelled(self) -> tuple[Indices, Floats]:
        """Return the scored rows of the cohort that have a label, and their targets."""
        header, table = self.model.header, self.table
        if header.label is None or not table.has(header.label) or header.options.type == "one-class":
            return np.zeros(0, np.int64), np.zeros(0)
        known = labelled_rows(table, header.label, header.options.classifies)
        known = known[~np.isnan(self.scores[known, 0])]
        if isinstance(table, ReadTable):
            cohort = {name: each for name, each in table.dictionary.cohort.items() if table.has(name)}
            known = known[in_cohort(table, cohort)[known]]
        targets = targets_of(table, header.label, header.label_groups, header.options, header.summary.classes)
        return known, targets[known]

    def quality(self) -> dict[str, float]:
        """Return the accuracy or the root mean squared error, over the `labelled` rows."""
        known, targets = self.labelled()
        if len(known) == 0:
            return {}
        if self.model.header.summary.classes:
            return {"accuracy": float(np.mean(self.model.winners(self.scores[known]) == targets))}
        return {"rmse": float(np.sqrt(np.mean((self.scores[known, 0] - targets) ** 2)))}

    def notices(self) -> list[str]:
        notices, unknown, table = list(self.warnings), [], self.table
        for index, header in self.sources.items():
            column = self.model.header.summary.encoding.columns[index]
            if column.kind == "text":
                counts = table.categories(header).counts()
                rows = sum(count for level, count in counts if level not in column.counts)
                if rows := rows + (table.unlisted(header).total() if isinstance(table, ReadTable) else 0):
                    unknown.append(f"{rows:,} in {quoted(header)}")
        if self.in_cohort is not None and (outside := int((~self.in_cohort).sum())):
            notices.append(
                f"{outside:,} of {table.rows:,} rows are outside the cohort that the model was trained on. They are "
                "scored too, but count in no figure."
            )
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
        try:
            found = class_cells(self.table, header.label, header.label_groups).levels
        except BadInput:  # Scoring needs no labels. `quality` reports their fault.
            return []
        return [label for label in dict.fromkeys(found) if class_named(label, header.summary.classes) is None]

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
    site: SiteColumns | None = None,
) -> Predictions:
    """Score a table. What the model and the table lack is asked of the study, through the party's `folder`.

    Once that query waits in the folder, `on_query` is called with the party's place in the study and the query.
    `site` has that party's own names, codes and units.
    """
    encoding, detects = model.header.summary.encoding, model.header.options.type == "one-class"
    raw, (table, sources, assumed) = table, read_locally(model.header, table, site, folder)
    if model.header.private or not all(map(table.has, sources.values())):
        from ppsvm_party.client.remote_scoring import score_remotely  # Offline scoring does without gRPC and numba.

        scores, sources = score_remotely(model, table, sources, folder, wait, on_query)
        warnings = unlike_training(encoding, table, sources, detects=detects)
    else:
        numbers = [name for index, name in sources.items() if encoding.columns[index].kind == "number"]
        each_column(table, table.numbers, numbers)  # Reads them on every core.
        warnings = [*assumed, *unlike_training(encoding, table, sources, detects=detects)]
        scores = model.predictor.scores(encoding.encode(table, sources))
    if model.header.dictionary and (mapped := written_in(raw, site or {})):
        warnings.append(f"Read with this site's settings in {CONFIG_FILE}: {listed(list(map(quoted, mapped)), 10)}")
    if not model.header.dictionary and "x0" in raw.names and "x0" not in sources.values() and "x1" in sources.values():
        warnings.append(f"{raw.source} has a column x0 and the model has none. Are its columns shifted by one?")
    return Predictions(model, table, sources, scores, tuple(warnings))


def own_config(model: Model, folder: Path | None) -> PartyConfig | None:
    """If the folder is that of a party which holds the model, its files are read as that party's are."""
    if folder and (folder / CONFIG_FILE).exists() and model_path(folder, model.header.id).exists():
        return PartyConfig.read_toml(folder / CONFIG_FILE)
    return None


def read_rows(model: Model, path: Path, own: PartyConfig | None = None, options: FileOptions | None = None) -> Table:
    """Read a file to score. Its header is found by the model's columns, however few rows lie below it."""
    known = [*model.header.inputs, *shared_headers(model.header).values()] if model.header.dictionary else []
    known += [column.name for column in ((own and own.columns) or {}).values() if column.name]
    return read_table(path, options or own or NO_OPTIONS, known=known)


def home_of(model: Model, path: Path) -> Path:
    """Return the member's folder that a model file belongs to, as far as the file and its place tell."""
    if path.is_dir():  # The model was found in this one.
        return path.resolve()
    return Path(model.header.home) if model.header.home else path.resolve().parent.parent
