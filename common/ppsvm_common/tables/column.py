"""One column's cells, and the numbers that they spell."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True)
class ParsedNumbers:
    values: Floats  # NaN for a missing cell and for a word.
    words: Flags | None = None  # The cells that are neither numbers nor missing, if there are any.
    respelled: bool = False  # Some numbers had a decimal comma or grouped digits.


class RawColumn:
    """A column's cells as the source had them, since only their use tells whether 007 is a number or an id.

    `cells` is Arrow text or a numpy array of numbers. `decimal` is the decimal mark that the rest of the table uses.
    Where that is unknown, None reads 1.234 as a fraction, and EITHER_MARK leaves it unread.
    A column's own cells can overrule that mark, unless it is `declared`.
    """

    def __init__(self, cells: Strings | NDArray[Any], decimal: str | None = None, *, declared: bool = False) -> None:
        self._cells = cells
        self._decimal, self._declared = decimal, declared
        self._text: Strings | None = None
        self._parsed: ParsedNumbers | None = None

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def text(self) -> Strings:
        """The trimmed cells."""
        if self._text is None and isinstance(self._cells, np.ndarray):
            self._text = strings([cell_text(value) for value in self._cells.tolist()])
        elif self._text is None:
            self._text = self._cells = pc.utf8_trim_whitespace(self._cells)
        return self._text

    @property
    def stored(self) -> Strings:
        """The trimmed cells or, where the source had numbers, their bits, which are far quicker to get."""
        if isinstance(self._cells, np.ndarray) and self._cells.itemsize <= 8:
            return from_numpy(self._cells.view(f"u{self._cells.itemsize}"))
        return self.text

    def take(self, rows: Indices) -> Strings | NDArray[Any]:
        return self._cells[rows] if isinstance(self._cells, np.ndarray) else whole(self.text.take(from_numpy(rows)))

    @property
    def blank(self) -> bool:
        return not matches(self.text[:1], ".").any() and not matches(self.text, ".").any()

    @cached_property
    def distinct(self) -> tuple[NDArray[np.int32], Strings]:
        """Each row's position among the distinct cells, and those cells in order of first appearance."""
        if isinstance(self._cells, np.ndarray) and self._cells.itemsize <= 8:
            # Spell each distinct number once, or a label column makes `predict` on a large frame 3 times as slow.
            # The spellings are encoded again because NaNs with different bits are spelled alike.
            by_bits = from_numpy(self._cells.view(f"u{self._cells.itemsize}")).dictionary_encode()
            numbers = to_numpy(by_bits.dictionary, np.uint64).astype(f"u{self._cells.itemsize}").view(self._cells.dtype)
            encoded = RawColumn(numbers).text.dictionary_encode().take(by_bits.indices)
        else:
            encoded = whole(self.text.cast(pa.large_string())).dictionary_encode()
        return to_numpy(encoded.indices, np.int32), encoded.dictionary

    @property
    def parsed(self) -> ParsedNumbers:
        if self._parsed is None:  # Before Python 3.12, `cached_property` would let only one thread parse at a time.
            self._parsed = self._read_plain_cells() or self._read_distinct_cells()
        return self._parsed

    def _read_plain_cells(self) -> ParsedNumbers | None:
        """Read a column of ungrouped numbers and missing cells, or return None for any other.

        `_read_distinct_cells` gives the same result, but reads a file of 500,000 x 32 numbers 7 times as slowly.
        """
        if isinstance(self._cells, np.ndarray):
            return ParsedNumbers(self._cells.astype(np.float64, copy=False))
        if self._decimal == EITHER_MARK and _has_point(self._cells):
            return None
        if self._decimal != "," and (values := _plain_numbers(self._cells)) is not None:
            return ParsedNumbers(values)
        present = ~to_numpy(pc.is_in(self.text, value_set=_MARKERS), np.bool_)
        written = plain = self.text if present.all() else self.text.filter(from_numpy(present))
        if self._decimal == ",":
            if _has_point(written):
                return None
            plain = pc.replace_substring(written, ",", ".")
        values = _plain_numbers(plain)
        return None if values is None else ParsedNumbers(_spread(values, present), respelled=not plain.equals(written))

    def _read_distinct_cells(self) -> ParsedNumbers:
        codes, cells = self.distinct
        point, comma = matches(cells, POINT_NUMBER), matches(cells, COMMA_NUMBER)
        points, commas = (point & ~comma)[codes].sum(), (comma & ~point)[codes].sum()
        decimal = self._decimal if points == commas or self._declared else "." if points > commas else ","
        numeric = comma if decimal == "," else point
        if decimal in (None, EITHER_MARK):  # Nothing tells what 1,234 means, so it is not read.
            numeric, decimal = numeric & ~matches(cells, "," if decimal is None else "[,.]"), "."
        written = cells.filter(from_numpy(numeric))
        plain = pc.replace_substring(written, "\u2212", "-")
        plain = pc.replace_substring_regex(plain, f"[^-+0-9eE{decimal}]", "")
        plain = pc.replace_substring(plain, ",", ".")
        values = _spread(to_numpy(plain, np.float64), numeric)
        words = ~numeric & ~to_numpy(pc.is_in(cells, value_set=_MARKERS), np.bool_)
        return ParsedNumbers(values[codes], words[codes] if words.any() else None, not plain.equals(written))


def read_ahead(columns: Iterable[RawColumn]) -> None:
    """Parse these columns now, on every core. Parsing is over a quarter of the work of reading a long numeric file."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(lambda column: column.parsed, columns))


def matches(cells: Strings, pattern: str) -> Flags:
    return to_numpy(pc.match_substring_regex(cells, pattern), np.bool_)


def _has_point(cells: Strings) -> bool:
    return bool(pc.any(pc.match_substring(cells, ".")).as_py())


def _plain_numbers(cells: Strings) -> Floats | None:
    try:
        if len(cells) > 1000:  # A failing cast is slow, and most fail early.
            cells[:100].cast(pa.float64())
        return to_numpy(cells, np.float64)
    except pa.ArrowInvalid:
        return None


def _spread(numbers: Floats, present: Flags) -> Floats:
    values = np.full(len(present), np.nan)
    values[present] = numbers
    return values
