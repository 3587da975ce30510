"""Make tables from data that is already in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.arrow import strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size

_SOURCE = "the table"


def table_from(data: Any) -> Table:
    """Take a pandas or polars DataFrame, a mapping of columns, or a 2-D array, whose columns are x1, x2, ..."""
    if isinstance(data, Table):
        return data
    named = named_columns(data)
    columns = [column_from(cells) for _, cells in named]
    if len({len(column) for column in columns}) > 1:
        raise BadInput("the table's columns differ in length.")
    return Table(_SOURCE, [name for name, _ in named], columns)


def named_columns(data: Any) -> list[tuple[str, Any]]:
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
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
