"""A trained model, as a Python user holds it."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ppsvm import explain
from ppsvm.api import scorers
from ppsvm.api.judging import judge_table
from ppsvm.export import Format, export, reading_notices
from ppsvm.frames import are_records, is_record, table_from
from ppsvm.report import write_report
from ppsvm.simulation.scoring import predict
from ppsvm_common import tables
from ppsvm_common.arrays import Floats
from ppsvm_common.dictionary.entries import SiteColumns
from ppsvm_common.errors import BadInput, Notice
from ppsvm_common.study.model_file import Header, Model, Privacy, Run
from ppsvm_common.study.stored_models import find_model
from ppsvm_common.svm.metrics import Grid, Validation
from ppsvm_common.tables import FileOptions, Table
from ppsvm_common.text import listed
from ppsvm_party.client.asking import Asking
from ppsvm_party.client.own_columns import read_locally
from ppsvm_party.client.predictions import Predictions, find_fallback, home_of, own_config, read_rows

PathLike = str | os.PathLike[str]
# A pandas or polars DataFrame, a dict of columns, a list of records, a 2-D array, or the path of a table.
Data = Any
_NOT_GIVEN: Any = object()


class TrainedModel:
    """Scores raw rows: the encoding is part of the model.

    Columns are found by name, in any order. An array's columns are taken to be the model's, in its order.
    One record may be a dict. A result always has one entry for each row, so for a record it has length 1.
    Scoring is offline unless the support vectors are private or some columns are at other parties; then it goes
    through the study of the member's folder `home`, and waits up to `wait` seconds for its coordinator. A row that
    another party does not know is scored by the model `fallback`, if there is one, and is otherwise NaN or None.
    """

    def __init__(self, model: Model, home: Path | None = None, fold_scores: tuple[tuple[float, ...], ...] = ()) -> None:
        self.model = model
        self.home = home
        self.wait: float | None = None
        self.fallback: TrainedModel | None = None
        # The scores of each candidate of `grid`, by fold. They are not stored, and training on shares opens none.
        self.fold_scores = fold_scores
        # What the sites of a simulated study would tell their own operators. It has no noise, so it is not stored.
        self.warnings: list[str] = []
        self._said: set[str] = set()  # Notices, less their numbers.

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

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The raw columns that the model takes, in the order in which an array must have them."""
        return np.array(self.header.inputs, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.header.inputs)

    @property
    def coef_(self) -> Floats:
        """A linear model's weights for raw units, as (scores, `coef_names_`), or flat for regression."""
        weights = self._raw_line()[0]
        return weights[0] if self.header.options.type.endswith("svr") else weights

    @property
    def intercept_(self) -> Floats:
        return self._raw_line()[1]

    @property
    def coef_names_(self) -> NDArray[Any]:
        """The name of each number's column, and "column=level" for each level."""
        names: list[str] = []
        for column in self.header.summary.encoding.columns:
            levels = column.counts if column.kind == "text" else [None]
            names += [explain.feature_name(column.name, level) for level in levels]
        return np.array(names, object)

    def weights(self) -> list[explain.Weight]:
        """A linear model's weights, by score and then by falling size. `pandas.DataFrame` takes the list."""
        return explain.weights(self.model)

    def importance(self, rows: Data = None) -> list[explain.Importance]:
        """Rank the columns by how far the scores move when one is shuffled, among `rows` or else made-up ones."""
        if rows is None:
            return explain.importance(self.model)
        table, sources, assumed = read_locally(self.header, *self._table(rows), self.home)
        warn([*table.notices, *assumed], depth=1)
        return explain.importance(self.model, table, sources)

    def predict(self, rows: Data) -> NDArray[Any]:
        """Each row's class or fitted value; for one-class, 1 inside and -1 outside."""
        scorers.check_caller(self.header, self.classes_, "predict")
        found, classes = self._noted(rows), self.classes_
        return found.by_row(lambda model, scores: classes[model.winners(scores)]) if len(classes) else found.predictions

    def decision_function(self, rows: Data) -> Floats:
        """With two classes one score a row, positive for `classes_[1]`.

        With more, one for each pair of classes as in LIBSVM, or under `model` and `exact-model`, one for each class.
        """
        scorers.check_caller(self.header, self.classes_, "decision_function")
        scores = self._noted(rows).scores
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, rows: Data) -> Floats:
        """One column for each of `classes_`. The model must have been trained with `probability=True`."""
        self.model.probabilities(np.zeros((0, self.header.outputs)))  # Refuses before any row is sent.
        scorers.check_caller(self.header, self.classes_, "predict_proba")
        return self._noted(rows).probabilities

    def score(self, rows: Data, y: Any = _NOT_GIVEN, sample_weight: Any = None) -> float:
        """Accuracy, or for regression the root mean squared error, on rows that include the label column.

        With the labels as `y`, greater is always better, as in scikit-learn: accuracy, or for regression R squared.
        """
        if y is not _NOT_GIVEN:
            targets = scorers.targets(self.header, y)
            return scorers.default_score(self.model, _all_scored(self._noted(rows)), targets, sample_weight)
        if sample_weight is not None:
            raise BadInput("sample_weight needs the labels as y.")
        for figure in self._noted(rows).quality().values():
            return figure
        raise BadInput("A score needs a model that has a label, and rows that include that column.")

    def evaluate(self, rows: Data, *, by: str | None = None) -> Validation:
        """Judge the model on rows that include the label column: as a whole, and for each value of the column `by`."""
        return judge_table(self._noted(rows), by)

    def scorer(self, scoring: Any) -> scorers.LabelScorer:
        """Adapt a scikit-learn scorer, or its name, so that it takes raw labels and judges the positive class."""
        return scorers.LabelScorer(scoring)

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """scikit-learn inspects only what has this method."""
        raise BadInput("This model is trained already.", "To train another, use ppsvm.fit, Study.train or ppsvm.SVC.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return scorers.tags(self.header)

    def predictions(self, rows: Data) -> Predictions:
        """Return ids, statuses, scores, predictions and notices from one pass over the rows."""
        table, site = self._table(rows)
        fallback = self.fallback.model if self.fallback else None
        asking = Asking(self.wait, fallback, lambda notice: warn([notice], depth=0))
        return predict(self.model, table, self.home, asking, site)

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

    def _table(self, rows: Data) -> tuple[Table, SiteColumns | None]:
        """Return the raw table, and the settings of the site that holds this model."""
        if is_record(rows):
            rows = [rows]
        elif isinstance(rows, np.ndarray | list) and not are_records(rows):
            rows = _by_name(rows, self.header.inputs)
        own = own_config(self.model, self.home)
        table = read_rows(self.model, Path(rows), own) if isinstance(rows, str | os.PathLike) else table_from(rows)
        return table, own.columns if own else None

    def _noted(self, rows: Data) -> Predictions:
        predictions = self.predictions(rows)
        notices = [*predictions.table.notices, *predictions.notices()]
        if notices and scorers.within_sklearn():  # It scores much the same rows hundreds of times.
            kinds = {re.sub(r"[-+]?\d[\d,.]*", "", notice): notice for notice in notices}
            notices = [notice for kind, notice in kinds.items() if kind not in self._said]
            self._said.update(kinds)
        warn(notices, depth=2)
        return predictions

    def _raw_line(self) -> tuple[Floats, Floats]:
        if not explain.is_linear(self.model):
            raise AttributeError("Only a linear model has coef_ and intercept_. Use importance().")
        return explain.raw_line(self.model)


def _by_name(rows: NDArray[Any] | list[Any], names: list[str]) -> Data:
    """Name an array's columns. It has the model's, or all those of the array that the model was trained on."""
    array = np.asarray(rows, None if isinstance(rows, np.ndarray) else object)
    if array.shape[1:] == (len(names),):
        return dict(zip(names, array.T, strict=True))
    if all(re.fullmatch(r"x\d+", name) for name in names) and array.shape[1:] == (int(names[-1][1:]),):
        return array  # `table_from` names its columns as it did in training.
    cause = f"The model takes {len(names)} columns ({listed(names, 10)}), but the array has shape {array.shape}."
    raise BadInput(cause)


def _all_scored(found: Predictions) -> Floats:
    if left := found.table.rows - len(found.scored):
        raise BadInput(f"The study did not score {left:,} of the rows; predictions(rows).statuses shows which.")
    return found.scores


def warn(notices: Iterable[str], depth: int) -> None:
    """Warn at the user's line, which is `depth` of our calls above this one."""
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=depth + 2)


def load_model(
    path: PathLike, *, name: str | None = None, study: PathLike | None = None, fallback: PathLike | None = None
) -> TrainedModel:
    """Open a model file or, in a member's folder, the latest model or the one with that `name` or id.

    `study` is your member's folder, if the model needs it and the file is kept elsewhere.
    `fallback` is the file, name or id of a model that scores offline the rows that the study does not.
    """
    model = Model.load(find_model(Path(path), name))
    home = Path(study) if study else home_of(model, Path(path))
    trained = TrainedModel(model, home)
    if fallback:
        trained.fallback = load_model(find_fallback(Path(fallback), home), study=home)
    return trained


def read_table(path: PathLike, **options: Any) -> Table:
    """Read a file with the settings that the command line takes, such as `encoding`, `decimal` or `sheet`.

    The result serves wherever a table does. Any other file is simply given by its path.
    """
    return tables.read_table(Path(path), FileOptions.parse(options, "the file's options"))


def as_table(data: Data, known: Sequence[str] = ()) -> Table:
    return tables.read_table(Path(data), known=known) if isinstance(data, str | os.PathLike) else table_from(data)
