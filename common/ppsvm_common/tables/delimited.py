"""Read CSV, TSV and columns that are set apart by spaces.

Python's `csv` module defines what a file means. A long file with one row on each line goes through Arrow's parser
instead, which makes the whole read 5 times as fast. Arrow cannot number lines, nor skip a space before a quote.
"""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ppsvm_common import limits
from ppsvm_common.arrays import Indices
from ppsvm_common.spelling import decimal_mark
from ppsvm_common.tables.arrow import Strings, from_numpy, to_numpy
from ppsvm_common.tables.column import EITHER_MARK, RawColumn
from ppsvm_common.tables.header_detection import Record, TableLayout, filled, find_layout, usual_width
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import TextFile

# Each separator's weight. The first of equals wins, since commas may be decimal marks and spaces occur in any text.
_SEPARATORS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 1.0, " ": 0.5}
_LONG_FILE_LINES = 1000


def read_delimited(file: TextFile, known: Collection[str]) -> Table:
    samples = {separator: _sample(file, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda separator: _fit(samples[separator]) * _SEPARATORS[separator])
    if not _fit(samples[separator]):
        separator = ","
    sample = samples[separator] or list(records(file.name, file.head, separator))  # Raises what `_sample` hid.
    layout = find_layout(file.name, "line", sample, known)
    check_size(file.name, file.line_count - layout.first_line + 1, layout.width)

    gathered = None
    if file.line_count > _LONG_FILE_LINES and separator != " " and not file.has_space_before_quote:
        gathered = _gather_quickly(file, layout, separator)
    cells, lines = gathered or layout.gather(records(file.name, file.lines(), separator))

    data = [[cell.strip() for cell in row] for line, row in sample if line >= layout.first_line]
    decimal = decimal_mark(islice(chain.from_iterable(data), 5000))
    if separator == "," and decimal == ",":
        decimal = None  # One cell of "1,2" must not turn another column's 1.234 into thousands.
    if separator == ";" and decimal is None:
        decimal = EITHER_MARK  # Where semicolons are usual, 1.234 is usually a whole number.
    columns = [RawColumn(each, decimal) for each in cells]
    return layout.table(columns, lines, separator, decimal)


def records(source: str, lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Yield the rows that are not blank."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if filled(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        fault = "has a quotation mark that is not closed where its cell ends."
        raise unusable(source, fault, 'Inside a cell, write " as "".', at=f"line {line}") from None


def _sample(file: TextFile, separator: str) -> list[Record]:
    """Return the first rows, as far as they can be read with this separator."""
    sample: list[Record] = []
    if separator == "," or any(separator in line for line in file.head):
        with suppress(ValueError):
            sample.extend(records(file.name, file.head, separator))
    return sample


def _fit(sample: list[Record]) -> float:
    """Count the rows that agree on a width of two or more."""
    width, fraction = usual_width(sample) if sample else (0, 0)
    return round(fraction * len(sample)) if width > 1 else 0


def _gather_quickly(file: TextFile, layout: TableLayout, separator: str) -> tuple[list[Strings], Indices] | None:
    """Return what `TableLayout.gather` would, or None if any line is not exactly one row."""
    names = [str(position) for position in range(layout.width)]
    try:
        with file.open() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=layout.first_line - 1, block_size=max(2**20, 2**13 * layout.width)
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid:
        return None
    lines = np.arange(layout.first_line, file.line_count + 1)
    if table.num_rows != len(lines):
        return None
    blank = np.ones(len(lines), bool)
    for cells in table.columns:
        blank &= to_numpy(pc.binary_length(pc.utf8_trim(pc.utf8_trim_whitespace(cells), "-")), np.int32) == 0
        if not blank.any():
            return table.columns, lines
    return table.filter(from_numpy(~blank)).columns, lines[~blank]
