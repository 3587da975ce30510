"""Find the table in a file's rows: past any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise, zip_longest

import numpy as np
import pyarrow as pa

from ppsvm_common.arrays import Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import MISSING_AMONG_NUMBERS, column_key, is_number
from ppsvm_common.tables.arrow import Strings, strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.options import NO_OPTIONS, FileOptions, setting
from ppsvm_common.tables.table import Table, check_size, unusable

Record = tuple[int, list[str]]  # The line on which a row starts, and its cells.
_BATCH_CELLS = 500_000
_MORE_HEADER_ROWS = 6  # The most that are looked for under a header.
_SURE_ROWS = 20  # Enough to tell what a column of text never holds.
# A cell that tells nothing of its row: a missing marker, or a mistyped number.
_NO_NAME = re.compile(r"(?i)[-*?._ ]*|\.[a-z_]|#.*[!?]|unk(nown)?|n[./]?[adkr]\.?|inf|missing|\W*[0-9]\S*( \S+)?")


@dataclass(frozen=True)
class TableLayout:
    source: str
    unit: str  # What the source counts: lines or rows.
    header: list[str] | None
    width: int
    first_line: int  # The line on which the data starts.
    notices: tuple[str, ...] = ()
    more_header: Sequence[int] = ()  # Where each row starts that looks like more header, and then the row after them.

    def check(self) -> None:
        """Refuse a table with more header under its header."""
        if not self.more_header:
            return
        *lines, data_line = self.more_header
        if len(lines) == 1:
            which, them = f"{self.unit} {lines[0]} looks", "it"
        else:
            which, them = f"{self.unit}s {lines[0]} {'and' if len(lines) == 2 else 'to'} {lines[-1]} look", "them"
        raise BadInput(
            f"{self.source} {which} like more header, not data.",
            f"Remove {them}, or set {setting('data_line')} to {data_line}. "
            f"If the data does start on {self.unit} {lines[0]}, set it to {lines[0]}. "
            f"If the names are on {self.unit} {lines[-1]}, set {setting('header_line')} to that.",
            place=f"{self.source} {self.unit} {lines[0]}",
            public=f"its table seems to have more header under its header. Remove that, or set {setting('data_line')}.",
        )

    def gather(self, records: Iterable[Record]) -> tuple[list[Strings], Indices]:
        """Return the data's columns, and each row's line."""
        data = dropwhile(lambda record: record[0] < self.first_line, records)
        batches, lines = [], [np.empty(0, np.int64)]
        rows = 0
        while batch := list(islice(data, _BATCH_CELLS // self.width + 1)):
            rows += len(batch)
            check_size(self.source, rows, self.width)
            for line, cells in batch:
                if len(cells) != self.width and (len(cells) < self.width or filled(cells[self.width :])):
                    raise self.ragged(line, len(cells))
            columns = zip(*(cells for _, cells in batch), strict=False)
            batches.append([strings(cells) for cells in islice(columns, self.width)])
            lines.append(np.array([line for line, _ in batch]))
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)], np.concatenate(lines)

    def ragged(self, line: int, cells: int) -> BadInput:
        place = f"{self.source} {self.unit} {line}"
        return BadInput(
            f"{place} has {cells} cells where the table has {self.width} columns.",
            f"Correct or remove that {self.unit}; a cell that holds the separator needs quotes. "
            f"If the table has other columns, set {setting('separator')}, or {setting('header_line')}.",
            place=place,
            public="its table has a row with too few or too many cells.",
        )

    def table(self, columns: Sequence[RawColumn], lines: Indices, separator: str | None = None) -> Table:
        if all(column.blank for column in columns):
            raise unusable(self.source, "has no rows of data.")
        while self.header is None and len(columns) > 1 and columns[-1].blank:
            columns = columns[:-1]  # Rows that end in a separator still have their label last.
        table = Table(
            self.source, self.header, columns, lines=lines, unit=self.unit, notices=self.notices, separator=separator
        )
        if _ends_in_total(next(column for column in columns if not column.blank)):
            raise unusable(self.source, "has a last row of totals.", "Remove it.", at=f"{self.unit} {lines[-1]}")
        return table


def filled(cells: Iterable[str]) -> bool:
    """Whether any cell is more than a blank or a rule of dashes."""
    return any(cell.strip().strip("-") for cell in cells)


def usual_width(sample: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest number of cells, and the fraction of rows that have it. Comments do not count."""
    widths = Counter(len(cells) for _, cells in sample if not cells[0].startswith("#"))
    widths = widths or Counter(len(cells) for _, cells in sample)
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / widths.total()


def find_layout(
    source: str, unit: str, sample: Sequence[Record], known: Collection[str], options: FileOptions = NO_OPTIONS
) -> TableLayout:
    """Lay out a table from its first rows that are not blank. `known` names some columns that it should have."""
    header_line, data_line = options.header_line, options.data_line
    if header_line and data_line and data_line <= header_line:
        raise unusable(source, "cannot have its data above its header.", f"Correct {setting('data_line')}.")
    if header_line:
        sample = [(line, cells) for line, cells in sample if line == header_line or line >= (data_line or header_line)]
        if not sample or sample[0][0] != header_line:
            raise unusable(source, f"has no header on the stated {unit}.", f"Correct {setting('header_line')}.")
    elif header_line == 0:
        sample = [(line, cells) for line, cells in sample if line >= (data_line or 1)]
    if not sample or sample[-1][0] < (data_line or 1):
        raise unusable(source, "has no rows of data.", f"Correct {setting('data_line')}." if data_line else "")
    width = usual_width(sample)[0]
    check_size(source, columns=width)
    lines, rows = [line for line, _ in sample], [[cell.strip() for cell in cells] for _, cells in sample]
    keys = {column_key(name) for name in known}
    start = 0 if header_line else _title_rows(rows, width, keys)
    above = sum(line < (data_line or 1) for line in lines)
    if data_line and start >= above:  # No header lies above the data.
        return TableLayout(source, unit, None, width, data_line)
    below = max(start + 1, above)
    first, body = rows[start], rows[below:]
    notices: tuple[str, ...] = ()
    if start:
        remedy = f"If that is wrong, set {setting('header_line')}."
        notices = (f"{source}: skipped the text above {unit} {lines[start]} as a title. {remedy}",)
    if header_line != 0 and len(first) == width - 1 and not any(map(is_number, first)):
        if not any(filled(row[width - 1 :]) for row in body):
            width -= 1  # Each row of data ends in a separator.
        elif _names_rows([row[0] for row in body]):
            first = ["", *first]  # R writes no name above its row names.
    if header_line == 0 or not (header_line or _is_header(first, body, keys)):
        return TableLayout(source, unit, None, width, data_line or lines[start], notices)
    if len(first) < width or filled(first[width:]):
        width = len(first)  # The rows that disagree are then reported.
    check_size(source, columns=width)
    more = 0 if data_line else _more_header_rows(body)
    header = [first[0].removeprefix("# "), *first[1:width]]
    header_lines = 1 + len(re.findall("\r\n?|\n", ",".join(sample[start][1])))
    first_line = data_line or (lines[below] if body else lines[start] + header_lines)
    return TableLayout(
        source, unit, header, width, first_line, notices, lines[below : below + more + 1] if more else ()
    )


def _title_rows(rows: list[list[str]], width: int, keys: set[str]) -> int:
    used = len({position for row in rows for position, cell in enumerate(row[:width]) if cell})
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width, used, keys)), 0)
    full = next((at for at in range(start, len(rows)) if len(rows[at]) >= width), start)
    if not any(map(is_number, rows[full])) and _is_header(rows[full], rows[full + 1 :], keys, evidence=1):
        return full  # Short rows above a header are part of the title.
    return start


def _is_title(row: list[str], width: int, used: int, keys: set[str]) -> bool:
    cells = [cell for cell in row if cell]
    if len(cells) > 1 and len(row) >= width - 1 and keys.intersection(map(column_key, cells)):
        return False
    if is_number(cells[0]):
        return False
    if len(row) != width and (len(cells) == 1 or row[0].startswith("#")):
        return True
    return len(cells) <= used / 2 and not (used == 2 and not row[0])  # Pandas leaves its index unnamed.


def _names_rows(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and (all(map(str.isdigit, cells)) or not any(map(is_number, cells)))


def _is_header(first: list[str], body: list[list[str]], keys: set[str], evidence: int = 0) -> bool:
    """Each column votes: a word above numbers is a name, while a number, or a cell that recurs below, is data.

    A header needs no fewer votes than data has, and at least `evidence`.
    """
    if keys.intersection(map(column_key, first)):
        return True
    numbers = [cell for cell in first if is_number(cell)]
    if len(numbers) > 2 and numbers == [str(position) for position in range(len(numbers))]:
        return True  # The names that pandas gives by default.
    names = data = 0
    columns = zip(first, *(row for row in body if len(row) >= len(first)), strict=False)
    for cell, *below in islice(columns, 200):
        present = [each for each in below if each not in MISSING_AMONG_NUMBERS]
        if cell in MISSING_AMONG_NUMBERS:
            continue
        if is_number(cell):
            data += 1
        elif present and sum(map(is_number, present[:10])) > len(present[:10]) / 2:
            names += 1
        elif cell in present:
            data += 1
    rising = all(map(str.isdigit, numbers)) and all(int(low) < int(high) for low, high in pairwise(numbers))
    return names >= max(data, evidence) or (names > 0 and rising)  # Years and wavelengths can be names.


def _more_header_rows(body: list[list[str]]) -> int:
    """Count the rows under a header that describe the columns too, as units or a survey's questions do."""
    columns = list(islice(zip_longest(*body[:50], fillvalue=""), 100))
    shape_of = {cell: _shape(cell) for cell in set().union(*columns)}
    shapes = [[shape_of[cell] for cell in column] for column in columns]
    for count in range(min(_MORE_HEADER_ROWS, len(body) - 2), 0, -1):
        below = [Counter(filter(None, column[count:])) for column in shapes]
        if all(_describes(row, below) for row in body[:count]):
            return count
    return 0


def _shape(cell: str) -> str:
    """Spell alike the cells that differ only in their digits: numbers, dates, ids. A missing cell has no shape."""
    if cell in MISSING_AMONG_NUMBERS:
        return ""
    return "0" if is_number(cell) else re.sub("[0-9]+", "0", cell.casefold())


def _describes(row: list[str], below: list[Counter[str]]) -> bool:
    """Whether a row has words where the rows below have numbers or other levels, and almost no cell like theirs."""
    if len(row) > 2 and row == [str(number + 1) for number in range(len(row))]:  # Numbered questions.
        return any(shapes.total() >= _SURE_ROWS and "0" not in shapes for shapes in below)
    over_numbers, over_levels = [], []
    alike = 0
    for cell, shapes in zip(row, below, strict=False):
        if not (shape := _shape(cell)) or not shapes:
            continue
        numeric = shapes["0"] > shapes.total() / 2
        if shape in shapes or (numeric and re.fullmatch(r"\W*0[\W0]*", shape)):
            alike += 1
        elif _NO_NAME.fullmatch(cell):
            continue
        elif numeric:
            over_numbers.append(cell)
        elif list(shapes.values()).count(1) <= shapes.total() / 20:  # So a level not seen below would be a surprise.
            over_levels.append(cell)
    words = over_numbers + over_levels
    if len(set(words)) <= 4 * alike:
        return False
    if over_numbers:
        return len(words) > 1 or (len(below) > 1 and sum(map(bool, row)) == 1)
    return len(set(words)) > 1 and max(shapes.total() for shapes in below) >= _SURE_ROWS


def _ends_in_total(column: RawColumn) -> bool:
    last = column.text[len(column) - 1].as_py()
    return column_key(last).rstrip(":") in ("total", "totals", "grand_total", "sum") and (
        column.text.to_pylist().count(last) == 1
    )
