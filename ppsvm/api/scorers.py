"""What scikit-learn's scorers need of a trained model. That library is imported only once it is in use."""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm.frames import table_from
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.labels import REST, class_cells, class_indices, group_of_label
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key, label_key
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.text import listed, quoted


def tags(header: Header) -> Any:
    from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

    options = header.options
    kind = "classifier" if options.classifies else "outlier_detector" if options.type == "one-class" else "regressor"
    return Tags(
        estimator_type=kind,
        target_tags=TargetTags(required=kind != "outlier_detector"),
        classifier_tags=ClassifierTags() if kind == "classifier" else None,
        regressor_tags=RegressorTags() if kind == "regressor" else None,
        input_tags=InputTags(allow_nan=True, string=True),
    )


def check_caller(header: Header, classes: NDArray[Any], method: str) -> None:
    """Refuse a call by scikit-learn itself whose result it would misread. It never shows a model the labels."""
    if not len(classes) or _callers(3)[2:] != ["sklearn"]:
        return
    entry = (header.dictionary or NO_DICTIONARY).entries().get(column_key(header.label or ""), UNDECLARED)
    if header.label_groups or any((entry.levels or {}).values()):
        cause = "This model gathers several labels into one class, and scikit-learn would not."
    elif method != "predict" and classes.tolist() != sorted(classes.tolist()):
        order = listed([quoted(str(name)) for name in classes], 5)
        cause = f"This model's classes are in the order {order}, and scikit-learn would take them to be sorted."
    elif method == "decision_function" and len(classes) > 2 and not header.layout.against_rest:
        cause = "This model scores pairs of classes, and scikit-learn would take each score to be one class's."
    else:
        return
    raise BadInput(cause, 'Use model.scorer("roc_auc"), with any scorer\'s name, in place of that name or get_scorer.')


def within_sklearn() -> bool:
    return "sklearn" in _callers(100)


def _callers(most: int) -> list[str]:
    """Name the package of each running function, from the one that asks."""
    frame, packages = inspect.currentframe(), list[str]()
    while frame and (frame := frame.f_back) and len(packages) < most:
        packages.append(frame.f_globals.get("__name__", "").partition(".")[0])
    return packages


def targets(header: Header, y: Any) -> NDArray[Any]:
    """Read labels as each row's place among the classes, or its value to fit."""
    if header.label is None or header.options.type == "one-class":
        raise BadInput("A one-class model has no label to be scored by.", 'Name a scorer, such as "roc_auc".')
    if y is None:
        raise BadInput("y is None.", "Give the labels as y.")
    if getattr(y, "shape", ())[1:] == (1,):
        y = np.asarray(y)[:, 0]
    found = _class_places(header, y) if header.summary.classes else table_from({"y": y}).numbers("y")
    if missing := int((found < 0 if header.summary.classes else np.isnan(found)).sum()):
        raise BadInput(f"y has no label for {missing:,} rows.", "Leave those rows out.")
    return found


def _class_places(header: Header, y: Any) -> Indices:
    """Take the names of the classes, or else the cells of the label's raw column. A missing cell is -1."""
    classes, groups, label = header.summary.classes, header.label_groups, header.label or ""
    with suppress(BadInput):  # The numbers that a label is binned from may be too many to be classes.
        cells, group_of = table_from({"y": y}).labels("y"), group_of_label(groups)
        regrouped = any(label_key(group_of.get(key, key)) != key for key in map(label_key, cells.levels))
        places = class_indices(cells, classes)
        if (places >= 0)[cells.codes >= 0].all() and not regrouped:
            return places
    source, *others = (header.dictionary or NO_DICTIONARY).inputs([label])
    names = listed(list(map(quoted, classes)), 10)
    if others:
        raise BadInput(f"This model's label is made from several columns, so y must hold its classes: {names}")
    table = header.read(table_from({source: y}))
    named = class_cells(table, label, groups)
    if groups and set(named.levels) == {REST}:  # As True and False would be.
        raise BadInput("None of the labels in y is in one of the model's groups.", f"Give raw labels, or: {names}")
    places = class_indices(named, classes)
    if len(unknown := named.codes[(places < 0) & (named.codes >= 0)]):
        raise BadInput(f"y holds {quoted(named.levels[unknown[0]])}, which is none of the model's classes: {names}")
    return places


def default_score(model: Model, scores: Floats, targets: NDArray[Any], weights: Any) -> float:
    """Accuracy, or R squared."""
    if len(targets) != len(scores):
        raise BadInput(f"There are {len(scores):,} rows, and {len(targets):,} labels.")
    if model.header.summary.classes:
        return float(np.average(model.winners(scores) == targets, weights=weights))
    guesses = scores[:, 0], np.average(targets, weights=weights)
    left, whole = (np.average((targets - guess) ** 2, weights=weights) for guess in guesses)
    return float(1 - left / whole if whole else left == 0)


@dataclass(frozen=True)
class LabelScorer:
    """Runs a scikit-learn scorer with the classes numbered in the model's order, so that the positive one is 1."""

    scoring: Any

    def __call__(self, trained: Any, rows: Any, y: Any, **options: Any) -> float:
        from sklearn.metrics import get_scorer

        if trained.header.summary.classes:
            trained, y = _Numbered(trained), targets(trained.header, y)
        return float(get_scorer(self.scoring)(trained, rows, y, **options))


class _Numbered:
    """A `TrainedModel` whose classes are 0, 1, ..."""

    def __init__(self, trained: Any) -> None:
        self._trained = trained
        self.classes_ = np.arange(len(trained.classes_))

    def __sklearn_tags__(self) -> Any:
        return tags(self._trained.header)

    def predict(self, rows: Any) -> Indices:
        return np.asarray((self._trained.predict(rows)[:, None] == self._trained.classes_).argmax(axis=1))

    def predict_proba(self, rows: Any) -> Floats:
        return np.asarray(self._trained.predict_proba(rows))

    def decision_function(self, rows: Any) -> Floats:
        """One score for each class. Pairs give votes, and as in scikit-learn their sum breaks a tie."""
        scores, layout = np.asarray(self._trained.decision_function(rows)), self._trained.header.layout
        if layout.classes == 2 or layout.against_rest:
            return scores
        sums = layout.by_class(scores.T, -scores.T)
        return np.asarray(layout.votes(scores) + sums / (3 * (abs(sums) + 1))).T
