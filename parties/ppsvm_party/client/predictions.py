"""Score a raw table with a model: offline where the model allows, else through its study."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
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
from ppsvm_common.study.model_file import Header, Model, model_path
from ppsvm_common.study.stored_models import find_model
from ppsvm_common.tables import FileOptions, Table, read_table
from ppsvm_common.tables.options import NO_OPTIONS
from ppsvm_common.tables.writing import write_table
from ppsvm_common.text import listed, quoted
from ppsvm_party.client.asking import FALLBACK, PLAINLY, SCORED, Asking
from ppsvm_party.client.own_columns import read_locally, shared_headers
from ppsvm_party.config import PartyConfig


@dataclass(frozen=True)
class Predictions:
    model: Model
    table: Table
    sources: dict[int, str]  # The model's columns that the table has, and their headers there.
    scores: Floats  # NaN for a row that neither the model nor a fallback scored.
    warnings: tuple[str, ...] = ()  # From reading the table.
    outcomes: NDArray[Any] | None = None  # The statuses, if the study was asked or there is a fallback.
    fallback: Model | None = None  # It scored every row that the model did not.

    @property
    def id_column(self) -> str:
        return (self.model.header.dictionary or NO_DICTIONARY).id or DEFAULT_ID

    @property
    def ids(self) -> list[str] | None:
        """Each row's id, if the table has the model's id column."""
        return self.table.column(self.id_column).text.to_pylist() if self.table.has(self.id_column) else None

    @property
    def statuses(self) -> NDArray[Any]:
        """For each row "scored", "unknown to PARTY", "fallback: unknown to PARTY" or "fallback: MEMBER is down"."""
        return np.full(self.table.rows, SCORED, object) if self.outcomes is None else self.outcomes

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        others = Counter(np.delete(self.statuses, self.scored).tolist())
        return {SCORED: len(self.scored), **dict(sorted(others.items()))}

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

    @cached_property
    def scored(self) -> Indices:
        """The rows that the model itself scored. Only they count in a figure."""
        return np.arange(self.table.rows) if self.outcomes is None else np.flatnonzero(self.outcomes == SCORED)

    @property
    def predictions(self) -> NDArray[Any]:
        return self.by_row(Model.predictions)

    @property
    def probabilities(self) -> Floats:
        return self.by_row(Model.probabilities)

    def by_row(self, work: Callable[[Model, Floats], NDArray[Any]], blank: float | None = None) -> NDArray[Any]:
        """Work something out from each row's scores, by the model that gave them. A row without any gets `blank`."""
        own = work(self.model, self.scores[self.scored])
        if len(own) == self.table.rows:
            return own
        if self.fallback:
            cells = work(self.fallback, self.scores)
        else:
            cells = np.full((self.table.rows, *own.shape[1:]), blank, float if own.dtype.kind == "f" else object)
        cells[self.scored] = own
        return cells

    def write(self, path: Path, id_column: str | None = None) -> None:
        """Write one line for each row of the table, blank where it was not scored. `id_column` comes first."""
        header = self.model.header
        columns: dict[str, Any] = {"prediction": self.predictions}
        if len(header.summary.classes) == 2 or header.options.type == "one-class":
            columns["score"] = self.scores[:, 0]
        if header.platt:
            names = [f"probability_{name}" for name in header.summary.classes]
            columns |= zip(names, self.probabilities.T, strict=True)
        if self.in_cohort is not None:
            columns["in_cohort"] = self.in_cohort.astype(np.int64)
        if self.outcomes is not None:
            columns["status"] = self.outcomes
        if id_column or (self.outcomes is not None and self.table.has(self.id_column)):
            name = id_column or self.id_column
            ids = {"id" if column_key(name) in columns else name: self.table.column(name).text.to_pylist()}
            columns = ids | columns if id_column else columns | ids
        write_table(path, columns, for_spreadsheet=True)

    def labelled(self) -> tuple[Indices, Floats]:
        """Return the scored rows of the cohort that have a label, and their targets."""
        header, table = self.model.header, self.table
        if header.label is None or not table.has(header.label) or header.options.type == "one-class":
            return np.zeros(0, np.int64), np.zeros(0)
        known = labelled_rows(table, header.label, header.options.classifies)
        known = known[np.isin(known, self.scored)]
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
        for status, rows in self.counts.items():
            if status != SCORED:
                fate = "were scored by the fallback" if self.fallback else "have no score"
                notices.append(f"{rows:,} of {self.table.rows:,} rows {fate}: {status.removeprefix(FALLBACK)}.")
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


def predict(
    model: Model, table: Table, folder: Path | None = None, asking: Asking = PLAINLY, site: SiteColumns | None = None
) -> Predictions:
    """Score a table. What the model and the table lack is asked of the study, through the party's `folder`.

    `site` has that party's own names, codes and units.
    """
    if asking.fallback is None:
        return _predict(model, table, folder, asking, site)
    # The fallback always runs, so that a fault of its own shows before the day on which it is needed.
    _check_alike(model.header, asking.fallback.header)
    spare = _predict(asking.fallback, table, folder, None, site)
    main = _predict(model, table, folder, asking, site)
    left = main.statuses != SCORED
    return replace(
        main,
        scores=np.where(left[:, None], spare.scores, main.scores),
        warnings=tuple(dict.fromkeys(main.warnings + spare.warnings * bool(left.any()))),
        outcomes=np.where(left, FALLBACK + main.statuses, main.statuses),
        fallback=spare.model,
    )


def _predict(
    model: Model, raw: Table, folder: Path | None, asking: Asking | None, site: SiteColumns | None
) -> Predictions:
    """Without `asking`, the model is a fallback."""
    encoding, detects = model.header.summary.encoding, model.header.options.type == "one-class"
    table, needed, assumed = read_locally(model.header, raw, site, folder)
    sources, statuses = {index: name for index, name in needed.items() if table.has(name)}, None
    if not model.header.private and sources == needed:
        numbers = [name for index, name in sources.items() if encoding.columns[index].kind == "number"]
        each_column(table, table.numbers, numbers)  # Reads them on every core.
        warnings, scores = assumed, model.predictor.scores(encoding.encode(table, sources))
    elif asking:
        from ppsvm_party.client.remote_scoring import score_remotely  # Offline scoring does without gRPC and numba.

        scores, statuses, warnings = score_remotely(model, table, needed, folder, asking)
    else:
        lacking = listed([quoted(name) for name in needed.values() if not table.has(name)], 10)
        why = f"{raw.source} has no column {lacking}" if lacking else "its support vectors stay with its parties"
        remedy = 'Use a model of your own columns, such as "ppsvm compare" trains.'
        raise BadInput(f"A fallback must score offline, but {why}.", remedy)
    warnings += unlike_training(encoding, table, sources, detects=detects)
    if model.header.dictionary and (mapped := written_in(raw, site or {})):
        warnings.append(f"Read with this site's settings in {CONFIG_FILE}: {listed(list(map(quoted, mapped)), 10)}")
    if not model.header.dictionary and "x0" in raw.names and "x0" not in sources.values() and "x1" in sources.values():
        warnings.append(f"{raw.source} has a column x0 and the model has none. Are its columns shifted by one?")
    return Predictions(model, table, sources, scores, tuple(warnings), statuses)


def _check_alike(model: Header, fallback: Header) -> None:
    """The two models' results share their columns, so they must mean the same."""
    if (model.options.regresses, model.summary.classes) != (fallback.options.regresses, fallback.summary.classes):
        cause = "The fallback must be of the model's kind, and have its classes in the same order."
        raise BadInput(cause, "Train it with the same label, --type and --positive.")
    if model.outputs > 1 and model.voting != fallback.voting:
        raise BadInput(f"The model's scores are {model.voting}, and the fallback's {fallback.voting}.")
    if model.platt and not fallback.platt:
        raise BadInput("The model gives probabilities, and the fallback does not.", "Train it with --probability.")


def find_fallback(choice: Path, folder: Path) -> Path:
    """Take a model's file or else, in the member's folder, its name or id."""
    return choice if choice.is_file() or len(choice.parts) > 1 else find_model(folder, str(choice))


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
