"""A trained model, as a Python user holds it."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm.export import Format, export, reading_notices
from ppsvm.frames import table_from
from ppsvm.report import write_report
from ppsvm.simulation.scoring import predict
from ppsvm_common import tables
from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, Notice
from ppsvm_common.study.model_file import Header, Model, Privacy, Run
from ppsvm_common.svm.metrics import Grid, Validation
from ppsvm_common.tables import FileOptions, Table
from ppsvm_common.text import listed
from ppsvm_party.client.predictions import DEFAULT_WAIT_SECONDS, Predictions, home_of, own_config, read_rows

PathLike = str | os.PathLike[str]
# A pandas or polars DataFrame, a dict of columns, a 2-D array, or the path of a table.
Data = Any


class TrainedModel:
    """Scores raw rows: the encoding is part of the model.

    Columns are found by name, in any order. An array's columns are taken to be the model's, in its order.
    Scoring is offline unless the support vectors are private or some columns are at other parties; then it goes
    through the study of the member's folder `home`, and waits up to `wait` seconds for its coordinator.
    """

    def __init__(self, model: Model, home: Path | None = None, fold_scores: tuple[tuple[float, ...], ...] = ()) -> None:
        self.model = model
        self.home = home
        self.wait = DEFAULT_WAIT_SECONDS
        # The scores of each candidate of `grid`, by fold. They are not stored, and training on shares opens none.
        self.fold_scores = fold_scores
        # What the sites of a simulated study would tell their own operators. It has no noise, so it is not stored.
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        options, summary = self.header.options, self.header.summary
        return f"<TrainedModel {self.header.id}: {options.type}, {options.kernel} kernel, {summary.rows:,} rows>"

    @property
    def header(self) -> Header:
        """All that is recorded: options, encoding, classes, origin, and the run's time and traffic."""
        return self.model.header

    @property
    def run(self) -> Run:
        """The time, traffic and notices of the training."""
        if self.header.run is None:
            raise BadInput("A party's copy of a model has no record of its training.")
        return self.header.run

    @property
    def privacy(self) -> Privacy | None:
        """The job's `epsilon` and `delta`, and its noisy training `accuracy`. None if the model has no noise."""
        return self.header.privacy

    @property
    def validation(self) -> Validation | None:
        """Pooled scores on held-out rows, if the job had `folds`, `holdout` or `probability`, or was tuned."""
        return self.header.validation

    @property
    def grid(self) -> Grid | None:
        """Every candidate's score, if the model was tuned."""
        return self.header.grid

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, sorted but with a positive one last: whole numbers or booleans if so written, else text."""
        classes = self.header.summary.classes
        if all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in classes):
            return np.array([int(name) for name in classes])
        if set(classes) == {"False", "True"}:
            return np.array([name == "True" for name in classes])
        return np.array(classes, object)

    def predict(self, rows: Data) -> NDArray[Any]:
        """Each row's class or fitted value; for one-class, 1 inside and -1 outside."""
        scores = _all_known(self._noted(rows).scores)
        classifies = bool(self.header.summary.classes)
        return self.classes_[self.model.winners(scores)] if classifies else self.model.predictions(scores)

    def decision_function(self, rows: Data) -> Floats:
        """With two classes one score a row, positive for `classes_[1]`.

        With more, one for each pair of classes as in LIBSVM, or under `model` and `exact-model`, one for each class.
        A row that the other parties do not know has NaN.
        """
        scores = self._noted(rows).scores
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, rows: Data) -> Floats:
        """One column for each of `classes_`. The model must have been trained with `probability=True`."""
        self.model.probabilities(np.zeros((0, self.header.outputs)))  # Refuses before any row is sent.
        return self.model.probabilities(_all_known(self._noted(rows).scores))

    def score(self, rows: Data) -> float:
        """Accuracy, or for regression the root mean squared error, on rows that include the label column."""
        for figure in self._noted(rows).quality().values():
            return figure
        raise BadInput("A score needs a model that has a label, and rows that include that column.")

    def predictions(self, rows: Data) -> Predictions:
        """Return scores, predictions and notices from one pass over the rows."""
        if isinstance(rows, np.ndarray | list):
            rows = _by_name(rows, self.header.inputs)
        own = own_config(self.model, self.home)
        table = read_rows(self.model, Path(rows), own) if isinstance(rows, str | os.PathLike) else table_from(rows)
        return predict(self.model, table, self.home, self.wait, site=own.columns if own else None)

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically. A private model's copy remembers its member's folder."""
        home = str(self.home.resolve()) if self.home and self.header.private else None
        copy = dataclasses.replace(self.model, header=self.header.model_copy(update={"home": home}))
        copy.save(Path(path), private=copy.confidential)

    def export(self, format: Format, path: PathLike) -> list[Path]:
        """Write the model for other software, and return the files written."""
        written, own = export(self.model, format, Path(path)), own_config(self.model, self.home)
        warn(reading_notices(self.header, format, own.columns if own else None), depth=1)
        return written

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the model."""
        write_report(self.model, Path(path))

    def _noted(self, rows: Data) -> Predictions:
        predictions = self.predictions(rows)
        warn([*predictions.table.notices, *predictions.notices()], depth=2)
        return predictions


def _by_name(rows: NDArray[Any] | list[Any], names: list[str]) -> Data:
    """Name an array's columns. It has the model's, or all those of the array that the model was trained on."""
    array = np.asarray(rows, None if isinstance(rows, np.ndarray) else object)
    if array.shape[1:] == (len(names),):
        return dict(zip(names, array.T, strict=True))
    if all(re.fullmatch(r"x\d+", name) for name in names) and array.shape[1:] == (int(names[-1][1:]),):
        return array  # `table_from` names its columns as it did in training.
    cause = f"The model takes {len(names)} columns ({listed(names, 10)}), but the array has shape {array.shape}."
    raise BadInput(cause)


def _all_known(scores: Floats) -> Floats:
    if unknown := int(np.isnan(scores[:, 0]).sum()):
        raise BadInput(f"The other parties do not know {unknown:,} of the rows; decision_function shows which.")
    return scores


def warn(notices: Iterable[str], depth: int) -> None:
    """Warn at the user's line, which is `depth` of our calls above this one."""
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=depth + 2)


def load_model(path: PathLike, *, study: PathLike | None = None) -> TrainedModel:
    """Open a model file. `study` is your member's folder, if the model needs it and the file is kept elsewhere."""
    model = Model.load(Path(path))
    return TrainedModel(model, Path(study) if study else home_of(model, Path(path)))


def read_table(path: PathLike, **options: Any) -> Table:
    """Read a file with the settings that the command line takes, such as `encoding`, `decimal` or `sheet`.

    The result serves wherever a table does. Any other file is simply given by its path.
    """
    return tables.read_table(Path(path), FileOptions.parse(options, "the file's options"))


def as_table(data: Data, known: Sequence[str] = ()) -> Table:
    return tables.read_table(Path(data), known=known) if isinstance(data, str | os.PathLike) else table_from(data)
