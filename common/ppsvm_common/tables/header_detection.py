"""Find the table in a file's rows: past any title, with or without a header."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise

import numpy as np
import pyarrow as pa

from ppsvm_common.arrays import Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import MISSING_AMONG_NUMBERS, column_key, is_number
from ppsvm_common.tables.arrow import Strings, strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size, unusable

Record = tuple[int, list[str]]  # The line on which a row starts, and its cells.
_BATCH_CELLS = 500_000


@dataclass(frozen=True)
class TableLayout:
    source: str
    unit: str  # What the source counts: lines or rows.
    header: list[str] | None
    width: int
    first_line: int  # The line on which the data starts.
    notices: tuple[str, ...] = ()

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
                    place = f"{self.source} {self.unit} {line}"
                    raise BadInput(
                        f"{place} has {len(cells)} cells where the table has {self.width} columns.",
                        f"Correct or remove that {self.unit}; a cell that holds the separator needs quotes.",
                        place=place,
                        public="its table has a row with too few or too many cells.",
                    )
            columns = zip(*(cells for _, cells in batch), strict=False)
            batches.append([strings(cells) for cells in islice(columns, self.width)])
            lines.append(np.array([line for line, _ in batch]))
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)], np.concatenate(lines)

    def table(self, columns: Sequence[RawColumn], lines: Indices, separator: str | None, decimal: str | None) -> Table:
        while self.header is None and len(columns) > 1 and columns[-1].blank:
            columns = columns[:-1]  # Rows that end in a separator still have their label last.
        table = Table(
            self.source,
            self.header,
            columns,
            lines=lines,
            unit=self.unit,
            notices=self.notices,
            separator=separator,
            decimal=decimal,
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


def find_layout(source: str, unit: str, sample: Sequence[Record], known: Collection[str]) -> TableLayout:
    """Lay out a table from its first rows that are not blank. `known` names some columns that it should have."""
    if not sample:
        raise unusable(source, "has no rows of data.")
    width = usual_width(sample)[0]
    check_size(source, columns=width)
    rows = [[cell.strip() for cell in cells] for _, cells in sample]
    used = len({position for row in rows for position, cell in enumerate(row[:width]) if cell})
    keys = {column_key(name) for name in known}
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width, used, keys)), 0)
    full = next((at for at in range(start, len(rows)) if len(rows[at]) >= width), start)
    if not any(map(is_number, rows[full])) and _is_header(rows[full], rows[full + 1 :], keys, evidence=1):
        start = full  # Short rows above a header are part of the title.
    first, body = rows[start], rows[start + 1 :]
    notices: tuple[str, ...] = ()
    if start:
        notices = (f"{source}: skipped the text above {unit} {sample[start][0]} as a title.",)
    if len(first) == width - 1 and not any(map(is_number, first)):
        if not any(filled(row[width - 1 :]) for row in body):
            width -= 1  # Each row of data ends in a separator.
        elif _names_rows([row[0] for row in body]):
            first = ["", *first]  # R writes no name above its row names.
    if not _is_header(first, body, keys):
        return TableLayout(source, unit, None, width, sample[start][0], notices)
    if len(first) < width or filled(first[width:]):
        width = len(first)  # The rows that disagree are then reported.
    header = [first[0].removeprefix("# "), *first[1:width]]
    return TableLayout(source, unit, header, width, sample[start + 1][0] if body else sample[start][0] + 1, notices)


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


def _ends_in_total(column: RawColumn) -> bool:
    last = column.text[len(column) - 1].as_py()
    return column_key(last).rstrip(":") in ("total", "totals", "grand_total", "sum") and (
        column.text.to_pylist().count(last) == 1
    )
