"""Write a table as CSV."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppsvm_common.files import atomic_write
from ppsvm_common.spelling import cell_text, is_number

_BATCH_CELLS = 500_000
_FORMULA = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20]|[\t\r\n]")
# `csv.writer` quotes only its own separator. A reader that detects the separator could split a cell at any of these.
_NEEDS_QUOTES = re.compile('[",;|\t\r\n]')


def write_table(path: Path, columns: Mapping[str, Any], *, for_spreadsheet: bool) -> None:
    """Write lists or arrays as columns, all or nothing. None and NaN are blank, and floats read back exactly.

    With `for_spreadsheet`, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    (rows,) = {len(cells) for cells in columns.values()}
    step = _BATCH_CELLS // len(columns) + 1
    with atomic_write(path) as file:
        file.write(_lines([_fields([name], for_spreadsheet) for name in columns]))
        for start in range(0, rows, step):
            file.write(_lines([_fields(cells[start : start + step], for_spreadsheet) for cells in columns.values()]))


def _fields(cells: Any, for_spreadsheet: bool) -> list[str]:
    values = cells.tolist() if hasattr(cells, "tolist") else cells
    if for_spreadsheet:
        values = [f"'{value}" if isinstance(value, str) and _is_formula(value) else value for value in values]
    texts = [value if type(value) is str else cell_text(value) for value in values]
    if _NEEDS_QUOTES.search("".join(texts)):
        texts = ['"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts]
    return texts


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not is_number(text) and text not in ("+", "-")


def _lines(columns: list[list[str]]) -> bytes:
    # A blank line would be no row at all.
    return "".join(f"{','.join(row) or 'NA'}\n" for row in zip(*columns, strict=True)).encode()
