"""From a label column to classes, values to fit and sample weights."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.dictionary.booleans import are_booleans, boolean_names, truth_of
from ppsvm_common.dictionary.checks import labelled_only
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.spelling import label_key, sort_labels
from ppsvm_common.tables import Categories, Table
from ppsvm_common.text import listed, quoted

# Class name -> the labels that it gathers. Where there are groups, every other label falls in the class REST.
LabelGroups = dict[str, tuple[str, ...]]
REST = "rest"
_Value = TypeVar("_Value")


def group_of_label(groups: LabelGroups) -> dict[str, str]:
    """Map each grouped label, by its `label_key`, to its class."""
    if len({label_key(name) for name in groups}) < len(groups):
        raise BadInput("two label groups have the same name.", "Rename one, or list their labels together.")
    group_of: dict[str, str] = {}
    for name, members in groups.items():
        if not members:
            raise BadInput(f"the label group {quoted(name)} lists no label.")
        for member in members:
            if group_of.setdefault(label_key(member), name) != name:
                raise BadInput(f"the label {quoted(member)} is in two groups.", "Leave it in one.")
    return group_of


def unused_groups(groups: LabelGroups, classes: Sequence[str]) -> list[str]:
    """Give a notice for each group that gathered no row: a mistyped label would send its rows to REST unseen."""
    found = {label_key(name) for name in classes}
    unused = [name for name in groups if classes and label_key(name) not in found]
    return [f"No row has a label of the group {quoted(name)}. Check its spelling." for name in unused]


def class_cells(table: Table, label: str, groups: LabelGroups) -> Categories:
    """Each row's class, as this table spells it. Several levels may stand for one class."""
    labels = table.labels(label)
    return Categories(labels.codes, grouped(labels.levels, groups))


def grouped(labels: tuple[str, ...], groups: LabelGroups) -> tuple[str, ...]:
    if not groups:
        return labels
    group_of = group_of_label(groups)
    by_truth = _by_truth(group_of)
    return tuple(group_of.get(label_key(label)) or by_truth.get(truth_of(label), REST) for label in labels)


def _by_truth(named: Mapping[str, _Value]) -> dict[bool | None, _Value]:
    """If the names are true and false, any site's spelling of those stands for them."""
    truths = {truth_of(name): value for name, value in named.items()}
    return truths if len(truths) == len(named) and are_booleans(named) else {}


def shortest_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Name each class, by its `label_key`: "1" rather than "1.0"."""
    return {label_key(text): text for text in sorted(labels, key=lambda text: (len(text), text), reverse=True)}


def merged_classes(counts: Mapping[str, float], *, declared: bool = False) -> dict[str, int]:
    """Add up the spellings of each class, and sort.

    Sites that write TRUE and t mean one class, unless the dictionary has `declared` two.
    """
    spelled = shortest_spellings(counts)
    names = {text: spelled[label_key(text)] for text in counts}
    order = sort_labels(spelled.values())
    if are_booleans(counts) and not (declared and len(spelled) > 2):
        by_truth = boolean_names(order)
        names = {text: by_truth[bool(truth_of(text))] for text in counts}
        order = [by_truth[truth] for truth in sorted(by_truth)]
    totals = dict.fromkeys(order, 0.0)
    for text, rows in counts.items():
        totals[names[text]] += rows
    return {name: round(rows) for name, rows in totals.items()}


def positive_last(classes: Sequence[str], positive: str | None) -> list[int]:
    """Return the order of the classes in a model. Of two, its score is for the later one."""
    if positive is None or not classes:
        return list(range(len(classes)))
    if (found := class_named(positive, classes)) is None or len(classes) > 2:
        cause = f"The positive class is {quoted(positive)}, which must be one of two classes."
        remedy = f"The classes are: {listed(list(map(quoted, classes)), 20)}."
        if len(classes) > 2:
            remedy += (
                ' Name none, or set one against the rest with --group, which a study takes in "ppsvm study create".'
            )
        raise BadInput(cause, remedy)
    return sorted(range(len(classes)), key=lambda index: classes[index] == found)


def class_indices(cells: Categories, classes: Sequence[str]) -> Indices:
    """Each row's position among `classes`, or -1."""
    position = {label_key(name): index for index, name in enumerate(classes)}
    by_truth = _by_truth(position)
    found = (position.get(label_key(level), by_truth.get(truth_of(level), -1)) for level in cells.levels)
    return np.array([*found, -1], np.int64)[cells.codes]


def class_named(label: str, classes: Sequence[str]) -> str | None:
    (found,) = class_indices(Categories(np.zeros(1, np.int32), (label,)), classes).tolist()
    return classes[found] if found >= 0 else None


def labelled_rows(table: Table, label: str, classifies: bool) -> Indices:
    return np.flatnonzero(~_unlabelled(table, label, classifies))


def _unlabelled(table: Table, label: str, classifies: bool) -> Flags:
    return table.labels(label).codes < 0 if classifies else np.isnan(table.numbers(label))


def check_all_labelled(table: Table, label: str, classifies: bool) -> None:
    missing = np.flatnonzero(_unlabelled(table, label, classifies))
    if len(missing):
        raise BadInput(
            f'column "{label}" has no label in {len(missing):,} rows, first at {table.where(int(missing[0]))}.',
            f"Fill or remove them, or leave them out with this line in a dictionary: `{labelled_only(label)}`",
            place=table.where(int(missing[0])),
            public=f'column "{label}" has no label in at least one row. Its operator should fill or remove such rows.',
        )


def check_not_a_quantity(labels: Categories) -> None:
    """Refuse to treat each value of a quantity as a class. In a study, `min_rows` for each class does that."""
    classes, rows = labels.levels, len(labels.codes)
    if len(classes) > max(20, rows / 10) and any(re.fullmatch(r"-?\d*\.\d+", name) for name in classes):
        cause = f"The label has {len(classes):,} different numbers in {rows:,} rows, so it is not a class."
        raise BadInput(cause, "To predict a quantity, use --type epsilon-svr.")


def targets_of(
    table: Table, label: str | None, groups: LabelGroups, options: SvmOptions, classes: Sequence[str]
) -> Floats:
    """Each row's class index (-1 for none of `classes`) or value to fit. One-class has no target."""
    if label is None or options.type == "one-class":
        return np.zeros(table.rows)
    if options.classifies:
        return class_indices(class_cells(table, label, groups), classes).astype(np.float64)
    return table.numbers(label)


def sample_weights(table: Table, column: str | None, picked: Indices) -> Floats:
    if column is None:
        return np.ones(len(picked))
    weights = table.numbers_at(column, picked)
    if len(faulty := picked[~(weights >= 0)]):
        fault = f'column "{column}" holds a weight that is missing or negative'
        place = table.where(int(faulty.min()))
        raise BadInput(f"{fault} at {place}.", place=place, public=f"{fault}.")
    return weights
