"""Convert between Arrow and numpy through their buffers.

pyarrow's own converters import pandas in every process. That adds 0.12 s to `ppsvm fit` and 0.5 s to `ppsvm simulate`.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Strings: TypeAlias = Any  # An Arrow array of text, whole or in chunks, without nulls.


def strings(cells: Sequence[str]) -> Strings:
    joined = "".join(cells)
    sizes = map(len, cells) if joined.isascii() else (len(cell.encode()) for cell in cells)
    offsets = np.zeros(len(cells) + 1, np.int64)
    np.cumsum(np.fromiter(sizes, np.int64, len(cells)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


def from_numpy(values: NDArray[Any]) -> Any:
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Convert to `dtype`, parsing text. A cell that does not parse raises `pa.ArrowInvalid`."""
    if dtype is np.bool_:
        return to_numpy(array, np.uint8).view(bool)
    array = whole(array.cast(pa.from_numpy_dtype(dtype)))
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset : array.offset + len(array)]


def whole(array: Any) -> Any:
    """Join an array's chunks, if it has any."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.combine_chunks() if array.num_chunks else pa.nulls(0, array.type)


def release_memory() -> None:
    """Return what Arrow has freed to the system. It would keep that, and numpy cannot use it."""
    pa.default_memory_pool().release_unused()
