"""Read and write Parquet files."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from numpy.typing import NDArray

from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write
from ppsvm_common.spelling import column_key
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.text import quoted


class _ParquetTable(Table):
    """A column of lists, records or bytes is a fault only where it is used."""

    cell_bytes = 9

    is_parquet = True

    def __init__(self, source: str, header: Sequence[str], columns: Sequence[RawColumn | None], rows: int) -> None:
        self._unreadable = {column_key(name) for name, cells in zip(header, columns, strict=True) if cells is None}
        blank = RawColumn(np.broadcast_to(np.nan, rows))
        super().__init__(source, header, [blank if cells is None else cells for cells in columns])

    def column(self, name: str) -> RawColumn:
        if column_key(name) in self._unreadable:
            cause = f"column {quoted(name)} holds neither numbers nor text."
            raise BadInput(cause, "Leave it out with --drop, or save the table without it.", public=True)
        return super().column(name)


def read_parquet(source: str, stream: BinaryIO) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
        stated = file.metadata
        size = sum(stated.row_group(group).total_byte_size for group in range(stated.num_row_groups))
        check_size(source, stated.num_rows, stated.num_columns, size)
        fields = file.schema_arrow
        names = Counter(fields.names)
        uuids = {column.path for column in file.schema if column.logical_type.type == "UUID"}
        uuids |= {field.name for field in fields if field.type == pa.uuid()}  # As older Arrow writes them.
        columns = [
            _column(file, position, field, is_uuid=field.name in uuids, by_name=names[field.name] == 1)
            for position, field in enumerate(fields)
        ]
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise unusable(source, "is a damaged or encrypted Parquet file.", "Copy it again.") from None
    return _ParquetTable(source, fields.names, columns, stated.num_rows)


def _column(file: Any, position: int, field: Any, *, is_uuid: bool, by_name: bool) -> RawColumn | None:
    """Columns are read one at a time, so that the table is never held twice."""
    if by_name and (numbers := _numbers(file, field)) is not None:
        return RawColumn(numbers)
    cells = file.reader.read_column(position)
    cells.validate(full=True)
    _check_length(file, len(cells))
    return _uuids(cells) if is_uuid else _text(cells)


def _numbers(file: Any, field: Any) -> NDArray[Any] | None:
    """Read floats, or whole numbers without a gap. Arrow keeps the memory that it frees, so it gets small batches."""
    if floats := pa.types.is_floating(field.type):
        dtype: type[np.generic] = np.float32 if pa.types.is_float32(field.type) else np.float64
    elif pa.types.is_signed_integer(field.type):
        dtype = np.int64
    else:
        return None
    numbers, done = np.empty(max(file.metadata.num_rows, 0), dtype), 0
    for batch in file.iter_batches(columns=[field.name], use_threads=False):
        if (cells := batch.column(field.name)).null_count:
            if not floats:
                return None
            missing = from_numpy(np.array([np.nan], dtype))[0]
            cells = pc.coalesce(cells.cast(missing.type), missing)
        start, done = done, done + len(cells)
        if done > len(numbers):
            break
        numbers[start:done] = to_numpy(cells, dtype)
    _check_length(file, done)
    return numbers


def _check_length(file: Any, rows: int) -> None:
    if rows != file.metadata.num_rows:
        raise pa.ArrowInvalid("a column has another length than the file states")


def _uuids(cells: Any) -> RawColumn:
    values = cells.cast(pa.binary(16)).to_pylist()
    return RawColumn(strings(["" if value is None else str(uuid.UUID(bytes=value)) for value in values]))


def _text(cells: Any) -> RawColumn | None:
    if pa.types.is_timestamp(cells.type) and cells.type.tz:  # Spelled in UTC: on Windows, Arrow knows no zones.
        times = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.large_string())
        cells = pc.binary_join_element_wise(times, *strings(["Z", ""]))
    try:
        return RawColumn(pc.coalesce(cells.cast(pa.large_string()), strings([""])[0]))
    except pa.ArrowException:
        return None


def write_parquet(path: Path, columns: Mapping[str, Strings | NDArray[Any]]) -> None:
    """Write arrays of numbers or text as columns, all or nothing."""
    table = pa.Table.from_arrays(list(map(_as_arrow, columns.values())), list(columns))
    texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
    with atomic_write(path) as file:
        pyarrow.parquet.write_table(table, file, use_dictionary=texts, write_statistics=False)


def _as_arrow(cells: Strings | NDArray[Any]) -> Any:
    if not isinstance(cells, np.ndarray):
        return cells
    return from_numpy(cells) if cells.dtype.kind in "iuf" else strings(cells.tolist())
