"""Read LIBSVM's sparse format, through scikit-learn."""

import re
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_svmlight_file

from ppsvm_common.arrays import Floats
from ppsvm_common.spelling import column_key
from ppsvm_common.tables.arrow import strings
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import TextFile


class SparseTable(Table):
    """The format omits zeros, so a column past the last one in this file is all zeros."""

    def has(self, name: str) -> bool:
        return super().has(name) or re.fullmatch("x[0-9]+", column_key(name)) is not None

    def column(self, name: str) -> RawColumn:
        return RawColumn(np.zeros(self.rows)) if self.has(name) and not super().has(name) else super().column(name)


class _Feed:
    """Feeds the file to scikit-learn, and notes each row's line and the spelling of its label on the way."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.labels: list[str] = []
        self.lines: list[int] = []

    def read(self) -> bytes:
        """scikit-learn knows a file by this method, though it reads by iterating."""
        return b"\n".join(self)

    def __iter__(self) -> Iterator[bytes]:
        for line in self.file:
            if row := line.partition("#")[0].strip():
                self.labels.append(row.split(maxsplit=1)[0])
                self.lines.append(self.file.line)
                yield row.encode()


def read_libsvm(file: TextFile) -> Table:
    rows = _Feed(file)
    try:
        # Index k is column xk in every file, whether its indices start at 0 or at 1.
        sparse, _ = load_svmlight_file(rows, zero_based=True)
    except (ValueError, OverflowError):
        at = f"line {file.line}"
        if "," in rows.labels[-1]:
            raise unusable(file.name, "has several labels in one row.", "Keep one for each row.", at=at) from None
        fault = 'is not in LIBSVM format: a number as the label, then "index:value" pairs with rising indices.'
        raise unusable(file.name, fault, at=at) from None
    check_size(file.name, *sparse.shape)
    indices = range(0 if (sparse.indices == 0).any() else 1, sparse.shape[1])
    dense = sparse.toarray(order="F")
    if _holds_kernel(dense):
        raise unusable(file.name, "holds a precomputed kernel.", "Give the rows' own features, and choose a --kernel.")
    header = [*(f"x{index}" for index in indices), "label"]
    columns = [*(RawColumn(dense[:, index]) for index in indices), RawColumn(strings(rows.labels))]
    return SparseTable(file.name, header, columns, lines=np.array(rows.lines), unit="line")


def _holds_kernel(dense: Floats) -> bool:
    """Whether index 0 numbers the rows and the rest is a symmetric matrix, as for `svm-train -t 4`."""
    rows, columns = dense.shape
    numbered = columns == rows + 1 > 2 and np.array_equal(dense[:, 0], np.arange(1, columns))
    return numbered and np.allclose(dense[:, 1:], dense[:, 1:].T, rtol=1e-4)
