"""Write a table as CSV. Arrow joins the cells: in Python, splitting 500,000 x 32 numbers takes 5 s longer."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppsvm_common.files import atomic_write
from ppsvm_common.spelling import cell_text, is_number
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, whole

_BATCH_CELLS = 500_000
_FORMULA = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20]|[\t\r\n]")
# Any separator that a reader might try, so that no cell is split on the way back.
_NEEDS_QUOTES = '",;|\t\r\n'


def write_table(path: Path, columns: Mapping[str, Sequence[Any] | NDArray[Any]], *, for_spreadsheet: bool) -> None:
    """Write lists or arrays as columns, all or nothing. None and NaN are blank, and floats read back exactly.

    With `for_spreadsheet`, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    (rows,) = {len(cells) for cells in columns.values()}
    step = _BATCH_CELLS // len(columns) + 1
    with atomic_write(path) as file:
        file.write(_lines([_fields([name], for_spreadsheet) for name in columns]))
        for start in range(0, rows, step):
            file.write(_lines([_fields(cells[start : start + step], for_spreadsheet) for cells in columns.values()]))


def _fields(cells: Sequence[Any] | NDArray[Any], for_spreadsheet: bool) -> Strings:
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "iuf" and not np.isnan(cells).any():
            return from_numpy(cells.astype(np.float64) if cells.dtype.kind == "f" else cells).cast(pa.large_string())
        cells = cells.tolist()
    elif isinstance(cells, pa.Array | pa.ChunkedArray):
        text = whole(cells.cast(pa.large_string()))
        raw = _bytes_of(text).to_pybytes()
        if not (for_spreadsheet or any(byte in raw for byte in _NEEDS_QUOTES.encode())):
            return text
        cells = text.to_pylist()
    texts = [cell if type(cell) is str else cell_text(cell) for cell in cells]
    if for_spreadsheet:
        formulas = {text for text in set(texts) if _FORMULA.match(text) and not _is_inert(text)}
        texts = [f"'{text}" if text in formulas else text for text in texts]
    joined = "".join(texts)
    if any(char in joined for char in _NEEDS_QUOTES):
        special = re.compile(f"[{_NEEDS_QUOTES}]")
        texts = ['"' + text.replace('"', '""') + '"' if special.search(text) else text for text in texts]
    return strings(texts)


def _is_inert(text: str) -> bool:
    return is_number(text) or text in ("+", "-")


def _lines(fields: list[Strings]) -> Any:
    comma, newline, nothing, missing = strings([",", "\n", "", "NA"])
    if len(fields) == 1:  # A blank line would be no row at all.
        fields = [pc.if_else(pc.equal(fields[0], nothing), missing, fields[0])]
    return _bytes_of(pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, comma), nothing, newline))


def _bytes_of(text: Strings) -> Any:
    _, offsets, data = text.buffers()
    first, last = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]].tolist()
    return data[first:last]
