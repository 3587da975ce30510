"""One column's cells, and the numbers that they spell."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.spelling import COMMA_NUMBER, MISSING_AMONG_NUMBERS, POINT_NUMBER, cell_text
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy, whole

_MARKERS = strings(sorted(MISSING_AMONG_NUMBERS))
EITHER_MARK = "?"
MANY_ROWS = 10
_BATCH_ROWS = 2**15


@dataclass(frozen=True)
class ParsedNumbers:
    values: Floats  # NaN for a missing cell and for a word.
    words: Flags | None = None  # The cells that are neither numbers nor missing, if there are any.
    respelled: bool = False  # Some numbers had a decimal comma or grouped digits.
    mark: str | None = None  # The decimal mark, unless nothing showed it.


class RawColumn:
    """A column's cells as the source had them, since only their use tells whether 007 is a number or an id.

    `cells` is Arrow text, which may be dictionary-encoded, or a numpy array of numbers.
    `decimal` is the decimal mark that the rest of the table uses.
    Where that is unknown, None reads 1.234 as a fraction, and EITHER_MARK leaves it unread.
    A column's own cells can overrule that mark, unless it is `declared`.
    """

    def __init__(self, cells: Strings | NDArray[Any], decimal: str | None = None, *, declared: bool = False) -> None:
        # Numbers are held once, as the floats that jobs use, and get their own type back on request.
        self._type = cells.dtype if isinstance(cells, np.ndarray) else None
        self._cells: Any = _widened(cells) if isinstance(cells, np.ndarray) else cells
        self.coded = isinstance(getattr(cells, "type", None), pa.DictionaryType)
        self.decimal, self.declared = decimal, declared
        # Before Python 3.12, `cached_property` would let only one thread work at a time.
        self._distinct: tuple[NDArray[np.int32], Strings] | None = None
        self._counts: Indices | None = None
        self._text: Strings | None = None
        self._parsed: ParsedNumbers | None = None

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def dtype(self) -> str | None:
        """The type of the numbers that the source had, or None if it had text."""
        return None if self._type is None else self._type.name

    def like(self, cells: Strings | NDArray[Any]) -> "RawColumn":
        """Make a column of other cells from the same source."""
        return RawColumn(cells, self.decimal, declared=self.declared)

    def marked(self, decimal: str) -> "RawColumn":
        return RawColumn(self._cells if self._type is None else self._numbers(), decimal)

    def cell(self, row: int) -> str:
        if isinstance(self._cells, np.ndarray):
            return cell_text(self._numbers(row).item())
        return str(self._cells[row].as_py()).strip()

    def _numbers(self, rows: Indices | slice | int = slice(None)) -> NDArray[Any]:
        return np.asarray(self._cells[rows], self._type)

    @property
    def text(self) -> Strings:
        """The trimmed cells."""
        if self._text is None and isinstance(self._cells, np.ndarray):
            self._text = _spelled(self._numbers())
        elif self._text is None and self.coded:
            self._text = self.distinct[1].take(from_numpy(self.distinct[0]))
        elif self._text is None:
            self._text = self._cells = pc.utf8_trim_whitespace(self._cells)
        return self._text

    def batches(self) -> Iterator[list[str]]:
        """Yield `text` a part at a time. As Python's strings, a whole column takes 60 bytes a cell."""
        for start in range(0, len(self), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            if self._type is None:
                yield pc.utf8_trim_whitespace(self._cells[rows].cast(pa.large_string())).to_pylist()
            else:
                yield _spelled(self._numbers(rows)).to_pylist()

    @property
    def stored(self) -> Strings:
        """The trimmed cells or, where the source had numbers, their bits, which are far quicker to get."""
        if self._type is not None and self._type.itemsize <= 8:
            return from_numpy(self._numbers().view(f"u{self._type.itemsize}"))
        return self.text

    def take(self, rows: Indices) -> Strings | NDArray[Any]:
        if isinstance(self._cells, np.ndarray):
            return self._numbers(rows)
        if self.coded:
            return self.distinct[1].take(from_numpy(self.distinct[0][rows]))
        return pc.utf8_trim_whitespace(whole(self._cells.take(from_numpy(rows))))

    @property
    def blank(self) -> bool:
        return (
            not (len(self) and self.cell(0)) and not matches(self.distinct[1] if self.coded else self.text, ".").any()
        )

    @property
    def padded(self) -> Flags | None:
        """The cells that start with a zero which they could do without, as 007 does, if there are any."""
        cells: Strings = self.distinct[1] if self.coded else self._cells
        if not (found := to_numpy(pc.starts_with(cells, "0"), np.bool_).copy()).any():
            return None
        found[found] = matches(cells.filter(from_numpy(found)), "^0+[1-9]")
        return None if not found.any() else found.take(self.distinct[0]) if self.coded else found

    @property
    def distinct(self) -> tuple[NDArray[np.int32], Strings]:
        """Each row's position among the distinct cells, and those cells in order of first appearance."""
        if self._distinct is None:
            self._distinct = self._find_distinct()
        return self._distinct

    @property
    def counts(self) -> Indices:
        """The rows of each distinct cell."""
        if self._counts is None:
            self._counts = np.bincount(self.distinct[0])
        return self._counts

    @property
    def examples(self) -> Indices:
        """A row of each distinct cell."""
        codes, cells = self.distinct
        rows = np.empty(len(cells), np.int64)
        rows[codes] = np.arange(len(codes))
        return rows

    def _find_distinct(self) -> tuple[NDArray[np.int32], Strings]:
        """Only the distinct cells are spelled and trimmed, which is far quicker. That can make two of them one."""
        if self._type is None:
            stored = whole(self._cells if self.coded else self._cells.dictionary_encode())
            written = stored.dictionary.cast(pa.large_string())
            cells = pc.utf8_trim_whitespace(written)
            if cells.equals(written):
                return to_numpy(stored.indices, np.int32), cells
        elif self._type.itemsize <= 8:
            stored = self.stored.dictionary_encode()
            numbers = to_numpy(stored.dictionary, np.uint64).astype(f"u{self._type.itemsize}").view(self._type)
            cells = _spelled(numbers)
        else:
            return RawColumn(self.text).distinct
        encoded = cells.dictionary_encode().take(stored.indices)
        return to_numpy(encoded.indices, np.int32), encoded.dictionary

    @property
    def parsed(self) -> ParsedNumbers:
        if self._parsed is None:
            self._parsed = self.parse(_MARKERS)
        return self._parsed

    def parse(self, markers: Strings) -> ParsedNumbers:
        """Read the cells as numbers. `markers` are the words for a missing one."""
        return self._read_plain_cells(markers) or self._read_distinct_cells(markers)

    def _read_plain_cells(self, markers: Strings) -> ParsedNumbers | None:
        """Read a column of ungrouped numbers and missing cells, or return None for any other.

        `_read_distinct_cells` gives the same result, but reads a file of 500,000 x 32 numbers 7 times as slowly.
        """
        if isinstance(self._cells, np.ndarray):
            return ParsedNumbers(self._cells.astype(np.float64, copy=False))
        if self.coded:
            once = self.like(self.distinct[1])._read_plain_cells(markers)
            return once and replace(once, values=once.values.take(self.distinct[0]))
        # A failing cast is slow, and most fail early.
        if len(self) > 1000 and self.like(self._cells[:100])._read_plain_cells(markers) is None:
            return None
        if self.decimal == EITHER_MARK and _has_point(self._cells):
            return None
        if self.decimal != "," and (values := _plain_numbers(self._cells)) is not None:
            return ParsedNumbers(values, mark="." if self.decimal == "." else None)
        present = ~among(self.text, markers)
        written = plain = self.text if present.all() else self.text.filter(from_numpy(present))
        if self.decimal == ",":
            if _has_point(written):
                return None
            plain = pc.replace_substring(written, ",", ".")
        if (values := _plain_numbers(plain)) is None:
            return None
        mark = self.decimal if self.decimal in (".", ",") else None
        return ParsedNumbers(_spread(values, present), None, not plain.equals(written), mark)

    def _read_distinct_cells(self, markers: Strings) -> ParsedNumbers:
        codes, cells = self.distinct
        present = ~among(cells, markers)
        if not matches(cells, "^[-+\u2212.,0-9]").any():
            return ParsedNumbers(np.broadcast_to(np.nan, len(codes)), present.take(codes) if present.any() else None)
        point, comma = matches(cells, POINT_NUMBER) & present, matches(cells, COMMA_NUMBER) & present
        points, commas = self.counts[point & ~comma].sum(), self.counts[comma & ~point].sum()
        mark = self.decimal if points == commas or self.declared else "." if points > commas else ","
        # One row never decides what the others mean, which would let it move a private sum by far more than its share.
        lone = max(points, commas) == 1 and len(self) >= MANY_ROWS and (mark, self.decimal) != (".", None)
        if lone and (point & comma & matches(cells, "[,.]")).any():
            mark = self.decimal
        numeric = comma if mark == "," else point
        if mark in (None, EITHER_MARK):  # Nothing tells what 1,234 means, so it is not read.
            numeric, mark = numeric & ~matches(cells, "," if mark is None else "[,.]"), None
        written = cells.filter(from_numpy(numeric))
        plain = pc.replace_substring(written, "\u2212", "-")
        plain = pc.replace_substring_regex(plain, f"[^-+0-9eE{mark or '.'}]", "")
        plain = pc.replace_substring(plain, ",", ".")
        values, words = _spread(to_numpy(plain, np.float64), numeric), present & ~numeric
        return ParsedNumbers(
            values.take(codes), words.take(codes) if words.any() else None, not plain.equals(written), mark
        )


def _widened(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return the numbers as 64-bit floats, unless that could change one, as it would a long id."""
    if numbers.dtype.kind in "iu":
        exact = int(numbers.min(initial=0)) >= -(2**53) and int(numbers.max(initial=0)) <= 2**53
    else:
        exact = np.can_cast(numbers.dtype, np.float64)
    return numbers.astype(np.float64, copy=False) if exact else numbers


def _spelled(numbers: NDArray[Any]) -> Strings:
    if numbers.dtype.kind in "iu" and numbers.dtype.isnative:
        return from_numpy(numbers).cast(pa.large_string())
    return strings([cell_text(value) for value in numbers.tolist()])


def matches(cells: Strings, pattern: str) -> Flags:
    return to_numpy(pc.match_substring_regex(whole(cells) if len(cells) < 10_000 else cells, pattern), np.bool_)


def among(cells: Strings, listed: Strings) -> Flags:
    return to_numpy(pc.is_in(cells, value_set=listed), np.bool_)


def _has_point(cells: Strings) -> bool:
    return bool(pc.any(pc.match_substring(cells, ".")).as_py())


def _plain_numbers(cells: Strings) -> Floats | None:
    try:
        if len(cells) > 1000:
            cells[:100].cast(pa.float64())
        return to_numpy(cells, np.float64)
    except pa.ArrowInvalid:
        return None


def _spread(numbers: Floats, present: Flags) -> Floats:
    values = np.full(len(present), np.nan)
    values[present] = numbers
    return values
