"""Where this party's rows lie in a job's pooled table."""

from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Indices
from ppsvm_common.data.columns import Column
from ppsvm_common.data.labels import class_cells
from ppsvm_common.data.statistics import Statistics
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.tables import Table


@dataclass(frozen=True)
class Placed:
    """The rows of one own table that the job uses, in the order of their positions."""

    table: Table
    columns: dict[int, Column]  # Those of the job that this table has.
    picked: Indices  # Rows of the table.
    positions: Indices  # Rows of the pooled table.
    labelled: Indices  # Places in `picked` whose label this table holds.
    groups: Indices | None = None  # For each of `labelled`, as `LocalData.groups`.
    span: range = range(0)  # In a horizontal study, the positions that the table was given, whatever the cohort.

    @property
    def headers(self) -> dict[int, str]:
        return {index: column.header for index, column in self.columns.items()}

    def count_classes(self, study: StudyConfig, stats: Statistics) -> None:
        if study.label and len(self.labelled):
            stats.add_classes(class_cells(self.table, study.label, study.label_groups), self.picked[self.labelled])


@dataclass(frozen=True)
class Alignment:
    rows: int
    tables: list[Placed]

    @property
    def own_rows(self) -> int:
        """Several tables may each hold a part of one row."""
        held = np.zeros(self.rows, bool)
        for placed in self.tables:
            held[placed.positions] = True
        return int(held.sum())
