"""The counts and sums behind an encoding: one table's, or pooled over a study. Both give the same `Summary`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding, NumberColumn, Scale, Summary, TextColumn
from ppsvm_common.data.exact_sums import exact_sums, mean_and_deviation
from ppsvm_common.data.labels import merged_classes, shortest_spellings
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_CLASSES, MAX_FEATURES
from ppsvm_common.spelling import label_key
from ppsvm_common.tables import Categories, Table


@dataclass
class Statistics:
    """Keyed by a column's place in the job."""

    present: Counter[int] = field(default_factory=Counter)
    totals: Counter[int] = field(default_factory=Counter)
    squares: Counter[int] = field(default_factory=Counter)
    levels: Counter[tuple[int, str]] = field(default_factory=Counter)
    classes: Counter[str] = field(default_factory=Counter)  # By `label_key`.
    spellings: set[str] = field(default_factory=set)  # Of the classes.

    def add_cells(self, table: Table, picked: Indices, columns: dict[int, Column]) -> None:
        for index, column in columns.items():
            if column.kind == "number":
                cells = table.numbers_at(column.header, picked)
                total, squares = exact_sums(cells)
                self.present[index] += len(cells) - int(np.isnan(cells).sum())
                self.totals[index] += total
                self.squares[index] += squares
            else:
                for level, count in table.categories(column.header).counts(picked):
                    self.levels[index, level] += count

    def add_classes(self, cells: Categories, picked: Indices) -> None:
        for spelling, count in cells.counts(picked):
            self.classes[label_key(spelling)] += count
            self.spellings.add(spelling)

    def summarize(
        self, columns: Sequence[Column], rows: int, scale: Scale, min_rows: int, *, declared: bool = False
    ) -> Summary:
        """Name the levels that have `min_rows` rows. The bound on the values is left for later.

        `declared` says that a dictionary lists the classes.
        """
        named: dict[int, dict[str, int]] = {index: {} for index in range(len(columns))}
        for (index, level), count in sorted(self.levels.items()):
            if count >= min_rows:
                named[index][level] = count
        encoded: list[NumberColumn | TextColumn] = []
        for index, column in enumerate(columns):
            if column.kind == "text":
                encoded.append(TextColumn(name=column.name, counts=named[index]))
            else:
                present = self.present[index]
                mean, deviation = mean_and_deviation(present, self.totals[index], self.squares[index])
                deviation = 0.0 if _is_rounding(mean, deviation) else deviation
                encoded.append(NumberColumn(name=column.name, present=present, mean=mean, deviation=deviation))
        encoding = Encoding(rows=rows, scale=scale, columns=tuple(encoded))
        check_size(encoding.features, len(self.classes), min_rows)
        spelled = shortest_spellings(self.spellings)
        classes = merged_classes({spelled[key]: rows for key, rows in self.classes.items()}, declared=declared)
        return Summary(encoding=encoding, classes=tuple(classes), class_counts=tuple(classes.values()))

    def notices(self, columns: Sequence[Column], min_rows: int) -> list[str]:
        rare = Counter(index for (index, _), count in self.levels.items() if count < min_rows)
        listed = ", ".join(f'{count:,} in "{columns[index].name}"' for index, count in sorted(rare.items()))
        notices = [f"Levels with fewer than {min_rows} rows encode as zeros: {listed}."] if rare else []
        named = sorted(key for key, count in self.levels.items() if count >= min_rows)
        return notices + case_notices((columns[index].name, level) for index, level in named)


def _is_rounding(mean: float, deviation: float) -> bool:
    """Whether a column is constant but for rounding. To divide by such a deviation would blow up any other cell."""
    # Whole numbers, such as times, may differ by less than 32-bit floats round, and what should be 0 has no scale.
    in_32_bits = deviation < min(abs(mean) * 2**-24, 0.01)
    return in_32_bits or deviation <= abs(mean) * 2**-46 or 2**-60 < math.hypot(mean, deviation) < 2**-50


def case_notices(named: Iterable[tuple[str, str]]) -> list[str]:
    """Point out the columns that sites may have spelled differently. `named` pairs a column with a level."""
    folded = Counter((column, level.casefold()) for column, level in named)
    clashing = dict.fromkeys(column for (column, _), spellings in folded.items() if spellings > 1)
    return [f'Column "{column}" has levels that differ only by case. They are kept apart.' for column in clashing]


def check_size(features: int, classes: int, min_rows: int) -> None:
    if features == 0:
        raise BadInput(f"There is nothing to train on: no column is numeric, and no level has {min_rows} rows.")
    if features > MAX_FEATURES:
        cause = f"The encoded table has {features:,} columns; the limit is {MAX_FEATURES:,}."
        raise BadInput(cause, "Use --drop on text columns with many levels.")
    if classes > MAX_CLASSES:
        cause = f"The label has {classes:,} classes; the limit is {MAX_CLASSES:,}."
        raise BadInput(cause, "For a number, use --type epsilon-svr.")
