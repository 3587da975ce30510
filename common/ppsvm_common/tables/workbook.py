"""Read Excel workbooks, through calamine."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from typing import BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text, column_key, decimal_mark
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.header_detection import Record, filled, find_layout
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import not_text
from ppsvm_common.text import quoted

_SAMPLE_ROWS = 200


def read_workbook(source: str, stream: BinaryIO, known: Collection[str]) -> Table:
    try:
        _check_stated_size(source, stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = [sheet for sheet in loaded if sheet.height > 1]
    except (CalamineError, zipfile.BadZipFile):
        raise unusable(source, "is a damaged workbook.", "Copy it again.") from None
    sheet = _choose(source, [sheet for sheet in sheets if sheet.width > 1] or sheets, known)
    if len(sheets) > 1:
        source = f"{source} sheet {quoted(sheet.name)}"
    layout = find_layout(source, "row", list(islice(_records(sheet), _SAMPLE_ROWS)), known)
    columns, lines = layout.gather(_records(sheet))
    decimal = _decimal_mark(sheet)
    table = layout.table([RawColumn(cells, decimal) for cells in columns], lines, None, decimal)
    if len(sheets) > 1:
        table.notices += (f"{source} was read, and the other sheets were not.",)
    return table


def _check_stated_size(source: str, stream: BinaryIO) -> None:
    """Refuse a huge sheet before it is loaded. It is loaded as one rectangle, so one far cell can take all memory."""
    with zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise not_text(source)
        check_size(source, size=sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"', part.read(4096))
                if corner:
                    columns = sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(corner[1][::-1]))
                    check_size(source, int(corner[2]), columns)


def _choose(source: str, sheets: list[CalamineSheet], known: Collection[str]) -> CalamineSheet:
    """Return the only sheet with rows, or else the only one whose header has a known column."""
    if not sheets:
        raise unusable(source, "has no rows of data.")
    keys = {column_key(name) for name in known}
    fitting = [sheet for sheet in sheets if len(sheets) == 1 or keys & _header_keys(source, sheet)]
    if len(fitting) != 1:
        fault = "has several sheets that could be the table"
        names = ", ".join(quoted(sheet.name) for sheet in fitting or sheets)
        raise BadInput(f"{source} {fault}: {names}.", "Save the right one by itself.", public=f"its workbook {fault}.")
    return fitting[0]


def _header_keys(source: str, sheet: CalamineSheet) -> set[str]:
    sample = list(islice(_records(sheet), _SAMPLE_ROWS))
    header = find_layout(source, "row", sample, ()).header if sample else None
    return set(map(column_key, header or ()))


def _decimal_mark(sheet: CalamineSheet) -> str | None:
    """Find the decimal mark of numbers typed as text. Stored fractions arrive with a point, and rule out a comma."""
    values = [value for row in islice(sheet.iter_rows(), _SAMPLE_ROWS) for value in row]
    decimal = decimal_mark(value.strip() for value in values if isinstance(value, str))
    fractions = any(isinstance(value, float) and not value.is_integer() for value in values)
    return None if decimal == "," and fractions else decimal


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    for row, values in enumerate(sheet.iter_rows(), 1):
        if filled(cells := [cell_text(value) for value in values]):
            yield row, cells
