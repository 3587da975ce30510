"""Read Parquet files."""

import uuid
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.tables.arrow import from_numpy, strings, to_numpy
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.text import quoted


class _ParquetTable(Table):
    """A column of lists, records or bytes is a fault only where it is used."""

    def __init__(self, source: str, header: Sequence[str], columns: Sequence[RawColumn | None], rows: int) -> None:
        self._unreadable = {column_key(name) for name, cells in zip(header, columns, strict=True) if cells is None}
        blank = RawColumn(np.full(rows if self._unreadable else 0, np.nan))
        super().__init__(source, header, [blank if cells is None else cells for cells in columns])

    def column(self, name: str) -> RawColumn:
        if column_key(name) in self._unreadable:
            cause = f"column {quoted(name)} holds neither numbers nor text."
            raise BadInput(cause, "Leave it out with --drop, or save the table without it.", public=True)
        return super().column(name)


def read_parquet(source: str, stream: BinaryIO) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(stream)
        stated = file.metadata
        size = sum(stated.row_group(group).total_byte_size for group in range(stated.num_row_groups))
        check_size(source, stated.num_rows, stated.num_columns, size)
        data = file.read()
        data.validate(full=True)
        header = data.column_names
        uuids = {column.path for column in file.schema if column.logical_type.type == "UUID"}
        uuids |= {field.name for field in data.schema if field.type == pa.uuid()}  # As older Arrow writes them.
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise unusable(source, "is a damaged or encrypted Parquet file.", "Copy it again.") from None
    columns = [
        _uuids(cells) if name in uuids else _column(cells) for name, cells in zip(header, data.columns, strict=True)
    ]
    return _ParquetTable(source, header, columns, data.num_rows)


def _uuids(cells: Any) -> RawColumn:
    values = cells.cast(pa.binary(16)).to_pylist()
    return RawColumn(strings(["" if value is None else str(uuid.UUID(bytes=value)) for value in values]))


def _column(cells: Any) -> RawColumn | None:
    if pa.types.is_floating(cells.type):
        dtype = np.float32 if pa.types.is_float32(cells.type) else np.float64
        missing = from_numpy(np.array([np.nan], dtype))[0]
        return RawColumn(to_numpy(pc.coalesce(cells.cast(missing.type), missing), dtype))
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        return RawColumn(to_numpy(cells, np.int64))
    if pa.types.is_timestamp(cells.type) and cells.type.tz:  # Spelled in UTC: on Windows, Arrow knows no zones.
        times = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.large_string())
        cells = pc.binary_join_element_wise(times, *strings(["Z", ""]))
    try:
        return RawColumn(pc.coalesce(cells.cast(pa.large_string()), strings([""])[0]))
    except pa.ArrowException:
        return None
