"""Read Excel workbooks, through calamine."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from typing import IO, BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text, column_key, decimal_marks
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.header_detection import Record, filled, find_layout
from ppsvm_common.tables.options import FileOptions, setting
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import BLOCK_BYTES, not_a_table
from ppsvm_common.text import listed, quoted

_SAMPLE_ROWS = 200
_CELL_WITH_VALUE = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]{1,9})["'][^<>]*(?<!/)>\s*<(?:\w+:)?(?:v|is|f)\b""")
_SPARSE_CELLS = 20_000_000  # A nearly empty sheet may span this many cells.


def read_workbook(source: str, stream: BinaryIO, options: FileOptions, known: Collection[str]) -> Table:
    sheets = _load(source, stream, options.sheet)
    sheet = _choose(source, [sheet for sheet in sheets if sheet.width > 1] or sheets, options, known)
    if len(sheets) > 1 or options.sheet is not None:
        source = f"{source} sheet {quoted(sheet.name)}"
    layout = find_layout(source, "row", _sample(sheet, options), known, options)
    layout.check()
    columns, lines = layout.gather(_records(sheet, options.decimal or "."))
    decimal, declared = options.decimal or _decimal_mark(sheet), options.decimal is not None
    table = layout.table([RawColumn(cells, decimal, declared=declared) for cells in columns], lines)
    if len(sheets) > 1:
        table.notices += (f"{source} was read, and the other sheets were not. To choose, set {setting('sheet')}.",)
    return table


def _load(source: str, stream: BinaryIO, name: str | None) -> list[CalamineSheet]:
    """Return the sheet of this name, or else the visible sheets that have rows."""
    try:
        _check_sizes(source, stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        if name is None:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        elif not (names := [each for each in book.sheet_names if each.casefold() == name.casefold()]):
            raise BadInput(
                f"{source} has no sheet {quoted(name)}, only {listed(list(map(quoted, book.sheet_names)), 20)}.",
                remedy := f"Correct {setting('sheet')}.",
                public=f"its workbook has no sheet of the stated name. {remedy}",
            )
        loaded = (book.get_sheet_by_name(each, load_merged_cells=False) for each in names)
        return [sheet for sheet in loaded if sheet.height > (name is None)]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeDecodeError):
        raise unusable(source, "is a damaged workbook.", "Copy it again.") from None


def _check_sizes(source: str, stream: BinaryIO) -> None:
    """Refuse a huge sheet before it is loaded. It is loaded as one rectangle, so one far cell can take all memory."""
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise not_a_table(source)
        check_size(source, size=sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    _check_extent(source, part)


def _check_extent(source: str, sheet: IO[bytes]) -> None:
    """Measure a sheet by its values. The size that it states is optional, and counts cells that are only formatted."""
    rows = columns = values = 0
    rest = b""
    while block := sheet.read(BLOCK_BYTES):
        if cells := _CELL_WITH_VALUE.findall(rest + block):
            rows = max(rows, *map(int, {row for _, row in cells}))
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
            values += len(cells)
        rest = block[-200:]  # A cell may lie across two blocks.
        if rows * columns > max(_SPARSE_CELLS, 1000 * values):
            raise unusable(source, "has a stray cell far from its table.", "Delete it; Ctrl+End goes to the last cell.")
        check_size(source, rows, columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _choose(source: str, sheets: list[CalamineSheet], options: FileOptions, known: Collection[str]) -> CalamineSheet:
    """Return the only sheet with rows, or else the only one whose header has a known column."""
    if not sheets:
        raise unusable(source, "has no rows of data.")
    keys = {column_key(name) for name in known}
    fitting = [sheet for sheet in sheets if len(sheets) == 1 or keys & _header_keys(source, sheet, options)]
    if len(fitting) != 1:
        fault = "has several sheets that could be the table"
        remedy = f"To choose one, set {setting('sheet')}."
        names = ", ".join(quoted(sheet.name) for sheet in fitting or sheets)
        raise BadInput(f"{source} {fault}: {names}.", remedy, public=f"its workbook {fault}. {remedy}")
    return fitting[0]


def _header_keys(source: str, sheet: CalamineSheet, options: FileOptions) -> set[str]:
    with suppress(BadInput):  # A sheet of notes need not be a table.
        return set(map(column_key, find_layout(source, "row", _sample(sheet, options), (), options).header or ()))
    return set()


def _sample(sheet: CalamineSheet, options: FileOptions) -> list[Record]:
    start = options.data_line or options.header_line or 1
    above = takewhile(lambda record: record[0] < start, _records(sheet))
    return [*above, *islice((record for record in _records(sheet) if record[0] >= start), _SAMPLE_ROWS)]


def _decimal_mark(sheet: CalamineSheet) -> str | None:
    """Find the decimal mark of numbers typed as text. Stored fractions arrive with a point, and rule out a comma."""
    values = [value for row in islice(sheet.iter_rows(), _SAMPLE_ROWS) for value in row]
    marks = decimal_marks(value.strip() for value in values if isinstance(value, str))
    decimal = marks.pop() if len(marks) == 1 else None
    fractions = any(isinstance(value, float) and not value.is_integer() for value in values)
    return None if decimal == "," and fractions else decimal


def _records(sheet: CalamineSheet, decimal: str = ".") -> Iterator[Record]:
    """Yield the rows that are not blank. Stored numbers get this decimal mark, to match those typed as text."""
    for row, values in enumerate(sheet.iter_rows(), 1):
        cells = [cell_text(value) for value in values]
        if decimal != ".":
            pairs = zip(cells, values, strict=True)
            cells = [cell.replace(".", decimal) if isinstance(value, float) else cell for cell, value in pairs]
        if filled(cells):
            yield row, cells
