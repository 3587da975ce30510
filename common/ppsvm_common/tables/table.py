"""A table whose columns are read as numbers, categories, labels or ids on request.

This plain reading is that of a model without a dictionary. `dictionary.reading` builds on it.
"""

import copy
import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ppsvm_common import limits
from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import MISSING, cell_text, column_key, is_number, level_key, sort_labels, tidy
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.options import DateOrder, setting
from ppsvm_common.text import listed, quoted

LARGEST_NUMBER = 1e30
Spelled = tuple[NDArray[Any], list[str]]  # Each row's position in a list of levels, in which "" is a missing cell.
# The most levels of a feature and of a label, and what to do with more.
_LIMITS = {
    False: (limits.MAX_LEVELS, "Leave it out with --drop."),
    True: (limits.MAX_CLASSES, "Check --label; for a quantity, use --type epsilon-svr."),
}


@dataclass(frozen=True)
class Categories:
    codes: NDArray[np.int32]  # Each row's position in `levels`, or -1 for a missing cell.
    levels: tuple[str, ...]

    def only(self, rows: Indices) -> "Categories":
        """Keep these rows, and the levels that they have."""
        codes, used = self.codes[rows], np.zeros(len(self.levels) + 1, bool)
        used[codes] = True
        kept = np.flatnonzero(used[:-1])
        position = np.full(len(self.levels) + 1, -1, np.int32)  # The last serves the code -1.
        position[kept] = np.arange(len(kept))
        return Categories(position[codes], tuple(self.levels[code] for code in kept))

    def counts(self, rows: Indices | slice = slice(None)) -> list[tuple[str, int]]:
        """Pair each level that these rows have with their number."""
        counts = np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:]
        return [(level, count) for level, count in zip(self.levels, counts.tolist(), strict=True) if count]


def unusable(source: str, fault: str, remedy: str = "", *, at: str = "") -> BadInput:
    """Word a fault of a whole table. `fault` and `remedy` are public, so they must hold nothing of its data."""
    place = f"{source} {at}" if at else None
    return BadInput(f"{place or source} {fault}", remedy, place=place, public=f"its table {fault} {remedy}".rstrip())


def check_size(source: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    for count, limit, what in [
        (rows, limits.MAX_ROWS, "rows"),
        (columns, limits.MAX_COLUMNS, "columns"),
        (rows * columns, limits.MAX_CELLS, "cells"),
        (size, limits.MAX_TABLE_BYTES, "bytes"),
    ]:
        if count > limit:
            raise unusable(source, f"has more than {limit:,} {what}, which is the limit.", "Use a part of it.")
    # A number takes 8 bytes, and reading it more.
    if (needed := 12 * rows * columns) > 1e8 and needed > (room := limits.usable_memory()):
        cause = f"{source} has {rows * columns:,} cells, which need over {needed / 1e9:.3g} GB of memory"
        cause += f", and this machine has room for {room / 1e9:.3g} GB."
        raise BadInput(cause, "Use a part of it.", public="its table needs more memory than its machine has.")


class _SomeRows(Mapping[str, RawColumn]):
    """Cuts each column when it is first asked for. Of a cohort's, few ever are."""

    def __init__(self, whole: Mapping[str, RawColumn], rows: Indices) -> None:
        self._whole, self._rows = whole, rows
        self._cut: dict[str, RawColumn] = {}

    def __getitem__(self, key: str) -> RawColumn:
        if key not in self._cut:
            column = self._whole[key]
            self._cut[key] = column.like(column.take(self._rows))
        return self._cut[key]

    def __contains__(self, key: object) -> bool:
        return key in self._whole

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __len__(self) -> int:
        return len(self._whole)


class Table:
    """Named columns of equal length. Every method finds its column by `column_key`.

    `header` is None for a file without one. `lines` holds each row's place in the file, counted in `unit`s.
    `separator` is the one that a text file was read with.
    """

    is_parquet = False

    cell_bytes = 26  # About what a cell takes in memory: its text, and its number. This is measured.

    def __init__(
        self,
        source: str,
        header: Sequence[str] | None,
        columns: Sequence[RawColumn],
        *,
        lines: Indices | None = None,
        unit: str = "row",
        notices: Sequence[str] = (),
        separator: str | None = None,
    ) -> None:
        self.source = source
        self.rows = len(columns[0]) if columns else 0
        self.notices = tuple(notices)
        if not self.rows:
            raise unusable(source, "has no rows of data.")
        check_size(source, self.rows, len(columns))
        self.headless = header is None
        if header is None:
            header = [*(f"x{number}" for number in range(1, len(columns))), "label"]
            self.notices += (f'{source} has no header, so its columns are named x1, x2, ... and the last "label".',)
        self._lines, self._unit = lines, unit
        self._kept: Indices | None = None  # Which of the file's rows these are, unless all.
        self.separator = separator
        self.date_order: DateOrder | None = None  # If its owner has stated one.
        by_key: dict[str, RawColumn] = {}
        names = []
        for position, (written, column) in enumerate(zip(header, columns, strict=True)):
            if not tidy(written) and column.blank:
                continue  # A spreadsheet's margin.
            name = tidy(written) or f"Unnamed: {position}"
            if len(name.encode()) > limits.MAX_LEVEL_BYTES:
                raise unusable(source, f"has a column name of over {limits.MAX_LEVEL_BYTES} bytes.", "Shorten it.")
            if by_key.setdefault(column_key(name), column) is not column:
                raise BadInput(
                    f"{source} has two columns named {quoted(name)}, case and spacing aside.",
                    "Rename one.",
                    public="its table has two columns of one name.",  # The header may really be a row of data.
                )
            names.append(name)
        self.names = tuple(names)
        self._columns: Mapping[str, RawColumn] = by_key

    def has(self, name: str) -> bool:
        return column_key(name) in self._columns

    def where(self, row: int) -> str:
        return f"{self.source} {self._unit} {self._line(row)}"

    @property
    def columns(self) -> dict[str, RawColumn]:
        return dict(zip(self.names, self._columns.values(), strict=True))

    def with_columns(self, columns: Mapping[str, RawColumn]) -> Self:
        """Return the same rows with other columns."""
        table = copy.copy(self)
        table.names, table._columns = tuple(columns), {column_key(name): each for name, each in columns.items()}
        return table

    def only(self, rows: Indices) -> Self:
        """Return some of the rows. Messages still give each one's place in the file."""
        table = copy.copy(self)
        table._columns = _SomeRows(self._columns, rows)
        table.rows, table._kept = len(rows), rows if self._kept is None else self._kept[rows]
        return table

    def numbers(self, name: str) -> Floats:
        """Return the cells as numbers, NaN where missing. The array is not a copy, so it is read-only."""
        parsed = self.column(name).parsed
        return self._usable(name, parsed.values, parsed.words)

    def numbers_at(self, name: str, rows: Indices | slice) -> Floats:
        """Return some rows of `numbers`. In a cohort, this spares a copy of the whole column."""
        return self.numbers(name)[rows]

    def categories(self, name: str) -> Categories:
        """Return the cells as levels, spelled so that sites agree."""
        return self._levels(name, label=False)

    def labels(self, name: str) -> Categories:
        """Return the cells as classes, in the user's own spellings."""
        labels = self._levels(name, label=True)
        seen: dict[str, int] = {}
        for code, level in enumerate(labels.levels):
            other = seen.setdefault(level.lower(), code)
            if other != code and not self._same_whatever_the_case(labels.levels):
                first, second = (int((labels.codes == each).argmax()) for each in (other, code))
                raise BadInput(
                    f"column {quoted(name)} holds both {quoted(labels.levels[other])} ({self.where(first)}) and "
                    f"{quoted(level)} ({self._unit} {self._line(second)}).",
                    "Spell them alike or list the classes in a dictionary if they are one, and rename one if two.",
                    place=self.where(first),
                    public=f"column {quoted(name)} holds two labels that differ only by case.",
                )
        return labels

    def ids(self, name: str) -> list[str]:
        """Return the cells as exact text. Each must be present and unique."""
        self.check_ids(name)
        return list(chain.from_iterable(self.column(name).batches()))

    def check_ids(self, name: str) -> None:
        """Refuse a blank or repeated id. Hashes clear a sound column in a tenth of the memory of a set."""
        cells = chain([""], chain.from_iterable(self.column(name).batches()))
        hashes = np.fromiter(map(hash, cells), np.int64, self.rows + 1)
        hashes.sort()
        if (hashes[1:] != hashes[:-1]).all():
            return
        ids: list[str] = self.column(name).text.to_pylist()
        unique = set(ids)
        if "" in unique:
            fault, place = f"id column {quoted(name)} is blank", self.where(ids.index(""))
            cause = f"{fault} in {ids.count(''):,} of {self.rows:,} rows, first at {place}."
            raise BadInput(cause, "Give each row an id.", place=place, public=f"{fault} in at least one row.")
        if repeats := len(ids) - len(unique):
            codes = self.column(name).distinct[0]
            row = int((codes != np.arange(self.rows)).argmax())  # Until the first repeat, each row has a new code.
            fault, place = f"id column {quoted(name)} repeats an earlier id", self.where(row)
            example = f"{place} holds {quoted(ids[row])}, as does {self._unit} {self._line(codes[row])}"
            cause = f"{fault} in {repeats:,} of {self.rows:,} rows: {example}."
            raise BadInput(cause, "Keep one row for each id.", place=place, public=f"{fault}.")

    def cells(self, name: str) -> Sequence[str | None]:
        """Return the cells as a clean CSV file holds them, None where blank."""
        column = self.column(name)
        cells = column.text.to_pylist()
        if _needs_respelling(column):
            cells = _respell(cells, column.parsed.values)
        return [cell or None for cell in cells]

    def column(self, name: str) -> RawColumn:
        if (column := self._columns.get(column_key(name))) is not None:
            return column
        names = dict(zip(self._columns, self.names, strict=True))
        close = [names[key] for key in difflib.get_close_matches(column_key(name), names)]
        if close:
            hint = f"Did you mean {' or '.join(map(quoted, close))}?"
        else:
            hint = f"Its columns are {listed(list(map(quoted, self.names)), 20).removesuffix('.')}."
        fault = f"has no column {quoted(name)}."
        raise BadInput(f"{self.source} {fault}", hint, public=f"its table {fault}")

    def _line(self, row: int) -> int:
        row = row if self._kept is None else self._kept[row]
        return int(row + 1 if self._lines is None else self._lines[row])

    def _usable(self, name: str, values: Floats, words: Flags | None) -> Floats:
        if (
            words is not None
            or max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) > LARGEST_NUMBER
        ):
            faulty = np.abs(values) > LARGEST_NUMBER if words is None else words
            row = int(faulty.argmax())
            place, cell = self.where(row), self.column(name).cell(row)
            remedy = f"Numbers must be finite and within {LARGEST_NUMBER:g}: correct or empty that cell."
            if words is not None:
                remedy = self._remedy_for_word(name, cell, int(faulty.sum()))
            cause = f"column {quoted(name)} is numeric, but {place} holds {quoted(cell)}."
            public = f"column {quoted(name)} holds a cell that is not a usable number."
            raise BadInput(cause, remedy, place=place, public=public)
        values = values.view()
        values.flags.writeable = False
        return values

    def _remedy_for_word(self, name: str, cell: str, count: int) -> str:
        if is_number(cell):
            return f"Its decimal mark is unclear: set {setting('decimal')}."
        return "Correct or empty that cell." if count == 1 else f"Correct or empty all {count:,} such cells."

    def _same_whatever_the_case(self, labels: Sequence[str]) -> bool:
        return False

    def _spell(self, name: str, *, label: bool) -> Spelled:
        self._check_distinct(name, label=label)
        column = self.column(name)
        codes, cells = column.distinct[0], column.distinct[1].to_pylist()
        if _needs_respelling(column):
            cells = _respell(cells, column.parsed.values[column.examples])
        return codes, ["" if cell in MISSING else cell if label else level_key(cell) for cell in cells]

    def _check_distinct(self, name: str, *, label: bool) -> None:
        """Refuse early what `_levels` would. Several spellings may be one level, hence the margin."""
        if len(self.column(name).distinct[1]) > 4 * _LIMITS[label][0] + len(MISSING):
            raise _too_many(name, label)

    def _levels(self, name: str, *, label: bool) -> Categories:
        (codes, spelled), (limit, remedy) = self._spell(name, label=label), _LIMITS[label]
        for code, level in enumerate(spelled):
            if len(level.encode()) > limits.MAX_LEVEL_BYTES:
                fault = f"column {quoted(name)} holds text of over {limits.MAX_LEVEL_BYTES} bytes"
                place = self.where(int((codes == code).argmax()))
                raise BadInput(f"{fault} at {place}.", remedy, place=place, public=f"{fault}. {remedy}")
        levels = sort_labels(set(spelled) - {""})
        if len(levels) > limit:
            raise _too_many(name, label)
        position = {level: code for code, level in enumerate(levels)}
        return Categories(np.array([position.get(level, -1) for level in spelled], np.int32)[codes], tuple(levels))


def _too_many(name: str, label: bool) -> BadInput:
    limit, remedy = _LIMITS[label]
    return BadInput(f"column {quoted(name)} has more than {limit:,} different values, the limit.", remedy, public=True)


def _needs_respelling(column: RawColumn) -> bool:
    return column.parsed.respelled and column.parsed.words is None


def _respell(cells: list[str], values: Floats) -> list[str]:
    return [cell_text(value) or cell for cell, value in zip(cells, values.tolist(), strict=True)]
