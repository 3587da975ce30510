"""Make tables from data that is already in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.arrow import strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size
from ppsvm_common.text import quoted

_SOURCE = "the table"


def table_from(data: Any) -> Table:
    """Take a pandas or polars DataFrame, a dict of columns, a list of records, or a 2-D array of x1, x2, ..."""
    if isinstance(data, Table):
        return data
    named = named_columns(data)
    columns = [column_from(cells) for _, cells in named]
    if len({len(column) for column in columns}) > 1:
        raise BadInput("the table's columns differ in length.")
    return Table(_SOURCE, [name for name, _ in named], columns)


def named_columns(data: Any) -> list[tuple[str, Any]]:
    if are_records(data):
        named = _columns_of_records(data)
    elif isinstance(data, Mapping) or hasattr(data, "iloc"):
        named = list(data.items()) if getattr(data, "ndim", 2) == 2 else []
    elif hasattr(data, "get_columns"):
        named = [(series.name, series) for series in data.get_columns()]
    else:
        array = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
        if array.ndim == 2:
            check_size(_SOURCE, *array.shape)
        named = [(f"x{at}", cells) for at, cells in enumerate(array.T, 1)] if array.ndim == 2 else []
    if not named:
        raise BadInput("a table must be a DataFrame, a dict of columns or a 2-D array, with at least one column.")
    return [(str(name), cells) for name, cells in named]


def is_record(data: Any) -> bool:
    """Whether this is one row as a dict, and not a dict of columns."""
    return isinstance(data, Mapping) and all(map(_is_cell, data.values()))


def are_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(each, Mapping) for each in data)


def _is_cell(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _columns_of_records(records: Sequence[Any]) -> list[tuple[Any, Any]]:
    for number, record in enumerate(records, 1):
        if not is_record(record):
            raise BadInput(f"record {number:,} is not a dict with one cell for each key.")
    keys = dict.fromkeys(key for record in records for key in record)
    for number, record in enumerate(records, 1):
        if len(record) < len(keys):
            lacking = quoted(str(next(key for key in keys if key not in record)))
            raise BadInput(f"record {number:,} has no key {lacking}, which others have.", "A missing cell is None.")
    return [(key, [record[key] for record in records]) for key in keys]


def column_from(cells: Any) -> RawColumn:
    """Make a column from a series, an array or a list."""
    if isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) != 1:
        raise BadInput("each column of a table must be a flat list or array of cells.")
    dtype = getattr(cells, "dtype", None)
    # Through numpy, whole numbers with a gap would become floats, and long ids would be rounded.
    plain = isinstance(dtype, np.dtype) or (hasattr(cells, "null_count") and str(dtype).startswith("Float"))
    if plain and not np.ma.isMaskedArray(cells) and (array := np.array(cells)).dtype.kind in "iuf":
        return RawColumn(array)
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        cells = [str(cell) for cell in np.asarray(cells)]  # `astype` would cut a duration short.
    values = cells.tolist() if hasattr(cells, "tolist") else cells
    text = ["" if type(value).__name__ == "NAType" else cell_text(value) for value in values]
    return RawColumn(strings(text))
