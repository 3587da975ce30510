"""The public figures on which a job's size rests. No cell has a part in them, but through what a job has released."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ppsvm_common.data.encoding import Encoding
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import TableInfo
from ppsvm_common.study.job import Training


@dataclass(frozen=True)
class Holding:
    """One party's part of a job. Both fractions are upper bounds, since a cohort may leave out rows."""

    rows: float  # Of the job's rows.
    cells: float  # Of its encoded cells.
    table_rows: int
    table_bytes: int  # Of its whole tables, which its daemon keeps.
    is_last: bool  # The dealer's values all go to the last party.


@dataclass(frozen=True)
class Shape:
    task: Training
    horizontal: bool
    parties: int
    rows: int
    widths: tuple[int, ...]  # Each column's features.
    classes: int  # 0 unless the job classifies.
    buys_figures: bool = False  # Whether a private job must first measure the population.
    centres: int = 0  # Of a model that is evaluated.

    @classmethod
    def before_encoding(cls, task: Training, study: StudyConfig, rows: int, levels: int = 1) -> Self:
        """Take two classes, and so many `levels` of a text column, where the dictionary lists none."""
        declared = study.declared.entries()
        widths = tuple(
            1 if column.kind == "number" else len(entry.level_names) or (2 if entry.kind == "boolean" else levels)
            for column in task.columns
            for entry in [column.entry(declared)]
        )
        classes = task.classes or max(2, len(study.known_classes or study.label_groups)) * task.options.classifies
        return cls(task, study.partition == "horizontal", len(study.parties), rows, widths, classes)

    def encoded(self, classes: int, encoding: Encoding | None) -> Self:
        """Put in the classes that were found and, if it is known too, the encoding."""
        widths = tuple(column.width for column in encoding.columns) if encoding else self.widths
        return replace(self, widths=widths, classes=classes)

    def with_task(self, **changes: object) -> Self:
        return replace(self, task=self.task.model_copy(update=changes))

    def holding(self, party: int, tables: Sequence[TableInfo]) -> Holding:
        rows = [min(1.0, table.rows / self.rows) for table in tables]
        held = [sum(self.widths[at] for at in table.held(self.task.columns, party)) for table in tables]
        cells = math.fsum(part * features for part, features in zip(rows, held, strict=True)) / self.features
        table_bytes = sum(table.rows * (len(table.columns) + 1) * table.cell_bytes for table in tables)
        table_rows = sum(table.rows for table in tables)
        return Holding(min(1.0, sum(rows)), min(1.0, cells), table_rows, table_bytes, party == self.parties - 1)

    @cached_property
    def features(self) -> int:
        return max(1, sum(self.widths))

    @property
    def outputs(self) -> int:
        """Of a model that sets each class against the rest."""
        return self.classes if self.classes > 2 else 1

    @property
    def max_weights(self) -> int:
        return int(self.rows / (self.task.min_rows_per_weight or 1e-9))

    @property
    def splits(self) -> int:
        return self.task.selection.splits if self.task.selection else 1

    @property
    def costs(self) -> int:
        """How many values of C are tried."""
        return max(1, len(self.task.selection.C)) if self.task.selection else 1

    @property
    def sharpness(self) -> list[float]:
        """Each gamma that is tried, over the default one of standardised columns."""
        selection, own = self.task.selection, self.task.options.gamma
        gammas = (selection and selection.gamma) or (own,)
        factors = (selection and selection.gamma_factors) or (1.0,)
        return [
            factor * (gamma * self.features if isinstance(gamma, float) else 1.0)
            for gamma in gammas
            for factor in factors
        ]
