"""Read Parquet files."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ppsvm_common.errors import BadInput
from ppsvm_common.tables.arrow import from_numpy, strings, to_numpy
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.text import quoted


def read_parquet(source: str, stream: BinaryIO) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(stream)
        stated = file.metadata
        size = sum(stated.row_group(group).total_byte_size for group in range(stated.num_row_groups))
        check_size(source, stated.num_rows, stated.num_columns, size)
        data = file.read()
    except (pa.ArrowException, OSError):
        raise unusable(source, "is a damaged or encrypted Parquet file.", "Copy it again.") from None
    columns = [_column(name, cells) for name, cells in zip(data.column_names, data.columns, strict=True)]
    return Table(source, data.column_names, columns)


def _column(name: str, cells: Any) -> RawColumn:
    if pa.types.is_floating(cells.type):
        return RawColumn(to_numpy(pc.coalesce(cells.cast(pa.float64()), from_numpy(np.array([np.nan]))[0]), np.float64))
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        return RawColumn(to_numpy(cells, np.int64))
    try:
        return RawColumn(pc.coalesce(cells.cast(pa.large_string()), strings([""])[0]))
    except pa.ArrowException:
        cause = f"column {quoted(name)} holds neither numbers nor text."
        raise BadInput(cause, "Save the table without it.", public=True) from None
