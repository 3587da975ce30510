"""From a label column to classes, values to fit and sample weights."""

from collections.abc import Sequence

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.options import SvmOptions
from ppsvm_common.spelling import label_key
from ppsvm_common.tables import Categories, Table
from ppsvm_common.text import quoted

# Class name -> the labels that it gathers. Where there are groups, every other label falls in the class REST.
LabelGroups = dict[str, tuple[str, ...]]
REST = "rest"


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
    if not groups:
        return labels
    group_of = group_of_label(groups)
    return Categories(labels.codes, tuple(group_of.get(label_key(level), REST) for level in labels.levels))


def class_indices(cells: Categories, classes: Sequence[str]) -> Indices:
    """Each row's position among `classes`, or -1."""
    position = {label_key(name): index for index, name in enumerate(classes)}
    return np.array([*(position.get(label_key(level), -1) for level in cells.levels), -1], np.int64)[cells.codes]


def labelled_rows(table: Table, label: str, classifies: bool) -> Indices:
    return np.flatnonzero(table.labels(label).codes >= 0 if classifies else ~np.isnan(table.numbers(label)))


def check_all_labelled(table: Table, label: str, classifies: bool) -> None:
    missing = np.setdiff1d(np.arange(table.rows), labelled_rows(table, label, classifies), assume_unique=True)
    if len(missing):
        raise BadInput(
            f'column "{label}" has no label in {len(missing):,} rows, first at {table.where(int(missing[0]))}.',
            "Fill or remove them.",
            place=table.where(int(missing[0])),
            public=f'column "{label}" has no label in at least one row. Its operator should fill or remove such rows.',
        )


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
    weights = table.numbers(column)[picked]
    if len(faulty := picked[~(weights >= 0)]):
        fault = f'column "{column}" holds a weight that is missing or negative'
        place = table.where(int(faulty.min()))
        raise BadInput(f"{fault} at {place}.", place=place, public=f"{fault}.")
    return weights
