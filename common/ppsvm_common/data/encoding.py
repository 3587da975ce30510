"""How raw columns become numbers. Every figure here is pooled and public."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.labels import positive_last
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.schema import Schema

if TYPE_CHECKING:
    from ppsvm_common.tables import Table

Scale = Literal["standard", "none"]


class NumberColumn(Schema):
    """One feature. A missing cell becomes the mean."""

    kind: Literal["number"] = "number"
    name: str
    present: NonNegativeInt  # Cells that are not missing.
    mean: float
    deviation: NonNegativeFloat  # The population deviation of those cells.

    @property
    def width(self) -> int:
        return 1


class TextColumn(Schema):
    """One unscaled 0/1 feature per named level. Any other level, and a missing cell, is all zeros."""

    kind: Literal["text"] = "text"
    name: str
    counts: dict[str, PositiveInt]  # Rows per level, in the order of the features.

    @property
    def width(self) -> int:
        return len(self.counts)


class Encoding(Schema):
    rows: PositiveInt
    scale: Scale
    columns: tuple[NumberColumn | TextColumn, ...]
    # If set, a number further than so many deviations from its column's mean counts as just that far.
    clip: PositiveFloat | None = None

    @property
    def features(self) -> int:
        return sum(column.width for column in self.columns)

    def features_of(self, columns: Sequence[int]) -> Indices:
        """The positions of these columns' features."""
        starts = np.cumsum([0, *(column.width for column in self.columns)])
        return np.array([at for column in columns for at in range(starts[column], starts[column + 1])], np.int64)

    def shift_and_divisor(self, column: NumberColumn) -> tuple[float, float]:
        return (column.mean, column.deviation or 1.0) if self.scale == "standard" else (0.0, 1.0)

    def raw_range(self, column: NumberColumn) -> tuple[float, float]:
        """The values between which a cell is clipped before it is scaled."""
        reach = math.inf if self.clip is None else self.clip * column.deviation
        return column.mean - reach, column.mean + reach

    def clipped_bound(self, column: NumberColumn | TextColumn) -> float:
        """The largest magnitude that clipping leaves an encoded cell."""
        if column.kind == "text":
            return 1.0
        shift, divisor = self.shift_and_divisor(column)
        return max(abs(end - shift) for end in self.raw_range(column)) / divisor

    def feature_ranges(self) -> Floats:
        """The least and the most that clipping leaves each encoded feature, as two rows."""
        ends: list[Sequence[float]] = []
        for column in self.columns:
            if column.kind == "number":
                shift, divisor = self.shift_and_divisor(column)
                ends.append([(end - shift) / divisor for end in self.raw_range(column)])
            else:
                ends += [(0.0, 1.0)] * column.width
        return np.reshape(ends, (-1, 2)).T

    def feature_moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of each encoded feature over the pooled rows."""
        means: list[float] = []
        variances: list[float] = []
        for column in self.columns:
            if column.kind == "number":
                shift, divisor = self.shift_and_divisor(column)
                means.append((column.mean - shift) / divisor)
                variances.append((column.deviation / divisor) ** 2 * column.present / self.rows)
            else:
                fractions = [count / self.rows for count in column.counts.values()]
                means += fractions
                variances += [fraction * (1 - fraction) for fraction in fractions]
        return np.array(means), np.array(variances)

    def mean_squares(self) -> Floats:
        means, variances = self.feature_moments()
        return means**2 + variances

    def row_square_bound(self, bound_bits: int, *, new_rows: bool = False) -> float:
        """Bound the squared length of a pooled row, or also of a new one, if no cell is over 2^bound_bits."""
        squares = []
        for column in self.columns:
            largest = 1.0 if column.kind == "text" else math.inf
            if column.kind == "number" and self.clip:
                largest = self.clipped_bound(column)
            elif column.kind == "number" and not new_rows:
                # None of n cells is more than sqrt(n - 1) deviations from their mean.
                shift, divisor = self.shift_and_divisor(column)
                largest = (abs(column.mean - shift) + column.deviation * max(column.present - 1, 0) ** 0.5) / divisor
            squares.append(min(largest, 2.0**bound_bits) ** 2)
        return math.fsum(squares)

    def variance(self) -> float:
        """The variance over all encoded cells, on which the default gamma rests."""
        means, variances = self.feature_moments()
        return float(variances.mean() + means.var())

    def encode(self, table: "Table", sources: dict[int, str] | None = None, rows: Indices | None = None) -> Floats:
        """Encode some rows (default: all). `sources` maps columns to their names in the table."""
        return self.encoder(table, sources)(np.arange(table.rows) if rows is None else rows)

    def encoder(self, table: "Table", sources: dict[int, str] | None = None) -> Callable[[Indices], Floats]:
        """`encode`, for one tile of rows after another."""
        if sources is None:
            sources = {index: column.name for index, column in enumerate(self.columns)}
        columns, places = [(self.columns[index], name) for index, name in sources.items()], {}
        for column, name in columns:
            if column.kind == "number":
                table.numbers_at(name, slice(0))  # So that a fault names the first bad column, of whatever kind.
            elif column.counts:
                categories = table.categories(name)
                position = {level: offset for offset, level in enumerate(column.counts)}
                # The last entry serves the code -1 of a missing cell.
                offsets = np.array([*(position.get(level, -1) for level in categories.levels), -1])
                places[name] = offsets, categories.codes

        def encode(rows: Indices) -> Floats:
            # Filled one feature at a time, so a feature is a row until the end.
            encoded, at = np.zeros((sum(column.width for column, _ in columns), len(rows))), 0
            for column, name in columns:
                if column.kind == "number":
                    shift, divisor = self.shift_and_divisor(column)
                    cells = np.clip(table.numbers_at(name, rows), *self.raw_range(column), out=encoded[at])
                    cells[np.isnan(cells)] = column.mean
                    cells -= shift
                    cells /= divisor
                elif column.counts:
                    offsets, codes = places[name]
                    offset = offsets[codes[rows]]
                    named = np.flatnonzero(offset >= 0)
                    encoded[at + offset[named], named] = 1
                at += column.width
            return np.ascontiguousarray(encoded.T)

        return encode


class Summary(Schema):
    """All that the members learn about the pooled table before training."""

    encoding: Encoding
    classes: tuple[str, ...] = ()  # Sorted, but with a positive one last. Empty unless the job classifies.
    class_counts: tuple[PositiveInt, ...] = ()
    bound_bits: int = 0  # No encoded cell is larger in magnitude than 2^bound_bits.
    target: NumberColumn | None = None  # If set, a regression's label enters the sums less this mean, in deviations.

    @model_validator(mode="after")
    def _check_counts(self) -> "Summary":
        if len(self.classes) != len(self.class_counts):
            raise ValueError("each class needs one count")
        return self

    @property
    def rows(self) -> int:
        return self.encoding.rows

    def with_positive(self, positive: str | None) -> "Summary":
        order = positive_last(self.classes, positive)
        classes, counts = (tuple(each[at] for at in order) for each in (self.classes, self.class_counts))
        return self.model_copy(update={"classes": classes, "class_counts": counts})

    def kernel(self, options: SvmOptions) -> Kernel:
        return options.resolve_kernel(self.encoding.features, self.encoding.variance())
