"""This party's raw cells, as the sums over single columns take them."""

from collections import Counter
from functools import partial

import numpy as np

from ppsvm_common.arrays import Indices, Ring
from ppsvm_common.data.labels import class_cells, class_indices
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.sums.column_sums import NumberCells
from ppsvm_common.sums.queries import COUNT_BITS, LABEL, Names, Tallies
from ppsvm_party.alignment import Alignment, Placed


def own_levels(study: StudyConfig, alignment: Alignment, query: Names) -> Counter[tuple[int, str]]:
    counts, asked = Counter[tuple[int, str]](), set(query.columns)
    for placed in alignment.tables:
        for index, column in placed.columns.items():
            if index in asked and column.kind == "text":
                cells = placed.table.categories(column.header)
                counts.update({(index, level): rows for level, rows in cells.counts(placed.picked)})
        if LABEL in asked and study.label and len(placed.labelled):
            cells = class_cells(placed.table, study.label, study.label_groups)
            for level, rows in cells.counts(placed.picked[placed.labelled]):
                counts[LABEL, level] += rows
    return counts


def own_numbers(alignment: Alignment, target: str | None = None) -> list[NumberCells]:
    """`target` is the label, if it is a value to fit. Only the table that holds a row's label counts it."""

    def cells(placed: Placed, rows: Indices, headers: dict[int, str]) -> NumberCells:
        # In the file's own order, the cells are read far sooner.
        return NumberCells(np.sort(rows), {at: partial(placed.table.numbers_at, name) for at, name in headers.items()})

    holders = [placed for placed in alignment.tables if len(placed.labelled)]
    return [cells(own, own.picked[own.labelled], {LABEL: target}) for own in holders if target] + [
        cells(own, own.picked, {at: each.header for at, each in own.columns.items() if each.kind == "number"})
        for own in alignment.tables
    ]


def own_tallies(study: StudyConfig, alignment: Alignment, query: Tallies) -> Ring:
    parts = []
    for column, levels in query.levels.items():
        places = np.concatenate([_places(study, placed, column, levels) for placed in alignment.tables])
        parts.append(np.bincount(places[places >= 0], minlength=len(levels) + 1))
    return (np.concatenate(parts) << COUNT_BITS).view(np.uint64)


def _places(study: StudyConfig, placed: Placed, index: int, levels: tuple[str, ...]) -> Indices:
    """Each row's one place among the levels: after them if its cell is missing, and -1 if it has another."""
    if index == LABEL and study.label and len(placed.labelled):
        cells = class_cells(placed.table, study.label, study.label_groups)
        return class_indices(cells, levels)[placed.picked[placed.labelled]]
    if (column := placed.columns.get(index)) is None:
        return np.zeros(0, np.int64)
    if column.kind == "number":
        return np.where(np.isnan(placed.table.numbers(column.header)[placed.picked]), len(levels), -1)
    cells, place = placed.table.categories(column.header), {level: at for at, level in enumerate(levels)}
    return np.array([*(place.get(level, -1) for level in cells.levels), len(levels)])[cells.codes[placed.picked]]
